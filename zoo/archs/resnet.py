"""ResNets for 32-pixel images (He et al. 2016), in the LOTOS paper's layout unless `plain`."""

from torch import nn

from zoo.archs.parts import Residual, Style, basic_block


def bottleneck_block(style: Style, width_in: int, width: int, stride: int) -> nn.Module:
    inner = width // 4
    branch = [style.conv(width_in, inner, 1), style.relu(), style.conv(inner, inner, 3, stride), style.relu()]
    return Residual(style, [*branch, style.conv(inner, width, 1)], (width_in, width), stride, halve=False)


def resnet(
    style: Style, blocks: tuple[int, ...], width: int, *, bottleneck: bool = False, plain: bool = False
) -> nn.Module:
    """The paper's nets halve the sum in projecting blocks and have no batch norm on the stem."""
    stem, body, width_in = style.conv(style.channels, width, norm=plain), [], width
    for stage, count in enumerate(blocks):
        width_out = width * 2**stage * (4 if bottleneck else 1)
        for index in range(count):
            stride = 2 if stage and not index else 1
            body.append(
                bottleneck_block(style, width_in, width_out, stride)
                if bottleneck
                else basic_block(style, width_in, width_out, stride, halve=not plain)
            )
            width_in = width_out
    return style.network(stem, body, width_in)
