"""Our own attack: it spends passes only where they can still change a verdict. See docs/cascade.md."""

import math
from functools import partial
from itertools import cycle
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from attacks import losses
from attacks.algorithms.mora import reweighed_loss
from attacks.algorithms.square import random_search
from attacks.engine import Search, State
from attacks.errors import InputError
from attacks.losses import pick
from attacks.models.reader import Outputs
from attacks.models.victim import Model, Victim
from attacks.threats import L1, L2, Threat

# What the members of an ensemble are pushed towards:
#   any: each its own nearest class;  all: the rival;  easiest: the rival, giving up on stubborn members;
#   split: the nearest member to the rival, the rest anywhere;  output: the ensemble's own output to the rival;
#   reweighed: the rival, by MORA's loss.
Aim = Literal["any", "all", "easiest", "split", "output", "reweighed"]


class Round(NamedTuple):
    steps: int
    rivals: int  # at most this many for each image
    reach: float  # at least those whose remaining lead is below this share of the lead removed so far
    start: Literal["clean", "random", "best"]
    aim: Aim


RIVALS = 9
OPENING = Round(8, 1, math.inf, "clean", "any")
SCOUTING = Round(2, RIVALS, math.inf, "clean", "all")
NARROWING = (
    Round(6, 5, 0.6, "clean", "all"),
    Round(20, 3, 0.15, "clean", "easiest"),
    Round(20, 1, 0.05, "best", "output"),
)
REPEATED = (
    Round(60, 2, 0.03, "random", "easiest"),
    Round(60, 1, 0.03, "random", "split"),
    Round(30, 1, 0.02, "best", "output"),
)
FOR_PROBABILITIES = (Round(60, 2, 0.06, "random", "reweighed"), *REPEATED[1:])
# A vote can be won by a tie, and which ties win is the model's secret, so every rival is tried.
FOR_VOTES = Round(20, RIVALS, 0.15, "clean", "split")
LONG_ROUND = 20
CLOSE, STARTS = 0.45, 4  # contests within this share of the reach get several random starts at once
GROWTH_ALLOWANCE = 2  # the next round may gain this many times what the last one did
# Reach and long rounds are scaled by how rugged the search is: l2 is smooth, l1 and pooled outputs are not.
BY_NORM = {"linf": (1, 1.0), "l2": (1, 0.5), "l1": (3, 2.0)}
POOLED = (2, 1.5)
PROBED_IMAGES, PROBE_QUERIES, FULL_QUERIES = 16, 24, 5000


def cascade(
    model: Model | Victim, images: Tensor, labels: Tensor, threat: Threat, *, effort: PositiveInt = 1, seed: int = 0
) -> Tensor:
    """`effort` multiplies the length of the long rounds, their reach, and the patience with them."""
    if threat.norm not in BY_NORM:
        raise InputError(f"cascade works in {' or '.join(BY_NORM)}, not in {threat.norm}")
    search = Search(model, images, labels, threat, seed=seed)
    contest, reading = _Contest(search, effort), search.victim.reading
    if reading.differentiable:
        for each in (OPENING, SCOUTING, *NARROWING, *[FOR_VOTES] * (reading.combine == "voting")):
            contest.play(each)
        fruitless, rounds = 0, cycle(FOR_PROBABILITIES if contest.combine == "softmax" else REPEATED)
        while fruitless < effort * len(REPEATED):
            fruitless = 0 if contest.play(next(rounds)) else fruitless + 1
    if len(misled := contest.misled()):
        random_search(search, search.start(misled), effort * FULL_QUERIES)
    return search.best


class _Contest:
    """For each image and each of its closest rival classes, how much of the true class's lead is left."""

    def __init__(self, search: Search, effort: int) -> None:
        self.search, self.sparse = search, isinstance(search.threat, L1)
        reading, outputs = search.victim.reading, search.victim.look(search.clean)
        self.combine = reading.combine if len(reading.members) > 1 else "logits"
        factors = zip(BY_NORM[search.threat.norm], POOLED if self.combine != "logits" else (0, 0), strict=True)
        self.reach_factor, self.steps_factor = (effort * max(pair) for pair in factors)
        self.effort = effort
        self.rivals = losses.rivals(outputs.scores, search.labels, RIVALS)
        self.initial = self._leads(outputs.scores, outputs.members, search.labels, self.rivals)
        self.lowest, self.growth = self.initial.clone(), 0.0
        self.clean_margin = losses.margin(outputs.scores, search.labels)
        self.spread = outputs.members.std(2).median().clamp_min(1e-12)

    def _leads(self, scores: Tensor, members: Tensor, labels: Tensor, rivals: Tensor) -> Tensor:
        overall = pick(scores, labels)[:, None] - scores.gather(1, rivals)
        if self.combine == "logits":
            return overall
        # Pooled probabilities stall once one member is fooled. What counts is the member that tips the balance.
        count = members.shape[1]
        leads = pick(members, labels)[..., None] - members.gather(2, rivals[:, None].expand(-1, count, -1))
        if self.combine == "softmax":
            # Among timid members, though, one bold one can tip it alone.
            return leads.sort(1).values[:, (count - 1) // 2].minimum(4 * overall)
        return leads.amin(1).maximum(leads.amin(2).sort(1).values[:, (count - 1) // 2, None]) + 0.01 * leads.mean(1)

    def _left(self) -> Tensor:
        return self.lowest / (self.initial - self.lowest).clamp_min(1e-12)

    def _note(self, state: State) -> None:
        leads = self._leads(state.scores, state.members, state.labels, self.rivals[state.index])
        if self.sparse:
            leads = leads.masked_fill(~state.inside[:, None], torch.inf)
        self.lowest.scatter_reduce_(0, state.index[:, None].expand_as(leads), leads, "amin")

    def play(self, round: Round) -> bool:
        """Returns whether it broke an image."""
        search, before, unbroken = self.search, self._left(), self.search.open.sum()
        left, ranks = before.topk(min(round.rivals, before.shape[1]), largest=False)
        reach = max(round.reach * self.reach_factor, GROWTH_ALLOWANCE * self.effort * self.growth)
        index, places = ((left <= reach) & search.open[:, None]).nonzero().T
        if not len(index):
            return False
        if round.start == "random":
            starts = torch.where(left[index, places] <= reach * CLOSE, STARTS, 1)
            index, places = index.repeat_interleave(starts), places.repeat_interleave(starts)
        pairs, polishing = (index, ranks[index, places]), round.start == "best"
        state = search.start(index, random=round.start == "random")
        state.rival, state.velocity = self.rivals[pairs], torch.zeros_like(state.clean)
        if polishing:
            state.point = search.best[index]
        steps = int(round.steps * (self.steps_factor if round.steps >= LONG_ROUND else 1))
        loss, state.progress = partial(self._loss, aim=round.aim), 0.0
        for step in search.climb(state, loss, steps, exact=polishing, feasible=not self.sparse):
            self._note(state)
            if round is OPENING and step == SCOUTING.steps:
                before = self._left()  # what the opening gains from here on is what scouting leaves undone
            _move(state, search.threat, step, steps, gentle=polishing)
            state.progress = (step + 1) / steps
        if len(state):
            self._note(state)
        if not polishing and round is not SCOUTING:
            self._measure_growth(before[pairs], self._left()[pairs])
        return bool(search.open.sum() < unbroken)

    def _measure_growth(self, before: Tensor, after: Tensor) -> None:
        """By what share the removed lead grew, among the contests that were worth watching."""
        grown = ((1 + before) / (1 + after.clamp_min(0)) - 1)[(before > 0) & (before < 3)]
        self.growth = float(grown.quantile(0.95)) if len(grown) else 0.0

    def _loss(self, outputs: Outputs, state: State, *, aim: Aim) -> Tensor:
        if aim == "reweighed":
            return reweighed_loss(outputs, state, mode="softmax", beta=0.5)
        votes = self.combine == "voting"
        pooled = votes or (self.combine == "softmax" and aim != "output")
        logits = outputs.members if pooled else outputs.scores[:, None]
        leads = pick(logits, state.labels) - pick(logits, state.rival)
        if aim in ("any", "split"):
            nearest = (leads == leads.amin(1, keepdim=True)) & (aim == "split")
            leads = torch.where(nearest, leads, losses.margin(logits, state.labels))
        scaled = leads.detach() / self.spread
        # A member's weight fades once it is fooled: in a vote, at once, since fooling it further gains nothing.
        log_weights = F.logsigmoid((4 + 400 * votes * state.progress**2) * scaled + 2)
        if aim not in ("any", "all"):
            log_weights -= 0.7 * scaled.clamp_min(0)
            if votes:  # a bare majority is enough
                needed = scaled.sort(1).values[:, scaled.shape[1] // 2, None]
                log_weights -= 30 * state.progress * (scaled > needed)
        return -(log_weights.softmax(1) * leads).sum(1)

    def misled(self) -> Tensor:
        """The survivors on which gradients cannot be trusted: all, if a little random search does better."""
        search = self.search
        survivors = search.open.nonzero()[:, 0]
        if not len(survivors) or not search.victim.reading.differentiable:
            return survivors
        reached = search.best_margin.clone()
        probed = survivors[reached[survivors].argsort(stable=True)[:PROBED_IMAGES]]
        random_search(search, search.start(probed), PROBE_QUERIES)
        removed = self.clean_margin - reached
        if (search.best_margin < reached - 0.1 * removed - search.victim.copies.noise)[probed].any():
            return search.open.nonzero()[:, 0]
        return survivors[removed[survivors] <= 0]


def _move(state: State, threat: Threat, step: int, steps: int, *, gentle: bool) -> None:
    """Momentum on normalised gradients, with a step that falls along a cosine."""
    sparse, fall = isinstance(threat, L1), (1 + math.cos(math.pi * step / steps)) / 2
    state.velocity = L2(1).direction(state.gradient, state.point).add_(state.velocity, alpha=0.3 if sparse else 0.5)
    size = threat.eps * fall * (0.3 if gentle else 2)
    if not sparse:
        state.point = threat.step(state.point, state.velocity, size, state.clean)
        return
    # Dense steps inside a ball that shrinks to its true size: the projection picks the pixels.
    widest = 1 if gentle else min(10, max(1, steps / 4))
    ball = L1(threat.eps * widest ** max(0, 1 - (step + 1) / (0.55 * steps)))
    size *= (4 * fall if widest > 3 else 1) / max(1, math.sqrt(threat.eps))
    state.point = ball.project(state.point + size * L2(1).direction(state.velocity, state.point), state.clean)
