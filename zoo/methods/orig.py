"""Plain training: every member minimises its own cross-entropy on the same batch."""

import torch
import torch.nn.functional as F

from zoo.methods.interface import Batch, Members, Terms, Traits, logits_of

TRAITS = Traits()


def loss(members: Members, batch: Batch) -> Terms:
    losses = [F.cross_entropy(logits, batch.labels) for logits in logits_of(members, batch.images)]
    return {"cross_entropy": torch.stack(losses).sum()}
