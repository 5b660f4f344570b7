"""Threat models: a norm ball around each image, cut by the box [0, 1]. Radii are in pixel units.

Nothing here reads a value back from the device, so training can use it inside a CUDA graph.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor

from attacks.errors import InputError, unknown

TINY = 1e-30


def per_image(values: Tensor) -> Tensor:
    """Shape one value per image so that it broadcasts over the pixels."""
    return values.view(-1, 1, 1, 1)


def total(values: Tensor) -> Tensor:
    return values.sum((1, 2, 3), keepdim=True)


def uniform_like(images: Tensor, generator: Generator | None) -> Tensor:
    return torch.empty(images.shape, device=images.device).uniform_(-1, 1, generator=generator)


def normal_like(images: Tensor, generator: Generator | None) -> Tensor:
    return torch.empty(images.shape, device=images.device).normal_(generator=generator)


def _room(change: Tensor, clean: Tensor) -> Tensor:
    """How far each pixel can move in the direction of `change` before it leaves the box."""
    return (change.sign().clamp_min_(0) - clean).mul_(change.sign()).clamp_min_(0)


@dataclass(frozen=True)
class Threat(ABC):
    eps: float
    norm: ClassVar[str]

    def __post_init__(self) -> None:
        if not (math.isfinite(self.eps) and self.eps >= 0):
            raise InputError(f"eps is {self.eps}: a radius must be a finite number, 0 or more")

    @abstractmethod
    def distance(self, images: Tensor, clean: Tensor) -> Tensor:
        """The size of each image's perturbation."""

    @abstractmethod
    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        """The nearest images inside both the ball and the box."""

    @abstractmethod
    def direction(self, gradient: Tensor, point: Tensor) -> Tensor:
        """An uphill step of size 1 from `point`."""

    def random_start(self, clean: Tensor, generator: Generator | None = None) -> Tensor:
        noise = normal_like(clean, generator)
        noise *= self.eps / per_image(self.distance(noise, torch.zeros_like(noise)))
        return self.project(clean + noise, clean)

    def step(self, point: Tensor, gradient: Tensor, size: float | Tensor, clean: Tensor) -> Tensor:
        return self.project(self.direction(gradient, point).mul_(size).add_(point), clean)

    def farthest(self, gradient: Tensor, clean: Tensor) -> Tensor:
        """The feasible point that goes farthest along `gradient`."""
        return self.step(clean, gradient, self.eps, clean)


class Linf(Threat):
    norm = "linf"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eps > 1:
            raise InputError(f"linf eps is {self.eps:g}, but pixels run from 0 to 1: did you mean {self.eps:g}/255?")

    def distance(self, images: Tensor, clean: Tensor) -> Tensor:
        return (images - clean).abs_().amax((1, 2, 3))

    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        return (images - clean).clamp_(-self.eps, self.eps).add_(clean).clamp_(0, 1)

    def direction(self, gradient: Tensor, point: Tensor) -> Tensor:
        return gradient.sign()

    def random_start(self, clean: Tensor, generator: Generator | None = None) -> Tensor:
        return (clean + self.eps * uniform_like(clean, generator)).clamp_(0, 1)


class L2(Threat):
    norm = "l2"

    def distance(self, images: Tensor, clean: Tensor) -> Tensor:
        return torch.linalg.vector_norm(images - clean, dim=(1, 2, 3))

    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        # The answer is the change scaled by some t <= 1 and cut at the box. Its squared length is
        # concave in t^2, so Newton's method from 0 stays feasible while it converges.
        change = images - clean
        wanted, room = change.square(), _room(change, clean).square_()
        share = (self.eps**2 / total(wanted).clamp_min(TINY)).clamp_max(1)
        for _ in range(4):
            reached = wanted * share
            slope = total((room - reached).sign_().clamp_min_(0).mul_(wanted))
            slack = (self.eps**2 - total(reached.clamp_max_(room))).clamp_min(0)
            share = (share + slack / slope.clamp_min(TINY)).clamp_max(1)
        return change.mul_(share.sqrt()).add_(clean).clamp_(0, 1)

    def direction(self, gradient: Tensor, point: Tensor) -> Tensor:
        # Scaled first, because the squares of a faint gradient underflow.
        gradient = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp_min(TINY)
        return gradient.div_(total(gradient.square()).sqrt().clamp_min(TINY))

    def farthest(self, gradient: Tensor, clean: Tensor) -> Tensor:
        # Overshoot, so that what the box takes from some pixels goes to the others.
        return self.step(clean, gradient, 1000 * self.eps, clean)


class L1(Threat):
    norm = "l1"

    def distance(self, images: Tensor, clean: Tensor) -> Tensor:
        return (images - clean).abs_().sum((1, 2, 3))

    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        # Croce & Hein 2021: shrink every change by one threshold and cut it at the box. The length
        # is piecewise linear in the threshold: bisect, then interpolate inside the last bracket.
        change = images - clean
        wanted, room = change.abs(), _room(change, clean)

        def shrunk(threshold: Tensor) -> Tensor:
            return (wanted - threshold).clamp_min_(0).clamp_max_(room)

        width = wanted.amax((1, 2, 3), keepdim=True)
        low = torch.zeros_like(width)
        for _ in range(14):
            width = width / 2
            low = torch.where(total(shrunk(low + width)) > self.eps, low + width, low)
        outside, inside = shrunk(low), shrunk(low + width)
        spare, excess = self.eps - total(inside), total(outside) - total(inside)
        inside.lerp_(outside, (spare / excess.clamp_min(TINY)).clamp(0, 1))
        return inside.copysign_(change).add_(clean).clamp_(0, 1)

    def direction(self, gradient: Tensor, point: Tensor) -> Tensor:
        # The exact steepest move is one pixel, which the box stops at once; eps pixels can take it.
        count = min(gradient[0].numel(), max(1, math.ceil(4 * self.eps)))
        useful = _unblocked(gradient, point)
        threshold = useful.flatten(1).topk(count, sorted=False).values.amin(1)
        return _spread(gradient, useful, threshold)

    def farthest(self, gradient: Tensor, clean: Tensor) -> Tensor:
        # Spend the budget on the steepest pixels first, each as far as the box allows.
        order = gradient.abs().flatten(1).argsort(descending=True)
        room = _room(gradient, clean).flatten(1).gather(1, order)
        spent = (self.eps - room.cumsum(1) + room).clamp_min(0).minimum(room)
        change = torch.empty_like(spent).scatter_(1, order, spent).view(clean.shape)
        return (clean + change.copysign(gradient)).clamp_(0, 1)

    def sparse_direction(self, gradient: Tensor, point: Tensor, counts: Tensor) -> Tensor:
        """A step of size 1 shared among each image's `counts` steepest pixels."""
        useful = _unblocked(gradient, point)
        ranks = counts.long().clamp(1, gradient[0].numel()) - 1
        steepest = useful.flatten(1).topk(int(ranks.max()) + 1).values
        return _spread(gradient, useful, steepest.gather(1, ranks[:, None]))


def _unblocked(gradient: Tensor, point: Tensor) -> Tensor:
    return _room(gradient, point).sign_().mul_(gradient).abs_()


def _spread(gradient: Tensor, useful: Tensor, threshold: Tensor) -> Tensor:
    chosen = (useful >= per_image(threshold).clamp_min(TINY)).float()
    return chosen.div_(total(chosen).clamp_min(1)).copysign_(gradient)


class L0(Threat):
    """At most eps pixels change, in any channels. For refereeing other libraries' sparse attacks."""

    norm = "l0"

    def distance(self, images: Tensor, clean: Tensor) -> Tensor:
        return (images != clean).any(1).sum((1, 2)).float()

    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        boxed = images.clamp(0, 1)
        gain = ((images - clean).square() - (images - boxed).square()).sum(1).flatten(1)
        kept = gain.topk(min(int(self.eps), gain.shape[1])).indices
        mask = torch.zeros_like(gain, dtype=torch.bool).scatter_(1, kept, True)
        return torch.where(mask.view_as(clean[:, :1]), boxed, clean)

    def direction(self, gradient: Tensor, point: Tensor) -> Tensor:
        raise InputError("l0 has no gradient attack here: use a sparse one, such as torchattacks:Pixle")

    def random_start(self, clean: Tensor, generator: Generator | None = None) -> Tensor:
        return self.project(uniform_like(clean, generator).abs(), clean)


THREATS: dict[str, type[Threat]] = {"linf": Linf, "l2": L2, "l1": L1, "l0": L0}


def threat(norm: str, eps: float) -> Threat:
    if norm.lower() not in THREATS:
        raise unknown("norm", norm, THREATS)
    return THREATS[norm.lower()](eps)
