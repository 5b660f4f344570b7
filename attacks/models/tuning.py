"""Faster copies of a model to search on. Each change is kept only if the copy still agrees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from attacks.hardware import has_fast_bfloat16, seeded, true_float32
from attacks.models.anatomy import Anatomy
from attacks.models.copies import clone, intercept
from attacks.models.reader import Outputs, Reader, Reading, lead_gradient

# Below this many activations an image, converting to bfloat16 costs more than it saves.
WORTH_BFLOAT16 = 20_000


@dataclass(frozen=True)
class Tuning:
    folded: bool = False
    channels_last: bool = False
    bfloat16: bool = False


def _in_float32(forward: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):
        return forward(features.float())


def _skip(_forward: Any, features: Tensor) -> Tensor:
    return features


class SearchCopy(nn.Module):
    def __init__(self, model: nn.Module, anatomy: Anatomy, reading: Reading, tuning: Tuning) -> None:
        super().__init__()
        model, self.tuning = clone(model), tuning
        for conv_name, norm_name in anatomy.pairs.items() if tuning.folded else ():
            conv, norm = cast("tuple[Any, Any]", tuple(map(model.get_submodule, (conv_name, norm_name))))
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            intercept(norm, _skip)
        heads = {part.head for part in anatomy.parts}
        for name, module in model.named_modules():
            if tuning.channels_last and isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
            if tuning.bfloat16 and name in heads:
                intercept(module, _in_float32)  # bfloat16 logits are too coarse for small margins
            elif tuning.bfloat16 and isinstance(module, nn.Conv2d | nn.Linear):
                module.bfloat16()
        self.reader = Reader(model, reading)

    def forward(self, images: Tensor) -> Outputs:
        if self.tuning.channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.tuning.bfloat16):
            outputs: Outputs = self.reader(images)
        return outputs


@dataclass(frozen=True)
class Copies:
    exact: SearchCopy  # float32
    fast: SearchCopy
    noise: float  # the largest error seen in the fast copy's scores


@torch.enable_grad()
def search_copies(model: nn.Module, anatomy: Anatomy, reading: Reading, sample: Tensor) -> Copies:
    def observe(candidate: SearchCopy) -> tuple[Tensor, Tensor]:
        with seeded(0), true_float32(sample.device):
            images = sample.clone().requires_grad_(reading.differentiable)
            scores = candidate(images).scores
            gradient = lead_gradient(scores, images).nan_to_num(0, 0, 0)
        scores = scores.detach().nan_to_num(0, 0, 0)
        return scores - scores.mean(1, keepdim=True), gradient.flatten(1)

    plain = SearchCopy(model, anatomy, reading, Tuning())
    true_scores, true_gradient = observe(plain)

    def attempt(tuning: Tuning, tolerance: float) -> tuple[SearchCopy, float] | None:
        try:
            candidate = SearchCopy(model, anatomy, reading, tuning)
            scores, gradient = observe(candidate)
        except (RuntimeError, TypeError, ValueError):
            return None
        error = (scores - true_scores).abs()
        alignment = torch.cosine_similarity(gradient, true_gradient, eps=1e-30)[true_gradient.any(1)]
        agrees = error.mean() <= tolerance * true_scores.std() and not alignment.mean() < 0.9
        return (candidate, float(error.max())) if agrees else None

    exact = plain
    for tuning in (Tuning(True, True), Tuning(True, False), Tuning(False, True)):
        if result := attempt(tuning, 1e-3):
            exact = result[0]
            break
    worthwhile = has_fast_bfloat16(sample.device) and anatomy.activations >= WORTH_BFLOAT16
    fast = attempt(replace(exact.tuning, bfloat16=True), 0.03) if worthwhile else None
    return Copies(exact, *(fast or (exact, 0.0)))
