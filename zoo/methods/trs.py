"""TRS (Yang et al. 2021): input gradients that are small, and orthogonal between members."""

from typing import Literal

import torch
from torch import Tensor

from attacks.algorithms.pgd import maximise
from attacks.options import Amount
from attacks.threats import Linf
from zoo.methods.interface import Batch, Members, Terms, Traits, input_gradients, pair_cosines

TRAITS = Traits(cost=2.5, version=2, min_members=2, second_order=True, reads_epoch=True)
# The authors differentiate the mean loss of 128 images; their weights keep their meaning at any batch size.
AUTHORS_BATCH = 128


def _roughness(gradients: Tensor) -> Tensor:
    return 2 * (gradients / AUTHORS_BATCH).square().sum(2).mean(0)


def loss(
    members: Members,
    batch: Batch,
    *,
    variant: Literal["cheap", "full"] = "cheap",
    similarity: Amount = 40.0,
    smoothness: Amount = 0.1,
    first_eps: Amount = 0.005,
    last_eps: Amount = 8 / 255,
) -> Terms:
    """The full variant measures smoothness on half of the batch where it is worst within a growing radius."""
    cross_entropy, gradients = input_gradients(members, batch.images, batch.labels)
    probed = gradients
    if variant == "full":
        eps, half = first_eps + (last_eps - first_eps) * batch.epoch / batch.epochs, len(batch.images) // 2
        rough = maximise(
            lambda images: _roughness(input_gradients(members, images, batch.labels[half:])[1]),
            batch.images[half:],
            Linf(eps),
            steps=6,
            size=eps / 3,
            random_start=True,
            momentum="summed",
        )
        _, probed = input_gradients(members, torch.cat([batch.images[:half], rough]), batch.labels)
    return {
        "cross_entropy": cross_entropy,
        "similarity": similarity * pair_cosines(gradients).abs().mean(),
        "smoothness": smoothness * _roughness(probed).mean(),
    }
