"""Architectures by name, and the untrained members of a recipe."""

from collections import OrderedDict
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import torch
from torch import nn

from attacks.errors import InputError, unknown
from attacks.models.copies import Classifier
from zoo import user_code
from zoo.archs.convnet import convnet
from zoo.archs.dla import dla
from zoo.archs.mini import LAYOUTS, mini
from zoo.archs.parts import Scale, Standardise, Style
from zoo.archs.resnet import resnet
from zoo.recipe import Recipe, Source

_FAMILIES: dict[str, tuple[Callable[..., nn.Module], int]] = {
    "resnet18": (partial(resnet, blocks=(2, 2, 2, 2)), 64),
    "resnet18-plain": (partial(resnet, blocks=(2, 2, 2, 2), plain=True), 64),
    "resnet34": (partial(resnet, blocks=(3, 4, 6, 3)), 64),
    "resnet50": (partial(resnet, blocks=(3, 4, 6, 3), bottleneck=True), 64),
    "resnet20": (partial(resnet, blocks=(3, 3, 3), plain=True), 16),
    "dla": (dla, 64),
}
NARROW_WIDTH = 8
ARCHS: dict[str, Callable[[Style], nn.Module]] = {
    **{name: partial(family, width=width) for name, (family, width) in _FAMILIES.items()},
    **{f"{name}-narrow": partial(family, width=NARROW_WIDTH) for name, (family, _) in _FAMILIES.items()},
    **{f"{name}-mini": partial(mini, family=name) for name in LAYOUTS},
    "tinynet": partial(convnet, widths=(16, 32, 32, 64), strided=(1, 3)),
    "smallnet": partial(convnet, widths=(16, 48, 96, 128), pooled=(0, 1, 2)),
}


def plain_name(reference: str) -> str:
    """`ResNet-18` as `resnet18`; a user's factory as it is."""
    return reference if ":" in reference else reference.lower().replace("resnet-", "resnet")


def find(reference: str) -> Source:
    """A built-in architecture, or a user's `file.py:factory`."""
    if ":" in reference:
        place, _, factory = reference.rpartition(":")
        _, version = user_code.call_factory(reference)
        return Source(name=f"{Path(place).name}:{factory}", version=version, location=user_code.absolute(reference))
    if plain_name(reference) not in ARCHS:
        raise unknown("architecture", reference, ARCHS)
    return Source(name=plain_name(reference))


def find_each(references: str) -> tuple[Source, ...]:
    """One architecture, or several joined by +."""
    return tuple(find(reference.strip()) for reference in references.split("+"))


def _network(arch: Source, style: Style, shape: tuple[int, ...]) -> nn.Module:
    if not arch.version:
        return ARCHS[arch.name](style)
    assert arch.location is not None
    network, version = user_code.call_factory(arch.location, seed=int(torch.randint(2**31, ())))
    user_code.require_unchanged(arch.name, arch.version, version)
    if not isinstance(network, nn.Module):
        raise InputError(f"{arch.name} returns a {type(network).__name__}: an architecture is one torch module")
    if any(isinstance(module, torch.jit.ScriptModule) for module in network.modules()):
        raise InputError(f"{arch.name} is TorchScript, which hides its layers from training: return the plain module")
    if any(map(nn.parameter.is_lazy, network.parameters())):
        raise InputError(f"{arch.name} has lazy layers: call it on one batch before returning it")
    if (classes := Classifier(network, torch.zeros(2, *shape), logits=False).classes) < style.classes:
        raise InputError(
            f"{arch.name} returns {classes} classes, but the data has {style.classes}: widen its last layer"
        )
    return network


def _style(recipe: Recipe) -> Style:
    return Style(recipe.data.shape[0], recipe.data.classes, recipe.network.batch_norm, recipe.network.leak)


@cache
def _weight_bytes(name: str, style: Style) -> int:
    if name not in ARCHS:
        raise unknown("architecture", name, ARCHS)
    with torch.device("meta"):
        return sum(parameter.nbytes for parameter in ARCHS[name](style).parameters())


def weight_bytes(recipe: Recipe) -> int:
    """Of the built-in networks that it takes to build the model, without building them."""
    named = ((arch, _style(each)) for each in recipe.lineage for arch in each.network.archs)
    return sum(_weight_bytes(arch.name, style) for arch, style in named if not arch.version)


def fresh_members(recipe: Recipe) -> list[nn.Module]:
    """Each takes images in [0, 1] and returns logits."""
    data, network, style = recipe.data, recipe.network, _style(recipe)
    nets = [_network(arch, style, data.shape) for arch in network.archs]
    for (arch, net), (other_arch, other) in combinations(zip(network.archs, nets, strict=True), 2):
        if arch.version and arch == other_arch and all(map(torch.equal, net.parameters(), other.parameters())):
            raise InputError(
                f"{arch.name} returns the same weights each time, so all members would be one model: "
                "let it draw new ones, without setting a seed"
            )
    return [
        nn.Sequential(
            OrderedDict(standardise=Standardise(data.mean, data.std), net=net, scale=Scale(network.logit_scale))
        )
        for net in nets
    ]
