"""Ensemble adversarial training (Tramer et al. 2017): FGSM images come from frozen models too."""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from attacks.algorithms.pgd import maximise
from attacks.losses import log_odds_against
from attacks.options import Amount
from attacks.threats import Linf
from zoo.methods.interface import Batch, Changes, Members, Request, Terms, Traits, summed_cross_entropy

TRAITS = Traits(cost=3, composes=False)


def parents(request: Request, *, sources: PositiveInt = 2) -> list[Changes]:
    return [{"method": "orig", "members": 1, "seed": request.member_seed(index)} for index in range(sources)]


def _fgsm(source: nn.Module, images: Tensor, labels: Tensor, eps: float) -> Tensor:
    was_training = source.training
    source.eval()
    images = maximise(lambda points: log_odds_against(source(points), labels), images, Linf(eps), steps=1, size=eps)
    source.train(was_training)
    return images


def loss(members: Members, batch: Batch, *, eps: Amount = 8 / 255) -> Terms:
    """Each source, the member itself among them, attacks an equal share of every batch."""
    shares = len(batch.parents) + 1
    *lent, own = zip(batch.images.tensor_split(shares), batch.labels.tensor_split(shares), strict=True)
    static = [_fgsm(source, *share, eps) for source, share in zip(batch.parents, lent, strict=True)]
    attacked = [F.cross_entropy(m(torch.cat([*static, _fgsm(m, *own, eps)])), batch.labels) for m in members]
    return {
        "cross_entropy": summed_cross_entropy(members, batch.images, batch.labels) / 2,
        "adversarial": torch.stack(attacked).sum() / 2,
    }
