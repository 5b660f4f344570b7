"""Estimates, intervals and paired tests from per-image outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

CONFIDENCE = 0.95
Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Rate:
    """The mean of several shares (of members, pairs, radii...) that were all measured on the same images."""

    hits: NDArray[np.bool_]  # shares x images
    eligible: NDArray[np.bool_]

    @classmethod
    def of(cls, hits: NDArray[Any], eligible: NDArray[Any] | bool = True) -> "Rate":
        hits, eligible = (a.reshape(-1, a.shape[-1]) for a in np.broadcast_arrays(hits, eligible))
        return cls(hits & eligible, eligible)

    @classmethod
    def joined(cls, rates: Sequence["Rate"]) -> "Rate":
        return cls(np.concatenate([rate.hits for rate in rates]), np.concatenate([rate.eligible for rate in rates]))

    def first(self, images: int) -> "Rate":
        return Rate(self.hits[:, :images], self.eligible[:, :images])

    @cached_property
    def _counts(self) -> NDArray[np.intp]:
        return np.count_nonzero(self.eligible, axis=1)  # type: ignore[no-any-return]

    @cached_property
    def _shares(self) -> Floats:
        return np.count_nonzero(self.hits, axis=1) / np.maximum(self._counts, 1)  # type: ignore[no-any-return]

    @property
    def value(self) -> float | None:
        """Shares with nothing eligible are undefined, and left out."""
        return float(self._shares[self._counts > 0].mean()) if self._counts.any() else None

    def influence(self) -> Floats:
        """How far each image moves the value. The squares add up to its variance (the delta method)."""
        weights = (self._counts > 0) / np.maximum(self._counts, 1) / max(1, np.count_nonzero(self._counts))
        return weights @ self.hits - (weights * self._shares) @ self.eligible  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None: undefined, since nothing was eligible
    by_seed: tuple[float, ...] = ()
    interval: tuple[float, float] | None = None  # over images, for these trained models
    rate: Rate | None = None

    @classmethod
    def of_rates(cls, by_seed: Sequence[Rate]) -> "Estimate":
        rate = by_seed[0] if len(by_seed) == 1 else Rate.joined(by_seed)
        values = tuple(value for each in by_seed if (value := each.value) is not None)
        return cls(rate.value, values, _interval(rate), rate)

    @classmethod
    def of_values(cls, by_seed: Sequence[float]) -> "Estimate":
        return cls(float(np.mean(by_seed)), tuple(by_seed))

    @property
    def spread(self) -> float | None:
        """The standard deviation over training seeds."""
        return float(np.std(self.by_seed, ddof=1)) if len(self.by_seed) > 1 else None

    @property
    def images(self) -> int | None:
        return None if self.rate is None else self.rate.hits.shape[1]


def _interval(rate: Rate) -> tuple[float, float] | None:
    """Clopper-Pearson at the effective sample size (Korn & Graubard 1998): exact for a single share."""
    if (value := rate.value) is None:
        return None
    variance, counts = float(np.square(rate.influence()).sum()), rate._counts
    if variance > 1e-15:
        size = min(value * (1 - value) / variance, float(counts.sum()))
    else:  # all agree, so the shares may as well be copies of one another
        size = float(counts.max())
    hits, tail = value * size, (1 - CONFIDENCE) / 2
    low = special.betaincinv(hits, size - hits + 1, tail) if value > 0 else 0.0
    high = special.betaincinv(hits + 1, size - hits, 1 - tail) if value < 1 else 1.0
    return float(low), float(high)


def auc(radii: Sequence[float], accuracies: Sequence[float]) -> float:
    """Accuracy averaged over radii from 0 to the last, as a Riemann sum on right endpoints."""
    return float(np.diff(radii, prepend=0) @ np.asarray(accuracies) / radii[-1])


def paired_p_value(first: Rate, second: Rate) -> float:
    """Two-sided, on the images that both have: McNemar's exact test for plain shares, else a z-test."""
    images = min(first.hits.shape[1], second.hits.shape[1])
    first, second = first.first(images), second.first(images)
    if first.value is None or second.value is None:
        return 1.0
    if len(first.hits) == len(second.hits) == 1 and first.eligible.all() and second.eligible.all():
        won, lost = np.count_nonzero(first.hits & ~second.hits), np.count_nonzero(second.hits & ~first.hits)
        return min(1.0, 2 * float(special.bdtr(min(won, lost), won + lost, 0.5))) if won + lost else 1.0
    # One image's worth of doubt, since influences vanish when a rate is exactly 0 or 1.
    floor = 1 / max(first._counts.max(), second._counts.max()) ** 2
    variance = float(np.square(first.influence() - second.influence()).sum()) + floor
    return 2 * float(special.ndtr(-abs(first.value - second.value) / np.sqrt(variance)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, of all these tests together, a false alarm has at most the stated probability."""
    values = np.asarray(p_values, dtype=float)
    order = values.argsort(kind="stable")
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1)).clip(max=1)
    return adjusted.tolist()  # type: ignore[no-any-return]
