"""DVERGE (Yang et al. 2020): each member learns to ignore the features that the others can be fooled by."""

import random
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from attacks.algorithms.pgd import maximise
from attacks.models.ensemble import Ensemble
from attacks.options import Amount
from attacks.threats import Linf
from zoo.methods import adv
from zoo.methods.interface import Batch, Changes, Members, Request, Terms, Traits
from zoo.recipe import Recipe

TRAITS = Traits(inner_cost=0.5, min_members=2, reads_epoch=True)
_NAMES = "relu relu6 leaky_relu prelu rrelu elu selu celu gelu silu mish softplus tanh sigmoid hardtanh hardswish"
ACTIVATIONS = {
    getattr(home, name)
    for home in (F, torch, Tensor)
    for plain in _NAMES.split()
    for name in (plain, f"{plain}_")
    if hasattr(home, name)
}


def parents(request: Request) -> list[Changes]:
    return [{"method": f"orig{request.modifiers}"}]


def build(recipe: Recipe, parents: list[Ensemble]) -> Ensemble:
    return parents[0]


class _ReachedError(Exception):
    """Ends a forward pass early, with the features that were wanted."""


class _Taps(TorchFunctionMode):
    def __init__(self, wanted: int) -> None:
        super().__init__()
        self.wanted, self.passed = wanted, 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in ACTIVATIONS:
            if self.passed == self.wanted:
                raise _ReachedError(args[0])
            self.passed += 1
        return func(*args, **(kwargs or {}))


def tap_count(member: nn.Module, images: Tensor) -> int:
    """The taps are the input of every activation, then the logits."""
    was_training = member.training
    with _Taps(-1) as taps, torch.no_grad():
        member.eval()(images[:1])
    member.train(was_training)
    return taps.passed + 1


def features(member: nn.Module, images: Tensor, tap: int) -> Tensor:
    try:
        with _Taps(tap):
            return member(images)
    except _ReachedError as reached:
        return reached.args[0]


def distil(member: nn.Module, bases: Tensor, donors: Tensor, tap: int, eps: float, steps: int) -> Tensor:
    """Images near the bases that carry the donors' features, as this member sees them."""
    with torch.no_grad():
        wanted = features(member, donors, tap)
    return maximise(
        lambda images: -(features(member, images, tap) - wanted).square().flatten(1).sum(1),
        bases,
        Linf(eps),
        steps=steps,
        size=eps / steps,
        momentum="normalised",
    )


def loss(
    members: Members, batch: Batch, *, eps: Amount = 0.07, steps: PositiveInt = 10, adversarial_eps: Amount = 0.0
) -> Terms:
    """With `adversarial_eps`, each member also learns on PGD images made against itself."""
    donors, _ = batch.another()
    depth = random.Random(f"{batch.seed} {batch.epoch}").random()
    taps = [int(depth * tap_count(member, donors)) for member in members]
    distilled = [distil(m, batch.images, donors, tap, eps, steps) for m, tap in zip(members, taps, strict=True)]
    crossed = [
        F.cross_entropy(member(images), batch.labels)
        for own, member in enumerate(members)
        for source, images in enumerate(distilled)
        if source != own
    ]
    terms = {"distilled": torch.stack(crossed).sum()}
    return terms | adv.loss(members, batch, eps=adversarial_eps, clean=0) if adversarial_eps else terms
