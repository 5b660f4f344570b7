"""What `bench eval --attack pgd` reports, as one would script it with torchattacks."""

from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from attacks.models.ensemble import Ensemble
from bench.speed.inputs import unbreakable

ARCH, EPS, BATCH_VALUES = "smallnet", 8 / 255, 128 * 3 * 32 * 32


def _survivors(source: nn.Module, targets: list[nn.Module], images: Tensor, labels: Tensor, steps: int) -> int:
    attack, size = import_module("torchattacks").PGD(source, EPS, EPS / 10, steps), BATCH_VALUES // images[0].numel()
    count = 0
    for pixels, classes in zip(images.split(size), labels.split(size), strict=True):
        adversarial = attack(clean := pixels / 255, classes)
        with torch.no_grad():
            for target in targets:
                count += int(((target(clean).argmax(1) == classes) & (target(adversarial).argmax(1) == classes)).sum())
    return count


def evaluate(file: Path | str, members: int, steps: int, device: torch.device | str) -> None:
    networks = [network.to(device) for network in unbreakable(ARCH, members)]
    images, labels = (torch.as_tensor(array, device=device) for array in np.load(file).values())
    model = Ensemble(networks).to(device).eval() if members > 1 else networks[0]
    _survivors(model, [model], images, labels, steps)
    for source in networks if members > 1 else ():
        _survivors(source, networks, images[:1000], labels[:1000], 50)
