"""Plain training: every member minimises its own cross-entropy on the same batch."""

from zoo.methods.interface import Batch, Members, Terms, Traits, summed_cross_entropy

TRAITS = Traits()


def loss(members: Members, batch: Batch) -> Terms:
    return {"cross_entropy": summed_cross_entropy(members, batch.images, batch.labels)}
