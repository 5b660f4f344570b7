"""Weights that were saved elsewhere, and a hash of what a model holds."""

import os
import pickle
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from attacks.errors import InputError
from attacks.models.copies import held_modules
from zoo.storage import digest

NESTS = ("state_dict", "model_state_dict", "model", "net")
BOOKKEEPING = set(vars(nn.Module()))
PREFIXES = ("module.", "_orig_mod.")


def _read(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"there is no weights file {path}: check the path")
    with path.open("rb") as file:
        start = file.read(64)
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml", b"version https://git-lfs")):
        raise InputError(f"{path} is a web page or a Git LFS pointer, not weights: download the file itself")
    try:
        if start[8:9] == b"{":
            return load_file(path)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is not plain weights, and a pickle of other objects could run code: save only the state_dict"
        ) from error
    except (SafetensorError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise InputError(f"{path} is cut short, or is no safetensors or torch file: get it again") from error


def _is_state(content: Any) -> bool:
    return isinstance(content, Mapping) and bool(content) and all(isinstance(v, Tensor) for v in content.values())


def _states(content: Any) -> list[Mapping[str, Tensor]]:
    """The one state dict in a file, or those of several members."""
    if _is_state(content):
        return [content]
    if isinstance(content, Mapping):
        nested = next((content[name] for name in NESTS if isinstance(content.get(name), Mapping | list)), None)
        return _states(list(content.values()) if nested is None else nested)
    return [item for item in content if _is_state(item)] if isinstance(content, list | tuple) else []


def _bare(name: str) -> str:
    return ".".join(part for part in name.split(".") if f"{part}." not in PREFIXES)


def _load(module: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    own = {_bare(name): name for name in module.state_dict()}
    try:
        result = module.load_state_dict({own.get(_bare(name), name): t for name, t in state.items()}, strict=False)
    except RuntimeError as error:
        raise InputError(f"{path} does not fit the model: {' '.join(str(error).split())[:300]}") from error
    problems = [
        f"{len(names)} {kind} keys, such as {names[0]}"
        for kind, names in (("missing", result.missing_keys), ("surplus", result.unexpected_keys))
        if names
    ]
    if problems:
        raise InputError(f"{path} does not fit the model: {' and '.join(problems)}; check the architecture")


def load_into(modules: Sequence[nn.Module], path: Path) -> None:
    states = _states(_read(path))
    if len(states) != len(modules):
        raise InputError(f"{path} holds {len(states)} sets of weights for {len(modules)} models: give one for each")
    for module, state in zip(modules, states, strict=True):
        _load(module, state, path)


def _values(name: str, value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield name, str(value.dtype), tuple(value.shape)
        yield value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
    elif isinstance(value, int | float | str):
        if name != "training" and os.sep not in str(value):
            yield name, value
    elif depth and isinstance(value, np.ndarray | np.generic):
        yield name, repr(value.tolist())
    elif depth and not isinstance(value, nn.Module | ModuleType) and not callable(value):  # such as a configuration
        held = dict(enumerate(value)) if isinstance(value, list | tuple) else value
        for key, item in (held if isinstance(held, Mapping) else getattr(held, "__dict__", {})).items():
            yield from _values(f"{name}.{key}", item, depth - 1)


def _contents(module: nn.Module, seen: set[nn.Module]) -> Iterator[Any]:
    if module in seen:
        return
    seen.add(module)
    yield type(module).__name__
    for name, value in {**module._parameters, **module._buffers, **vars(module)}.items():
        yield from _values(name, value, 0 if name in BOOKKEEPING or type(module).__module__.startswith("torch.") else 4)
    for child in [*module.children(), *(held for group in held_modules(module).values() for held in group)]:
        yield from _contents(child, seen)


def fingerprint(model: Any) -> str:
    """A hash of a model's tensors and plain attributes, except those that are paths."""
    members = model if isinstance(model, Sequence) else [model]
    return digest(*(part for member in members if isinstance(member, nn.Module) for part in _contents(member, set())))
