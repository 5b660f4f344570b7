"""Carlini & Wagner's l2 attack (2017)."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor

from attacks.engine import Search, State, closeness
from attacks.errors import InputError
from attacks.models.victim import Model, Victim
from attacks.options import Amount
from attacks.threats import L2, TINY, Threat, per_image

# The share of tanh's range that covers the box. With all of it, as in the paper, black and white pixels cannot move.
SPAN = 0.9


def cw(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    steps: PositiveInt = 100,
    rounds: PositiveInt = 5,
    c: Amount | None = None,
    kappa: Amount = 0.0,
    lr: Amount = 0.01,
    targets: Tensor | None = None,
    seed: int = 0,
) -> Tensor:
    """Adam on distance^2 + c * hinge, with a search for each image's c. It stops once within eps.

    By default c starts where a linear model would balance the two terms at distance eps.
    """
    if not isinstance(threat, L2):
        raise InputError(f"cw is an l2 attack, not {threat.norm}: use the l2 norm, or another attack")
    search = Search(model, images, labels, threat, seed=seed, targets=targets)
    weight = torch.full_like(search.best_margin, torch.nan if c is None else c)
    too_low, enough = torch.zeros_like(weight), torch.full_like(weight, torch.inf)
    for _ in range(rounds):
        state = search.start()
        state.weight = weight[state.index]
        _descend(search, state, steps, kappa, lr)
        if len(state):  # a winner outside the ball may still win from its surface
            state.point = threat.project(state.winner, state.clean)
            search.confirm(state[state.winner_distance.isfinite()])
        won, index = state.winner_distance.isfinite(), state.index
        enough[index[won]], too_low[index[~won]] = state.weight[won], state.weight[~won]
        weight = torch.where(enough.isfinite(), (too_low + enough) / 2, 10 * too_low)
    return search.best


def _descend(search: Search, state: State, steps: int, kappa: float, lr: float) -> None:
    state.free = torch.atanh(SPAN * (2 * state.clean.clamp(0, 1) - 1))
    limit = math.atanh(SPAN)
    state.mean, state.square = torch.zeros_like(state.free), torch.zeros_like(state.free)
    state.winner, state.winner_distance = state.clean, torch.full_like(state.weight, torch.inf)
    for step in search.climb(state, closeness, steps, feasible=False):
        if step == 0:
            slope = state.gradient.flatten(1).norm(dim=1).clamp_min(TINY**0.5)
            state.weight = torch.where(state.weight.isnan(), 2.5 * search.threat.eps / slope, state.weight)
        distance = search.threat.distance(state.point, state.clean)
        closer = (state.margin < -kappa) & (distance < state.winner_distance)
        state.winner = torch.where(per_image(closer), state.point, state.winner)
        state.winner_distance = torch.where(closer, distance, state.winner_distance)

        pull = per_image(state.weight * (state.margin >= -kappa))
        gradient = (state.point - state.clean).mul_(2).addcmul_(state.gradient, -pull)
        gradient *= (1 - state.free.tanh().square_()).div_(2 * SPAN)
        state.mean.lerp_(gradient, 0.1)
        state.square.lerp_(gradient.square_(), 0.001)
        spread = (state.square / (1 - 0.999 ** (step + 1))).sqrt_().add_(1e-8)
        state.free.addcdiv_(state.mean, spread, value=-lr / (1 - 0.9 ** (step + 1)))
        state.point = state.free.clamp_(-limit, limit).tanh().div_(2 * SPAN).add_(0.5).clamp_(0, 1)
