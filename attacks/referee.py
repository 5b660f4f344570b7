"""The one place where an attack's proposals become verdicts."""

from typing import NamedTuple

from torch import Tensor

from attacks.models.victim import Model, Victim
from attacks.threats import Threat


class Verdict(NamedTuple):
    images: Tensor  # the proposals, inside the ball and the box
    predictions: Tensor  # the model's class for each


def admit(proposals: Tensor, clean: Tensor, threat: Threat) -> Tensor:
    """Project rather than reject: rounding leaves most proposals just outside the ball."""
    if proposals.shape != clean.shape:
        raise RuntimeError(f"the attack returned shape {tuple(proposals.shape)} for {tuple(clean.shape)}")
    if not proposals.isfinite().all():
        raise RuntimeError("the attack returned pixels that are NaN or infinite, so it gives no number")
    return threat.project(proposals.detach().to(clean), clean)


def judge(model: Model | Victim, clean: Tensor, proposals: Tensor, threat: Threat) -> Verdict:
    """Bring the proposals inside the threat model, and ask the model as given, in float32."""
    images = admit(proposals, clean, threat)
    return Verdict(images, Victim.of(model, clean).predict(images))
