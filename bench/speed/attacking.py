"""Each attack against the libraries' own, on the same work."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import attacks
from bench.speed.inputs import random_images, unbreakable
from bench.speed.timing import Comparison, Work, compare

EPS = 8 / 255
BALL = attacks.Linf(EPS)


def _ours(attack: str, steps: int, model: nn.Module, images: Tensor, labels: Tensor) -> int:
    """The time includes preparing the model's faster copy."""
    options: dict[str, Any] = {
        "fgsm": {},
        "square": {"queries": steps},
        "cw": {"steps": steps, "rounds": 1, "c": 1},
        "mora": {"steps": steps // 5, "rivals": 0},
    }.get(attack, {"steps": steps})
    function = getattr(attacks, attack.replace("-", "_"))
    function(model, images, labels, attacks.L2(0.5) if attack == "cw" else BALL, **options)
    return steps


def _torchattacks(attack: str, steps: int, model: nn.Module, images: Tensor, labels: Tensor) -> int:
    library, passes = import_module("torchattacks"), list[int]()
    theirs = {
        "fgsm": lambda: library.FGSM(model, EPS),
        "pgd": lambda: library.PGD(model, EPS, EPS / 10, steps),
        "mi-fgsm": lambda: library.MIFGSM(model, EPS, EPS / 10, steps),
        "apgd": lambda: library.APGD(model, eps=EPS, steps=steps),
        "square": lambda: library.Square(model, eps=EPS, n_queries=steps),
        "cw": lambda: library.CW(model, steps=steps),
    }[attack]()
    with model.register_forward_hook(lambda *_: passes.append(1)):
        theirs(images, labels)
    return min(steps, len(passes))  # its CW stops when the loss stalls


def _pyautoattack(attack: str, steps: int, model: nn.Module, images: Tensor, labels: Tensor) -> int:
    from pyautoattack.autopgd_base import APGDAttack
    from pyautoattack.square import SquareAttack

    kind = partial(APGDAttack, n_iter=steps) if attack == "apgd" else partial(SquareAttack, n_queries=steps)
    kind(model, eps=EPS, seed=0, device=images.device).perturb(images, labels)
    return steps


def _gradients(_attack: str, steps: int, model: nn.Module, images: Tensor, labels: Tensor) -> int:
    for _ in range(steps):
        torch.autograd.grad(F.cross_entropy(model(point := images.clone().requires_grad_()), labels), point)
    return steps


def _whole(attack: str, _steps: int, model: nn.Module, images: Tensor, labels: Tensor) -> None:
    getattr(attacks, attack)(model, images, labels, BALL)


def _autoattack(_attack: str, _steps: int, model: nn.Module, images: Tensor, labels: Tensor) -> None:
    from pyautoattack import AutoAttack

    AutoAttack(model, eps=EPS, seed=0, device=images.device).run_standard_evaluation(images, labels)


def _prepared(run: Any, attack: str, steps: int, arch: str, shape: tuple[int, int], device: torch.device) -> Work:
    networks = unbreakable(arch, 3 if attack == "mora" else 1)
    model = attacks.Ensemble(networks).eval() if attack == "mora" else networks[0]
    return partial(run, attack, steps, model.to(device), *random_images(*shape).on(device))


def _stepwise(attack: str, arch: str, steps: int, device: torch.device) -> Comparison:
    count = 2000 if device.type != "cpu" else 32 if attack == "mora" else 128
    peers: dict[str, Any] = {"pyautoattack": _pyautoattack} if attack in ("apgd", "square") else {}
    if attack == "mora":
        peers["float32 gradients alone"] = _gradients
    elif find_spec("torchattacks"):
        peers["torchattacks"] = _torchattacks
    given = (attack, steps, arch, (count, 32), device)
    name = f"{attack} step, {'3 x ' * (attack == 'mora')}{arch}, {count} images"
    contenders = {peer: partial(_prepared, run, *given) for peer, run in peers.items()}
    return compare(name, partial(_prepared, _ours, *given), contenders, device, 3)


def pgd(device: torch.device) -> Iterator[Comparison]:
    yield _stepwise("pgd", "resnet18-plain", 20, device)


def others(device: torch.device) -> Iterator[Comparison]:
    for attack, steps in {"fgsm": 1, "pgd": 50, "mi-fgsm": 50, "apgd": 50, "square": 100, "cw": 50, "mora": 50}.items():
        yield _stepwise(attack, "resnet20", steps, device)
    for attack in ("autoattack", "cascade"):
        given = (attack, 0, "tinynet", (16, 8), device)
        peers = {"pyautoattack": partial(_prepared, _autoattack, *given)}
        yield compare(f"{attack}, tinynet, 16 images of 8 pixels", partial(_prepared, _whole, *given), peers, device)
