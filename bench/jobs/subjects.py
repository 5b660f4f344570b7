"""The model that an evaluation is about: one from the zoo, or a user's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from attacks.errors import InputError
from attacks.models.ensemble import Combine, Ensemble
from attacks.models.victim import SAMPLE_IMAGES, Victim
from bench.jobs import pace
from bench.jobs.job import Job
from bench.jobs.selection import Selection
from bench.jobs.training import Train, info_of, name_of
from bench.results.records import ModelInfo, Protocol
from zoo import checkpoints, fingerprints, user_models
from zoo.archs.parts import Standardise
from zoo.data import datasets
from zoo.recipe import DataSpec, Recipe
from zoo.storage import digest
from zoo.user_code import require_unchanged


def _from_normalised(model: Any, spec: DataSpec) -> Any:
    if isinstance(model, list):
        return [_from_normalised(member, spec) for member in model]
    inverse = Standardise(
        tuple(-m / s for m, s in zip(spec.mean, spec.std, strict=True)), tuple(1 / s for s in spec.std)
    )
    return nn.Sequential(inverse, model)


class Subject(ABC):
    combine: Combine = "softmax"

    @abstractmethod
    def identity(self) -> Any: ...

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def load(self) -> tuple[Any, ModelInfo]: ...

    def stand_in(self) -> "Subject | None":
        return None

    def needs(self) -> Sequence[Job]:
        return ()

    def seconds_per_pass(self, device: torch.device) -> float:
        return 1e-3 if device.type == "cpu" else 1e-5

    def victim(self, selection: Selection, protocol: Protocol, device: torch.device) -> tuple[Victim, ModelInfo]:
        (model, info), images, stand_in = self.load(), selection.images(), self.stand_in()
        sample, searched = images[:SAMPLE_IMAGES].on(device)[0], stand_in.load()[0] if stand_in else None
        if protocol == "as-published":
            model = _from_normalised(model, selection.spec)
            sample = Standardise(selection.spec.mean, selection.spec.std).to(device)(sample)
        victim = Victim(model, sample, combine=self.combine, stand_in=searched)
        if (highest := int(images.labels.max())) >= victim.classes:
            raise InputError(
                f"the labels reach {highest}, but the model has {victim.classes} classes: count them from 0"
            )
        if stand_in and (agreement := victim.agreement(images[:64].on(device)[0])) < 0.6:
            raise InputError(
                f"the stand-in agrees with the model on {agreement:.0%} of clean images: give it its weights"
            )
        return victim, info


@dataclass(frozen=True, eq=False)
class ZooModel(Subject):
    recipe: Recipe
    epoch: int | None = None  # None: the last

    def identity(self) -> Any:
        return self.recipe.key, self.epoch

    def name(self) -> str:
        return f"{name_of(self.recipe)}, seed {self.recipe.seed}" + (f", epoch {self.epoch}" if self.epoch else "")

    def needs(self) -> Sequence[Job]:
        return [Train(self.recipe)]

    def seconds_per_pass(self, device: torch.device) -> float:
        return pace.seconds_per_pass(self.recipe, device)

    def load(self) -> tuple[Ensemble, ModelInfo]:
        model = checkpoints.restore(self.recipe, checkpoints.path_of(self.recipe, self.epoch))
        return model, info_of(self.recipe, model, self.epoch)


@dataclass(frozen=True, eq=False)
class UserModel(Subject):
    references: tuple[str, ...] = ()
    weights: tuple[Path, ...] = ()
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None
    combine: Combine = "softmax"
    title: str | None = None  # in a suite, models with one title are the training seeds of one column
    searched: "UserModel | None" = None
    given: user_models.Loaded | None = None  # a model that has no file

    def __getstate__(self) -> dict[str, Any]:
        # A user's classes cannot be pickled, so each worker loads the model again.
        return {name: value for name, value in vars(self).items() if name not in ("loaded", "victims")}

    @cached_property
    def loaded(self) -> user_models.Loaded:
        loaded = self.given or user_models.load(self.references, self.weights, self.normalisation)
        if loaded.recipe:
            loaded.model.combine = self.combine
        return loaded

    @cached_property
    def victims(self) -> dict[object, tuple[Victim, ModelInfo]]:
        return {}

    def victim(self, selection: Selection, protocol: Protocol, device: torch.device) -> tuple[Victim, ModelInfo]:
        """Probing a model takes dozens of passes, so its attacks and shards share the last victim."""
        key = (selection.spec, selection.images()[:SAMPLE_IMAGES].digest, protocol, device)
        # A randomised model may hold a generator of its own, which only a fresh copy resets.
        if key not in self.victims or self.victims[key][0].randomised:
            self.victims.clear()
            self.victims[key] = super().victim(selection, protocol, device)
        victim = self.victims[key][0]
        has_own_rule = len(victim.member_names) > 1 and not (self.searched or self)._is_combined_here
        if has_own_rule and self.combine not in ("softmax", victim.reading.combine.replace("voting", "vote")):
            raise InputError(f"{self.name()} combines its members itself: for {self.combine}, give them as a list")
        return self.victims[key]

    @property
    def _is_combined_here(self) -> bool:
        return isinstance(self.loaded.model, list) or self.loaded.recipe is not None

    @cached_property
    def info(self) -> ModelInfo:
        loaded = self.loaded
        if loaded.recipe and self.combine == "softmax":
            info = info_of(loaded.recipe, loaded.model)
            return info.model_copy(update={"name": self.title, "family": info.weights}) if self.title else info
        combined = self.combine if self._is_combined_here else None
        fingerprint = fingerprints.fingerprint(loaded.model)
        own = digest(fingerprint, loaded.code, combined)
        name = self.title or loaded.name + (f", {combined}" if combined not in (None, "softmax") else "")
        return ModelInfo(name=name, family=own, id=own, weights=fingerprint)

    @cached_property
    def code(self) -> list[str]:
        return self.loaded.code

    def identity(self) -> Any:
        return self.info.id, self.info.weights, self.code

    def name(self) -> str:
        return self.info.name

    def stand_in(self) -> Subject | None:
        return self.searched

    def load(self) -> tuple[Any, ModelInfo]:
        info = self.info
        require_unchanged(info.name, self.code, self.loaded.code)
        if fingerprints.fingerprint(self.loaded.model) != info.weights:
            raise InputError(f"{info.name} has other weights than when the run began: start it again")
        return self.loaded.model, info

    def require_fit(self, spec: DataSpec) -> None:
        """Find out before anything is trained."""
        try:
            self.victim(Selection(spec, "test", 0, datasets.size(spec, "test")), "pixel", torch.device("cpu"))
        except InputError as error:
            raise InputError(f"{self.name()} does not fit {spec.source.name}, the data of this run: {error}") from error
