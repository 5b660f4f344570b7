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
        return self if images == self.hits.shape[1] else Rate(self.hits[:, :images], self.eligible[:, :images])

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.count_nonzero(self.eligible, axis=1)

    @cached_property
    def _shares(self) -> Floats:
        return np.count_nonzero(self.hits, axis=1) / np.maximum(self.counts, 1)

    @property
    def value(self) -> float | None:
        """Shares with nothing eligible are undefined, and left out."""
        return float(self._shares[self.counts > 0].mean()) if self.counts.any() else None

    def influence(self) -> Floats:
        """How far each image moves the value. The squares add up to its variance (the delta method)."""
        weights = (self.counts > 0) / np.maximum(self.counts, 1) / max(1, int(np.count_nonzero(self.counts)))
        return weights @ self.hits - (weights * self._shares) @ self.eligible


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None: undefined, since nothing was eligible
    by_seed: tuple[float, ...] = ()
    interval: tuple[float, float] | None = None  # over images, for these trained models; for a time, over epochs
    rate: Rate | None = None
    models: tuple[str, ...] = ()  # the weights behind each seed, where known

    @classmethod
    def of_rates(cls, by_seed: Sequence[Rate], models: Sequence[str] = ()) -> "Estimate":
        rate = by_seed[0] if len(by_seed) == 1 else Rate.joined(by_seed)
        values = tuple(value for each in by_seed if (value := each.value) is not None)
        return cls(rate.value, values, _interval(rate), rate, tuple(models))

    @classmethod
    def of_values(cls, by_seed: Sequence[float]) -> "Estimate":
        return cls(float(np.mean(by_seed)), tuple(by_seed))

    @classmethod
    def of_timings(cls, seconds: Sequence[float]) -> "Estimate":
        """The median, between order statistics. Of fewer than six timings that is their range, and covers less."""
        ordered, count = sorted(seconds), len(seconds)
        tails = special.bdtr(np.arange(count), count, 0.5)
        outside = max(0, int(np.count_nonzero(tails <= (1 - CONFIDENCE) / 2)) - 1)
        value = float(np.median(ordered))
        return cls(value, (value,), (ordered[outside], ordered[-1 - outside]) if count > 1 else None)

    def relative_to(self, base: "Estimate", less: float = 0) -> "Estimate":
        """This over `base`, minus `less`."""
        if self.value is None or not base.value:
            return Estimate(None)
        ratio, interval = self.value / base.value, None
        if self.value and self.rate and base.rate and self.images == base.images:
            influence = self.rate.influence() / self.value - base.rate.influence() / base.value
            reach = float(np.exp(special.ndtri((1 + CONFIDENCE) / 2) * np.linalg.norm(influence)))
            interval = (ratio / reach - less, ratio * reach - less)
        elif self.interval and base.interval and not (self.rate or base.rate):
            # Independent errors add in squares, on each side.
            own, other = np.log(self.interval) - np.log(self.value), np.log(base.interval) - np.log(base.value)
            down, up = np.exp(np.hypot(own, other[::-1])).tolist()
            interval = (ratio / down - less, ratio * up - less)
        by_seed = tuple(a / b - less for a, b in zip(self.by_seed, base.by_seed, strict=False) if b)
        return Estimate(ratio - less, by_seed, interval)

    def minus(self, other: "Estimate") -> "Estimate | None":
        """The paired difference, as an estimate of its own."""
        return Estimate(found.value, interval=found.interval()) if (found := gap(self, other)) else None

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
    variance, counts = float(np.square(rate.influence()).sum()), rate.counts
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


@dataclass(frozen=True)
class Gap:
    """One estimate minus another."""

    value: float
    error: float  # standard error
    freedom: float  # degrees of freedom
    p_value: float  # two-sided

    def interval(self) -> tuple[float, float]:
        reach = self.error * float(special.stdtrit(self.freedom, (1 + CONFIDENCE) / 2))
        return self.value - reach, self.value + reach


def _seed_variances(first: Estimate, second: Estimate) -> list[tuple[float, int]]:
    """With their degrees of freedom. Two figures of the same trained models are paired by seed."""
    samples = [first, second]
    if first.models == second.models and len(first.models) == len(first.by_seed) == len(second.by_seed):
        samples = [Estimate(None, tuple(np.subtract(first.by_seed, second.by_seed)))]
    return [(each.spread**2 / len(each.by_seed), len(each.by_seed) - 1) for each in samples if each.spread]


def gap(first: Estimate, second: Estimate, *, across_seeds: bool = True) -> Gap | None:
    """Paired on the images that both have. Plain shares get McNemar's exact test; others a t-test.

    With `across_seeds`, the spread over training seeds adds to the error, where there are several.
    """
    rates, variance = [estimate.rate for estimate in (first, second) if estimate.rate], 0.0
    values = [first.value, second.value]
    if len(rates) == 2:
        rates = [rate.first(min(each.hits.shape[1] for each in rates)) for rate in rates]
        values = [rate.value for rate in rates]
    if values[0] is None or values[1] is None:
        return None
    if rates:
        influence = rates[0].influence() - (rates[1].influence() if len(rates) == 2 else 0)
        # Influences vanish at a rate of 0 or 1, where few eligible images are still weak evidence.
        variance = float(np.square(influence).sum()) + sum(1 / float(rate.counts.max()) ** 2 for rate in rates)
    variance += sum(((e.interval[1] - e.interval[0]) / 3.92) ** 2 for e in (first, second) if e.interval and not e.rate)
    seeds = _seed_variances(first, second) if across_seeds else []
    variance += sum(part for part, _ in seeds)
    freedom = variance**2 / sum(part**2 / count for part, count in seeds) if seeds else np.inf  # Welch
    value, error = values[0] - values[1], variance**0.5
    if len(rates) == 2 and all(len(rate.hits) == 1 and rate.eligible.all() for rate in rates):
        won, lost = (int(np.count_nonzero(a.hits & ~b.hits)) for a, b in (rates, rates[::-1]))
        p_value = min(1.0, 2 * float(special.bdtr(min(won, lost), won + lost, 0.5))) if won + lost else 1.0
    else:
        p_value = 2 * float(special.stdtr(freedom, -abs(value) / error)) if error else float(value == 0)
    return Gap(value, error, min(freedom, 1e9), p_value)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, of all these tests together, a false alarm has at most the stated probability."""
    values = np.asarray(p_values, dtype=float)
    order = values.argsort(kind="stable")
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1)).clip(max=1)
    return adjusted.tolist()
