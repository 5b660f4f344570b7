"""Training against the same steps in plain float32 PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from attacks import options as keyword_options
from bench.plan import files
from bench.plan.settings import Layers
from bench.speed.inputs import random_images
from bench.speed.timing import Comparison, Contender, Cost, Work, compare, python, race
from zoo.data import datasets
from zoo.data.images import Images
from zoo.methods import catalog
from zoo.methods.interface import Batch
from zoo.recipe import Recipe
from zoo.training.trainer import Trainer

PLAIN = "plain float32"
# The label, and the settings. Robust and meta-composite ensembles are assembled from adv and composite trainings.
METHODS: dict[str, dict[str, Any]] = {
    **{name: {"method": name} for name in ("orig", "adp", "gal", "trs", "dverge", "adv")},
    "trs (full)": {"method": "trs", "trs.variant": "full", "members": 2},
    "robust member": {"method": "adv", "adv.norm": "l2", "adv.steps": 7, "adv.clean": 0, "members": 1},
    **{name: {"method": name, "members": 1} for name in ("ensemble-adv", "composite")},
}


def _problem(settings: dict[str, Any], side: int) -> tuple[Recipe, Images]:
    recipe = Layers(files.Profile(), {"lr": 1e-4} | settings, {}).recipe()
    assert recipe.schedule is not None
    data = recipe.data.model_copy(update={"shape": (3, side, side)})
    return recipe.model_copy(update={"data": data}), random_images(recipe.schedule.batch_size, side, data.classes)


def _tuned_step(recipe: Recipe, images: Images, device: torch.device) -> Work:
    trainer = Trainer(recipe, images, [catalog.build(parent) for parent in recipe.parents], device)
    trainer.prepare(0)
    return partial(trainer.take_step, torch.arange(len(images), device=device), 0)


def _plain_step(recipe: Recipe, batch_images: Images, device: torch.device) -> Work:
    """The method's loss in float32, in the default layout, with the default optimiser and no clipping."""
    model, loss = catalog.build(recipe).to(device).train(), catalog.find(recipe.method.name).loss
    parents = [catalog.build(parent).to(device).eval().requires_grad_(False) for parent in recipe.parents]
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, weight_decay=5e-4)
    images, labels = batch_images.on(device)
    batch = Batch(images, labels, 0, 1, recipe.seed, lambda: (images.flip(0), labels), parents)

    def step() -> None:
        assert loss is not None
        optimiser.zero_grad()
        torch.stack([*keyword_options.call(loss, recipe.options, list(model.members), batch).values()]).sum().backward()
        optimiser.step()

    return step


def _tuned(device: torch.device, side: int = 32, **settings: Any) -> Contender:
    return partial(_tuned_step, *_problem(settings, side), device)


def _plain(device: torch.device, side: int = 32, **settings: Any) -> Contender:
    return partial(_plain_step, *_problem(settings, side), device)


def lotos(device: torch.device) -> Iterator[Comparison]:
    steps = {"orig": _tuned(device), "lotos": _tuned(device, method="lotos"), PLAIN: _plain(device)}
    costs = race(steps | {"nine": _tuned(device, method="lotos", members=9)}, device)
    name, nine, three = "lotos step, 3 x resnet18", costs["nine"], costs["lotos"]
    yield Comparison(name, three, f"{PLAIN}, no clipping", costs[PLAIN], 2.3)
    yield Comparison(name, three, "our orig step", costs["orig"], 1 / 1.1)
    each_of_nine, each_of_three = Cost(nine.seconds / 9, nine.megabytes), Cost(three.seconds / 3, three.megabytes)
    yield Comparison("lotos step, for each of 9 x resnet18", each_of_nine, "each of 3", each_of_three, 1 / 1.15)


def methods(device: torch.device) -> Iterator[Comparison]:
    for label, own in METHODS.items():
        settings: dict[str, Any] = {"arch": "resnet20", "batch_norm": True, "members": 3} | own
        steps = {"tuned": _tuned(device, **settings), PLAIN: _plain(device, **settings)}
        if settings["members"] > 1:
            steps["lotos"] = _tuned(device, 32, **settings | {"method": f"{own['method']}+lotos"})
        costs, size = race(steps, device), f"{settings['members']} x resnet20"
        yield Comparison(f"{label} step, {size}", costs["tuned"], PLAIN, costs[PLAIN], 2)
        if "lotos" in costs:
            yield Comparison(f"{label} step with lotos, {size}", costs["lotos"], "without", costs["tuned"], 1 / 1.1)


def plain_demo(device: str) -> None:
    """As many steps as `bench train` makes by default."""
    recipe = Layers(files.profile("demo"), {}, {}).recipe()
    assert recipe.schedule is not None and recipe.schedule.epoch_steps
    batch = datasets.load(recipe.data, "train")[: recipe.schedule.batch_size]
    step = _plain_step(recipe, batch, torch.device(device))
    for _ in range(recipe.schedule.epochs * recipe.schedule.epoch_steps):
        step()


def sizes(device: torch.device) -> Iterator[Comparison]:
    for side, batch_size, members in ((8, 128, 3), (32, 16, 1), (32, 128, 1), (32, 128, 9), (224, 16, 3)):
        settings: dict[str, Any] = {"arch": "smallnet", "batch_size": batch_size, "members": members}
        name = f"orig step, {members} x smallnet, {batch_size} images of {side} pixels"
        yield compare(name, _tuned(device, side, **settings), {PLAIN: _plain(device, side, **settings)}, device)
    script = python("-c", f"from {__name__} import plain_demo; plain_demo('{device}')")
    ours = python("-m", "bench", "train", "--device", device)
    yield compare("bench train: 3 x tinynet on digits", ours, {f"a {PLAIN} script": script}, device)
