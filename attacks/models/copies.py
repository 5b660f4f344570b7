"""Private copies of a user's model, so that the original is never touched."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.modules.module import register_module_forward_pre_hook

from attacks.errors import InputError


class Function(nn.Module):
    """A plain function as a module."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, images: Tensor) -> Any:
        return self.function(images)


def held_modules(module: nn.Module) -> dict[str, list[nn.Module]]:
    """Modules kept in plain lists and dicts, which `eval()` and `to()` would miss."""
    held = {}
    for name, value in vars(module).items():
        if name != "_modules" and isinstance(value, list | tuple | dict):
            items = value.values() if isinstance(value, dict) else value
            if modules := [item for item in items if isinstance(item, nn.Module)]:
                held[name] = modules
    return held


def _register_held(module: nn.Module) -> None:
    for name, modules in held_modules(module).items():
        if unregistered := [held for held in modules if held not in set(module.modules())]:
            module.add_module(f"held_{name}", nn.ModuleList(unregistered))
    for child in module.children():
        _register_held(child)


def clone(model: nn.Module) -> nn.Module:
    memo: dict[int, Any] = {}
    for value in (value for module in model.modules() for value in vars(module).values()):
        if isinstance(value, Tensor) and not value.is_leaf:  # left by weight normalisation; deepcopy refuses it
            memo[id(value)] = value.detach().clone()
        elif type(value) in (OrderedDict, set) and not value:  # empty tables of hooks are most of deepcopy's work
            memo[id(value)] = type(value)()
    with torch.no_grad():  # or TorchScript's copied parameters would lead back to the originals
        return copy.deepcopy(model, memo)


def frozen_copy(model: nn.Module | Callable[[Tensor], Any], device: torch.device) -> nn.Module:
    if not callable(model):
        raise InputError(f"the model is a {type(model).__name__}: give a torch module, or a list of them")
    if not isinstance(model, nn.Module):
        return Function(model)
    model = getattr(model, "_orig_mod", model)  # what torch.compile wrapped
    if isinstance(model, nn.parallel.DistributedDataParallel):
        return frozen_copy(model.module, device)
    try:
        frozen = clone(model)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"the model cannot be copied ({error}): keep such objects outside it") from error
    _register_held(frozen)
    with suppress(NotImplementedError):  # exported programs have no modes
        frozen.eval()
    for module in frozen.modules():
        vars(module).update({name: t.to(device) for name, t in vars(module).items() if isinstance(t, Tensor)})
        if isinstance(module, nn.DataParallel):
            module.device_ids = []  # so that it just calls what it wraps
    for parameter in frozen.parameters():
        parameter.requires_grad_(False).grad = None
    return frozen.to(device)


def intercept(module: nn.Module, wrapper: Callable[..., Any]) -> None:
    """Route calls through `wrapper(forward, ...)`. Unlike a hook, this also sees `module.forward(x)`."""
    module.forward = partial(wrapper, module.forward)


def class_scores(output: Any) -> Any:
    """The scores inside whatever a classifier returns."""
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"]
    if hasattr(output, "logits"):
        return output.logits
    if isinstance(output, tuple | list) and len(output) == 1:
        return output[0]
    return output


def are_probabilities(scores: Tensor) -> bool:
    return bool((scores >= 0).all() and ((scores.sum(-1) - 1).abs() < 1e-2).all())


def log_of(probabilities: Tensor) -> Tensor:
    return probabilities.clamp_min(torch.finfo(torch.float32).tiny).log()


def _require_copied(own: set[nn.Module], module: nn.Module, _given: Any) -> None:
    """A closure or a global keeps pointing at the user's original, which we must not change."""
    if module not in own and module.training and isinstance(module, _NormBase | _DropoutNd):
        raise InputError(
            "the model calls a network that is not its submodule and is in training mode: call .eval() on it"
        )


class Classifier(nn.Module):
    """A frozen copy that takes float32 images and returns a float32 matrix of scores."""

    def __init__(self, model: nn.Module | Callable[[Tensor], Any], sample: Tensor, *, logits: bool) -> None:
        super().__init__()
        self.model, self.takes_log = frozen_copy(model, sample.device), False
        tensors = [*self.model.parameters(), *self.model.buffers()]
        self.dtype = torch.float64 if any(t.dtype == torch.float64 for t in tensors) else torch.float32
        self.model.to(self.dtype)  # exact, since it only ever widens
        try:
            with torch.no_grad(), register_module_forward_pre_hook(partial(_require_copied, set(self.modules()))):
                scores = class_scores(self.model(sample.to(self.dtype, copy=True)))
        except InputError:
            raise
        except (RuntimeError, ValueError, AssertionError) as error:
            raise InputError(
                f"the model fails on images of shape {tuple(sample.shape[1:])} (channels, height, width): {error}"
            ) from error
        if not isinstance(scores, Tensor) or scores.ndim != 2 or len(scores) != len(sample):
            found = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise InputError(f"for {len(sample)} images the model returns {found}, not images x classes")
        if scores.shape[1] < 2:
            raise InputError("the model returns one score per image: return one per class, such as (0, z)")
        if scores.isnan().any():
            raise InputError("the model returns NaN for clean images: check its weights")
        self.classes: int = scores.shape[1]
        self.takes_log = logits and are_probabilities(scores)

    def forward(self, images: Tensor) -> Tensor:
        # Copied, because some models normalise their input in place.
        scores: Tensor = class_scores(self.model(images.to(self.dtype, copy=True))).float()
        return log_of(scores) if self.takes_log else scores
