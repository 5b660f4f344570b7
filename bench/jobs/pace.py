"""For estimates of the time left: how much work an attack is, and how fast this machine is on a network."""

import time
from collections.abc import Mapping
from math import prod
from typing import Any

import torch

from attacks.hardware import has_fast_bfloat16, seeded
from zoo.archs.catalog import fresh_members
from zoo.recipe import Recipe

# Gradient passes that an attack typically spends on an image: in all, or for each of its steps.
TYPICAL_PASSES = {"fgsm": 2, "cascade": 45, "autoattack": 2500, "square": 1000}
PASSES_PER_STEP = {"mora": 3, "cw": 0.5}
_measured: dict[object, float] = {}


def attack_passes(name: str, options: Mapping[str, Any]) -> float:
    steps = prod(value for key in ("steps", "rounds", "restarts") if isinstance(value := options.get(key), int))
    return TYPICAL_PASSES.get(name) or (steps if "steps" in options else 100) * PASSES_PER_STEP.get(name, 1)


def seconds_per_pass(recipe: Recipe, device: torch.device) -> float:
    """For one image through all members and back to the image."""
    key = (recipe.network.archs[0], recipe.network.batch_norm, recipe.data.shape, device)
    if key not in _measured:
        single = recipe.network.model_copy(update={"archs": recipe.network.archs[:1]})
        with seeded(0):
            _measured[key] = _time(fresh_members(recipe.model_copy(update={"network": single}))[0], recipe, device)
    return _measured[key] * recipe.members


def _time(member: torch.nn.Module, recipe: Recipe, device: torch.device) -> float:
    is_large = sum(parameter.numel() for parameter in member.parameters()) > 10**6
    count = 512 if device.type != "cpu" else 4 if is_large else 64
    images = torch.rand(count, *recipe.data.shape, device=device)
    member, timings = member.to(device).eval().requires_grad_(False), []
    if not recipe.network.archs[0].version:  # a user's network may need contiguous tensors
        images = images.contiguous(memory_format=torch.channels_last)
        for module in member.modules():
            if isinstance(module, torch.nn.Conv2d):
                dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
                module.weight.data = module.weight.data.to(dtype, memory_format=torch.channels_last)
    images.requires_grad_()
    for _ in range(3):
        began = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            torch.autograd.grad(member(images).sum(), images)[0].sum().item()
        timings.append(time.perf_counter() - began)
    return min(timings) / count
