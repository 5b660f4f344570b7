"""Meta-composites (Saligrama & Leclerc 2020): the mean of composites that were trained apart."""

from pydantic import PositiveInt

from attacks.models.ensemble import Ensemble
from zoo.methods.interface import Changes, Request, Traits
from zoo.methods.robust import Weights
from zoo.recipe import Recipe

TRAITS = Traits(composes=False, takes_options_of=("composite",))


def parents(request: Request, *, backbones: PositiveInt = 1) -> list[Changes]:
    """The first is the composite of the same seed. The options of `composite` apply to all."""
    seeds = [request.member_seed(index) if index else request.seed for index in range(request.members)]
    return [{"method": "composite", "members": backbones, "seed": seed} for seed in seeds]


def build(recipe: Recipe, parents: list[Ensemble], *, weights: Weights = None) -> Ensemble:
    return Ensemble(parents, weights=weights)
