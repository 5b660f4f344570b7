"""One cell's settings, from their layers: defaults, profile, suite, --set, and what a method asks for."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, ValidationError

from attacks.errors import InputError, unknown
from attacks.options import Amount
from bench.plan.files import Profile, explained
from bench.results.records import Protocol
from zoo.archs import catalog as archs
from zoo.data import datasets
from zoo.methods.catalog import Method
from zoo.methods.interface import Changes
from zoo.recipe import Recipe
from zoo.settings import CLIPPING_KEYS, LOTOS_KEYS, Training, make_recipe


class Settings(Training):
    seeds: Annotated[int, Field(ge=1, le=100)] = 3  # trainings of each model, from `seed` on
    images: Annotated[PositiveInt | None, BeforeValidator(lambda value: None if value == "all" else value)] = None
    costly: bool = False  # the attacks are slow, so that a profile gives them fewer images
    attack: str = "pgd"
    norm: Annotated[str, AfterValidator(str.lower)] = "linf"
    eps: Amount = 0.04
    increments: Annotated[int, Field(ge=1, le=100)] = 1  # white-box: evenly spaced radii up to eps
    attack_seed: NonNegativeInt = 0
    targeted: bool = False  # transfer: also measure the targeted rate
    surrogates: str = "orig and c1"
    surrogate_seeds: Annotated[int, Field(ge=1, le=100)] = 3


KEYS = [field.alias or name for name, field in Settings.model_fields.items() if name != "options"]
SWITCHES = {name for name, field in Settings.model_fields.items() if field.annotation is bool}
EVALUATION_KEYS = Settings.model_fields.keys() - Training.model_fields.keys()
MODIFIER_OF = dict.fromkeys(CLIPPING_KEYS, "+c1") | dict.fromkeys(LOTOS_KEYS, "+lotos")
SYNONYMS = {"c": "clip", "methods": "method", "epsilon": "eps", "steps": "pgd.steps", "optimizer": "optimiser"}


def plain_key(key: str) -> str:
    owner, dot, option = key.rpartition(".")
    if dot:
        return f"{owner}.{option.replace('-', '_')}"
    name = key.lower().replace("-", "_")
    if (name := SYNONYMS.get(name, name)) not in KEYS and "." not in name:
        raise unknown("setting", key, KEYS)
    return name


def _validated(values: Changes) -> Settings:
    options: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        if isinstance(value, bool) and key in KEYS and key not in SWITCHES:  # or yes would count as 1
            raise InputError(f"{key} = {value}: it is not a switch, so give it a value")
        if "." in key:
            owner, _, option = key.rpartition(".")
            options[owner][option] = value
    try:
        settings = Settings(**{key: value for key, value in values.items() if "." not in key}, options=options)
    except ValidationError as error:
        raise explained(error, "", KEYS) from None
    names = {"dataset": datasets.plain_name(settings.dataset), "arch": archs.plain_name(settings.arch)}
    return settings.model_copy(update=names)


@dataclass(frozen=True)
class Layers:
    """A profile's stand-ins replace what a suite asks for, but never what the user forces."""

    profile: Profile
    suite: Changes
    forced: Changes
    kind: str = "training"
    protocol: Protocol = "pixel"
    over_training: bool = False  # an output draws curves against the epoch
    suite_name: str = ""

    def asked(self, changes: Changes | None = None) -> Settings:
        """Before the profile has its say."""
        return _validated(self.suite | self.forced | (changes or {}))

    def settle(self, changes: Changes | None = None) -> Settings:
        asked, fixed = self.asked(changes), self.forced | (changes or {})
        method = Method.parse(asked.method)
        facts = self.suite | fixed | asked.model_dump(by_alias=True)
        facts |= {"suite": self.suite_name, "kind": self.kind, "protocol": self.protocol}
        facts |= {"objective": method.objective.source.name}
        values: Changes = dict(self.profile.settings)
        for case in self.profile.cases:
            if case.applies(facts):
                values |= case.settings
        stand_ins: Changes = {
            key: table[facts[key]] for key, table in self.profile.stand_ins.items() if table.get(facts[key])
        }
        if "dataset" in stand_ins and "dataset" not in fixed and asked.norm in self.profile.radius_scale:
            stand_ins["eps"] = round(asked.eps * self.profile.radius_scale[asked.norm], 12)
        return _validated(values | self.suite | stand_ins | fixed)

    def is_left_out(self) -> bool:
        asked = self.asked()
        return any(
            key not in self.forced and table.get(getattr(asked, key), "") is None
            for key, table in self.profile.stand_ins.items()
        )

    def recipe(self, **changes: Any) -> Recipe:
        return make_recipe(self.settle, changes)


def owner_of(key: str) -> str:
    """The method, modifier or attack that a setting belongs to; empty for the general ones."""
    return MODIFIER_OF.get(key) or key.rpartition(".")[0]


def require_used(keys: set[str], owners: set[str]) -> None:
    """A setting whose owner is not in the plan would silently change nothing."""
    for key in sorted(keys):
        if (owner := owner_of(key)) and owner not in owners:
            named = owners - set(MODIFIER_OF.values())
            cause = (
                f"add {owner} to the method" if key in MODIFIER_OF else unknown("method or attack here", owner, named)
            )
            raise InputError(f"{key} would change nothing: {cause}")
