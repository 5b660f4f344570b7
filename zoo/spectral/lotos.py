"""The LOTOS penalty (Ebrahimpour-Boroojeny, Sundaram & Chandrasekaran 2025).

Each member's layer should give a short response to the other members' top singular vectors.
"""

import torch
from torch import Tensor

from attacks.errors import InputError
from zoo.recipe import Lotos, Network
from zoo.spectral.layers import Role
from zoo.spectral.operators import Stack, length

TERM_WEIGHT, TERM_WEIGHT_WITH_BATCH_NORM = 0.05, 0.01  # the authors' examples


def penalised_roles(roles: list[Role], lotos: Lotos) -> list[Role]:
    shared = [role for role in roles if len(role) > 1]
    if not shared:
        raise InputError("LOTOS needs members whose first layers have the same kernel, stride and batch norm")
    convolutions = [role for role in shared if role[0].size]
    return {"first": shared[:1], "conv": convolutions or shared, "all": shared}[lotos.layers]


def term_weight(lotos: Lotos, layers: int, members: int, network: Network) -> float:
    """The weight of one term beside the members' summed losses: N times the paper's equation 4."""
    if lotos.weight is None:
        # Scaling the logits scales the gradient of cross-entropy, so the penalty has to keep up.
        return (TERM_WEIGHT_WITH_BATCH_NORM if network.batch_norm else TERM_WEIGHT) * network.logit_scale
    return lotos.weight / (layers * (members - 1))


def term_weights(stack: Stack, k: int, weight: float) -> Tensor:
    """m n k: later vectors count a little less, and a member's own not at all."""
    members, device = stack.weights.shape[1], stack.weights.device
    falling = 1 - 0.01 * torch.arange(k, device=device)
    return weight * (1 - torch.eye(members, device=device))[..., None] * falling / falling.sum()


def penalty(
    stack: Stack, patches: Tensor, gains: Tensor | None, weights: Tensor, mal: float
) -> tuple[Tensor, list[Tensor]]:
    """Its value, and its gradients for `parameters(stack)`. The vectors count as constants."""
    plain = stack.respond_to_all(patches)
    responses = plain if gains is None else plain * gains[:, :, None]
    lengths = length(responses)
    value = (weights * (lengths - mal).clamp_min(0)).sum()
    slopes = responses * (weights * (lengths > mal) / lengths.clamp_min(1e-20))[:, :, :, None, :, None, None]
    scales = []
    if gains is not None:
        scales = stack.as_channels((slopes * plain).sum((2, 4, 5)) / stack.spreads)
        slopes = slopes * gains[:, :, None]
    kernels = torch.einsum("lmngkpo,lngkpd->lmgod", slopes, patches).contiguous()
    return value, stack.as_weights(kernels) + scales


def parameters(stack: Stack) -> list[Tensor]:
    kernels: list[Tensor] = [layer.module.weight for layer in stack.layers()]
    return kernels + [layer.norm.weight for layer in stack.layers() if layer.norm is not None]
