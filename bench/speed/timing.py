"""Timing contenders side by side. Each has a process of its own, so that its memory can be told apart."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import psutil
import torch

from attacks.hardware import keep_freed_memory
from bench.jobs.executors import worker_context

ROUNDS, ROUND_SECONDS, ENOUGH_SECONDS = 3, 0.5, 12
#: May return how many steps it made; its time is then taken per step.
Work = Callable[[], object]
#: Prepares the work, untimed. It is sent to another process.
Contender = Callable[[], Work]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of resident memory


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: Cost
    baseline: str
    theirs: Cost | None  # None: the peer is not installed
    target: float | None = None  # the least speed-up that we aim for

    @property
    def speedup(self) -> float | None:
        return self.theirs.seconds / self.ours.seconds if self.theirs else None


def _run_afresh(words: tuple[object, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"BENCH_CACHE": folder}
        subprocess.run([sys.executable, *map(str, words)], cwd=folder, env=environment, check=True, capture_output=True)


def _as_is(work: Work) -> Work:
    return work


def call(function: Callable[..., object], *arguments: object) -> Contender:
    """Work that needs no preparation."""
    return partial(_as_is, partial(function, *arguments))


def python(*words: object) -> Contender:
    """A new interpreter each time, in an empty folder and with an empty cache."""
    return call(_run_afresh, words)


_prepared: dict[str, Work] = {}


def _prepare(contender: Contender) -> int:
    torch.manual_seed(0)
    keep_freed_memory()  # as in any process that has loaded a data set
    _prepared["work"] = contender()
    return os.getpid()


def _round(device: torch.device) -> float:
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < ROUND_SECONDS or not steps:
        made = _prepared["work"]()
        steps += made if isinstance(made, int) else 1
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return (time.perf_counter() - began) / steps


def _peak_megabytes(worker: psutil.Process, running: Future[Any]) -> float:
    """Of the commands that the worker starts, or else of itself."""
    own = started = 0
    while wait([running], 0.02).not_done or not own:
        own = max(own, worker.memory_info().rss)
        with suppress(psutil.NoSuchProcess):
            # Until it has started its program, a child shares the worker's memory.
            children = [child for child in worker.children(recursive=True) if child.cmdline() != worker.cmdline()]
            started = max(started, sum(child.memory_info().rss for child in children))
    return (started or own) / 1e6


def race(contenders: Mapping[str, Contender], device: torch.device) -> dict[str, Cost]:
    """The best of three rounds, or fewer for long work. The contenders take turns, to meet the same conditions."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    megabytes, spent = {}, dict.fromkeys(contenders, 0.0)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, worker_context())) for name in contenders}
        ids = {name: workers[name].submit(_prepare, contender).result() for name, contender in contenders.items()}
        while len(min(seconds.values(), key=len)) < ROUNDS and min(spent.values()) < ENOUGH_SECONDS:
            for name, worker in workers.items():
                began, running = time.perf_counter(), worker.submit(_round, device)
                if name not in megabytes:
                    megabytes[name] = _peak_megabytes(psutil.Process(ids[name]), running)
                seconds[name].append(running.result())
                spent[name] += time.perf_counter() - began
    return {name: Cost(min(seconds[name]), megabytes[name]) for name in contenders}


def compare(
    name: str, ours: Contender, peers: Mapping[str, Contender], device: torch.device, target: float | None = None
) -> Comparison:
    """Against the fastest of the peers."""
    costs = race({"ours": ours, **peers}, device)
    fastest = min(peers, key=costs.__getitem__, default="torchattacks")
    return Comparison(name, costs["ours"], fastest, costs.get(fastest), target)
