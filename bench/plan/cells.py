"""The jobs behind one cell, for each kind of experiment."""

from collections.abc import Callable
from itertools import product

from attacks.errors import InputError
from bench.jobs.attack_plan import AttackPlan, find_attack
from bench.jobs.black_box import BlackBox
from bench.jobs.corruption import Corruption
from bench.jobs.job import Job
from bench.jobs.selection import Selection
from bench.jobs.subjects import Subject, ZooModel
from bench.jobs.training import TrainingLog
from bench.jobs.transfer import Transfer
from bench.jobs.white_box import WhiteBox
from bench.plan.settings import Layers, Settings
from zoo.data import cifar_c, corruptions, datasets
from zoo.methods.catalog import Method

SURROGATE_SEEDS = 10**9  # far from those of any target


def selection_of(settings: Settings) -> Selection:
    spec = datasets.describe(settings.dataset).model_copy(update={"validation": settings.validation})
    available = datasets.size(spec, "test")
    return Selection(spec, "test", 0, min(available, settings.images or available))


def _attack(layers: Layers, settings: Settings, increments: int = 1) -> AttackPlan:
    radii = [settings.eps * step / increments for step in range(1, increments)] + [settings.eps]
    options = settings.options.get(find_attack(settings.attack).name, {})
    return AttackPlan.of(settings.attack, options, settings.norm, radii, settings.attack_seed, layers.protocol)


def _transfer(layers: Layers, settings: Settings, model: Subject) -> list[Job]:
    selection, attack = selection_of(settings), _attack(layers, settings)
    earlier = []
    if layers.over_training and isinstance(model, ZooModel):
        earlier = [ZooModel(model.recipe, epoch) for epoch in model.recipe.snapshots[:-1]]
    jobs: list[Job] = [Transfer(snapshot, selection, attack) for snapshot in [*earlier, model]]
    return [*jobs, Transfer(model, selection, attack, targeted=True)] if settings.targeted else jobs


def _black_box(layers: Layers, settings: Settings, model: Subject) -> list[Job]:
    selection, attack = selection_of(settings), _attack(layers, settings)
    jobs: list[Job] = []
    for method, index in product(settings.surrogates.split(" and "), range(settings.surrogate_seeds)):
        seed = SURROGATE_SEEDS + 100 * round(100 * (Method.parse(method).clip or 0)) + index
        single = {"arch": settings.arch.partition("+")[0]} if "+" in settings.arch else {}
        surrogate = ZooModel(layers.recipe(method=method, members=1, seed=seed, clip=None, **single))
        jobs.append(BlackBox(model, selection, surrogate, attack))
    return jobs


def _white_box(layers: Layers, settings: Settings, model: Subject) -> list[Job]:
    return [WhiteBox(model, selection_of(settings), _attack(layers, settings, settings.increments))]


def _corruption(layers: Layers, settings: Settings, model: Subject) -> list[Job]:
    selection = selection_of(settings)
    channels, height, width = selection.spec.shape
    if height != width or corruptions.SIDE % height or channels not in (1, 3):
        raise InputError(f"corruptions are defined for square images of 8, 16 or 32 pixels, not {height}x{width}")
    return [Corruption(model, selection, official=cifar_c.folder_for(selection.spec) is not None)]


def _training(layers: Layers, settings: Settings, model: Subject) -> list[Job]:
    return [TrainingLog(model.recipe)] if isinstance(model, ZooModel) else []


JOBS: dict[str, Callable[[Layers, Settings, Subject], list[Job]]] = {
    "transfer": _transfer,
    "black-box": _black_box,
    "white-box": _white_box,
    "corruption": _corruption,
    "training": _training,
}
