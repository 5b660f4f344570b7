"""Many layers of one shape as a batch of linear operators on their real inputs.

A convolution is its weight matrix times the patches of its input, so that a few matrix products
serve every layer and member at once. Index letters: l layer, m and n member, g group, k vector,
p output position, o output channel, d entry of a patch.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.spectral.layers import Layer, Role

# From a random start, this many Lanczos steps miss the norm by 2% with a probability below 1e-5
# (Kuczynski & Wozniakowski 1992, for inputs of up to a million values).
LANCZOS_STEPS = 48


def _patch_pixels(layer: Layer) -> Tensor:
    """Rows x columns x taps: the pixel that each tap reads, counted from 1; 0 is the zero padding."""
    conv = layer.module
    if isinstance(conv, nn.Linear):
        return torch.ones(1, 1, 1, dtype=torch.long)
    numbers = torch.arange(1.0, layer.size[0] * layer.size[1] + 1).view(1, 1, *layer.size)
    mode = "constant" if conv.padding_mode == "zeros" else conv.padding_mode
    padded = F.pad(numbers, conv._reversed_padding_repeated_twice, mode)
    windows = padded[0, 0].long()
    for axis, (size, spacing, stride) in enumerate(zip(conv.kernel_size, conv.dilation, conv.stride, strict=True)):
        windows = windows.unfold(axis, spacing * (size - 1) + 1, stride)[..., ::spacing]
    return windows.flatten(2)


def _readers(reads: Tensor, pixels: int) -> tuple[Tensor, Tensor]:
    """The inverse of `reads`: for each pixel the taps that read it, padded, with a mask."""
    order, counts = reads.argsort(stable=True), reads.bincount(minlength=pixels + 1)
    slots = torch.arange(int(counts[1:].max()))
    mask = slots < counts[1:, None]
    return order[(counts.cumsum(0)[:-1, None] + slots) * mask], mask.float()


def length(responses: Tensor) -> Tensor:
    """The size of each vector's image: sums over groups, positions and channels."""
    return torch.linalg.vector_norm(responses, dim=(-4, -2, -1))


class Stack:
    """Takes over its layers' weights: they become views of one tensor, so nothing is copied per step.

    Vectors are l m k pixel channel; patches l m g k p d; responses l m g k p o.
    """

    def __init__(self, roles: list[Role]) -> None:
        self.roles, first = roles, roles[0][0]
        weight = first.module.weight
        self.groups: int = getattr(first.module, "groups", 1)
        self.dense, self.paired = isinstance(first.module, nn.Linear), first.norm is not None
        self.channels, self.pixels = weight.shape[1] * self.groups, 1 if self.dense else first.size[0] * first.size[1]
        reads = _patch_pixels(first)
        output_height, self.output_width, self.taps = reads.shape
        self.positions = output_height * self.output_width
        self.reads = reads.flatten().to(weight.device)
        self.readers, self.reader_mask = (t.to(weight.device) for t in _readers(reads.flatten(), self.pixels))

        # Stems of different widths are padded with rows of zeros, which change no length.
        rows = max(len(layer.module.weight) for layer in self.layers()) // self.groups
        shape = (len(roles), len(roles[0]), self.groups, rows)
        self.weights = weight.new_zeros(*shape, weight[0].numel())
        self.gammas, self.variances, self.epsilons = (weight.new_ones(shape) for _ in range(3))
        for layer, view in zip(self.layers(), self.as_weights(self.weights), strict=True):
            layer.module.weight.data = view.copy_(layer.module.weight.data)
        views = map(self.as_channels, (self.gammas, self.variances, self.epsilons))
        for layer, gamma, variance, epsilon in zip(self.layers(), *views, strict=True):
            if layer.norm is not None and layer.norm.running_var is not None:
                layer.norm.weight.data = gamma.copy_(layer.norm.weight.data)
                layer.norm.running_var = variance.copy_(layer.norm.running_var)
                epsilon.fill_(layer.norm.eps)

    def layers(self) -> Iterator[Layer]:
        return (layer for role in self.roles for layer in role)

    def as_channels(self, stacked: Tensor) -> list[Tensor]:
        """Each layer's rows of an l m g o tensor."""
        rows = stacked.flatten(2, 3).flatten(0, 1)
        return [own[: len(layer.module.weight)] for own, layer in zip(rows, self.layers(), strict=True)]

    def as_weights(self, stacked: Tensor) -> list[Tensor]:
        """Each layer's part of an l m g o d tensor, shaped like its weight and laid out channels-last."""
        matrices = self.as_channels(stacked)
        if self.dense:
            return matrices
        height, width = self.roles[0][0].module.weight.shape[2:]
        return [matrix.view(len(matrix), height, width, -1).permute(0, 3, 1, 2) for matrix in matrices]

    def gains(self) -> Tensor | None:
        """What batch norm in evaluation mode multiplies each output channel by, shaped like responses."""
        if not self.paired:
            return None
        self.spreads = (self.variances + self.epsilons).sqrt()  # kept, as a forward pass may be moving the variances
        return (self.gammas / self.spreads)[:, :, :, None, None]

    def random_vectors(self, k: int) -> Tensor:
        shape = (*self.weights.shape[:2], k, self.pixels, self.channels)
        return orthonormal(torch.randn(shape, device=self.weights.device))

    def patches(self, vectors: Tensor) -> Tensor:
        gathered = F.pad(vectors, (0, 0, 1, 0)).index_select(3, self.reads)
        split = gathered.view(*vectors.shape[:3], self.positions, self.taps, self.groups, -1)
        return split.permute(0, 1, 5, 2, 3, 4, 6).flatten(-2)

    def respond(self, patches: Tensor, gains: Tensor | None = None) -> Tensor:
        responses = (patches.flatten(3, 4) @ self.weights.mT).unflatten(3, patches.shape[3:5])
        return responses if gains is None else responses * gains

    def respond_to_all(self, patches: Tensor) -> Tensor:
        """l m n g k p o: member m's layer, without its batch norm, on member n's vectors."""
        return torch.einsum("lmgod,lngkpd->lmngkpo", self.weights, patches)

    def adjoint(self, responses: Tensor, gains: Tensor | None = None) -> Tensor:
        responses = responses if gains is None else responses * gains
        patches = (responses.flatten(3, 4) @ self.weights).view(*responses.shape[:5], self.taps, -1)
        taps = patches.permute(0, 1, 3, 4, 5, 2, 6).reshape(*patches.shape[:2], patches.shape[3], -1, self.channels)
        # Gathered rather than scattered, since atomic sums on a GPU are not repeatable.
        gathered = taps.index_select(3, self.readers.flatten()).unflatten(3, self.readers.shape)
        return gathered.mul_(self.reader_mask[..., None]).sum(4)

    def power_step(self, vectors: Tensor, responses: Tensor, gains: Tensor | None = None) -> Tensor:
        # The shift keeps vectors alive beyond the layer's rank.
        return orthonormal(self.adjoint(responses, gains).add_(vectors, alpha=0.01))

    def refine(self, vectors: Tensor, steps: int, gains: Tensor | None = None) -> Tensor:
        for _ in range(steps):
            vectors = self.power_step(vectors, self.respond(self.patches(vectors), gains), gains)
        return vectors

    def norms(self, gains: Tensor | None = None) -> Tensor:
        """l m: operator norms, by Lanczos iteration from a fresh start."""
        vector = self.random_vectors(1)
        previous, beta = torch.zeros_like(vector), vector.new_zeros(*vector.shape[:2], 1, 1, 1)
        alphas, betas = [], []
        outputs = self.positions * self.gammas[0, 0].numel()
        for _ in range(min(LANCZOS_STEPS, self.pixels * self.channels, outputs + 1)):
            image = self.adjoint(self.respond(self.patches(vector), gains), gains).addcmul_(previous, beta, value=-1)
            alpha = (image * vector).sum((3, 4), keepdim=True)
            beta = torch.linalg.vector_norm(image.addcmul_(vector, alpha, value=-1), dim=(3, 4), keepdim=True)
            previous, vector = vector, image.div_(beta.clamp_min(1e-20))
            alphas.append(alpha)
            betas.append(beta)
        diagonal, below = (torch.cat(values, 2).flatten(2).cpu().double() for values in (alphas, betas))
        tridiagonal = diagonal.diag_embed() + below[..., :-1].diag_embed(-1)
        top = torch.linalg.eigvalsh(tridiagonal.nan_to_num(0, 0, 0))[..., -1].clamp_min(0).sqrt()
        return top.to(self.weights)


def orthonormal(vectors: Tensor) -> Tensor:
    """Gram-Schmidt over k, in place. A library QR would read back from a GPU."""
    rows = vectors.view(*vectors.shape[:3], -1)
    for index in range(rows.shape[2]):
        row, earlier = rows[:, :, index : index + 1], rows[:, :, :index]
        if index:
            row -= row @ earlier.mT @ earlier
        row /= torch.linalg.vector_norm(row, dim=3, keepdim=True).clamp_min(1e-20)
    return vectors
