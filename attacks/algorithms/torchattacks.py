"""Any attack of the torchattacks library, under our referee."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from attacks.algorithms.foreign import lend
from attacks.errors import InputError, unknown
from attacks.models.victim import Model, Victim
from attacks.threats import Threat

NORMS = {
    "l2": ("PGDL2", "PGDRSL2", "CW", "DeepFool"),
    "l1": ("EADL1", "EADEN"),
    "l0": ("JSMA", "SparseFool", "OnePixel", "Pixle"),
}
RADIUS_NAMES = ("eps", "max_epsilon")
SET_BY_US = ("model", *RADIUS_NAMES, "norm", "n_classes", "seed")


def _attack_class(name: str) -> Any:
    try:
        library = import_module("torchattacks")
    except ImportError as error:
        raise InputError('torchattacks is not installed: run pip install ".[torchattacks]"') from error
    # These two wrap other attacks or train the model, so no name and options can describe them.
    names = {known.lower(): known for known in library.__all__ if known not in ("MultiAttack", "LGV")}
    if name.lower() not in names:
        raise unknown("attack of torchattacks", name, names)
    return getattr(library, names[name.lower()])


def proper_name(name: str) -> str:
    return str(_attack_class(name).__name__)


def norms(name: str) -> tuple[str, ...]:
    attack = _attack_class(name)
    if "norm" in inspect.signature(attack).parameters:
        return ("linf", "l2", "l1") if attack.__name__ == "FAB" else ("linf", "l2")
    return (next((norm for norm, names in NORMS.items() if attack.__name__ in names), "linf"),)


def parameters(name: str) -> dict[str, inspect.Parameter]:
    """The library's options. Numbers may be whole or not, whatever their default looks like."""
    options = {}
    for key, parameter in inspect.signature(_attack_class(name)).parameters.items():
        if key == "alpha":
            options[key] = parameter.replace(default=None, annotation=float | None)
        elif key not in SET_BY_US:
            is_number = type(parameter.default) in (int, float)
            options[key] = parameter.replace(annotation=int | float) if is_number else parameter
    return options


def torchattacks(
    name: str,
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    seed: int = 0,
    **options: Any,
) -> Tensor:
    """The attack called `name`. Unless `alpha` is given, it keeps its default ratio to eps."""
    if threat.norm not in norms(name):
        raise InputError(f"torchattacks:{name} works in {' or '.join(norms(name))}, not {threat.norm}")
    victim, attack_class = Victim.of(model, images), _attack_class(name)
    known: Mapping[str, inspect.Parameter] = inspect.signature(attack_class).parameters
    ours = dict.fromkeys(RADIUS_NAMES, threat.eps)
    ours |= {"norm": threat.norm.capitalize(), "n_classes": victim.classes, "seed": seed}  # type: ignore[dict-item]
    if "alpha" in known and options.get("alpha") is None:
        options["alpha"] = known["alpha"].default / known["eps"].default * threat.eps
    with lend(victim, seed) as lent:
        attack = attack_class(lent, **{key: ours[key] for key in ours if key in known}, **options)
        batches = zip(images.split(250), labels.long().split(250), strict=True)
        return torch.cat([attack(batch.clone(), truth).detach() for batch, truth in batches])
