"""Training a model into the cache, and copying its log into a record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from bench import labels
from bench.jobs import pace
from bench.jobs.job import Context, Job, environment
from bench.results.records import Environment, ModelInfo, TrainingRecord
from bench.results.store import Store
from zoo import checkpoints, fingerprints
from zoo.data import datasets
from zoo.methods import catalog
from zoo.recipe import Recipe
from zoo.training.trainer import train


def name_of(recipe: Recipe) -> str:
    built_in = recipe.method.name in catalog.OBJECTIVES
    return labels.model_name(recipe, catalog.find(recipe.method.name).resolve({}) if built_in else {})


def info_of(recipe: Recipe, model: torch.nn.Module, epoch: int | None = None) -> ModelInfo:
    fingerprint = fingerprints.fingerprint(model)
    return ModelInfo(
        name=name_of(recipe), family=labels.family(recipe), id=recipe.key, weights=fingerprint, epoch=epoch
    )


@dataclass(frozen=True, eq=False)
class Train(Job):
    recipe: Recipe

    def identity(self) -> Any:
        return self.recipe.key

    def label(self) -> str:
        return f"train {name_of(self.recipe)}, seed {self.recipe.seed}"

    def needs(self) -> Sequence[Job]:
        return [Train(parent) for parent in self.recipe.parents]

    def is_done(self, store: Store) -> bool:
        return checkpoints.is_trained(self.recipe)

    def seconds(self, device: torch.device) -> float:
        if (schedule := self.recipe.schedule) is None:
            return 0.1
        steps = schedule.epoch_steps or datasets.size(self.recipe.data, "train") // schedule.batch_size
        traits = catalog.objective_of(self.recipe).traits
        cost = traits.cost + (traits.inner_cost and traits.inner_cost * self.recipe.options["steps"])
        return 1.5 * cost * schedule.epochs * steps * schedule.batch_size * pace.seconds_per_pass(self.recipe, device)

    def run(self, context: Context) -> None:
        train(self.recipe, context.device, context.advance, environment(context.device).model_dump())


@dataclass(frozen=True, eq=False)
class TrainingLog(Job):
    recipe: Recipe

    def identity(self) -> Any:
        return self.recipe.key

    def label(self) -> str:
        return f"record the training of {name_of(self.recipe)}, seed {self.recipe.seed}"

    def needs(self) -> Sequence[Job]:
        return [Train(self.recipe)]

    def run(self, context: Context) -> None:
        path, header = checkpoints.locate(checkpoints.path_of(self.recipe))
        record = TrainingRecord(
            key=self.key,
            model=info_of(self.recipe, checkpoints.restore(self.recipe, path)),
            environment=Environment(**header.environment),
            recipe=self.recipe,
            log=header.log,
            total_seconds=header.earlier_seconds + sum(epoch.seconds for epoch in header.log),
        )
        context.store.put(record)
