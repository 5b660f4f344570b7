"""Our own attack: it spends passes only where they can still change a verdict."""

from torch import Tensor

from attacks.models.victim import Model, Victim
from attacks.threats import Threat


def cascade(model: Model | Victim, images: Tensor, labels: Tensor, threat: Threat, *, seed: int = 0) -> Tensor:
    raise NotImplementedError
