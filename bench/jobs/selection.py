"""The images that an evaluation uses, and their shards."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from attacks.trials import shards
from bench.results.records import DataInfo, Protocol
from zoo.archs.parts import Standardise
from zoo.data import datasets
from zoo.data.images import Images
from zoo.recipe import DataSpec


@dataclass(frozen=True)
class Selection:
    """A range of a split. A part of a user's whole set is taken from a fixed, stratified shuffle."""

    spec: DataSpec
    split: Literal["test", "all"]
    start: int
    stop: int
    given: Images | None = field(default=None, compare=False)  # images that have no file

    @property
    def info(self) -> DataInfo:
        split = "validation" if self.spec.validation else self.split
        return DataInfo(
            name=self.spec.source.name, version=self.spec.source.version, split=split, start=self.start, stop=self.stop
        )

    def identity(self) -> Any:
        # A user's file may be renamed.
        return self.info.model_dump(exclude={"name"} if self.spec.source.version else None)

    @property
    def shards(self) -> list[slice]:
        return shards((self.stop - self.start, *self.spec.shape))

    def images(self) -> Images:
        if self.split == "test":
            return datasets.load(self.spec, "test")[self.start : self.stop]
        whole = self.given or datasets.read_path(Path(self.spec.source.location or ""))
        return (
            whole if self.stop - self.start == len(whole) else whole[whole.stratified_order()[self.start : self.stop]]
        )

    def shard(self, index: int, protocol: Protocol, device: torch.device) -> tuple[Tensor, Tensor]:
        """In the attack's coordinates. The authors' code attacks normalised images as if they lay in [0, 1]."""
        images, labels = self.images()[self.shards[index]].on(device)
        return images if protocol == "pixel" else Standardise(self.spec.mean, self.spec.std).to(device)(images), labels
