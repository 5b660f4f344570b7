"""Several classifiers deciding together."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from attacks.errors import InputError, unknown

Combine = Literal["softmax", "logits", "vote"]


class Ensemble(nn.Module):
    """Takes images in [0, 1] and returns class scores. Members return logits.

    `softmax` gives the log of the mean probability, `logits` the mean logit, and `vote` the share of
    votes, with ties going to the higher mean probability.
    """

    shares: Tensor

    def __init__(
        self, members: Iterable[nn.Module], combine: Combine = "softmax", weights: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        if combine not in get_args(Combine):
            raise unknown("way to combine", combine, get_args(Combine))
        if not self.members:
            raise InputError("the ensemble has no members: give at least one model")
        shares = torch.tensor([1.0] * len(self.members) if weights is None else weights)
        if len(shares) != len(self.members) or not (shares > 0).all():
            raise InputError(f"{len(self.members)} members need as many positive weights, not {weights}")
        self.combine = combine
        self.register_buffer("shares", shares / shares.sum(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        logits = torch.stack([member(images).float() for member in self.members], 1)
        shares = self.shares[:, None]
        if self.combine == "logits":
            return (logits * shares).sum(1)
        pooled = (logits.log_softmax(2) + shares.log()).logsumexp(1)
        if self.combine == "softmax":
            return pooled
        votes = torch.zeros_like(logits).scatter_(2, logits.argmax(2, keepdim=True), 1)
        return (votes * shares).sum(1) + 1e-3 * pooled.detach().exp()
