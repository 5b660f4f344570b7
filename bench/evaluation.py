"""Evaluating one model: what `bench eval` and `bench.evaluate` both do."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from torch import Tensor

from attacks.errors import InputError, unknown
from attacks.hardware import pick_device
from attacks.models.ensemble import Combine
from attacks.models.victim import SAMPLE_IMAGES, Victim
from bench import parsing
from bench.jobs.attack_plan import AttackPlan, find_attack
from bench.jobs.job import Context
from bench.jobs.selection import Selection
from bench.jobs.sharded import Evaluation, Part
from bench.jobs.subjects import UserModel
from bench.jobs.transfer import Transfer
from bench.jobs.white_box import WhiteBox
from bench.reports.summary import Summary, summarise
from bench.results.records import Record
from bench.results.store import Store
from zoo import user_models
from zoo.data import datasets
from zoo.data.images import Images, checked, checked_pixels
from zoo.recipe import DataSpec
from zoo.storage import atomic, digest

TRANSFER_IMAGES = 1000  # the members' transfer matrix is a diagnosis; it should not double the time


def evaluate(
    model: Any,
    images: Any,
    labels: Any,
    attack: str | Sequence[str] = "cascade",
    norm: str | None = None,
    eps: float | str | Sequence[float | str] | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    combine: Combine = "softmax",
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    stand_in: Any = None,
    adversarial: Any = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    name: str | None = None,
    out: str | Path | None = None,
    save_adversarial: str | Path | None = None,
) -> Summary:
    """The robust accuracy of a module, or of a list of modules as one ensemble. The model is left as found.

    `options` are the attacks', as in {"steps": 100} or {"pgd.steps": 100}. Attacks search on `stand_in` if
    there is one. `adversarial` holds images made elsewhere. With `out`, the records are stored there.
    """
    if (mean is None) != (std is None):
        raise InputError("mean and std go together: give both")

    def subject(given: Any, searched: UserModel | None = None) -> UserModel:
        given = list(given) if isinstance(given, tuple | torch.nn.ModuleList) else given
        title = type(given[0] if isinstance(given, list) and given else given).__name__
        given = given if mean is None or std is None else user_models.standardised(given, mean, std)
        # Its code has no file to hash, so its answers tell it from other models in the same results.
        sample = data[:SAMPLE_IMAGES].on(chosen)[0]
        answers = [digest(Victim(given, sample, combine=combine).decide(sample).cpu().numpy())] if out else []
        return UserModel(
            combine=combine, title=name, searched=searched, given=user_models.Loaded(given, title, answers)
        )

    data, chosen = checked(images, labels), pick_device(device)
    selection = Selection(datasets.describe_images(data, "images"), "all", 0, len(data), data)
    names = [part.strip() for part in attack.split(",")] if isinstance(attack, str) else attack
    plans = plan_attacks(
        selection.spec, names, norm, None if eps is None else parsing.amounts("eps", eps), options or {}, seed
    )
    imported = {} if adversarial is None else {"images": Images(checked_pixels(adversarial), data.labels)}
    victim = subject(model, None if stand_in is None else subject(stand_in))
    store = None if out is None else Store(Path(out) / "results" / "eval")
    return run(
        victim,
        selection,
        plans,
        imported,
        chosen,
        store,
        Path(save_adversarial) if save_adversarial else None,
    )


def plan_attacks(
    spec: DataSpec,
    names: Sequence[str],
    norm: str | None,
    radii: Sequence[float] | None,
    options: Mapping[str, Any],
    seed: int,
) -> list[AttackPlan]:
    """A bare option goes to every attack that has it."""
    attacks = {name: find_attack(name) for name in names}
    if not attacks:
        raise InputError("no attack is named: give at least one")
    if norm is None:
        shared = [each for each in ("linf", "l2", "l1", "l0") if all(each in a.norms for a in attacks.values())]
        if not shared:
            raise InputError(f"{' and '.join(attacks)} work in different norms: run them one at a time")
        norm = shared[0]
    if radii is None:
        standard = {} if spec.source.version else datasets.STANDARD_RADII[spec.source.name]
        if norm.lower() in ("linf", "l2", "l1", "l0") and norm.lower() not in standard:
            raise InputError(f"this data has no standard {norm} radius: give eps, as in --eps 8/255")
        radii = [standard.get(norm.lower(), 0.0)]
    offered = {f"{a.name}.{option}" for a in attacks.values() for option in a.parameters}
    for key in options.keys() - offered - {each.rpartition(".")[2] for each in offered}:
        raise unknown("option", key, offered if "." in key else {each.rpartition(".")[2] for each in offered})
    plans = []
    for reference, attack in attacks.items():
        own = {o: options[key] for o in attack.parameters for key in (o, f"{attack.name}.{o}") if key in options}
        plans.append(AttackPlan.of(reference, own, norm, radii, seed))
    return plans


class _Collector:
    """The first image that fools the model, else the last tried, kept on disk so that memory does not grow."""

    def __init__(self, selection: Selection, scratch: Path) -> None:
        self.selection, count = selection, selection.stop - selection.start
        self.images = np.lib.format.open_memmap(
            scratch / "images.npy", "w+", np.float32, (count, *selection.spec.shape)
        )
        self.fooled = np.zeros(count, bool)

    def keep(self, shard: int, images: Tensor, fooled: Tensor) -> None:
        rows = self.selection.shards[shard]
        unsettled = ~self.fooled[rows]
        self.images[rows][unsettled] = images.cpu().numpy()[unsettled]
        self.fooled[rows] |= fooled.cpu().numpy()

    def save(self, path: Path) -> None:
        with atomic(path) as partial_file, partial_file.open("wb") as file:
            np.savez(file, images=self.images, labels=self.selection.images().labels)


def _imported(model: UserModel, selection: Selection, like: AttackPlan, name: str, images: Images) -> WhiteBox:
    own = selection.images()
    if images.pixels.shape != own.pixels.shape or not np.array_equal(images.labels, own.labels):
        raise InputError(
            f"the adversarial images '{name}' have shape {images.pixels.shape}, and must match the evaluated "
            f"ones, {own.pixels.shape}, in order and labels"
        )
    info = like.info.model_copy(update={"name": f"imported:{name}", "version": images.digest, "options": {}})
    return WhiteBox(model, selection, AttackPlan("", info), images)


@torch.inference_mode(False)
def run(
    model: UserModel,
    selection: Selection,
    plans: Sequence[AttackPlan],
    imported: Mapping[str, Images],
    device: torch.device,
    store: Store | None,
    save_adversarial: Path | None,
    command: str | None = None,
) -> Summary:
    victim, _ = model.victim(selection, "pixel", device)
    jobs: list[Evaluation] = [WhiteBox(model, selection, plan) for plan in plans]
    jobs += [_imported(model, selection, plans[0], name, images) for name, images in imported.items()]
    first = plans[0].info
    if len(victim.member_names) > 1 and first.radii[-1] and first.norm != "l0":
        few = replace(selection, stop=min(selection.stop, selection.start + TRANSFER_IMAGES))
        jobs.append(Transfer(model, few, AttackPlan.of("pgd", {}, first.norm, first.radii[-1:], first.seed)))

    records: list[Record] = []
    console = Console(stderr=True)
    with ExitStack() as stack:
        progress = stack.enter_context(Progress(console=console, transient=True, disable=not console.is_terminal))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        collector = _Collector(selection, scratch) if save_adversarial else None
        for job in jobs:
            collects = collector if isinstance(job, WhiteBox) else None
            # A model from Python may depend on anything, so no key can vouch for it.
            if store and not model.given and not collects and store.has(job.key) and (stored := store.get(job.key)):
                record = stored
                if model.title and model.title != stored.model.name:  # a copy, since others may know the first name
                    named = {"key": digest(job.key, model.title), "model": model.info, "command": command}
                    store.put(record := stored.model_copy(update=named))
            else:
                record = _measure(job, device, collects, progress).model_copy(update={"command": command})
                if store:
                    store.put(record)
            records.append(record)
        if collector and save_adversarial:
            collector.save(save_adversarial)
    return summarise(records)


def _measure(job: Evaluation, device: torch.device, collector: _Collector | None, progress: Progress) -> Record:
    task, parts = progress.add_task(escape(job.label()), total=len(job.selection.shards)), list[Part]()
    context = Context(Store(Path()), device, lambda share: progress.update(task, completed=len(parts) + share))
    for index in range(len(job.selection.shards)):
        if collector and isinstance(job, WhiteBox):
            parts.append(job.measure(index, context, partial(collector.keep, index)))
        else:
            parts.append(job.measure(index, context))
    return job.merged(parts, device)
