"""Attacks by name, with their options, norms and versions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version as library_version
from inspect import Parameter
from typing import Any

from torch import Tensor

from attacks import options as keyword_options
from attacks.algorithms import torchattacks as library
from attacks.algorithms.apgd import apgd
from attacks.algorithms.autoattack import autoattack
from attacks.algorithms.cascade import cascade
from attacks.algorithms.cw import cw
from attacks.algorithms.foreign import lend
from attacks.algorithms.mora import mora
from attacks.algorithms.pgd import fgsm, mi_fgsm, pgd
from attacks.algorithms.square import square
from attacks.errors import InputError, unknown
from attacks.models.victim import Victim
from attacks.threats import Threat

# Raise this when a change to the engine, the threats or the reading of models can change a result.
ENGINE_VERSION = 1
SET_BY_CALLER = ("seed", "targets", "transfer")


@dataclass(frozen=True)
class Attack:
    name: str
    function: Callable[..., Tensor]
    version: str = "1"  # raise it when a change to the attack can change a result
    norms: tuple[str, ...] = ("linf", "l2", "l1")
    needs_gradients: bool = True
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def parameters(self) -> dict[str, Parameter]:
        if self.name.startswith("torchattacks:"):
            return library.parameters(self.name.partition(":")[2])
        declared = keyword_options.declared(self.function)
        return {name: parameter for name, parameter in declared.items() if name not in SET_BY_CALLER}

    def accepts(self, keyword: str) -> bool:
        return keyword in keyword_options.declared(self.function)

    def configured(self, options: Mapping[str, Any]) -> "Attack":
        return replace(self, options=keyword_options.resolve(self.name, self.parameters, options))

    def require_norm(self, norm: str) -> None:
        if norm not in self.norms:
            raise InputError(f"{self.name} works in {' or '.join(self.norms)}, not in {norm}")

    def __call__(self, victim: Victim, images: Tensor, labels: Tensor, threat: Threat, **given: Any) -> Tensor:
        return self.function(victim, images, labels, threat, **self.options, **given)


ATTACKS = {
    attack.name: attack
    for attack in (
        Attack("fgsm", fgsm),
        Attack("pgd", pgd),
        Attack("mi-fgsm", mi_fgsm),
        Attack("cw", cw, norms=("l2",)),
        Attack("apgd", apgd),
        Attack("square", square, needs_gradients=False),
        Attack("mora", mora),
        Attack("autoattack", autoattack, needs_gradients=False),
        Attack("cascade", cascade, needs_gradients=False),
    )
}


def find(name: str) -> Attack:
    family, _, member = name.partition(":")
    if family.lower() == "torchattacks":
        norms, member = library.norms(member), library.proper_name(member)
        function = partial(library.torchattacks, member)
        return Attack(f"torchattacks:{member}", function, library_version("torchattacks"), norms)
    if (attack := ATTACKS.get(name.lower().replace("_", "-"))) is None:
        raise unknown("attack", name, [*ATTACKS, "torchattacks:NAME"])
    return replace(attack, version=library_version("pyautoattack")) if attack.name == "autoattack" else attack


def from_user(name: str, function: Callable[..., Tensor], version: str) -> Attack:
    """A user's `function(model, images, labels, threat, *, options)`, which is lent a plain module."""

    def run(victim: Victim, images: Tensor, labels: Tensor, threat: Threat, *, seed: int, **options: Any) -> Tensor:
        with lend(victim, seed) as lent:
            return function(lent, images.clone(), labels.clone(), threat, **options)

    run.__wrapped__ = function  # type: ignore[attr-defined]
    return Attack(name, run, version)
