"""Adversarial images crafted once on a surrogate, and scored on each target."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from attacks.hardware import derive_seed
from attacks.trials import craft
from bench.jobs.attack_plan import AttackPlan
from bench.jobs.job import Context, Job
from bench.jobs.selection import Selection
from bench.jobs.sharded import Evaluation, Part, arrays, is_whole, joined, load_part, save_part
from bench.jobs.subjects import Subject
from bench.results.records import BlackBoxRecord, ModelInfo
from bench.results.store import Store
from zoo.storage import cache_folder


@dataclass(frozen=True, eq=False)
class Craft(Job):
    source: Subject
    selection: Selection
    plan: AttackPlan
    index: int

    @property
    def path(self) -> Path:
        return cache_folder() / "adversarial" / f"{self.key}.npz"

    def identity(self) -> Any:
        return self.source.identity(), self.selection.identity(), self.plan.info.model_dump(), self.index

    def label(self) -> str:
        return f"craft {self.plan.label()} on {self.source.name()}, shard {self.index + 1}"

    def needs(self) -> Sequence[Job]:
        return self.source.needs()

    def is_done(self, store: Store) -> bool:
        return is_whole(self.path)

    def seconds(self, device: torch.device) -> float:
        rows = self.selection.shards[self.index]
        return 0.2 + (rows.stop - rows.start) * self.plan.passes() * self.source.seconds_per_pass(device)

    def run(self, context: Context) -> None:
        info, (threat,) = self.plan.info, self.plan.threats()
        source, described = self.source.victim(self.selection, info.protocol, context.device)
        images, labels = self.selection.shard(self.index, info.protocol, context.device)
        crafted = craft(source, self.plan.attack(), images, labels, threat, derive_seed(info.seed, self.index))
        part = arrays(images=crafted, source_clean=source.predict(images), source_attacked=source.predict(crafted))
        save_part(self.path, part | {"source": np.array(described.model_dump_json())})


@dataclass(frozen=True, eq=False)
class BlackBox(Evaluation):
    source: Subject
    plan: AttackPlan

    def identity(self) -> Any:
        return self.model.identity(), self.source.identity(), self.selection.identity(), self.plan.info.model_dump()

    def label(self) -> str:
        return f"{self.plan.label()} from {self.source.name()} on {self.model.name()}"

    def passes(self) -> float:
        return 2

    def _craft(self, index: int) -> Craft:
        return Craft(self.source, self.selection, self.plan, index)

    def shard_needs(self, index: int) -> Sequence[Job]:
        return [*self.model.needs(), self._craft(index)]

    def measure(self, index: int, context: Context) -> Part:
        victim, _, _, part = self.begin(index, self.plan.info.protocol, context.device)
        crafted = load_part(self._craft(index).path)
        images = torch.as_tensor(crafted.pop("images"), device=context.device)
        return part | crafted | arrays(attacked=victim.predict(images))

    def record(self, parts: Sequence[Part], **common: Any) -> BlackBoxRecord:
        outcomes: dict[str, Any] = {
            name: joined(parts, name) for name in ("source_clean", "source_attacked", "attacked")
        }
        source = ModelInfo.model_validate_json(parts[0]["source"].item())
        return BlackBoxRecord(attack=self.plan.info, source=source, **outcomes, **common)
