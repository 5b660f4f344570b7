"""One attack on a whole model, at one or more radii."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attacks import checks
from attacks.algorithms import autoattack
from attacks.hardware import derive_seed
from attacks.trials import white_box
from bench.jobs.attack_plan import AttackPlan
from bench.jobs.job import Context
from bench.jobs.sharded import Evaluation, Part, arrays, joined
from bench.results.records import CheckResult, WhiteBoxRecord
from zoo.data.images import Images


@dataclass(frozen=True, eq=False)
class WhiteBox(Evaluation):
    plan: AttackPlan
    imported: Images | None = None  # made elsewhere: they take the attack's place

    def identity(self) -> Any:
        stand_in = self.model.stand_in()
        return (
            self.model.identity(),
            self.selection.identity(),
            self.plan.info.model_dump(),
            stand_in and stand_in.identity(),
        )

    def label(self) -> str:
        return f"{self.plan.label()} on {self.model.name()}"

    def passes(self) -> float:
        return self.plan.passes() * len(self.plan.info.radii) ** 0.5

    def measure(self, index: int, context: Context, keep: Callable[[Tensor, Tensor], None] | None = None) -> Part:
        """`keep` is handed the last radius's images, and which of them fool the model."""
        info, threats = self.plan.info, self.plan.threats()
        victim, images, labels, part = self.begin(index, info.protocol, context.device)
        correct, seed = torch.as_tensor(part["clean"], device=labels.device) == labels, derive_seed(info.seed, index)
        attack = (
            self.imported[self.selection.shards[index]].on(context.device)[0] if self.imported else self.plan.attack()
        )
        published = info.protocol == "as-published"
        robust, costs, blind = [], [], 0
        for trial in white_box(victim, attack, images, labels, correct, threats, seed, last_point_only=published):
            robust.append(trial.robust)
            costs.append((trial.seconds, trial.forward_passes, trial.backward_passes))
            blind += trial.blind
            context.advance(len(robust) / len(threats))
        if keep:
            keep(trial.images, ~trial.robust)

        found = []
        if index == 0 and not published:
            found = checks.check_model(victim)
            found += checks.check_survivors(victim, images[trial.robust], labels[trial.robust], threats[-1], seed)
        variant = autoattack.variant(victim, info.norm, info.options["version"]) if info.name == "autoattack" else ""
        notes = {"checks": [asdict(check) for check in found], "variant": variant, "blind": blind}
        return (
            part | arrays(robust=torch.stack(robust)) | {"costs": np.array(costs), "notes": np.array(json.dumps(notes))}
        )

    def record(self, parts: Sequence[Part], **common: Any) -> WhiteBoxRecord:
        notes = [json.loads(part["notes"].item()) for part in parts]
        seconds, forward, backward = np.sum([part["costs"] for part in parts], axis=0).T
        blind, stand_in = sum(note["blind"] for note in notes), self.model.stand_in()
        problem = f"{blind} survivors had no gradient, so Square attacked them instead"
        return WhiteBoxRecord(
            attack=self.plan.info,
            variant=notes[0]["variant"],
            stand_in=stand_in.name() if stand_in else None,
            robust=joined(parts, "robust"),
            seconds=seconds.round(3).tolist(),
            forward_passes=forward.tolist(),
            backward_passes=backward.tolist(),
            checks=[
                *notes[0]["checks"],
                CheckResult(name="survivors have gradients", passed=not blind, problem=problem),
            ],
            **common,
        )
