"""APGD: PGD that finds its own step size (Croce & Hein 2020; in l1, Croce & Hein 2021)."""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from attacks import losses
from attacks.engine import Loss, Search, State, cross_entropy
from attacks.models.reader import Outputs
from attacks.models.victim import Model, Victim
from attacks.threats import L1, Threat, per_image


def apgd(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    steps: PositiveInt = 100,
    loss: Literal["ce", "dlr"] = "ce",
    restarts: PositiveInt = 1,
    rivals: NonNegativeInt = 0,
    targets: Tensor | None = None,
    transfer: bool = False,
    seed: int = 0,
) -> Tensor:
    """Auto-PGD. `rivals` adds a run on targeted DLR towards each of that many closest wrong classes."""
    search = Search(model, images, labels, threat, seed=seed, targets=targets, transfer=transfer)
    run = _sparse_run if isinstance(threat, L1) else _dense_run
    for _ in range(restarts):
        state = search.start(random=True)
        state.rival = state.targets
        run(search, state, cross_entropy if loss == "ce" else _dlr, steps)
    if rivals and targets is None:
        for rival in losses.rivals(search.victim.look(search.clean).scores, search.labels, rivals).T:
            state = search.start(random=True)
            state.rival = rival[state.index]
            run(search, state, _dlr, steps)
    return search.best


def _dlr(outputs: Outputs, state: State) -> Tensor:
    if state.targets is None:
        return losses.dlr(outputs.scores, state.labels, state.rival)
    return -losses.dlr(outputs.scores, state.targets)


def momentum_step(state: State, threat: Threat, size: float | Tensor, first: bool) -> None:
    """APGD's update: three parts of a new step to one part of the last."""
    point = threat.step(state.point, state.gradient, size, state.clean)
    if not first:
        point = threat.project(point.lerp_(2 * state.point - state.previous, 0.25), state.clean)
    state.previous, state.point = state.point, point


def checkpoints(steps: int) -> dict[int, int]:
    """After which steps the step size is reviewed, and how many steps each review looks back."""
    window, shrink, shortest = (max(1, int(share * steps)) for share in (0.22, 0.03, 0.06))
    reviews, step = {}, window
    while step <= steps:
        reviews[step] = window
        window = max(window - shrink, shortest)
        step += window
    return reviews


def _track_peak(state: State, first: bool) -> None:
    if first:
        state.peak, state.peak_gradient, state.peak_loss = state.point, state.gradient, state.loss
    higher = per_image(state.loss > state.peak_loss)
    state.peak = torch.where(higher, state.point, state.peak)
    state.peak_gradient = torch.where(higher, state.gradient, state.peak_gradient)
    state.peak_loss = state.peak_loss.maximum(state.loss)


def _back_to_peak(state: State, rows: Tensor) -> None:
    state.point = torch.where(per_image(rows), state.peak, state.point)
    state.gradient = torch.where(per_image(rows), state.peak_gradient, state.gradient)


def _dense_run(search: Search, state: State, loss: Loss, steps: int) -> None:
    reviews = checkpoints(steps)
    state.size = torch.full_like(state.best_margin, 2 * search.threat.eps)
    state.rises = torch.zeros_like(state.size)
    state.halved = torch.ones_like(state.size, dtype=torch.bool)
    for step in search.climb(state, loss, steps):
        _track_peak(state, step == 0)
        if step == 0:
            state.last_loss = state.reviewed_loss = state.loss
        state.rises, state.last_loss = state.rises + (state.loss > state.last_loss), state.loss
        if step in reviews:
            stalled = ~state.halved & (state.peak_loss <= state.reviewed_loss)
            state.halved = (state.rises <= 0.75 * reviews[step]) | stalled
            state.size = torch.where(state.halved, state.size / 2, state.size)
            state.rises, state.reviewed_loss = torch.zeros_like(state.rises), state.peak_loss
            _back_to_peak(state, state.halved)
        momentum_step(state, search.threat, per_image(state.size), step == 0)


def _sparse_run(search: Search, state: State, loss: Loss, steps: int) -> None:
    threat, pixels = L1(search.threat.eps), search.clean[0].numel()
    state.size = torch.full_like(state.best_margin, threat.eps)
    state.support = torch.full_like(state.size, pixels)
    state.count = 0.2 * state.support
    for step in search.climb(state, loss, steps):
        _track_peak(state, step == 0)
        if step and step % max(1, int(0.04 * steps)) == 0:
            support = (state.peak != state.clean).sum((1, 2, 3)).float()
            sparser = support < 0.95 * state.support
            state.size = torch.where(sparser, threat.eps, (state.size / 1.5).clamp_min(threat.eps / 10))
            state.support, state.count = support, support / 1.5
            _back_to_peak(state, sparser)
        direction = threat.sparse_direction(state.gradient, state.point, state.count)
        state.point = threat.project(state.point + per_image(state.size) * direction, state.clean)
