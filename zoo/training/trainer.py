"""The loop over epochs: restore, step, check, save."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from attacks.hardware import derive_seed, repeatable_kernels, seeded
from attacks.models.ensemble import Ensemble
from zoo import checkpoints
from zoo.checkpoints import Header
from zoo.data import datasets
from zoo.data.augment import TrainingSet
from zoo.data.images import Images
from zoo.methods.catalog import build
from zoo.recipe import Epoch, Recipe, Schedule
from zoo.streams import captured
from zoo.training.step import Step

WARM_UP_SHARE = 0.15
WATCHED_IMAGES = 1000
STEPS_TO_LEARN = 50  # a member that still gives one answer to everything after so many has collapsed
HOPELESS_CROSS_ENTROPY = 10_000  # guessing gives a few units


class DivergedError(RuntimeError):
    pass


def learning_rate(schedule: Schedule, step: int, epoch_steps: int) -> float:
    if schedule.decay_at is not None:
        return schedule.lr * 0.1 ** sum(step // epoch_steps >= epoch > 0 for epoch in schedule.decay_at)
    done = (step + 0.5) / (schedule.epochs * epoch_steps)
    return schedule.lr * min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))


def _trained(recipe: Recipe) -> Ensemble:
    return checkpoints.restore(recipe, checkpoints.path_of(recipe))


class Trainer:
    """Each epoch has its own seed, so a resumed training equals an uninterrupted one."""

    def __init__(self, recipe: Recipe, images: Images, parents: list[Ensemble], device: torch.device) -> None:
        assert recipe.schedule is not None
        self.recipe, self.schedule = recipe, recipe.schedule
        self.watched = images[:WATCHED_IMAGES].on(device)
        with seeded(derive_seed(recipe.seed)), repeatable_kernels():
            data = TrainingSet(images, recipe.data, self.schedule.augment, device)
            self.step = Step(recipe, build(recipe, parents), parents, data)
            self.step.spectral.begin()
        self.epoch_steps = self.schedule.epoch_steps or len(data) // len(self.step.rows)
        # A user's code may branch or draw random numbers in Python, which a graph would freeze.
        self.captures = device.type == "cuda" and not self.step.runs_users_code
        self.run_step: Callable[[], None] = self.step

    def _batches(self) -> Tensor:
        size, count = len(self.step.rows), len(self.step.data)
        passes = math.ceil(self.epoch_steps * size / count)
        rows = torch.cat([torch.randperm(count) for _ in range(passes)])[: self.epoch_steps * size]
        return rows.view(-1, size).to(self.step.device)

    def prepare(self, epoch: int) -> None:
        step = self.step
        step.epoch = epoch
        if self.captures and (self.run_step is step or step.objective.traits.reads_epoch):
            with seeded(0), repeatable_kernels():
                self.run_step = captured(step.device, step, lambda: step.state().values())
        for total in step.totals.values():
            total.zero_()

    def take_step(self, rows: Tensor, number: int) -> None:
        self.step.rows.copy_(rows)
        self.step.lr.fill_(learning_rate(self.schedule, number, self.epoch_steps))
        self.run_step()
        self.step.spectral.after_step(number + 1)

    def run_epoch(self, epoch: int, advance: Callable[[float], None] = lambda share: None) -> Epoch:
        step = self.step
        self.prepare(epoch)
        snapshot, end = epoch + 1 in self.recipe.snapshots, (epoch + 1) * self.epoch_steps
        began = time.perf_counter()
        with seeded(derive_seed(self.recipe.seed, epoch + 1)), repeatable_kernels():
            for number, rows in enumerate(self._batches(), epoch * self.epoch_steps):
                self.take_step(rows, number)
                if snapshot:
                    step.spectral.approach_snapshot(end - number - 1, self.epoch_steps)
                advance((number + 1) / (self.schedule.epochs * self.epoch_steps))
            losses = {name: total.item() / self.epoch_steps for name, total in step.totals.items()}
            if not (all(map(math.isfinite, losses.values())) and self._weights_are_finite()):
                raise DivergedError(f"training diverged in epoch {epoch + 1} ({losses}): lower lr")
            norms, cross_lengths = step.spectral.end_epoch(snapshot)
            seconds = time.perf_counter() - began
            accuracy = self._accuracy(last=epoch + 1 == self.schedule.epochs)
        return Epoch(seconds=seconds, losses=losses, accuracy=accuracy, norms=norms, cross_lengths=cross_lengths)

    def _weights_are_finite(self) -> bool:
        return bool(torch.nn.utils.get_total_norm(self.step.model.parameters()).isfinite())

    @torch.no_grad()
    def _accuracy(self, last: bool) -> list[float]:
        (images, labels), model = self.watched, self.step.model.eval()
        batches = images.split(len(self.step.rows) if self.step.device.type == "cpu" else WATCHED_IMAGES)
        logits = [torch.cat([member(batch) for batch in batches]) for member in model.members]
        model.train()
        if last and not all(F.cross_entropy(own, labels) < HOPELESS_CROSS_ENTROPY for own in logits):
            raise DivergedError(f"training diverged: a cross-entropy ends above {HOPELESS_CROSS_ENTROPY:,}: lower lr")
        predictions = torch.stack([own.argmax(1) for own in logits])
        collapsed = (predictions == predictions[:, :1]).all(1).any() and (labels != labels[0]).any()
        if last and collapsed and self.schedule.epochs * self.epoch_steps >= STEPS_TO_LEARN:
            raise DivergedError("training collapsed: a member gives every image the same class: lower lr")
        return (predictions == labels).float().mean(1).tolist()


def train(
    recipe: Recipe,
    device: torch.device,
    advance: Callable[[float], None] = lambda share: None,
    environment: dict[str, Any] | None = None,
) -> list[Epoch]:
    """Train to the end, from the last finished epoch, and store the snapshots. Parents must be trained."""
    parents = [checkpoints.locate(checkpoints.path_of(parent))[1] for parent in recipe.parents]
    earlier = sum(parent.earlier_seconds + sum(epoch.seconds for epoch in parent.log) for parent in parents)
    header = partial(Header, recipe=recipe, earlier_seconds=earlier, environment=environment or {})
    if recipe.schedule is None:
        assembled = build(recipe, [_trained(parent) for parent in recipe.parents])
        weights = checkpoints.detached(assembled.state_dict())
        checkpoints.store(checkpoints.path_of(recipe), header(log=[]), weights)
        return []
    trainer = Trainer(recipe, datasets.load(recipe.data, "train"), [*map(_trained, recipe.parents)], device)
    log = _restore(trainer, checkpoints.resume_path(recipe))
    saving: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:
        try:
            for epoch in range(len(log), recipe.schedule.epochs):
                log = [*log, trainer.run_epoch(epoch, advance)]
                if saving:
                    saving.result()
                state = checkpoints.detached(trainer.step.state())
                saving = writer.submit(_save, header(log=log), state, list(trainer.step.model.state_dict()))
        finally:
            if saving:
                saving.result()
    return log


def _restore(trainer: Trainer, resume: Path) -> list[Epoch]:
    recipe, header = trainer.recipe, checkpoints.header_of(resume)
    if header is None:
        return []
    if not all(checkpoints.header_of(checkpoints.path_of(recipe, e)) for e in recipe.snapshots if e <= len(header.log)):
        return []
    saved = load_file(resume)
    for name, tensor in trainer.step.state().items():
        tensor.copy_(saved[name])
    return header.log


def _save(header: Header, state: dict[str, Tensor], weight_names: list[str]) -> None:
    recipe, epoch = header.recipe, len(header.log)
    if epoch in recipe.snapshots:
        checkpoints.store(checkpoints.path_of(recipe, epoch), header, {name: state[name] for name in weight_names})
    if epoch == recipe.snapshots[-1]:
        checkpoints.resume_path(recipe).unlink(missing_ok=True)
    else:
        checkpoints.store(checkpoints.resume_path(recipe), header, state)
