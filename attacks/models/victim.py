"""A model under attack: the copy that decides, the copies to search on, and the count of passes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from attacks.errors import InputError
from attacks.hardware import derive_seed, keep_freed_memory, random_state, repeatable_kernels, seeded, true_float32
from attacks.models.anatomy import dissect
from attacks.models.copies import Classifier
from attacks.models.ensemble import Combine, Ensemble
from attacks.models.member import member_of
from attacks.models.reader import Outputs, plan_reading
from attacks.models.tuning import Copies, search_copies

Network = nn.Module | Callable[[Tensor], Any]
Model = Network | Sequence[Network]

SAMPLE_IMAGES = 8
GRADIENT_DRAWS, VERDICT_DRAWS = 20, 51  # for randomised models
# Activations in one batch: what stays in a processor's cache, or what fills a GPU.
CPU_ACTIVATIONS, GPU_ACTIVATIONS = 2**25, 2**30


@dataclass
class Passes:
    """Images sent through the whole model."""

    forward: int = 0
    backward: int = 0


class Measurement(NamedTuple):
    outputs: Outputs
    loss: Tensor
    gradient: Tensor | None


class Victim:
    """Prepares `model` for attacks on images like `sample`, on their device. `model` is left as found.

    Attacks search on `stand_in` if there is one; `model` always decides.
    """

    def __init__(
        self, model: Model, sample: Tensor, *, combine: Combine = "softmax", stand_in: Model | None = None
    ) -> None:
        self.device, self.passes = sample.device, Passes()
        self.has_stand_in = stand_in is not None
        self.reseed(0)
        keep_freed_memory()
        with torch.inference_mode(False), seeded(0), true_float32(self.device):
            self.sample = sample[:SAMPLE_IMAGES].detach().float().clone()
            self.model = _classifier(model, self.sample, combine)
            self.searched = self.model if stand_in is None else _classifier(stand_in, self.sample, combine)
            with torch.no_grad():
                self.classes: int = self.model(self.sample).shape[1]
                if self.has_stand_in and self.searched(self.sample).shape[1] != self.classes:
                    raise InputError(f"the stand-in must return {self.classes} classes, as the model does")
                self.randomised = _is_randomised(self.model, self.sample)
                noisy = _is_randomised(self.searched, self.sample) if self.has_stand_in else self.randomised
                self.draws = GRADIENT_DRAWS if noisy else 1
            self.anatomy = dissect(self.searched, self.sample, self.draws > 1)
            self.reading = plan_reading(self.searched, self.anatomy, self.sample)
            own = dissect(self.model, self.sample, self.randomised) if self.has_stand_in else self.anatomy
        self.member_names = [part.name for part in own.parts]
        budget = CPU_ACTIVATIONS if self.device.type == "cpu" else GPU_ACTIVATIONS
        self.batch_size = min(4096, 2 ** max(2, (budget // self.anatomy.activations).bit_length() - 1))

    @classmethod
    def of(cls, model: "Model | Victim", sample: Tensor) -> "Victim":
        return model if isinstance(model, Victim) else cls(model, sample)

    @cached_property
    def copies(self) -> Copies:
        with torch.inference_mode(False):
            return search_copies(self.searched, self.anatomy, self.reading, self.sample)

    def members(self) -> list["Victim"]:
        """Each member of an ensemble as a victim of its own."""
        names = self.member_names
        if len(names) == 1:
            return [self]
        return [Victim(member_of(self.model, names, name, self.sample), self.sample) for name in names]

    def reseed(self, seed: int) -> None:
        """Start a randomised model's draws afresh."""
        self._seed, self._calls = seed, 0

    def _draw(self) -> AbstractContextManager[None]:
        self._calls += 1
        random = self.randomised or self.draws > 1
        return seeded(derive_seed(self._seed, self._calls)) if random else nullcontext()

    def _in_batches(self, images: Tensor, run: Callable[[Tensor, slice], Sequence[Tensor]]) -> list[Tensor]:
        """`run(padded batch, its rows)` over all images; batches shrink if memory runs out."""
        parts, start = [], 0
        while start < len(images):
            rows = slice(start, min(start + self.batch_size, len(images)))
            try:
                with self._draw(), repeatable_kernels():
                    parts.append(run(_padded(images[rows], self.batch_size), rows))
                start = rows.stop
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size //= 2
        return [torch.cat(column) if len(parts) > 1 else column[0] for column in zip(*parts, strict=True)]

    @torch.no_grad()
    def decide(self, images: Tensor) -> Tensor:
        """The scores of the model as given, in float32; for a randomised one, each class's share of wins."""

        def run(batch: Tensor, rows: slice) -> list[Tensor]:
            if not self.randomised:
                return [self.model(batch)[: rows.stop - rows.start]]
            wins = torch.stack([self.model(batch).argmax(1) for _ in range(VERDICT_DRAWS)])
            return [F.one_hot(wins, self.classes).float().mean(0)[: rows.stop - rows.start]]

        if not len(images):
            return images.new_zeros(0, self.classes)
        self.passes.forward += len(images) * (VERDICT_DRAWS if self.randomised else 1)
        with true_float32(self.device):
            return self._in_batches(images, run)[0]

    def predict(self, images: Tensor) -> Tensor:
        """The class of each image; -1 where the model returns NaN."""
        scores = self.decide(images)
        return scores.argmax(1).masked_fill(scores.isnan().any(1), -1)

    def measure(
        self, images: Tensor, loss: Callable[[Outputs, slice], Tensor], *, gradient: bool, exact: bool = False
    ) -> Measurement:
        """Outputs, loss and its gradient on a search copy, averaged over a randomised model's draws."""
        network = self.copies.exact if exact else self.copies.fast
        differentiate = gradient and self.reading.differentiable

        def run(batch: Tensor, rows: slice) -> list[Tensor]:
            count = rows.stop - rows.start
            with torch.inference_mode(False), torch.set_grad_enabled(differentiate):
                batch = batch.clone().requires_grad_(differentiate)
                outputs = network(batch).first(count)
                values = loss(outputs, rows)
                results = [tensor.detach() for tensor in (*outputs, values)]
                if differentiate:
                    slope = torch.autograd.grad(values.sum(), batch, materialize_grads=True)[0]
                    results.append(slope[:count].contiguous().nan_to_num_(0, 0, 0))
                elif gradient:
                    results.append(torch.zeros_like(batch[:count]))
            return results

        results = self._in_batches(images, run)
        for draw in range(2, self.draws + 1):
            results = [a.lerp(b, 1 / draw) for a, b in zip(results, self._in_batches(images, run), strict=True)]
        self.passes.forward += len(images) * self.draws
        self.passes.backward += len(images) * self.draws * differentiate
        return Measurement(Outputs(*results[:3]), results[3], results[4] if gradient else None)

    def agreement(self, images: Tensor) -> float:
        """The share of images to which the model and what is searched give the same class."""
        return float((self.look(images).decision.argmax(1) == self.predict(images)).float().mean())

    def look(self, images: Tensor) -> Outputs:
        return self.measure(images, lambda outputs, _: outputs.scores[:, 0], gradient=False).outputs


def _classifier(model: Model, sample: Tensor, combine: Combine) -> nn.Module:
    if not isinstance(model, Sequence | nn.ModuleList) or isinstance(model, str):
        return Classifier(model, sample, logits=False)
    members = [Classifier(member, sample, logits=True) for member in model]
    if len(counts := {member.classes for member in members}) > 1:
        raise InputError(f"the members disagree on the number of classes: {sorted(counts)}")
    return Ensemble(members, combine).to(sample.device)


def _is_randomised(model: nn.Module, sample: Tensor) -> bool:
    """Also if it only draws random numbers: a smoothed classifier's answer is steady on easy images."""
    before = random_state(sample.device)
    first, *others = (F.normalize(model(sample).nan_to_num(0, 0, 0)) for _ in range(5))
    return before != random_state(sample.device) or any((other - first).norm(dim=1).max() > 1e-4 for other in others)


def _padded(batch: Tensor, limit: int) -> Tensor:
    """Round the batch up to one of a few sizes: convolution libraries build kernels anew for each."""
    count = len(batch)
    coarseness = 1 if batch.device.type != "cpu" else 2
    unit = max(2 if batch.device.type == "cpu" else 32, 2 ** (count.bit_length() - 1 - coarseness))
    spare = min(-count % int(unit), limit - count)
    return torch.cat([batch, batch[:1].expand(spare, *batch.shape[1:])]) if spare else batch
