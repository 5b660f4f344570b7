"""Attacks against the libraries' own, on the same work: no image can be broken, so none stops early."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

import attacks
from bench.speed.timing import Comparison, race
from zoo.archs.catalog import ARCHS
from zoo.archs.parts import Style

EPS = 8 / 255
Work = Callable[[], object]


def unbreakable(arch: str, images: Tensor) -> nn.Module:
    """Random weights, and a lead for class 0 that no attack can remove."""
    model: Any = ARCHS[arch](Style(channels=images.shape[1], batch_norm=True)).to(images.device)
    with torch.no_grad():
        model.head.bias[0] += 10
    return model.eval()


def _peers(attack: str, model: nn.Module, images: Tensor, labels: Tensor, steps: int) -> dict[str, Work]:
    from pyautoattack.autopgd_base import APGDAttack
    from pyautoattack.square import SquareAttack

    shared, peers = {"eps": EPS, "seed": 0, "device": images.device}, dict[str, Work]()
    if attack == "apgd":
        peers["pyautoattack"] = partial(APGDAttack(model, n_iter=steps, **shared).perturb, images, labels)
    if attack == "square":
        peers["pyautoattack"] = partial(SquareAttack(model, n_queries=steps, **shared).perturb, images, labels)
    if find_spec("torchattacks"):
        library = import_module("torchattacks")
        theirs = {
            "pgd": lambda: library.PGD(model, EPS, EPS / 10, steps),
            "apgd": lambda: library.APGD(model, eps=EPS, steps=steps),
            "square": lambda: library.Square(model, eps=EPS, n_queries=steps),
            "cw": lambda: library.CW(model, steps=steps),
        }[attack]()
        peers["torchattacks"] = partial(theirs, images, labels)
    return peers


def compare(attack: str, arch: str, images: Tensor, steps: int) -> Comparison:
    """Per step. Our time includes preparing the model's faster copy."""
    model, labels = unbreakable(arch, images), images.new_zeros(len(images), dtype=torch.long)
    ours = {
        "pgd": partial(attacks.pgd, threat=attacks.Linf(EPS), steps=steps),
        "apgd": partial(attacks.apgd, threat=attacks.Linf(EPS), steps=steps),
        "square": partial(attacks.square, threat=attacks.Linf(EPS), queries=steps),
        "cw": partial(attacks.cw, threat=attacks.L2(0.5), steps=steps, rounds=1, c=1),
    }[attack]
    peers = _peers(attack, model, images, labels, steps)
    # CW's library version stops when its loss stalls, so its steps are counted.
    calls: list[int] = []
    if attack == "cw" and peers:
        with model.register_forward_hook(lambda *_: calls.append(1)):
            peers["torchattacks"]()
    times = race({"ours": partial(ours, model, images, labels)} | peers, images.device)
    fastest = min(peers, key=times.__getitem__, default="torchattacks")
    theirs = times[fastest] / (len(calls) or steps) if peers else None
    name = f"{attack} step, {arch}, {len(images)} images of {images.shape[-1]} pixels"
    return Comparison(name, times["ours"] / steps, fastest, theirs, 3)


def _images(device: torch.device) -> Tensor:
    return torch.rand(128 if device.type == "cpu" else 2000, 3, 32, 32, device=device)


def pgd(device: torch.device) -> Iterator[Comparison]:
    yield compare("pgd", "resnet18-plain", _images(device), 20)


def others(device: torch.device) -> Iterator[Comparison]:
    for attack, steps in (("pgd", 50), ("apgd", 50), ("square", 150), ("cw", 50)):
        yield compare(attack, "resnet20", _images(device), steps)
