"""Our own attack: it spends passes only where they can still change a verdict. See docs/cascade.md."""

import math
from functools import partial
from itertools import count
from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor

from attacks import losses
from attacks.algorithms.square import random_search
from attacks.engine import Search, State
from attacks.losses import pick
from attacks.models.reader import Outputs
from attacks.models.victim import Model, Victim
from attacks.threats import L1, L2, Threat

Aim = Literal["members", "easiest", "any-class", "output"]


class Round(NamedTuple):
    steps: int
    rivals: int  # at most this many for each image
    reach: float  # at least those whose remaining lead is below this share of the lead removed so far
    start: Literal["clean", "random", "best"]
    aim: Aim  # on an ensemble


RIVALS = 9
OPENING = Round(8, 1, math.inf, "clean", "any-class")
NARROWING = (
    Round(2, RIVALS, math.inf, "clean", "members"),
    Round(6, 5, 0.6, "clean", "members"),
    Round(20, 3, 0.15, "clean", "easiest"),
    Round(20, 1, 0.05, "best", "output"),
)
REPEATED = (
    Round(60, 2, 0.05, "random", "easiest"),
    Round(60, 1, 0.03, "random", "any-class"),
    Round(30, 1, 0.02, "best", "output"),
)
GROWTH_ALLOWANCE, SPARSE_REACH = 2.0, 3
PROBED_IMAGES, PROBE_QUERIES, FULL_QUERIES = 16, 24, 5000
TRACE = False


def cascade(
    model: Model | Victim, images: Tensor, labels: Tensor, threat: Threat, *, effort: PositiveInt = 1, seed: int = 0
) -> Tensor:
    """`effort` multiplies the length of the later rounds, their reach, and the patience with them."""
    search = Search(model, images, labels, threat, seed=seed)
    contest = _Contest(search)
    if search.victim.reading.differentiable:
        contest.play(OPENING)
        for each in NARROWING:
            contest.play(each, effort)
        fruitless = 0
        for turn in count():
            fruitless = 0 if contest.play(REPEATED[turn % len(REPEATED)], effort) else fruitless + 1
            if fruitless >= effort * len(REPEATED):
                break
    if len(misled := contest.misled()):
        random_search(search, search.start(misled), effort * FULL_QUERIES)
    return search.best


class _Contest:
    """For each image and each of its closest rival classes, how much of the true class's lead is left."""

    def __init__(self, search: Search) -> None:
        self.search, victim = search, search.victim
        self.pools_votes = len(victim.reading.members) > 1 and victim.reading.combine != "logits"
        outputs = victim.look(search.clean)
        self.rivals = losses.rivals(outputs.scores, search.labels, RIVALS)
        self.everyone = torch.arange(len(search.clean), device=victim.device)
        self.initial = self._leads(outputs.scores, outputs.members, self.everyone)
        self.lowest, self.growth = self.initial.clone(), 0.0
        self.clean_margin = losses.margin(outputs.scores, search.labels)
        self.spread = outputs.members.std(2).median().clamp_min(1e-12)

    def _leads(self, scores: Tensor, members: Tensor, index: Tensor) -> Tensor:
        labels, rivals = self.search.labels[index], self.rivals[index]
        if not self.pools_votes:
            return pick(scores, labels)[:, None] - scores.gather(1, rivals)
        # Pooled probabilities stall once one member is fooled. What counts is the member that tips the vote.
        leads = pick(members, labels)[..., None] - members.gather(2, rivals[:, None].expand(-1, members.shape[1], -1))
        return leads.sort(1).values[:, members.shape[1] // 2]

    def _left(self) -> Tensor:
        return self.lowest / (self.initial - self.lowest).clamp_min(1e-12)

    def play(self, round: Round, effort: int = 1) -> int:
        """Returns how many images it broke."""
        search, before, unbroken = self.search, self._left(), int(self.search.open.sum())
        left, ranks = before.topk(min(round.rivals, before.shape[1]), largest=False)
        sparse = isinstance(search.threat, L1)
        reach = effort * max(round.reach * (SPARSE_REACH if sparse else 1), GROWTH_ALLOWANCE * self.growth)
        index, places = ((left <= reach) & search.open[:, None]).nonzero().T
        if not len(index):
            return 0
        state = search.start(index, random=round.start == "random")
        state.rival, state.velocity = self.rivals[index, ranks[index, places]], torch.zeros_like(state.clean)
        if round.start == "best":
            state.point = search.best[index]
        steps = round.steps * (effort * (2 if sparse else 1) if round.steps > 10 else 1)
        loss = partial(self._loss, aim=round.aim if self.pools_votes else "output", opening=round is OPENING)
        early = None
        for step in search.climb(state, loss, steps, exact=round.start == "best", feasible=not sparse):
            self._note(state)
            early = self._left() if step == 2 and round is OPENING else early
            _move(state, search.threat, step, steps, gentle=round.start == "best")
        if len(state):
            self._note(state)
        before, after = before if early is None else early, self._left()
        tried = torch.zeros_like(before, dtype=torch.bool)
        tried[index, ranks[index, places]] = True
        grown = ((1 + before) / (1 + after.clamp_min(0)) - 1)[tried & (before > 0) & (before < 3)]
        if round.start != "best" and round.rivals != RIVALS:
            self.growth = float(grown.quantile(0.95)) if len(grown) else 0.0
        broken = unbroken - int(search.open.sum())
        if TRACE:
            won = before.amin(1)[index][~search.open[index]]
            print(f"   {tuple(round)} reach {reach:.2f} rows {len(index)} broke {broken} maxleft {won.max() if len(won) else 0:.2f} growth {self.growth:.2f} fw {search.victim.passes.forward}")
        return broken

    def _note(self, state: State) -> None:
        leads = self._leads(state.scores, state.members, state.index)
        if isinstance(state.inside, Tensor):
            leads = leads.masked_fill(~state.inside[:, None], torch.inf)
        self.lowest.scatter_reduce_(0, state.index[:, None].expand_as(leads), leads, "amin")

    def _loss(self, outputs: Outputs, state: State, *, aim: Aim, opening: bool) -> Tensor:
        if aim == "output":
            if opening:
                return -losses.margin(outputs.scores, state.labels)
            return pick(outputs.scores, state.rival) - pick(outputs.scores, state.labels)
        members = outputs.members
        if aim == "any-class":
            leads = losses.margin(members, state.labels)
        else:
            leads = pick(members, state.labels) - pick(members, state.rival)
        # A member's weight fades once it is fooled; "easiest" also gives up on the stubborn ones.
        scaled = leads.detach() / self.spread
        weights = torch.nn.functional.logsigmoid(FADE * scaled + SHIFT)
        if aim != "members" and not opening:
            weights = weights - GIVE_UP * scaled.clamp_min(0)
        return -(weights.softmax(1) * leads).sum(1)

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
        if (search.best_margin < reached - 0.1 * removed)[probed].any():
            return search.open.nonzero()[:, 0]
        return survivors[removed[survivors] <= 0]


FADE, SHIFT, GIVE_UP = 4.0, 2.0, 0.7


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
