"""A hash of what a model holds."""

import os
from collections.abc import Iterator, Mapping
from logging import Logger
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from attacks.models.copies import held_modules
from zoo.storage import digest

BOOKKEEPING = set(vars(nn.Module()))
DEPTH = 4  # of a configuration's nesting


def _items(holder: Any) -> Mapping[Any, Any]:
    if isinstance(holder, list | tuple):
        return dict(enumerate(holder))
    return holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})


def _values(name: str, value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield name, str(value.dtype), tuple(value.shape)
        yield value.detach().cpu().to_dense().flatten().contiguous().view(torch.uint8).numpy()
    elif isinstance(value, int | float | str):
        if name != "training" and not os.path.isabs(str(value)):
            yield name, value
    elif depth and isinstance(value, np.ndarray | np.generic):
        yield name, repr(value.tolist())
    elif depth and not isinstance(value, ModuleType | Logger) and not callable(value):  # such as a configuration
        for key, item in _items(value).items():
            yield from _values(f"{name}.{key}", item, depth - 1)


def _modules(module: nn.Module, seen: set[nn.Module]) -> Iterator[nn.Module]:
    module = getattr(module, "_orig_mod", module)  # what torch.compile wrapped
    if module not in seen:
        seen.add(module)
        yield module
        for child in [*module.children(), *(held for group in held_modules(module).values() for held in group)]:
            yield from _modules(child, seen)


def _contents(module: nn.Module) -> Iterator[Any]:
    yield type(module).__name__
    is_torchs = type(module).__module__.startswith("torch.")
    for name, value in {**module._parameters, **module._buffers, **vars(module)}.items():
        yield from _values(name, value, 0 if name in BOOKKEEPING or is_torchs else DEPTH)


def fingerprint(model: Any) -> str:
    """A hash of a model's tensors and plain attributes, except absolute paths."""
    members = model if isinstance(model, list | tuple) else [model]
    modules = (module for member in members if isinstance(member, nn.Module) for module in _modules(member, set()))
    return digest(*(part for module in modules for part in _contents(module)))
