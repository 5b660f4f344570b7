"""Fixed-step gradient attacks on cross-entropy: FGSM, PGD (Madry et al. 2017), MI-FGSM (Dong et al. 2018)."""

from collections.abc import Callable
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from attacks.engine import Search, cross_entropy
from attacks.models.victim import Model, Victim
from attacks.options import Amount
from attacks.threats import TINY, Threat, total


def _step_size(threat: Threat, steps: int, step: float | None) -> float:
    """The papers' eps/10, or more where so few steps could not cross the ball."""
    return threat.eps * (max(0.1, 2.5 / steps) if step is None else step)


def _with_momentum(velocity: Tensor, gradient: Tensor, decay: float) -> Tensor:
    return decay * velocity + gradient / total(gradient.abs()).clamp_min(TINY)


def pgd(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    steps: PositiveInt = 50,
    step: Amount | None = None,
    restarts: PositiveInt = 1,
    random_start: bool = True,
    targets: Tensor | None = None,
    transfer: bool = False,
    seed: int = 0,
) -> Tensor:
    """Projected gradient descent. `step` is a share of eps."""
    search = Search(model, images, labels, threat, seed=seed, targets=targets, transfer=transfer)
    size = _step_size(threat, steps, step)
    for _ in range(restarts):
        state = search.start(random=random_start)
        for _ in search.climb(state, cross_entropy, steps):
            state.point = threat.step(state.point, state.gradient, size, state.clean)
    return search.best


def fgsm(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    targets: Tensor | None = None,
    transfer: bool = False,
    seed: int = 0,
) -> Tensor:
    """One step to the point of the ball and box that is best if the loss is linear."""
    search = Search(model, images, labels, threat, seed=seed, targets=targets, transfer=transfer)
    state = search.start()
    for _ in search.climb(state, cross_entropy, 1):
        state.point = threat.farthest(state.gradient, state.clean)
    return search.best


def mi_fgsm(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    steps: PositiveInt = 50,
    step: Amount | None = None,
    decay: Amount = 1.0,
    targets: Tensor | None = None,
    transfer: bool = False,
    seed: int = 0,
) -> Tensor:
    """Iterated FGSM with momentum. `step` is a share of eps."""
    search = Search(model, images, labels, threat, seed=seed, targets=targets, transfer=transfer)
    state = search.start()
    state.velocity = torch.zeros_like(state.clean)
    for _ in search.climb(state, cross_entropy, steps):
        state.velocity = _with_momentum(state.velocity, state.gradient, decay)
        state.point = threat.step(state.point, state.velocity, _step_size(threat, steps, step), state.clean)
    return search.best


def maximise(
    objective: Callable[[Tensor], Tensor],
    clean: Tensor,
    threat: Threat,
    *,
    steps: int,
    size: float,
    random_start: bool = False,
    momentum: Literal["normalised", "summed"] | None = None,
    keep_best: bool = False,
) -> Tensor:
    """PGD on any per-image objective, for use inside a training step: no verdicts and no read-backs."""
    point = threat.random_start(clean) if random_start else clean
    velocity, best, best_value = torch.zeros_like(clean), point, clean.new_full((len(clean), 1, 1, 1), -torch.inf)
    for step in range(steps + keep_best):
        with torch.set_grad_enabled(step < steps):
            value = objective(variable := point.detach().requires_grad_(step < steps))
        if keep_best:
            reached = value.detach().view_as(best_value)
            best, best_value = torch.where(reached > best_value, point, best), reached.maximum(best_value)
        if step < steps:
            (gradient,) = torch.autograd.grad(value.sum(), variable)
            if momentum == "normalised":
                velocity = _with_momentum(velocity, gradient, 1.0)
            else:
                velocity = velocity + gradient if momentum else gradient
            point = threat.step(point, velocity, size, clean)
    return best if keep_best else point
