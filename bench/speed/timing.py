"""Timing contenders side by side."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

ROUNDS, ROUND_SECONDS = 3, 0.5


@dataclass(frozen=True)
class Comparison:
    name: str
    seconds: float
    baseline: str
    baseline_seconds: float | None  # None: the peer is not installed
    target: float | None = None  # the least speed-up that we aim for

    @property
    def speedup(self) -> float | None:
        return self.baseline_seconds and self.baseline_seconds / self.seconds


def _seconds(work: Callable[[], object], device: torch.device, repeats: int) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        work()
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return (time.perf_counter() - began) / repeats


def race(contenders: Mapping[str, Callable[[], object]], device: torch.device) -> dict[str, float]:
    """The best of three rounds. The contenders take turns, so that all meet the same conditions."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(ROUNDS):
        for name, work in contenders.items():
            repeats = max(1, int(ROUND_SECONDS / best[name]))
            best[name] = min(best[name], _seconds(work, device, repeats))
    return best
