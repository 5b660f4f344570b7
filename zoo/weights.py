"""Weights that were saved elsewhere."""

import pickle
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from attacks.errors import InputError

NESTS = ("state_dict", "model_state_dict", "model", "net")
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
