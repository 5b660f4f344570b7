"""Small models and closed forms that many tests share."""

from pathlib import Path

import pytest
import torch
from torch import nn

from attacks.threats import L1, L2, Linf
from bench.jobs.job import environment
from bench.plan import files
from bench.plan.settings import Layers
from bench.results.store import Store
from zoo import checkpoints
from zoo.training.trainer import train

CPU = torch.device("cpu")
# Small enough that the box never binds on images in [0.3, 0.7].
THREATS = {"linf": Linf(0.02), "l2": L2(0.1), "l1": L1(0.25)}
DUAL = {"linf": 1, "l2": 2, "l1": float("inf")}


def linear_problem(classes=2, count=64, shape=(3, 4, 4), seed=0):
    """A linear model, images, and the labels that it gives them."""
    generator = torch.Generator().manual_seed(seed)
    images = 0.3 + 0.4 * torch.rand(count, *shape, generator=generator)
    layer = nn.Linear(images[0].numel(), classes)
    layer.weight.data = torch.randn(layer.weight.shape, generator=generator)
    layer.bias.data = -layer.weight.data.sum(1) / 2
    model = nn.Sequential(nn.Flatten(), layer).eval()
    return model, images, model(images).argmax(1)


@torch.no_grad()
def distance_to_boundary(model, images, labels, norm):
    """The smallest perturbation that changes a linear model's answer: margin over dual norm."""
    logits, weight = model(images), model[-1].weight
    leads = logits.gather(1, labels[:, None]) - logits
    return (leads / (weight[labels][:, None] - weight).norm(DUAL[norm], dim=2)).nan_to_num(torch.inf).amin(1)


def recipe(**settings):
    """From the demo profile."""
    return Layers(files.profile("demo"), {}, settings).recipe()


def trained(wanted, device=CPU):
    for parent in wanted.parents:
        trained(parent, device)
    if not checkpoints.is_trained(wanted):
        train(wanted, device, environment=environment(device).model_dump())
    return checkpoints.load(checkpoints.path_of(wanted))


def assert_resuming_changes_nothing(wanted, device, folder, monkeypatch):
    """Interrupted in the third of four epochs, a training redoes two, and ends with the same bits."""

    def interrupt(share):
        if share > 0.6:
            raise KeyboardInterrupt

    weights, redone = [], []
    for name in ("whole", "resumed"):
        monkeypatch.setenv("BENCH_CACHE", str(folder / name))
        if name == "resumed":
            with pytest.raises(KeyboardInterrupt):
                train(wanted, device, interrupt)
        redone.clear()
        train(wanted, device, redone.append)
        weights.append(checkpoints.load(wanted.key).state_dict())
    assert len(redone) == 2 * wanted.schedule.epoch_steps
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def explicit_matrix(layer, shape):
    """The layer's matrix, from its response to every unit input."""
    count = torch.Size(shape).numel()
    with torch.no_grad():
        return (layer(torch.eye(count).view(count, *shape)) - layer(torch.zeros(1, *shape))).flatten(1).T


def outcomes(out):
    """Every record below a folder, without its timings."""
    untimed = {"total_seconds": True, "seconds": True, "log": {"__all__": {"seconds"}}}
    return [
        record.model_dump(mode="json", exclude=untimed)
        for store in Store.all_in(Path(out, "results"))
        for record in store.records()
    ]
