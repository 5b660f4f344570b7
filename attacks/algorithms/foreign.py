"""Lending a victim to another library's attack."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from attacks.hardware import repeatable_kernels, seeded
from attacks.losses import gap
from attacks.models.copies import clone
from attacks.models.reader import Reader
from attacks.models.victim import Victim


class Lent(nn.Module):
    """A frozen float32 copy that returns logits, has a gradient, and counts its passes."""

    def __init__(self, victim: Victim) -> None:
        super().__init__()
        self.reader = Reader(clone(victim.searched), victim.reading)
        self.passes, self.differentiable = victim.passes, victim.reading.differentiable
        self.decide = victim.decide if victim.has_stand_in else None
        # Libraries find the device by looking at a parameter.
        self.anchor = nn.Parameter(torch.zeros((), device=victim.device), requires_grad=False)

    def _count_backward(self, gradient: Tensor) -> None:
        self.passes.backward += len(gradient)

    def forward(self, images: Tensor) -> Tensor:
        self.passes.forward += len(images)
        decision, scores, _ = self.reader(images if self.differentiable else images.detach())
        if self.decide:
            decision = self.decide(images.detach())
        if self.decide or not self.reader.reading.output:
            # A stand-in or recovered logits can disagree with the model. The library must see the real decision.
            decided = decision.argmax(1, keepdim=True)
            shortfall = scores.amax(1, keepdim=True) - scores.gather(1, decided)
            scores = scores.scatter_add(1, decided, (shortfall + 0.01 * gap(scores) * (shortfall > 0)).detach())
        if not self.differentiable:
            scores = scores + 0 * images.flatten(1)[:, :1]
        if scores.requires_grad:
            scores.register_hook(self._count_backward)
        return scores


@contextmanager
def lend(victim: Victim, seed: int) -> Iterator[Lent]:
    """Libraries reseed the global generators and clear the trace function; both are put back."""
    tracer = sys.gettrace()
    try:
        with seeded(seed), repeatable_kernels(), torch.inference_mode(False), torch.enable_grad():
            yield Lent(victim).eval()
    finally:
        sys.settrace(tracer)
