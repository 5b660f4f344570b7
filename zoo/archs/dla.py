"""Deep layer aggregation (Yu et al. 2018) for 32-pixel images."""

import torch
from torch import Tensor, nn

from zoo.archs.parts import Style, basic_block


class Tree(nn.Module):
    def __init__(self, style: Style, level: int, width_in: int, width: int, stride: int) -> None:
        super().__init__()
        deep = level == 2
        self.earlier = nn.ModuleList(
            [basic_block(style, width_in, width, stride), Tree(style, 1, width_in, width, stride)] if deep else []
        )
        self.left = basic_block(style, width, width) if deep else basic_block(style, width_in, width, stride)
        self.right = basic_block(style, width, width)
        self.root = nn.Sequential(style.conv(2 * level * width, width, 1), style.relu())

    def forward(self, features: Tensor) -> Tensor:
        nodes = [node(features) for node in self.earlier]
        nodes.append(self.left(nodes[-1] if nodes else features))
        nodes.append(self.right(nodes[-1]))
        return self.root(torch.cat(nodes, 1))


def dla(style: Style, width: int) -> nn.Module:
    base = max(8, width // 4)
    body = [style.conv(base, base), style.relu(), style.conv(base, max(base, width // 2)), style.relu()]
    body += [Tree(style, 1, max(base, width // 2), width, 1), Tree(style, 2, width, 2 * width, 2)]
    body += [Tree(style, 2, 2 * width, 4 * width, 2), Tree(style, 1, 4 * width, 8 * width, 2)]
    return style.network(style.conv(style.channels, base, norm=False), body, 8 * width)
