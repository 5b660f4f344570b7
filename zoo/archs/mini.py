"""A few of a deep network's blocks on a map of a quarter the side. They learn in the minute that a laptop has."""

from collections.abc import Callable

from torch import nn

from zoo.archs.dla import Tree
from zoo.archs.parts import Style, basic_block
from zoo.archs.resnet import bottleneck_block

Block = Callable[[Style, int, int, int], nn.Module]  # from the widths in and out, and the stride


def _tree(style: Style, width_in: int, width: int, stride: int) -> nn.Module:
    return Tree(style, 1, width_in, width, stride)


#: The kind of block, and the widths that each gives. The second block halves the map.
LAYOUTS: dict[str, tuple[Block, tuple[int, ...]]] = {
    "resnet18": (basic_block, (48, 96)),
    "resnet34": (basic_block, (48, 96, 96)),
    "resnet50": (bottleneck_block, (128, 192, 192)),
    "dla": (_tree, (32, 64)),
}


def mini(style: Style, family: str) -> nn.Module:
    block, widths = LAYOUTS[family]
    stem, second = style.conv(style.channels, 16, norm=False), style.conv(16, 48)
    for layer in (stem, second):
        layer.add_module("pool", nn.MaxPool2d(2, ceil_mode=True))
    pairs = enumerate(zip((48, *widths), widths, strict=False))
    blocks = [block(style, width_in, width, 2 if number == 1 else 1) for number, (width_in, width) in pairs]
    return style.network(stem, [second, style.relu(), *blocks], widths[-1], grid=2)
