"""Training steps against the same steps in plain float32 PyTorch, on random CIFAR-sized images."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from attacks import options as keyword_options
from bench.plan.files import Profile
from bench.plan.settings import Layers
from bench.speed.timing import Comparison, race
from zoo.data.images import Images
from zoo.methods import catalog
from zoo.methods.interface import Batch
from zoo.recipe import Recipe
from zoo.training.trainer import Trainer

BATCH = 128
METHODS = ("orig", "trs", "dverge", "adv", "adp", "gal", "ensemble-adv", "composite")


def _recipe(**settings: Any) -> Recipe:
    return Layers(Profile(), {"batch_size": BATCH, "lr": 1e-4} | settings, {}).recipe()


def _images() -> Images:
    rng = np.random.default_rng(0)
    return Images(rng.integers(256, size=(BATCH, 3, 32, 32), dtype=np.uint8), rng.integers(10, size=BATCH))


def tuned_step(recipe: Recipe, device: torch.device) -> Callable[[], object]:
    trainer = Trainer(recipe, _images(), [catalog.build(parent) for parent in recipe.parents], device)
    trainer.prepare(0)
    rows = torch.arange(BATCH, device=device)
    return lambda: trainer.take_step(rows, 0)


def plain_step(recipe: Recipe, device: torch.device) -> Callable[[], object]:
    """The method's loss in float32, in the default layout, with the default optimiser and no clipping."""
    model, loss = catalog.build(recipe).to(device).train(), catalog.find(recipe.method.name).loss
    parents = [catalog.build(parent).to(device).eval().requires_grad_(False) for parent in recipe.parents]
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, weight_decay=5e-4)
    images, labels = _images().on(device)
    batch = Batch(images, labels, 0, 1, recipe.seed, lambda: (images.flip(0), labels), parents)

    def step() -> None:
        assert loss is not None
        optimiser.zero_grad()
        torch.stack([*keyword_options.call(loss, recipe.options, list(model.members), batch).values()]).sum().backward()
        optimiser.step()

    return step


def lotos(device: torch.device) -> Iterator[Comparison]:
    steps = {method: tuned_step(_recipe(method=method), device) for method in ("orig", "lotos")}
    times = race(steps | {"plain": plain_step(_recipe(), device)}, device)
    name = "LOTOS step, 3 x ResNet-18"
    yield Comparison(name, times["lotos"], "plain float32, no clipping", times["plain"], 2.3)
    yield Comparison(name, times["lotos"], "our Orig step", times["orig"], 1 / 1.1)


def methods(device: torch.device) -> Iterator[Comparison]:
    shared = {"arch": "resnet20", "batch_norm": True}
    for method in METHODS:
        composes = catalog.find(method).traits.composes
        recipe = _recipe(method=method, members=3 if composes else 1, **shared)
        steps = {"tuned": tuned_step(recipe, device), "plain": plain_step(recipe, device)}
        if composes:
            steps["lotos"] = tuned_step(_recipe(method=f"{method}+lotos", **shared), device)
        times, size = race(steps, device), f"{recipe.members} x ResNet-20"
        yield Comparison(f"{method} step, {size}", times["tuned"], "plain float32", times["plain"], 2)
        if composes:
            yield Comparison(
                f"{method}+lotos step, {size}", times["lotos"], f"our {method} step", times["tuned"], 1 / 1.1
            )


def members(device: torch.device) -> Iterator[Comparison]:
    steps = {str(count): tuned_step(_recipe(method="lotos", members=count), device) for count in (3, 9)}
    times = race(steps, device)
    yield Comparison("LOTOS step for each of 9 ResNet-18s", times["9"] / 9, "each of 3", times["3"] / 3, 1 / 1.15)
