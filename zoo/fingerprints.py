"""Hashes of what a model holds, and of what a user's code takes from around it."""

import os
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from logging import Logger
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from attacks.models.copies import held_modules
from zoo.storage import digest

BOOKKEEPING = set(vars(nn.Module()))
DEPTH = 4  # of a configuration's nesting
OUR_FOLDERS = [Path(__file__).resolve().parents[1] / name for name in ("attacks", "zoo", "bench")]


def users_file(name: object) -> Path | None:
    """The source file of this name, unless it belongs to Python, to an installed library or to us."""
    file = Path(str(name))
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    if installed or any(file.is_relative_to(home) for home in (Path(sysconfig.get_path("stdlib")), *OUR_FOLDERS)):
        return None
    return file.resolve() if file.suffix == ".py" and file.is_file() else None


def _items(holder: Any) -> Mapping[Any, Any]:
    if isinstance(holder, list | tuple):
        return dict(enumerate(holder))
    return holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})


def _values(name: str, value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield name, str(value.dtype), tuple(value.shape)
        yield value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
    elif isinstance(value, int | float | str):
        if name != "training" and os.sep not in str(value):
            yield name, value
    elif depth and isinstance(value, np.ndarray | np.generic):
        yield name, repr(value.tolist())
    elif depth and not isinstance(value, ModuleType | Logger) and not callable(value):  # such as a configuration
        for key, item in _items(value).items():
            yield from _values(f"{name}.{key}", item, depth - 1)


def _modules(module: nn.Module, seen: set[nn.Module]) -> Iterator[nn.Module]:
    if module not in seen:
        seen.add(module)
        yield module
        for child in [*module.children(), *(held for group in held_modules(module).values() for held in group)]:
            yield from _modules(child, seen)


def _all_modules(model: Any) -> list[nn.Module]:
    members = model if isinstance(model, list | tuple) else [model]
    return [module for member in members if isinstance(member, nn.Module) for module in _modules(member, set())]


def _contents(module: nn.Module) -> Iterator[Any]:
    yield type(module).__name__
    is_torchs = type(module).__module__.startswith("torch.")
    for name, value in {**module._parameters, **module._buffers, **vars(module)}.items():
        yield from _values(name, value, 0 if name in BOOKKEEPING or is_torchs else DEPTH)


def fingerprint(model: Any) -> str:
    """A hash of a model's tensors and plain attributes, except those that are paths."""
    return digest(*(part for module in _all_modules(model) for part in _contents(module)))


def _names(code: CodeType) -> list[str]:
    nested = (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner))
    return [*code.co_names, *nested]


def _holds_users_names(value: Any) -> bool:
    return isinstance(value, type) or (isinstance(value, ModuleType) and bool(users_file(vars(value).get("__file__"))))


def _read_by(function: FunctionType, classes: list[type]) -> list[Any]:
    """Its defaults and closure, and whatever goes by a name that it uses: globals, methods, class attributes."""
    names = list(dict.fromkeys(_names(function.__code__)))
    closure = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
    known = [function.__globals__.get(name) for name in names]
    homes = [*classes, *filter(_holds_users_names, known + closure)]
    attributes = [vars(home)[name] for home in homes for name in names if name in vars(home)]
    return [function.__defaults__, function.__kwdefaults__, *closure, *known, *attributes]


def surroundings(subject: Any) -> str:
    """A hash of what a user's function or model reads from outside itself, such as settings loaded on import.

    Only what a call can reach counts, since scripts also keep clocks and counters in their globals.
    """
    modules = _all_modules(subject)
    classes = list(dict.fromkeys(base for module in modules for base in type(module).__mro__[:-1]))
    classes = [each for each in classes if not each.__module__.startswith("torch.")]
    pending = [subject, *(vars(each).get("forward") for each in classes)]
    for module in modules:
        pending += [*filter(callable, vars(module).values())]
        pending += [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    seen: dict[int, Any] = {id(module): module for module in modules}
    parts: list[Any] = []
    for item in pending:  # which grows
        item = item.__func__ if isinstance(item, staticmethod | classmethod | MethodType) else item
        if not callable(item):
            parts += _values("", item, DEPTH)
            pending += filter(callable, _items(item).values() if isinstance(item, list | tuple | dict) else ())
            continue
        parts.append(getattr(item, "__name__", type(item).__name__))
        if id(item) not in seen:
            seen[id(item)] = item
            if isinstance(item, nn.Module):
                parts.append(fingerprint(item))
            elif isinstance(item, partial):
                pending += [item.func, item.args, item.keywords]
            elif isinstance(item, FunctionType) and users_file(item.__code__.co_filename):
                pending += _read_by(item, classes)
            elif isinstance(item, FunctionType):  # a library's decorator may hold the user's function
                pending.append(getattr(item, "__wrapped__", None))
    return digest(*parts)
