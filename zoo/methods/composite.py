"""Composites (Saligrama & Leclerc 2020): new heads on the joined features of a robust and a weak backbone.

Each member is one head with a weak backbone of its own; the robust backbone is shared.
"""

from math import prod
from typing import Self, cast

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from attacks.errors import InputError
from attacks.models.anatomy import trace
from attacks.models.ensemble import Ensemble
from attacks.options import Amount
from zoo.archs.parts import Scale
from zoo.methods import adv
from zoo.methods.interface import Batch, Changes, Members, Request, Terms, Traits
from zoo.methods.robust import Weights, backbone
from zoo.recipe import Recipe

TRAITS = Traits(inner_cost=1, composes=False)


class Backbone(nn.Module):
    """A trained member without its last layer. It stays frozen, but gradients pass through to the image."""

    def __init__(self, member: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        probe = torch.linspace(0, 1, 2 * prod(shape)).view(2, *shape).to(next(member.parameters()))
        calls = trace(member.eval(), probe)
        logits = next(call.input for call in calls if call.name == "scale").flatten()
        heads = [c.name for c in calls if isinstance(c.module, nn.Linear) and torch.equal(c.output.flatten(), logits)]
        if not heads:
            raise InputError("a composite needs a network whose last step is a Linear layer: let it return logits")
        head = cast("nn.Linear", member.get_submodule(name := heads[-1]))
        self.old_head = (head.weight.detach(), head.bias)
        member.set_submodule(name, nn.Identity())
        member.set_submodule("scale", nn.Identity())
        self.features = member.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        return self.features(images)


class Composite(nn.Module):
    """Starts out equal to its robust backbone: the head is that backbone's, beside zeros."""

    def __init__(self, robust: Backbone, weak: Backbone, logit_scale: float) -> None:
        super().__init__()
        (weight, bias), (weak_weight, _) = robust.old_head, weak.old_head
        self.robust, self.weak = robust, weak
        self.head, self.scale = nn.Linear(weight.shape[1] + weak_weight.shape[1], len(weight)), Scale(logit_scale)
        self.head.weight.data = torch.cat([weight, torch.zeros_like(weak_weight)], 1)
        self.head.bias.data = weight.new_zeros(len(weight)) if bias is None else bias.detach().clone()

    def forward(self, images: Tensor) -> Tensor:
        return self.scale(self.head(torch.cat([self.robust(images), self.weak(images)], 1)))


def parents(request: Request, *, eps: Amount = 0.4, weak_eps: Amount = 0.05, steps: PositiveInt = 7) -> list[Changes]:
    radii = [eps] + [weak_eps] * request.members
    return [backbone(request.member_seed(index), radius, steps) for index, radius in enumerate(radii)]


def build(recipe: Recipe, parents: list[Ensemble], *, weights: Weights = None) -> Ensemble:
    robust, *weak = (Backbone(parent.members[0], recipe.data.shape) for parent in parents)
    return Ensemble([Composite(robust, each, recipe.network.logit_scale) for each in weak], weights=weights)


def loss(members: Members, batch: Batch, *, eps: Amount = 0.4, steps: PositiveInt = 7) -> Terms:
    return adv.loss(members, batch, norm="l2", eps=eps, steps=steps, clean=0)
