"""Evaluations that run shard by shard. Each shard of a long one is a job of its own."""

import io
import shutil
import zipfile
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attacks.models.victim import Victim
from bench.jobs.job import Context, Job, environment
from bench.jobs.selection import Selection
from bench.jobs.subjects import Subject
from bench.results.records import ModelInfo, Protocol, Record
from bench.results.store import Store
from zoo.storage import cache_folder, write

#: A shard's results by name. Text is stored as an array too.
Part = dict[str, NDArray[Any]]


def arrays(**tensors: Tensor) -> Part:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def save_part(path: Path, part: Part) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **part)
    write(path, buffer.getvalue())


def load_part(path: Path) -> Part:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def is_whole(path: Path) -> bool:
    return zipfile.is_zipfile(path)


def joined(parts: Sequence[Part], name: str) -> NDArray[Any]:
    return np.concatenate([part[name] for part in parts], axis=-1)


@dataclass(frozen=True, eq=False)
class Evaluation(Job):
    model: Subject
    selection: Selection

    @abstractmethod
    def measure(self, index: int, context: Context) -> Part: ...

    @abstractmethod
    def record(self, parts: Sequence[Part], **common: Any) -> Record: ...

    @abstractmethod
    def passes(self) -> float:
        """Roughly how many gradient passes an image costs."""

    def begin(self, index: int, protocol: Protocol, device: torch.device) -> tuple[Victim, Tensor, Tensor, Part]:
        """The victim, the shard's images and labels, and the part that every evaluation has."""
        victim, info = self.model.victim(self.selection, protocol, device)
        images, labels = self.selection.shard(index, protocol, device)
        victim.reseed(index)
        part = arrays(labels=labels, clean=victim.predict(images))
        return victim, images, labels, part | {"model": np.array(info.model_dump_json())}

    def shard_needs(self, index: int) -> Sequence[Job]:
        return self.model.needs()

    def shard_seconds(self, index: int, device: torch.device) -> float:
        rows = self.selection.shards[index]
        return 0.2 + (rows.stop - rows.start) * self.passes() * self.model.seconds_per_pass(device)

    def _shards(self) -> list["Shard"]:
        count = len(self.selection.shards)
        return [Shard(self, index) for index in range(count)] if count > 1 else []

    def needs(self) -> Sequence[Job]:
        return self._shards() or self.shard_needs(0)

    def seconds(self, device: torch.device) -> float:
        return 0.1 if self._shards() else self.shard_seconds(0, device)

    def merged(self, parts: Sequence[Part], device: torch.device) -> Record:
        return self.record(
            parts,
            key=self.key,
            model=ModelInfo.model_validate_json(parts[0]["model"].item()),
            environment=environment(device),
            data=self.selection.info,
            labels=joined(parts, "labels"),
            clean=joined(parts, "clean"),
        )

    def run(self, context: Context) -> None:
        shards = self._shards()
        parts = [load_part(shard.path) for shard in shards] or [self.measure(0, context)]
        context.store.put(self.merged(parts, context.device))
        if shards:
            shutil.rmtree(shards[0].path.parent)


@dataclass(frozen=True, eq=False)
class Shard(Job):
    evaluation: Evaluation
    index: int

    @property
    def path(self) -> Path:
        return cache_folder() / "shards" / self.evaluation.key / f"{self.index}.npz"

    def identity(self) -> Any:
        return self.evaluation.key, self.index

    def label(self) -> str:
        return f"{self.evaluation.label()}, shard {self.index + 1}"

    def needs(self) -> Sequence[Job]:
        return self.evaluation.shard_needs(self.index)

    def is_done(self, store: Store) -> bool:
        return is_whole(self.path) or self.evaluation.is_done(store)

    def seconds(self, device: torch.device) -> float:
        return self.evaluation.shard_seconds(self.index, device)

    def run(self, context: Context) -> None:
        save_part(self.path, self.evaluation.measure(self.index, context))
