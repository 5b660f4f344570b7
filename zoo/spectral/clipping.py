"""Keeping operator norms at or below a bound (after FastClip: Boroojeny, Telgarsky & Sundaram 2024)."""

from collections.abc import Callable

import torch
from torch import Tensor

from zoo.spectral.operators import Stack, length, orthonormal

# A vector that has just been deflated understates the norm, so even a small excess counts, and a few rounds always run.
FEWEST_ROUNDS, MOST_ROUNDS, SETTLED = 4, 40, 1.01


def _outer_size(outputs: Tensor, patches: Tensor) -> Tensor:
    """l m: the squared size of outputs^T patches, through the smaller of two products."""
    positions, width = patches.shape[-2:]
    if positions < outputs.shape[-1] * width / (outputs.shape[-1] + width):
        return ((outputs @ outputs.mT) * (patches @ patches.mT)).sum((2, 3, 4))
    return (outputs.mT @ patches).square().sum((2, 3, 4))


def _subtract_outer(stack: Stack, outputs: Tensor, patches: Tensor) -> None:
    stack.weights.flatten(0, 2).baddbmm_(outputs.flatten(0, 2).mT, patches.flatten(0, 2), alpha=-1)


def deflation(stack: Stack, patches: Tensor, plain: Tensor, gains: Tensor | None, bound: float) -> Callable[[], None]:
    """The smallest change that brings the top vector's response down to the bound, to be applied later.

    Unlike division by the norm, it leaves the other directions alone. `plain` is the response before batch norm.
    A pair is changed through its kernel and again through batch norm's scale: the statistics soon undo the part
    of the kernel's change that is a scaling, and the scale alone would have to shrink whole channels.
    """
    patches, plain = patches[:, :, :, 0], plain[:, :, :, 0]
    response = plain if gains is None else plain * gains[:, :, :, 0]
    norm = length(response[:, :, :, None])[..., 0]
    excess = (norm - bound).clamp_min(0) * norm
    outputs = response if gains is None else response * gains[:, :, :, 0]
    outputs = outputs * (excess / _outer_size(outputs, patches).clamp_min(1e-20))[..., None, None, None]
    if gains is None:
        return lambda: _subtract_outer(stack, outputs, patches)
    slope = (response * plain).sum(3) / stack.spreads
    change = slope * (excess / slope.square().sum((2, 3)).clamp_min(1e-20))[..., None, None]

    def apply() -> None:
        _subtract_outer(stack, outputs, patches)
        stack.gammas.sub_(change)

    return apply


def settle(stack: Stack, vectors: Tensor, bound: float) -> None:
    """Deflate one direction after another, until the running vectors find next to no excess."""
    for rounds in range(MOST_ROUNDS):
        patches, gains = stack.patches(vectors), stack.gains()
        plain = stack.respond(patches)
        responses = plain if gains is None else plain * gains
        if rounds >= FEWEST_ROUNDS and length(responses).max() <= SETTLED * bound:
            return
        deflate = deflation(stack, patches, plain, gains, bound)
        vectors.copy_(stack.power_step(vectors, responses, gains))
        deflate()


def enforce(stack: Stack, bound: float) -> Tensor:
    """Scale down whatever a converged estimate still finds above the bound. Returns the new norms."""
    norms = stack.norms()
    factors = (bound / norms).clamp_max(1)
    stack.weights *= factors[..., None, None, None]
    # Batch norm's statistics follow the weights, so that it gives what it gave.
    for layer, factor in zip(stack.layers(), factors.flatten(), strict=True):
        if (follower := layer.follower) is not None:
            for value, power in ((layer.module.bias, 1), (follower.running_mean, 1), (follower.running_var, 2)):
                if value is not None:
                    value.mul_(factor**power)
    if not stack.paired:
        return norms * factors
    norms = stack.norms(stack.gains())
    stack.gammas *= (bound / norms).clamp_max(1)[..., None, None]
    return norms.clamp_max(bound)


def released_event(stack: Stack, vectors: Tensor, bound: float, descents: int) -> None:
    """The authors' soft rule: a few gradient steps that pull the top direction towards the bound.

    It bounds nothing, and it also pulls up convolutions that lie 0.05 or more below.
    """
    patches = stack.patches(stack.refine(vectors, 10)[:, :, :1])
    response = stack.respond(patches)
    norm = length(response)[..., None, None, None]
    fires = (norm > bound) | ((norm <= bound - 0.05) & (not stack.dense))
    target = response * bound / norm.clamp_min(1e-20)
    for _ in range(descents):
        error = (stack.respond(patches) - target) * fires
        _subtract_outer(stack, error[:, :, :, 0] * (2 * 0.35 / stack.output_width), patches[:, :, :, 0])
    vectors.copy_(stack.refine(orthonormal(torch.rand_like(vectors)), 10))
