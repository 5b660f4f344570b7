"""Accuracy under common corruptions: the official archive's, or regenerated ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.jobs.job import Context, Job
from bench.jobs.selection import Selection
from bench.jobs.sharded import Evaluation, Part, is_whole, joined, load_part, save_part
from bench.results.records import CorruptionRecord
from bench.results.store import Store
from zoo.data import cifar_c, corruptions
from zoo.data.images import Images
from zoo.storage import cache_folder


@dataclass(frozen=True, eq=False)
class Regenerate(Job):
    selection: Selection
    name: str
    index: int

    @property
    def path(self) -> Path:
        return cache_folder() / "corruptions" / f"{self.key}.npz"

    def identity(self) -> Any:
        return self.selection.identity(), self.name, self.index, corruptions.VERSION

    def label(self) -> str:
        return f"regenerate {self.name}, shard {self.index + 1}"

    def is_done(self, store: Store) -> bool:
        return is_whole(self.path)

    def seconds(self, device: torch.device) -> float:
        rows = self.selection.shards[self.index]
        return (rows.stop - rows.start) * 1e-3

    def run(self, context: Context) -> None:
        images = self.selection.images()[self.selection.shards[self.index]]
        save_part(self.path, {"images": corruptions.corrupt(images.pixels, self.name, self.index)})


@dataclass(frozen=True, eq=False)
class Corruption(Evaluation):
    official: bool

    @property
    def names(self) -> list[str]:
        return [name for name in cifar_c.NAMES if self.official or name in corruptions.CORRUPTIONS]

    def identity(self) -> Any:
        return self.model.identity(), self.selection.identity(), "official" if self.official else corruptions.VERSION

    def label(self) -> str:
        return f"corruptions on {self.model.name()}"

    def passes(self) -> float:
        return len(self.names) * corruptions.SEVERITIES

    def shard_needs(self, index: int) -> Sequence[Job]:
        regenerated = [] if self.official else [Regenerate(self.selection, name, index) for name in self.names]
        return [*self.model.needs(), *regenerated]

    def measure(self, index: int, context: Context) -> Part:
        victim, _, _, part = self.begin(index, "pixel", context.device)
        labels, rows, first = part["labels"], self.selection.shards[index], self.selection.start
        folder, correct = cifar_c.folder_for(self.selection.spec) if self.official else None, []
        for name in self.names:
            if folder:
                severities = cifar_c.read(folder, name, slice(first + rows.start, first + rows.stop), labels)
            else:
                severities = load_part(Regenerate(self.selection, name, index).path)["images"]
            batches = (Images(pixels, labels).on(context.device)[0] for pixels in severities)
            correct.append([victim.predict(images).cpu().numpy() == labels for images in batches])
            context.advance(len(correct) / len(self.names))
        return part | {"correct": np.array(correct)}

    def record(self, parts: Sequence[Part], **common: Any) -> CorruptionRecord:
        return CorruptionRecord(
            origin="official" if self.official else "regenerated",
            corruptions=self.names,
            correct=joined(parts, "correct"),
            **common,
        )
