"""The iteration engine that all of our attacks share.

An attack is a loop over `Search.climb`, whose body moves `state.point`. The engine measures each
point, remembers the best, and drops an image once the model as given confirms that it is broken.
"""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Self

import torch
from torch import Tensor

from attacks.errors import InputError
from attacks.losses import log_odds_against, margin
from attacks.models.reader import Outputs
from attacks.models.victim import Model, Victim
from attacks.threats import Threat, per_image

# An image is dropped only if it is wrong by more than another batch size could change.
FLOAT32_SLACK = 1e-5
# A randomised model must lose by this share of its draws, so that a fresh verdict will agree.
RANDOMISED_SLACK = 0.5


class State(SimpleNamespace):
    """Tensors with one row per attempt. An attack may add its own, and they shrink with the rest.

    index, clean, labels: which image.  targets: the class that counts as success, or None.
    point: where the attempt is now.  outputs, loss, gradient, margin: measured there.
    best, best_margin: the point closest to success so far.
    """

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(**{k: v[rows] if isinstance(v, Tensor) else v for k, v in vars(self).items()})

    def keep(self, rows: Tensor) -> None:
        vars(self).update(vars(self[rows]))

    def distance_to_success(self, scores: Tensor) -> Tensor:
        """Negative once the scores give the wanted outcome."""
        return margin(scores, self.labels) if self.targets is None else -margin(scores, self.targets)

    def succeeds(self, scores: Tensor) -> Tensor:
        if self.targets is None:
            return (scores.argmax(1) != self.labels) | scores.isnan().any(1)
        return scores.argmax(1) == self.targets


Loss = Callable[[Outputs, State], Tensor]


def cross_entropy(outputs: Outputs, state: State) -> Tensor:
    if state.targets is None:
        return log_odds_against(outputs.scores, state.labels)
    return -log_odds_against(outputs.scores, state.targets)


def closeness(outputs: Outputs, state: State) -> Tensor:
    return -state.distance_to_success(outputs.scores)


class Search:
    """One attack on a set of images. With `transfer` nothing is dropped and the last points count."""

    def __init__(
        self,
        model: Model | Victim,
        images: Tensor,
        labels: Tensor,
        threat: Threat,
        *,
        seed: int = 0,
        targets: Tensor | None = None,
        transfer: bool = False,
    ) -> None:
        if not isinstance(model, Victim) and not 0 <= images.min() <= images.max() <= 1:
            raise InputError("images must lie in [0, 1]: put the normalisation inside the model")
        self.victim = Victim.of(model, images)
        self.victim.reseed(seed)
        self.clean, self.labels, self.targets = images.detach().float().contiguous(), labels.long(), targets
        self.threat, self.transfer = threat, transfer
        self.generator = torch.Generator(images.device).manual_seed(seed)
        self.best = self.clean.clone()
        self.best_margin = torch.full((len(images),), torch.inf, device=images.device)
        self.open = torch.ones(len(images), dtype=torch.bool, device=images.device)

    def start(self, index: Tensor | None = None, *, random: bool = False) -> State:
        """Attempts on the images at `index`, which may repeat; by default on all unbroken ones."""
        index = self.open.nonzero()[:, 0] if index is None else index
        clean = self.clean[index]
        return State(
            index=index,
            clean=clean,
            labels=self.labels[index],
            targets=None if self.targets is None else self.targets[index],
            point=self.threat.random_start(clean, self.generator) if random else clean,
            best=clean,
            best_margin=torch.full((len(index),), torch.inf, device=index.device),
        )

    def climb(
        self,
        state: State,
        loss: Loss,
        steps: int,
        *,
        gradient: bool = True,
        exact: bool = False,
        feasible: bool = True,
    ) -> Iterator[int]:
        """Yield each step's number once `state.point` is measured; then measure the last point too.

        `exact` searches in float32. Without `feasible`, points may lie outside the ball.
        """
        for step in range(steps + 1):
            if not len(state) or (self.transfer and step == steps):
                break
            measured = self.victim.measure(
                state.point,
                lambda outputs, rows: loss(outputs, state[rows]),
                gradient=gradient and step < steps,
                exact=exact,
            )
            state.scores, state.loss, state.gradient = measured.outputs.scores, measured.loss, measured.gradient
            state.members, state.margin = measured.outputs.members, state.distance_to_success(state.scores)
            if not self.transfer:
                self._drop_broken(state, measured.outputs.decision, exact, feasible)
            if step < steps and len(state):
                yield step
        if self.transfer:
            self.best[state.index] = state.point
        else:
            self._remember(state)

    def _drop_broken(self, state: State, decision: Tensor, exact: bool, feasible: bool) -> None:
        state.inside = inside = feasible or self.threat.distance(state.point, state.clean) <= self.threat.eps * (
            1 + 1e-5
        )
        improved = (state.margin < state.best_margin) & inside
        state.best = torch.where(per_image(improved), state.point, state.best)
        state.best_margin = torch.where(improved, state.margin, state.best_margin)
        near = improved & (state.margin.abs() < (0 if exact else self.victim.copies.noise / 2))
        suspects = ((state.succeeds(decision) | near | self.victim.has_stand_in) & inside).nonzero()[:, 0]
        if len(suspects) and self.confirm(state[suspects]):
            state.keep(self.open[state.index].nonzero()[:, 0])

    def confirm(self, state: State) -> bool:
        """Put `state.point` to the model as given, and close the images that it breaks."""
        scores = self.victim.decide(state.point)
        lead = state.distance_to_success(scores)
        size = scores.nan_to_num(0, 0, 0).abs().amax(1)
        slack = RANDOMISED_SLACK if self.victim.randomised else FLOAT32_SLACK * size
        tied = (lead == 0) & (not self.victim.randomised)  # as in a hard vote
        broken = state.succeeds(scores) & (~(lead > -slack) | tied)
        index, rows = _one_row_per_image(state.index, lead.nan_to_num(-1), broken)
        self.best[index], self.best_margin[index], self.open[index] = state.point[rows], -torch.inf, False
        return bool(len(rows))

    def _remember(self, state: State) -> None:
        better = state.best_margin < self.best_margin[state.index]
        index, rows = _one_row_per_image(state.index, state.best_margin, better)
        self.best[index], self.best_margin[index] = state.best[rows], state.best_margin[rows]


def _one_row_per_image(index: Tensor, cost: Tensor, eligible: Tensor) -> tuple[Tensor, Tensor]:
    """The images that have an eligible row, and the cheapest such row of each."""
    rows = eligible.nonzero()[:, 0]
    rows = rows[cost[rows].argsort(stable=True)]
    rows = rows[index[rows].argsort(stable=True)]
    rows = rows[index[rows].diff(prepend=index.new_full((1,), -1)) > 0]
    return index[rows], rows
