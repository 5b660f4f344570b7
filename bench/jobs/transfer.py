"""Attacking each member of an ensemble, and scoring the images on all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from attacks.errors import InputError
from attacks.hardware import derive_seed
from attacks.trials import craft
from bench.jobs.attack_plan import AttackPlan
from bench.jobs.job import Context
from bench.jobs.sharded import Evaluation, Part, arrays, joined
from bench.results.records import TransferRecord


@dataclass(frozen=True, eq=False)
class Transfer(Evaluation):
    plan: AttackPlan
    targeted: bool = False

    def identity(self) -> Any:
        return self.model.identity(), self.selection.identity(), self.plan.info.model_dump(), self.targeted

    def label(self) -> str:
        return f"{'targeted ' * self.targeted}transfer of {self.plan.label()} within {self.model.name()}"

    def passes(self) -> float:
        return self.plan.passes() + 3

    def measure(self, index: int, context: Context) -> Part:
        victim, images, labels, part = self.begin(index, self.plan.info.protocol, context.device)
        members, attack, (threat,) = victim.members(), self.plan.attack(), self.plan.threats()
        seed, targets = derive_seed(self.plan.info.seed, index), None
        if self.targeted:
            if not attack.accepts("targets"):
                raise InputError(f"{attack.name} has no targeted form: set targeted=false")
            # A wrong class drawn uniformly, the same for every model.
            shift = torch.randint(1, victim.classes, labels.shape, generator=torch.Generator().manual_seed(seed))
            targets = (labels + shift.to(labels.device)) % victim.classes
            part |= arrays(targets=targets)
        clean, attacked = torch.stack([member.predict(images) for member in members]), []
        for number, (source, own) in enumerate(zip(members, clean, strict=True)):
            rows, crafted = own == labels, images.clone()  # the other images are never eligible
            if rows.any():
                chosen = None if targets is None else targets[rows]
                crafted[rows] = craft(
                    source, attack, images[rows], labels[rows], threat, derive_seed(seed, number), chosen
                )
            attacked.append(torch.stack([member.predict(crafted) for member in members]))
            context.advance((number + 1) / len(members))
        return part | arrays(members_clean=clean, members_attacked=torch.stack(attacked))

    def record(self, parts: Sequence[Part], **common: Any) -> TransferRecord:
        return TransferRecord(
            attack=self.plan.info,
            targets=joined(parts, "targets") if self.targeted else None,
            members_clean=joined(parts, "members_clean"),
            members_attacked=joined(parts, "members_attacked"),
            **common,
        )
