"""Random images, and models that no attack can break, so that no contender stops early."""

from typing import Any

import numpy as np
import torch
from torch import nn

from zoo.archs.catalog import ARCHS
from zoo.archs.parts import Style
from zoo.data.images import Images


def random_images(count: int, side: int = 32, classes: int = 1) -> Images:
    rng = np.random.default_rng(0)
    return Images(rng.integers(256, size=(count, 3, side, side), dtype=np.uint8), np.arange(count) % classes)


def unbreakable(arch: str, members: int = 1) -> list[nn.Module]:
    """Random weights, and a lead for class 0 that no attack can remove."""
    torch.manual_seed(0)
    networks: list[Any] = [ARCHS[arch](Style(batch_norm=True)).eval() for _ in range(members)]
    for network in networks:
        network.head.bias.data[0] += 10
    return networks
