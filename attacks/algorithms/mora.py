"""MORA: model-reweighing attack on ensembles (Yu, Gao & Xu 2022), without the slips of its released code."""

import math
from functools import partial
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from attacks import losses
from attacks.algorithms.apgd import momentum_step
from attacks.engine import Search, State
from attacks.losses import gap, log_odds_against, pick
from attacks.models.reader import Outputs
from attacks.models.victim import Model, Victim
from attacks.threats import TINY, Threat

Mode = Literal["softmax", "voting", "logits"]
TEMPERATURES = {"softmax": 0.2, "voting": 0.8, "logits": 0.0}
BETAS = (0.5, 0.0, 0.25, 0.75, 1.0)


def mora(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    steps: PositiveInt = 100,
    mode: Mode | None = None,
    rivals: NonNegativeInt = 9,
    seed: int = 0,
) -> Tensor:
    """Five untargeted runs, then one towards each of the `rivals` closest wrong classes.

    `mode` is how the ensemble combines its members; by default it is read off the model.
    """
    search = Search(model, images, labels, threat, seed=seed)
    mode = mode or search.victim.reading.combine
    ranked = losses.rivals(search.victim.look(search.clean).scores, search.labels, rivals).T
    runs: list[tuple[float, Tensor | None]] = [(beta, None) for beta in BETAS]
    runs += [(0.0 if mode == "logits" else 0.5, rival) for rival in ranked]
    for beta, rival in runs:
        state = search.start(random=True)
        state.rival = None if rival is None else rival[state.index]
        for step in search.climb(state, partial(reweighed_loss, mode=mode, beta=beta), steps):
            momentum_step(state, threat, threat.eps * (1 + math.cos(math.pi * step / steps)), step == 0)
    return search.best


def _smooth_output(members: Tensor, mode: Mode) -> Tensor:
    if mode == "logits":
        return members.mean(1)
    return (members / gap(members) if mode == "voting" else members).log_softmax(2).logsumexp(1)


def reweighed_loss(outputs: Outputs, state: State, *, mode: Mode, beta: float) -> Tensor:
    members, labels = outputs.members, state.labels
    rescaled = members / (gap(members).amax(1, keepdim=True) / 10).clamp_min(1)
    with torch.no_grad():
        pooled = rescaled.softmax(2).mean(1).clamp_min(TINY)
        rival = losses.rivals(pooled, labels, 1)[:, 0] if state.rival is None else state.rival
        soft = (TEMPERATURES[mode] * members).softmax(2)
        soft_rival, soft_label = pick(soft, rival), pick(soft, labels)
        # How fast the ensemble's log-margin falls as each member's rival logit rises.
        weights = soft_rival * (
            soft_label / pick(pooled, labels)[:, None] + (1 - soft_rival) / pick(pooled, rival)[:, None]
        )
        if mode != "logits":
            weights *= members.argmax(2) == labels[:, None]
    mixed = (weights[..., None] * rescaled).sum(1) / (weights.sum(1, keepdim=True) + 1e-8)
    output = _smooth_output(members, mode)
    scores = beta * mixed + (1 - beta) * output / gap(output)
    return log_odds_against(scores, labels) if state.rival is None else -log_odds_against(scores, state.rival)
