"""The attack that an evaluation uses, in a form that can be hashed and sent to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attacks import catalog
from attacks.threats import Threat, threat
from bench.jobs import pace
from bench.results.records import AttackInfo, Protocol
from zoo.user_code import UserCode, attribute, require_unchanged


def find_attack(reference: str) -> catalog.Attack:
    """A built-in attack, or a user's file with a function `attack(model, images, labels, threat)`."""
    if not reference.endswith(".py") and not (reference not in catalog.ATTACKS and Path(f"{reference}.py").is_file()):
        return catalog.find(reference)
    code = UserCode.locate(reference.removesuffix(".py") + ".py")
    with code.imported() as module:
        function = attribute(module, "attack")
    return catalog.from_user(code.file.stem, function, code.version())


def _version(attack: catalog.Attack) -> str:
    return f"{catalog.ENGINE_VERSION}/{attack.version}"


@dataclass(frozen=True, eq=False)
class AttackPlan:
    reference: str
    info: AttackInfo

    @classmethod
    def of(
        cls,
        reference: str,
        options: dict[str, Any],
        norm: str,
        radii: Sequence[float],
        seed: int,
        protocol: Protocol = "pixel",
    ) -> "AttackPlan":
        attack = find_attack(reference).configured(options)
        threats = [threat(norm, eps) for eps in sorted(set(radii))]
        attack.require_norm(threats[0].norm)
        info = AttackInfo(
            name=attack.name,
            version=_version(attack),
            options=dict(attack.options),
            norm=threats[0].norm,
            radii=[each.eps for each in threats],
            seed=seed,
            protocol=protocol,
        )
        return cls(reference, info)

    def attack(self) -> catalog.Attack:
        attack = find_attack(self.reference)
        require_unchanged(attack.name, self.info.version, _version(attack))
        return attack.configured(self.info.options)

    def threats(self) -> list[Threat]:
        return [threat(self.info.norm, eps) for eps in self.info.radii]

    def passes(self) -> float:
        return pace.attack_passes(self.info.name, self.info.options)

    def label(self) -> str:
        return f"{self.info.name} {self.info.norm} {self.info.radii[-1]:.3g}"
