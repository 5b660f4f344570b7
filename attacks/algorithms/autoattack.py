"""AutoAttack (Croce & Hein 2020): the pyautoattack library, unmodified."""

import logging
from typing import Literal

from torch import Tensor

from attacks.algorithms.foreign import lend
from attacks.models.victim import Model, Victim
from attacks.threats import Threat

Version = Literal["standard", "rand"]


def autoattack(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    version: Version | None = None,
    seed: int = 0,
) -> Tensor:
    """The standard version, or by default `rand` if the model is randomised."""
    from pyautoattack import AutoAttack

    victim = Victim.of(model, images)
    with lend(victim, seed) as lent:
        library = AutoAttack(
            lent,
            norm=threat.norm.capitalize(),
            eps=threat.eps,
            seed=seed,
            device=victim.device,
            version=_version(victim, version),
        )
        # Its warnings repeat our own sanity checks, and point to a file that it does not ship.
        library.logger = library.apgd.logger = library.apgd_targeted.logger = logging.Logger("", logging.ERROR)
        for part in (library.apgd_targeted, library.fab):
            part.n_target_classes = min(part.n_target_classes, victim.classes - 1)
        library.attacks_to_run = [n for n in library.attacks_to_run if n not in _impossible(victim, threat.norm)]
        batch_size = 250 if victim.device.type == "cpu" else victim.batch_size
        adversarial, _ = library.run_standard_evaluation(images.clone(), labels.long(), batch_size=batch_size)
    return adversarial.detach()


def _version(victim: Victim, version: Version | None) -> Version:
    return version or ("rand" if victim.randomised else "standard")


def _impossible(victim: Victim, norm: str) -> list[str]:
    too_few = [name for name, needed in (("apgd-dlr", 3), ("apgd-t", 4)) if victim.classes < needed]
    return too_few + ["square"] * (norm != "linf" and min(victim.sample.shape[2:]) < 5)


def variant(victim: Victim, norm: str, version: Version | None = None) -> str:
    """What ran, if it was not the standard version in full."""
    if _version(victim, version) == "rand":
        return "rand" if victim.classes > 2 else "rand, reduced: no apgd-dlr"
    cuts = [f"{victim.classes - 1} target classes"] * (victim.classes < 10)
    cuts += [f"no {name}" for name in _impossible(victim, norm) if name != "apgd-dlr"]
    return f"reduced: {', '.join(cuts)}" if cuts else ""
