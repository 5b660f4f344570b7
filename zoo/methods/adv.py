"""Adversarial training (Madry et al. 2017): each member learns on fresh PGD images made against itself."""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from attacks.algorithms.pgd import maximise
from attacks.losses import log_odds_against
from attacks.options import Amount
from attacks.threats import Threat, threat
from zoo.methods.interface import Batch, Members, Terms, Traits, summed_cross_entropy

TRAITS = Traits(inner_cost=0.75)
RADII = {"linf": 8 / 255, "l2": 0.5}


def adversarial_images(member: nn.Module, batch: Batch, ball: Threat, steps: int) -> Tensor:
    """In evaluation mode. linf: a random start and the last point. l2: a clean start and the best point."""
    was_training, is_linf = member.training, ball.norm == "linf"
    member.eval()
    images = maximise(
        lambda points: log_odds_against(member(points), batch.labels),
        batch.images,
        ball,
        steps=steps,
        size=2.5 * ball.eps / steps,
        random_start=is_linf,
        keep_best=not is_linf,
    )
    member.train(was_training)
    return images


def loss(
    members: Members,
    batch: Batch,
    *,
    norm: Literal["linf", "l2"] = "linf",
    eps: Amount | None = None,
    steps: PositiveInt = 10,
    clean: Annotated[float, Field(ge=0, le=1)] = 0.5,
) -> Terms:
    """`clean` is the share of the loss that is taken on clean images."""
    ball = threat(norm, RADII[norm] if eps is None else eps)
    attacked = [F.cross_entropy(m(adversarial_images(m, batch, ball, steps)), batch.labels) for m in members]
    terms = {"adversarial": (1 - clean) * torch.stack(attacked).sum()}
    if clean:
        terms["cross_entropy"] = clean * summed_cross_entropy(members, batch.images, batch.labels)
    return terms
