"""Plain stacks of 3x3 convolutions, for the profiles that run on a laptop."""

from itertools import pairwise

from torch import nn

from zoo.archs.parts import Style


def convnet(style: Style, layers: tuple[tuple[int, int], ...], grid: int) -> nn.Module:
    """`layers` holds each convolution's width and stride; the head sees a `grid` x `grid` map."""
    stem = style.conv(style.channels, layers[0][0], 3, layers[0][1], norm=False)
    body = []
    for (width_in, _), (width, stride) in pairwise(layers):
        body += [style.conv(width_in, width, 3, stride), style.relu()]
    return style.network(stem, body, layers[-1][0], grid)
