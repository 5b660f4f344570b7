"""Robust ensembles (Saligrama & Leclerc 2020): the mean of models that were adversarially trained apart."""

from typing import Annotated

from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from attacks.models.ensemble import Ensemble
from attacks.options import Amount
from zoo.methods.interface import Changes, Request, Traits
from zoo.recipe import Recipe

TRAITS = Traits(composes=False)

#: The members' weights in the mean, written as 2:1:1. None: equal.
Weights = Annotated[
    list[PositiveFloat] | None, BeforeValidator(lambda value: value.split(":") if isinstance(value, str) else value)
]


def backbone(seed: int, eps: float, steps: int) -> Changes:
    """One model trained on l2 adversarial images alone."""
    options = {"adv.norm": "l2", "adv.eps": eps, "adv.steps": steps, "adv.clean": 0}
    return {"method": "adv", "members": 1, "seed": seed} | options


def parents(request: Request, *, eps: Amount = 0.5, steps: PositiveInt = 7) -> list[Changes]:
    return [backbone(request.member_seed(index), eps, steps) for index in range(request.members)]


def build(recipe: Recipe, parents: list[Ensemble], *, weights: Weights = None) -> Ensemble:
    return Ensemble([parent.members[0] for parent in parents], weights=weights)
