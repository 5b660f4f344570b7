"""Plain stacks of 3x3 convolutions, for the profiles that run on a laptop."""

from torch import nn

from zoo.archs.parts import Style


def convnet(
    style: Style, widths: tuple[int, ...], strided: tuple[int, ...] = (), pooled: tuple[int, ...] = ()
) -> nn.Module:
    """The layers numbered in `strided` or `pooled` halve the map. The head sees 2 x 2 cells."""
    layers: list[nn.Module] = []
    for number, (width_in, width) in enumerate(zip((style.channels, *widths), widths, strict=False)):
        layers += [style.relu()] * (number > 1)
        layers.append(style.conv(width_in, width, 3, 2 if number in strided else 1, norm=number > 0))
        if number in pooled:
            layers[-1].add_module("pool", nn.MaxPool2d(2, ceil_mode=True))
    return style.network(layers[0], [*layers[1:], style.relu()], widths[-1], grid=2)
