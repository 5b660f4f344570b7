"""Finding the parts of an opaque model by watching one forward pass."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from attacks.models.copies import class_scores, clone, intercept

RANDOM_TRACES = 16


@dataclass(frozen=True)
class Call:
    name: str
    module: nn.Module
    input: Any
    output: Any


def trace(model: nn.Module, images: Tensor) -> list[Call]:
    """The calls of the submodules that map tensors to tensors, in the order in which they return."""
    calls: list[Call] = []

    def watch(name: str, module: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        output = forward(*args, **kwargs)
        calls.append(Call(name, module, next(iter([*args, *kwargs.values()]), None), class_scores(output)))
        return output

    watched = clone(model)
    for name, module in watched.named_modules():
        if hasattr(module, "forward"):
            intercept(module, partial(watch, name, module))
    with torch.no_grad():
        watched(images)
    return [call for call in calls if isinstance(call.input, Tensor) and isinstance(call.output, Tensor)]


def _called_once(calls: list[Call]) -> list[Call]:
    counts = Counter(call.name for call in calls)
    return [call for call in calls if counts[call.name] == 1]


def conv_norm_pairs(calls: list[Call]) -> dict[str, str]:
    """For each convolution whose output goes straight into a batch norm, that batch norm."""
    calls = _called_once(calls)
    convolutions = {id(call.output): call.name for call in calls if isinstance(call.module, nn.Conv2d)}
    return {
        convolutions[id(call.input)]: call.name
        for call in calls
        if type(call.module) is nn.BatchNorm2d
        and call.module.running_var is not None
        and id(call.input) in convolutions
    }


def _inside(name: str, parent: str) -> bool:
    return not parent or name == parent or name.startswith(f"{parent}.")


@dataclass(frozen=True)
class Part:
    """A whole model, or one member of an ensemble, by module names."""

    name: str
    entries: list[str]  # the weighted layers that receive the image
    head: str | None  # the last weighted layer that gives class scores


@dataclass(frozen=True)
class Anatomy:
    parts: list[Part]
    pairs: dict[str, str]
    activations: int  # values that the weighted layers compute for one image


def dissect(model: nn.Module, images: Tensor, randomised: bool) -> Anatomy:
    calls = _called_once(trace(model, images))
    scores_shape = calls[-1].output.shape

    def is_image(tensor: Tensor) -> bool:
        return tensor.shape in (images.shape, images.flatten(1).shape)

    def is_picture(tensor: Tensor) -> bool:  # the image, perhaps resized
        return is_image(tensor) or (tensor.ndim == 4 and tensor.shape[:2] == images.shape[:2])

    classifiers = [c.name for c in calls if is_picture(c.input) and c.output.shape == scores_shape]
    innermost = [a for a in classifiers if not any(a != b and _inside(b, a) for b in classifiers)]
    # A member is the largest module around one innermost classifier: it includes its own scaling.
    alone = [a for a in classifiers if sum(_inside(b, a) for b in innermost) == 1]
    members = [a for a in alone if not any(a != b and _inside(a, b) for b in alone)]

    layers = [call for call in calls if isinstance(call.module, nn.Conv2d | nn.Linear)]
    parts = []
    for name in members:
        own = [call for call in layers if _inside(call.name, name)]
        heads = [call for call in own if call.output.shape == scores_shape]
        side_by_side = sum(call.input.shape != scores_shape for call in heads) > 1  # then none speaks for the rest
        entries = [call.name for call in own if is_image(call.input)]
        parts.append(Part(name, entries, heads[-1].name if heads and not side_by_side else None))
    paths = ([call.name for call in _called_once(trace(model, images))] for _ in range(RANDOM_TRACES * randomised))
    if any(path != [call.name for call in calls] for path in paths):  # it picks its parts at random
        parts = [Part("", [], None)]
    activations = sum(call.output.numel() for call in layers) // len(images)
    return Anatomy(parts, conv_norm_pairs(calls), max(activations, images[0].numel()))
