"""ADP (Pang et al. 2019): members that disagree about the wrong classes."""

import torch
from torch import Tensor

from attacks.losses import pick, without
from attacks.options import Amount
from zoo.methods.interface import Batch, Members, Terms, Traits, logits_of

TRAITS = Traits(min_members=2)


def _log_det(matrices: Tensor) -> Tensor:
    """For positive definite matrices, by elimination; the library's routines read back from a GPU."""
    pivots = []
    while matrices.shape[1]:
        pivots.append(matrices[:, 0, 0])
        matrices = matrices[:, 1:, 1:] - matrices[:, 1:, :1] * matrices[:, :1, 1:] / matrices[:, :1, :1]
    return torch.stack(pivots).log().sum(0)


def loss(members: Members, batch: Batch, *, alpha: Amount = 2.0, beta: Amount = 0.5) -> Terms:
    logs = torch.stack(logits_of(members, batch.images), 1).log_softmax(2)
    mean = logs.exp().mean(1)
    entropy = -(mean * (mean + 1e-20).log()).sum(1)
    # Unit rows of wrong-class probabilities, in double precision since the ridge is near float32's limit.
    wrong = without(logs, batch.labels).double().softmax(2)
    wrong = wrong / wrong.norm(dim=2, keepdim=True)
    volume = _log_det(wrong @ wrong.mT + 1e-6 * torch.eye(len(members), device=logs.device)).to(logs.dtype)
    return {
        "cross_entropy": -pick(logs, batch.labels).mean(0).sum(),
        "entropy": -alpha * entropy.mean(),
        "diversity": -beta * volume.mean(),
    }
