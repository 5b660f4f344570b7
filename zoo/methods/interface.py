"""What a training method's file holds. Its options are the keyword-only parameters of its functions.

    def loss(members, batch, *, option=default) -> Tensor | dict[str, Tensor]

returns the loss, or its named terms, summed over the members. That is all that a user's file needs.
Built-in methods may add:

    def parents(request, *, ...) -> list[dict]    the settings of the trained models that it starts from
    def build(recipe, parents, *, ...) -> Ensemble    the model before training; without `loss`, the result
    TRAITS = Traits(...)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.streams import beside

Members = Sequence[nn.Module]
Terms = dict[str, Tensor]
Changes = dict[str, Any]


@dataclass(frozen=True)
class Traits:
    cost: float = 1  # of a step, roughly, in plain steps
    inner_cost: float = 0  # more for each of the steps that its option `steps` counts
    version: int = 1  # raise it when a change to the method can change trained weights
    composes: bool = True  # with +c1 and +lotos
    takes_options_of: tuple[str, ...] = ()  # parents whose options it leaves to the user
    min_members: int = 1
    leak: float = 0
    second_order: bool = False  # its loss holds an input gradient
    reads_epoch: bool = False  # so its step has to be captured again for each


@dataclass(frozen=True)
class Batch:
    images: Tensor  # augmented, in [0, 1]
    labels: Tensor
    epoch: int  # from 0
    epochs: int
    seed: int
    another: Callable[[], tuple[Tensor, Tensor]]  # draws an independent batch
    parents: Members = ()  # frozen


@dataclass(frozen=True)
class Request:
    """What a method's `parents` may depend on."""

    members: int
    seed: int
    modifiers: str  # such as "+lotos"

    def member_seed(self, index: int) -> int:
        """A seed that no ensemble has, and that does not depend on the number of members."""
        return 10_000 * (self.seed + 1) + index


def logits_of(members: Members, images: Tensor) -> list[Tensor]:
    """On a GPU the members run side by side, since one alone leaves much of it idle."""
    joins = [beside(images.device, partial(member, images), f"member {i}") for i, member in enumerate(members)]
    return [join() for join in joins]


def summed_cross_entropy(members: Members, images: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([F.cross_entropy(member(images), labels) for member in members]).sum()


def input_gradients(members: Members, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The summed cross-entropy, and members x images x pixels of each image's own differentiable gradient."""
    copies = [images if images.requires_grad else images.detach().requires_grad_() for _ in members]
    copies = [copy.view_as(copy) for copy in copies]
    losses = [F.cross_entropy(m(copy), labels, reduction="sum") for m, copy in zip(members, copies, strict=True)]
    total = torch.stack(losses).sum()
    return total / len(images), torch.stack(torch.autograd.grad(total, copies, create_graph=True)).flatten(2)


def pair_cosines(gradients: Tensor) -> Tensor:
    """Pairs of members x images."""
    unit = F.normalize(gradients, dim=2, eps=1e-8)
    return torch.cat([(unit[index] * unit[:index]).sum(2) for index in range(1, len(unit))])
