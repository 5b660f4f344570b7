"""Per-image losses that attacks maximise."""

import torch
from torch import Tensor

from attacks.threats import TINY


def pick(scores: Tensor, classes: Tensor) -> Tensor:
    """Each image's score for its class. `scores` is images x classes, or images x members x classes."""
    index = classes.view(-1, *[1] * (scores.ndim - 1)).expand(*scores.shape[:-1], 1)
    return scores.gather(-1, index).squeeze(-1)


def without(scores: Tensor, classes: Tensor) -> Tensor:
    index = classes.view(-1, *[1] * (scores.ndim - 1)).expand(*scores.shape[:-1], 1)
    return scores.scatter(-1, index, -torch.inf)


def margin(scores: Tensor, classes: Tensor) -> Tensor:
    """The lead of the given class over the best other one."""
    return pick(scores, classes) - without(scores, classes).max(-1).values


def rivals(scores: Tensor, labels: Tensor, count: int) -> Tensor:
    """The best wrong classes, best first."""
    return without(scores, labels).topk(min(count, scores.shape[-1] - 1)).indices


def log_odds_against(scores: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy is the softplus of this, so both have the same ascent direction.

    Unlike cross-entropy it keeps its gradient when the model is very confident.
    """
    return without(scores, classes).logsumexp(-1) - pick(scores, classes)


def dlr(scores: Tensor, labels: Tensor, targets: Tensor | None = None) -> Tensor:
    """Difference of logits ratio (Croce & Hein 2020); the plain margin where classes are too few."""
    lead = margin(scores, labels) if targets is None else pick(scores, labels) - pick(scores, targets)
    needed = 3 if targets is None else 4
    if scores.shape[1] < needed:
        return -lead
    top = scores.topk(needed).values
    return -lead / (top[:, 0] - top[:, 2:].mean(1) + 1e-12)


def gap(scores: Tensor) -> Tensor:
    """The lead of the best class, as a positive constant that broadcasts over the classes."""
    top = scores.detach().topk(2).values
    return (top[..., :1] - top[..., 1:]).clamp_min(TINY**0.2)
