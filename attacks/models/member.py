"""One member of an ensemble, on its own."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from attacks.models.copies import Classifier, clone, intercept
from attacks.models.ensemble import Ensemble


class _ReachedError(Exception):
    """Ends the ensemble's forward pass, with the arguments that it prepared for the member."""


def _stop(_forward: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    raise _ReachedError(args, kwargs)


class _Once:
    """Repeats a member's first answer, which costs nothing and has the form that the ensemble expects."""

    answer: Any = None

    def __call__(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.answer is None:
            self.answer = forward(*args, **kwargs)
        return self.answer


class Member(nn.Module):
    """The member called `name`, behind whatever preprocessing the ensemble applies for it."""

    def __init__(self, model: nn.Module, names: list[str], name: str, sample: Tensor) -> None:
        super().__init__()
        self.member = model.get_submodule(name)
        # Not a submodule, or the other members would be found in it again.
        self.shell = SimpleNamespace(model=clone(model))
        for each in names:
            intercept(self.shell.model.get_submodule(each), _stop if each == name else _Once())
        with torch.no_grad():
            self(sample[:1])  # answers for one image broadcast over any batch

    def forward(self, images: Tensor) -> Any:
        try:
            self.shell.model(images)
        except _ReachedError as reached:
            args, kwargs = reached.args
        return self.member(*args, **kwargs)


def _hands_on(module: nn.Module) -> bool:
    is_ours = type(module) in (Classifier, Ensemble, nn.ModuleList)
    return is_ours and not module._forward_pre_hooks and "forward" not in vars(module)


def member_of(model: nn.Module, names: list[str], name: str, sample: Tensor) -> nn.Module:
    """Our own containers hand the images on as they are, so their members need no shell."""
    path = name.split(".")
    around = (model.get_submodule(".".join(path[:depth])) for depth in range(len(path)))
    if all(map(_hands_on, around)):
        return model.get_submodule(name)
    return Member(model, names, name, sample)
