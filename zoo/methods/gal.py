"""GAL (Kariyappa & Qureshi 2019): input gradients that point away from each other."""

import torch

from attacks.options import Amount
from zoo.methods.interface import Batch, Members, Terms, Traits, input_gradients, pair_cosines

TRAITS = Traits(cost=2.5, version=2, min_members=2, leak=0.1, second_order=True)


def loss(members: Members, batch: Batch, *, weight: Amount = 0.5, noise: Amount = 0.045) -> Terms:
    """N times the authors' loss, which averages over the members. Half of the images get Gaussian noise."""
    noisy = torch.rand_like(batch.images[:, :1, :1, :1]) < 0.5
    images = (batch.images + noise * noisy * torch.randn_like(batch.images)).clamp(0, 1)
    cross_entropy, gradients = input_gradients(members, images, batch.labels)
    alignment = pair_cosines(gradients).logsumexp(0).mean()
    return {"cross_entropy": cross_entropy, "alignment": len(members) * weight * alignment}
