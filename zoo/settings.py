"""Training settings as people write them, and the recipe that they come to."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from attacks import options as keyword_options
from attacks.errors import InputError
from attacks.hardware import seeded
from attacks.options import Amount
from zoo.archs import catalog as archs
from zoo.data import datasets
from zoo.methods.catalog import Method, build
from zoo.methods.interface import Changes, Request
from zoo.recipe import Clipping, Frozen, Lotos, Network, Recipe, Schedule

Positive = Annotated[Amount, Field(gt=0)]
CLIPPING_KEYS = ("clip", "clip_rule", "clip_pairs")
LOTOS_KEYS = ("mal", "k", "lambda", "layers", "vectors")


class TooFewMembersError(InputError):
    pass


class Training(Frozen):
    """The defaults are the LOTOS paper's."""

    dataset: str = "cifar10"
    validation: bool = False
    method: str = "orig"
    arch: str = "resnet18"  # or one for each member, joined by +
    members: Annotated[int, Field(ge=1, le=256)] = 3
    batch_norm: bool = False
    logit_scale: Positive = 1
    seed: NonNegativeInt = 0

    epochs: PositiveInt = 121
    epoch_steps: PositiveInt | None = None
    batch_size: Annotated[int, Field(ge=4)] = 128
    optimiser: Literal["sgd", "adam"] = "sgd"
    lr: Positive = 0.1
    weight_decay: Amount = 5e-4
    decay: Literal["linear", "thirds", "every-40", "half-and-three-quarters"] = "every-40"
    augment: bool = True

    clip: Positive | None = None  # None: as the method says, or 1
    clip_rule: Literal["exact", "released"] = "exact"
    clip_pairs: bool = True
    mal: Amount = 0.8
    k: Annotated[int, Field(ge=1, le=100)] = 1
    weight: Amount | None = Field(default=None, alias="lambda")
    layers: Literal["conv", "first", "all"] = "conv"
    vectors: Literal["singular", "random"] = "singular"

    options: dict[str, dict[str, Any]] = {}  # by method or attack, from keys such as trs.similarity

    def schedule(self) -> Schedule:
        decay_at = {
            "linear": None,
            "thirds": (self.epochs // 3, 2 * self.epochs // 3),
            "every-40": tuple(range(40, self.epochs, 40)),
            "half-and-three-quarters": (self.epochs // 2, 3 * self.epochs // 4),
        }[self.decay]
        return Schedule(**self.model_dump(include=set(Schedule.model_fields)), decay_at=decay_at)


def make_recipe(settle: Callable[[Changes], Training], changes: Changes) -> Recipe:
    """`settle` gives the settings with some changes on top, which is how a method asks for its parents."""
    settings = settle(changes)
    method = Method.parse(settings.method)
    objective, names = method.objective, [name.strip() for name in settings.arch.split("+")]
    members = len(names) if len(names) > 1 else settings.members
    if "members" in settings.model_fields_set and settings.members != members:
        raise InputError(f"arch names {members} architectures, but members is {settings.members}: make them agree")
    if members < (needed := max(objective.traits.min_members, 2 * method.lotos)):
        raise TooFewMembersError(f"{settings.method} needs at least {needed} members, not {members}: raise members")
    options = objective.resolve(settings.options.get(objective.source.name, {}))

    if objective.build and len(options.get("weights") or range(members)) != members:
        raise InputError(f"{members} members need as many positive weights, not {options['weights']}")

    network = Network(
        archs=archs.find_each(settings.arch) * (members // len(names)),
        batch_norm=settings.batch_norm,
        logit_scale=settings.logit_scale,
        leak=objective.traits.leak,
    )
    clipping = lotos = None
    if method.modifiers:
        pairs = network.may_have_batch_norm and settings.clip_pairs and settings.clip_rule == "exact"
        clipping = Clipping(bound=settings.clip or method.clip or 1, rule=settings.clip_rule, pairs=pairs)
    if method.lotos:
        lotos = Lotos(**settings.model_dump(include=set(Lotos.model_fields)))
    wanted = []
    if objective.parents:
        wanted = keyword_options.call(objective.parents, options, Request(members, settings.seed, method.modifiers))
    if len(names) > 1:  # a single model takes the architecture of the member that it becomes
        wanted = [w | {"arch": names[i % members]} if w.get("members") == 1 else w for i, w in enumerate(wanted)]
    recipe = Recipe(
        data=datasets.describe(settings.dataset).model_copy(update={"validation": settings.validation}),
        network=network,
        method=objective.source,
        options=options,
        clipping=clipping,
        lotos=lotos,
        schedule=settings.schedule() if objective.loss else None,
        seed=settings.seed,
        parents=tuple(make_recipe(settle, changes | parent) for parent in wanted),
    )
    if objective.build and network.is_users:
        with seeded(0):
            build(recipe)  # if the network does not suit the method, say so before the parents are trained
    return recipe
