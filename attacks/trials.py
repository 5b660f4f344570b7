"""Running an attack on one shard of images, under the referee.

Random numbers and budgets belong to a shard, so results do not depend on who runs it, or when.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from torch import Tensor

from attacks.algorithms.square import square
from attacks.catalog import Attack
from attacks.hardware import derive_seed
from attacks.losses import log_odds_against
from attacks.models.reader import is_usable
from attacks.models.victim import Victim
from attacks.referee import admit, judge
from attacks.threats import L0, Threat

SHARD_VALUES = 2500 * 3 * 32 * 32


def shards(shape: Sequence[int]) -> list[slice]:
    """The fixed shards of a set of images with this shape."""
    size = max(16, min(2500, SHARD_VALUES // prod(shape[1:])))
    return [slice(start, min(start + size, shape[0])) for start in range(0, shape[0], size)]


@dataclass(frozen=True)
class Trial:
    """One attack at one radius."""

    images: Tensor  # adversarial where the model was fooled
    robust: Tensor
    seconds: float
    forward_passes: int
    backward_passes: int
    blind: int  # survivors without a gradient, which Square took over


def white_box(
    victim: Victim,
    attack: Attack | Tensor,
    clean: Tensor,
    labels: Tensor,
    correct: Tensor,
    threats: Sequence[Threat],
    seed: int,
    *,
    last_point_only: bool = False,
) -> Iterator[Trial]:
    """Attack at rising radii. An image broken at one radius is not attacked again.

    `attack` may be images that were made elsewhere, one for each clean image.
    """
    images, robust = clean, correct
    for threat in threats:
        began, forward, backward = time.perf_counter(), victim.passes.forward, victim.passes.backward
        images, robust, blind = images.clone(), robust.clone(), 0
        if threat.eps and robust.any():
            rows = robust.nonzero()[:, 0]
            if isinstance(attack, Tensor):
                proposals = attack[rows]
            elif last_point_only:
                proposals = craft(victim, attack, clean[rows], labels[rows], threat, seed)
            else:
                proposals = attack(victim, clean[rows], labels[rows], threat, seed=seed)
            images[rows], robust[rows] = _survive(victim, clean[rows], labels[rows], proposals, threat, seed)
            if isinstance(attack, Attack) and attack.needs_gradients and not isinstance(threat, L0) and robust.any():
                rows = robust.nonzero()[:, 0]
                rows = rows[_is_blind(victim, clean[rows], labels[rows])]
                if blind := len(rows):
                    proposals = square(victim, clean[rows], labels[rows], threat, seed=seed)
                    images[rows], robust[rows] = _survive(victim, clean[rows], labels[rows], proposals, threat, seed)
        robust = robust.cpu().to(clean.device)  # waits for the device, so that the clock is right
        forward, backward = victim.passes.forward - forward, victim.passes.backward - backward
        yield Trial(images, robust, time.perf_counter() - began, forward, backward, blind)


def _survive(
    victim: Victim, clean: Tensor, labels: Tensor, proposals: Tensor, threat: Threat, seed: int
) -> tuple[Tensor, Tensor]:
    victim.reseed(derive_seed(seed, 1))  # draws that the attack has not seen
    verdict = judge(victim, clean, proposals, threat)
    return verdict.images, verdict.predictions == labels


def _is_blind(victim: Victim, images: Tensor, labels: Tensor) -> Tensor:
    measured = victim.measure(images, lambda out, rows: log_odds_against(out.scores, labels[rows]), gradient=True)
    assert measured.gradient is not None
    return ~is_usable(measured.gradient)


def craft(
    source: Victim,
    attack: Attack,
    clean: Tensor,
    labels: Tensor,
    threat: Threat,
    seed: int,
    targets: Tensor | None = None,
) -> Tensor:
    """Images to score on other models. Attacks that can, run to the end: barely adversarial images transfer badly."""
    extra: dict[str, object] = {"transfer": True} if attack.accepts("transfer") else {}
    if targets is not None:
        extra["targets"] = targets
    return admit(attack(source, clean, labels, threat, seed=seed, **extra), clean, threat)
