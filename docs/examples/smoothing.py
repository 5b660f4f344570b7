import torch.nn.functional as F


def loss(members, batch, *, amount: float = 0.1):
    return sum(F.cross_entropy(member(batch.images), batch.labels, label_smoothing=amount) for member in members)
