"""Square: gradient-free random search (Andriushchenko et al. 2020; in l1, Croce & Hein 2021)."""

import math
import random
from bisect import bisect_left
from functools import cache

import torch
from pydantic import PositiveInt
from torch import Tensor

from attacks.engine import Search, State, closeness
from attacks.models.victim import Model, Victim
from attacks.threats import L2, Linf, Threat, per_image, total

HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)  # queries after which the window's area halves
Window = tuple[slice, slice, slice, slice]


def square(
    model: Model | Victim,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    *,
    queries: PositiveInt = 5000,
    targets: Tensor | None = None,
    seed: int = 0,
) -> Tensor:
    """Redraw one random window at a time, and keep the change if the margin falls."""
    search = Search(model, images, labels, threat, seed=seed, targets=targets)
    random_search(search, search.start(), queries)
    return search.best


def random_search(search: Search, state: State, queries: int) -> None:
    moves = _Corners(search) if isinstance(search.threat, Linf) else _Mounds(search)
    state.point = moves.first(state.clean)
    state.kept, state.kept_loss = state.point, torch.full_like(state.best_margin, -torch.inf)
    for query in search.climb(state, closeness, queries, gradient=False):
        # Ties are accepted, so that the search can wander across a model's plateaus.
        accepted = state.loss >= state.kept_loss
        state.kept = torch.where(per_image(accepted), state.point, state.kept)
        state.kept_loss = torch.where(accepted, state.loss, state.kept_loss)
        state.point = moves.propose(state.kept, state.clean, 0.8 / 2 ** bisect_left(HALVINGS, query))


class _Moves:
    def __init__(self, search: Search) -> None:
        self.threat, self.generator = search.threat, search.generator
        self.places = random.Random(search.generator.initial_seed())
        _, self.channels, self.height, self.width = search.clean.shape

    def signs(self, count: int, columns: int = 1) -> Tensor:
        shape, device = (count, self.channels, 1, columns), self.generator.device
        return torch.randint(2, shape, generator=self.generator, device=device) * 2.0 - 1

    def side(self, area: float) -> int:
        return max(1, round(math.sqrt(area * self.height * self.width)))

    def window(self, side: int) -> Window:
        top, left = (self.places.randint(0, max(0, size - side)) for size in (self.height, self.width))
        return slice(None), slice(None), slice(top, top + side), slice(left, left + side)


class _Corners(_Moves):
    def first(self, clean: Tensor) -> Tensor:
        return (clean + self.threat.eps * self.signs(len(clean), self.width)).clamp_(0, 1)

    def propose(self, point: Tensor, clean: Tensor, area: float) -> Tensor:
        window, signs = self.window(self.side(area)), self.signs(len(clean))
        drawn, flipped = ((clean[window] + s * self.threat.eps * signs).clamp_(0, 1) for s in (1, -1))
        wasted = total((drawn - point[window]).abs_()) == 0
        point = point.clone()
        point[window] = torch.where(wasted, flipped, drawn)
        return point


@cache
def _mound_pair(height: int, width: int, power: int) -> Tensor:
    """A peak above a trough, each a stack of nested rectangles, of l2 or l1 size 1."""

    def mound(rows: int) -> Tensor:
        down, across = (torch.arange(size) - size // 2 for size in (rows, width))
        ring = torch.maximum(down.abs()[:, None], across.abs())
        layers = 1 / torch.arange(1, max(rows, width) // 2 + 2) ** (2.0 if power == 2 else 4.0)
        heights = layers.flip(0).cumsum(0).flip(0)[ring]
        return heights / heights.norm(power)

    pair = torch.cat([mound(height // 2), -mound(height - height // 2)])
    return pair / pair.norm(power)


class _Mounds(_Moves):
    """Moves mass from one window into a fresh pattern in another."""

    @property
    def power(self) -> int:
        return 2 if isinstance(self.threat, L2) else 1

    def pattern(self, like: Tensor) -> Tensor:
        count, _, height, width = like.shape
        upright = self.places.random() < 0.5
        pair = _mound_pair(height, width, self.power) if upright else _mound_pair(width, height, self.power).T
        return pair.to(like.device) * self.signs(count)

    def mass(self, change: Tensor) -> Tensor:
        return change.abs().pow(self.power).sum((2, 3), keepdim=True)

    def unit(self, change: Tensor) -> Tensor:
        return change / (self.mass(change) ** (1 / self.power) + 1e-12)

    def finish(self, change: Tensor, clean: Tensor) -> Tensor:
        if self.power == 1:
            return self.threat.project(clean + change, clean)
        return (clean + change * (self.threat.eps / (total(change.square()).sqrt() + 1e-12))).clamp_(0, 1)

    def first(self, clean: Tensor) -> Tensor:
        change, side = torch.zeros_like(clean), max(2, min(self.height, self.width) // 5)
        for top in range(self.height % side // 2, max(1, self.height - side + 1), side):
            for left in range(self.width % side // 2, max(1, self.width - side + 1), side):
                tile = change[:, :, top : top + side, left : left + side]
                tile += self.pattern(tile)
        return self.finish(change * (1 if self.power == 2 else self.threat.eps), clean)

    def propose(self, point: Tensor, clean: Tensor, area: float) -> Tensor:
        if self.side(area) < 3 and self.places.random() < 0.5:
            return self.nudge(point, clean)
        side = max(3, self.side(area) | 1)
        filled, emptied = self.window(side), self.window(side)
        change = point - clean
        unused = (self.threat.eps**self.power - total(self.mass(change))).clamp_min(0) / self.channels
        refill = self.unit(self.pattern(change[filled]) + self.unit(change[filled]))
        freed = self.mass(change[emptied])
        change[emptied] = 0
        budget = (freed + self.mass(change[filled]) + unused) ** (1 / self.power)
        change[filled] = refill * budget * (1 if self.power == 2 else 3)
        return self.finish(change, clean)

    def nudge(self, point: Tensor, clean: Tensor) -> Tensor:
        """Our addition: patterns need 3 x 3 pixels, and moves that coarse cannot settle on an optimum."""
        change, channel = point - clean, self.places.randrange(self.channels)
        size = self.threat.eps * 10 ** self.places.uniform(-1.5, 0 if self.power == 1 else -0.5)
        change[self.window(1)][:, channel] += size * self.signs(len(clean))[:, channel]
        return self.finish(change, clean)
