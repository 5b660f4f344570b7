"""Methods by name: an objective, built in or from a user's file, and its modifiers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from attacks import options as keyword_options
from attacks.errors import InputError, unknown
from attacks.models.ensemble import Ensemble
from zoo.archs.catalog import fresh_members
from zoo.methods.interface import Traits
from zoo.recipe import Recipe, Source
from zoo.user_code import UserCode, attribute, require_unchanged

OBJECTIVES = ("orig", "trs", "dverge", "adv", "adp", "gal", "robust", "composite", "meta-composite", "ensemble-adv")


@dataclass(frozen=True)
class Objective:
    source: Source
    traits: Traits
    loss: Callable[..., Any] | None
    parents: Callable[..., Any] | None = None
    build: Callable[..., Ensemble] | None = None

    def resolve(self, given: Mapping[str, Any]) -> dict[str, Any]:
        functions = [function for function in (self.parents, self.build, self.loss) if function]
        return keyword_options.resolve(self.source.name, keyword_options.declared(*functions), given)


@cache
def _built_in(name: str) -> Objective:
    module: ModuleType = import_module(f"zoo.methods.{name.replace('-', '_')}")
    functions = (vars(module).get(function) for function in ("loss", "parents", "build"))
    return Objective(Source(name=name, version=str(module.TRAITS.version)), module.TRAITS, *functions)


@cache
def _from_file(code: UserCode, _version_before_import: str) -> Objective:
    with code.imported() as module:
        loss = attribute(module, "loss")
    return Objective(Source(name=code.file.stem, version=code.version(), location=str(code.file)), Traits(), loss)


def find(reference: str) -> Objective:
    """A built-in objective, a user's `file.py`, or the name of such a file in the working folder."""
    if (name := reference.lower().replace("_", "-")) in OBJECTIVES:
        return _built_in(name)
    if not reference.endswith(".py") and not Path(f"{reference}.py").is_file():
        raise unknown("method", reference, [*OBJECTIVES, "c1", "lotos"])
    code = UserCode.locate(reference.removesuffix(".py") + ".py")
    if code.file.stem in OBJECTIVES:
        raise InputError(f"{reference} has the name of a built-in method: rename the file")
    return _from_file(code, code.version())


def objective_of(recipe: Recipe) -> Objective:
    objective = find(recipe.method.location or recipe.method.name)
    require_unchanged(recipe.method.name, recipe.method.version, objective.source.version)
    return objective


def owners(recipe: Recipe) -> set[str]:
    """The methods and modifiers whose settings reach this training. A method sets its parents' options itself."""
    modifiers = {name for name, used in (("+c1", recipe.clipping), ("+lotos", recipe.lotos)) if used}
    return {recipe.method.name, *objective_of(recipe).traits.takes_options_of, *modifiers}


@dataclass(frozen=True)
class Method:
    """Such as `trs+lotos`, `c1` or `C=0.8`."""

    objective: Objective
    clip: float | None  # the bound, if it is written
    lotos: bool

    @classmethod
    def parse(cls, text: str) -> "Method":
        parts, clip, lotos = [part.strip() for part in text.split("+")], None, False
        while parts:
            if (bound := re.fullmatch(r"c\s*=?\s*(\d*\.?\d+)", parts[-1], re.IGNORECASE)) and clip is None:
                clip = float(bound[1])
            elif parts[-1].lower() == "lotos" and not lotos:
                lotos = True
            else:
                break
            parts.pop()
        if len(parts) > 1 and not parts[-1].endswith(".py"):
            raise InputError(f"'{text}' is not a method: write one objective, then +c1 or +lotos, as in trs+lotos")
        method = cls(find("+".join(parts) if parts else "orig"), clip, lotos)
        if clip == 0:
            raise InputError(f"'{text}' clips to 0: the bound must be positive")
        if method.modifiers and not method.objective.traits.composes:
            raise InputError(f"{parts[0]} does not combine with {method.modifiers}: use adv{method.modifiers}")
        return method

    @property
    def modifiers(self) -> str:
        return ("" if self.clip is None else f"+c{self.clip:g}") + ("+lotos" if self.lotos else "")


def build(recipe: Recipe, parents: list[Ensemble] | None = None) -> Ensemble:
    """The model before its own training. Without trained `parents`, only its shape is right."""
    builder = _built_in(recipe.method.name).build if recipe.method.name in OBJECTIVES else None
    if builder is None:
        return Ensemble(fresh_members(recipe))
    return keyword_options.call(builder, recipe.options, recipe, parents or [build(p) for p in recipe.parents])
