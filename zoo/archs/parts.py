"""Pieces that the architectures share."""

from collections import OrderedDict
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Style:
    """What a recipe decides about any architecture."""

    channels: int = 3
    classes: int = 10
    batch_norm: bool = False
    leak: float = 0

    def conv(self, width_in: int, width: int, size: int = 3, stride: int = 1, *, norm: bool = True) -> nn.Module:
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        layers["conv"] = nn.Conv2d(width_in, width, size, stride, size // 2, bias=False)
        if norm and self.batch_norm:
            layers["norm"] = nn.BatchNorm2d(width)
        return nn.Sequential(layers)

    def relu(self) -> nn.Module:
        return nn.LeakyReLU(self.leak, inplace=True) if self.leak else nn.ReLU(inplace=True)

    def network(self, stem: nn.Module, body: list[nn.Module], width: int, grid: int = 1) -> nn.Module:
        head = nn.Linear(width * grid**2, self.classes)
        return nn.Sequential(
            OrderedDict(stem=stem, relu=self.relu(), body=nn.Sequential(*body), pool=Pool(grid), head=head)
        )


class Pool(nn.Module):
    """The mean of each cell of a grid, as a flat vector."""

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid

    def forward(self, features: Tensor) -> Tensor:
        if self.grid == 1:
            return features.mean((2, 3))
        return nn.functional.adaptive_avg_pool2d(features, self.grid).flatten(1)


class Residual(nn.Module):
    def __init__(
        self, style: Style, branch: list[nn.Module], widths: tuple[int, int], stride: int, halve: bool
    ) -> None:
        super().__init__()
        projects = stride != 1 or widths[0] != widths[1]
        self.branch = nn.Sequential(*branch)
        self.shortcut = style.conv(*widths, 1, stride) if projects else nn.Identity()
        self.halves, self.relu = halve and projects, style.relu()

    def forward(self, features: Tensor) -> Tensor:
        summed = self.branch(features).add_(self.shortcut(features))
        return self.relu(summed.mul_(0.5) if self.halves else summed)


def basic_block(style: Style, width_in: int, width: int, stride: int = 1, halve: bool = False) -> nn.Module:
    branch = [style.conv(width_in, width, 3, stride), style.relu(), style.conv(width, width)]
    return Residual(style, branch, (width_in, width), stride, halve)


class Standardise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Scale(nn.Module):
    """Shallow networks clipped to norm 1 cannot make their logits large enough on their own."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, logits: Tensor) -> Tensor:
        return logits.float() * self.factor
