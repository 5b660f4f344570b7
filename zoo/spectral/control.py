"""Clipping and LOTOS over a whole ensemble, as the trainer sees them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from attacks.hardware import matmul_precision
from zoo.recipe import Recipe
from zoo.spectral import clipping, lotos
from zoo.spectral.layers import Role, find_roles
from zoo.spectral.operators import Stack, length

# At a high learning rate one deflation a step lets norms drift above the bound, and a sudden rescaling would cost
# accuracy. So the last steps before a snapshot deflate until little is left, while the network can still adapt.
SETTLING_STEPS, SETTLING_SHARE = 20, 1 / 8


@dataclass
class Corrections:
    """Worked out from the weights before a step, so that a GPU can do it beside the forward pass."""

    penalties: list[Tensor] = field(default_factory=list)
    parameters: list[Tensor] = field(default_factory=list)
    gradients: list[Tensor] = field(default_factory=list)
    deflations: list[Callable[[], object]] = field(default_factory=list)

    @torch.no_grad()
    def add_gradients(self) -> None:
        pairs = [(p.grad, g) for p, g in zip(self.parameters, self.gradients, strict=True) if p.grad is not None]
        if pairs:
            torch._foreach_add_(*zip(*pairs, strict=True))

    @torch.no_grad()
    def deflate(self) -> None:
        with matmul_precision("medium"):
            for deflation in self.deflations:
                deflation()


@dataclass
class Tracked:
    stack: Stack
    vectors: Tensor  # running estimates of the top right singular vectors
    term_weights: Tensor | None  # None: not penalised
    fixed_vectors: Tensor | None  # penalised in their place


def _logged(values: Tensor) -> Any:
    return values.cpu().double().round(decimals=4).tolist()


class SpectralControl:
    def __init__(self, members: Sequence[nn.Module], sample: Tensor, recipe: Recipe) -> None:
        self.clipping, self.lotos, self.batch_norm = recipe.clipping, recipe.lotos, recipe.network.batch_norm
        self.released = self.clipping is not None and self.clipping.rule == "released"
        self.roles = find_roles(members, sample, pair_norms=self.clipping is None or self.clipping.pairs)
        penalised = lotos.penalised_roles(self.roles, self.lotos) if self.lotos else []
        groups: dict[tuple[bool, Hashable], list[Role]] = defaultdict(list)
        for role in self.roles:
            widths = tuple(len(layer.module.weight) for layer in role)
            groups[role in penalised, (role[0].input_space, widths)].append(role)
        self.tracked = []
        for (is_penalised, _), roles in groups.items():
            stack, k, weights, fixed = Stack(roles), 1, None, None
            if is_penalised and self.lotos:
                k = min(self.lotos.k, stack.pixels * stack.channels)
                weight = lotos.term_weight(self.lotos, len(penalised), len(members), recipe.network)
                weights = lotos.term_weights(stack, k, weight)
                fixed = stack.random_vectors(k) if self.lotos.vectors == "random" else None
            self.tracked.append(Tracked(stack, stack.random_vectors(k), weights, fixed))

    def state(self) -> dict[str, Tensor]:
        return {f"vectors.{index}": tracked.vectors for index, tracked in enumerate(self.tracked)}

    @torch.no_grad()
    def begin(self) -> None:
        for tracked in self.tracked if self.clipping else ():
            self._norms(tracked.stack, enforced=True)
            tracked.vectors.copy_(tracked.stack.refine(tracked.vectors, 100, tracked.stack.gains()))

    @torch.no_grad()
    def gains(self) -> list[Tensor | None]:
        return [tracked.stack.gains() for tracked in self.tracked] if self.clipping else []

    @torch.no_grad()
    def corrections(self, all_gains: list[Tensor | None]) -> Corrections:
        """One warm power iteration for each layer, with the deflation and the penalty that follow from it."""
        result = Corrections()
        if self.clipping is None:
            return result
        with matmul_precision("medium"):
            for tracked, gains in zip(self.tracked, all_gains, strict=True):
                stack = tracked.stack
                patches = stack.patches(tracked.vectors)
                plain = stack.respond(patches)
                if not self.released:
                    result.deflations.append(clipping.deflation(stack, patches, plain, gains, self.clipping.bound))
                if self.lotos and tracked.term_weights is not None:
                    probes = patches if tracked.fixed_vectors is None else stack.patches(tracked.fixed_vectors)
                    value, gradients = lotos.penalty(stack, probes, gains, tracked.term_weights, self.lotos.mal)
                    result.penalties.append(value)
                    result.parameters += lotos.parameters(stack)
                    result.gradients += gradients
                tracked.vectors.copy_(
                    stack.power_step(tracked.vectors, plain if gains is None else plain * gains, gains)
                )
        return result

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        period, descents = (50, 5) if self.batch_norm else (100, 1)
        if self.clipping and self.released and step % period == 0:
            for tracked in self.tracked:
                clipping.released_event(tracked.stack, tracked.vectors, self.clipping.bound, descents)

    @torch.no_grad()
    def approach_snapshot(self, steps_left: int, epoch_steps: int) -> None:
        if self.clipping and not self.released and steps_left < min(SETTLING_STEPS, SETTLING_SHARE * epoch_steps):
            with matmul_precision("medium"):
                for tracked in self.tracked:
                    clipping.settle(tracked.stack, tracked.vectors, self.clipping.bound)

    def _norms(self, stack: Stack, enforced: bool) -> Tensor:
        if enforced and self.clipping and not self.released:
            return clipping.enforce(stack, self.clipping.bound)
        return stack.norms(stack.gains())

    @torch.no_grad()
    def end_epoch(self, snapshot: bool) -> tuple[dict[str, list[float]], dict[str, list[list[float]]]]:
        """Enforce the bound on a snapshot. Returns each layer's norms, and its cross lengths as [member][owner]."""
        norms, cross = {}, {}
        for tracked in self.tracked:
            stack, measured = tracked.stack, self._norms(tracked.stack, snapshot)
            gains = stack.gains()
            if self.clipping is None:
                tracked.vectors.copy_(stack.refine(tracked.vectors, 10, gains))
            responses = stack.respond_to_all(stack.patches(tracked.vectors[:, :, :1]))
            lengths = length(responses if gains is None else responses * gains[:, :, None])[..., 0]
            for role, own, between in zip(stack.roles, _logged(measured), _logged(lengths), strict=True):
                norms[self._name(role)], cross[self._name(role)] = own, between
        order = [self._name(role) for role in self.roles]
        return {name: norms[name] for name in order}, {name: cross[name] for name in order if len(cross[name]) > 1}

    def _name(self, role: Role) -> str:
        alone = len(role) == 1 and any(other[-1].member for other in self.roles)
        return f"{role[0].member}.{role[0].name}" if alone else role[0].name
