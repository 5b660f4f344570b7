"""Sanity checks on a model and its evaluation, after Carlini et al. 2019 and Pintor et al. 2022."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from attacks.algorithms.pgd import pgd
from attacks.hardware import seeded
from attacks.models.victim import Victim
from attacks.referee import judge
from attacks.threats import Linf, Threat

CHECKED_IMAGES, NOISE_DRAWS = 32, 4


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    problem: str  # what a failure means


class _GradientWatch(TorchFunctionMode):
    seen = False

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen |= func in (torch.autograd.grad, torch.autograd.backward, Tensor.backward)
        return func(*args, **(kwargs or {}))


def check_model(victim: Victim) -> list[Check]:
    sample, reading = victim.sample, victim.reading
    with seeded(0), _GradientWatch() as watch, torch.no_grad():
        victim.model(sample)
    together = F.normalize(victim.decide(sample).nan_to_num(0, 0, 0))[:1]
    apart = F.normalize(victim.decide(sample[:1]).nan_to_num(0, 0, 0))
    own_names = {part.name for part in victim.anatomy.parts}
    hidden = any(tap.name not in own_names or tap.takes_log for tap in reading.members) or reading.combine == "voting"
    return [
        Check(
            "deterministic",
            not victim.randomised,
            "the model is randomised: gradients are averaged over draws, and its most frequent answer counts",
        ),
        Check(
            "independent of its batch",
            victim.randomised or bool((together - apart).norm() < 1e-3),
            "an image's scores depend on the rest of its batch, so the figures depend on the batch size",
        ),
        Check(
            "returns logits",
            not hidden,
            "the output is probabilities, votes or otherwise squashed: attacks climb the logits behind it",
        ),
        Check(
            "gradients reach the image",
            reading.differentiable and not reading.bridges,
            "gradients are zero, NaN or absent: attacks pass them around the preprocessing, or search without them",
        ),
        Check(
            "does not optimise as it predicts",
            not watch.seen,
            "the forward pass computes gradients itself: it needs an adaptive attack, with a stand-in",
        ),
    ]


def check_survivors(victim: Victim, clean: Tensor, labels: Tensor, threat: Threat, seed: int) -> list[Check]:
    """Two things that must break no survivor and every survivor."""
    clean, labels = clean[:CHECKED_IMAGES], labels[:CHECKED_IMAGES]
    if not len(clean) or not threat.eps:
        return []
    generator = torch.Generator(clean.device).manual_seed(seed)
    noisy = [threat.random_start(clean, generator) for _ in range(NOISE_DRAWS)]
    lucky = int(torch.stack([victim.predict(images) != labels for images in noisy]).any(0).sum())
    clean, labels, anything = clean[:4], labels[:4], Linf(1.0)
    unbounded = judge(victim, clean, pgd(victim, clean, labels, anything, steps=20, seed=seed), anything)
    standing = int((unbounded.predictions == labels).sum())
    return [
        Check(
            "stronger than noise", not lucky, f"random noise breaks {lucky} of the survivors: the attack is too weak"
        ),
        Check(
            "unbounded attack succeeds",
            not standing,
            f"{standing} of {len(clean)} survivors withstand PGD even when every pixel is free: gradients mislead",
        ),
    ]
