"""Running the pending jobs in dependency order, with progress on standard error."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from graphlib import TopologicalSorter

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from attacks.errors import InputError
from attacks.hardware import limited_threads
from bench.jobs.executors import Advance, Executor, Failure, Running, Task
from bench.jobs.graph import Graph
from bench.results.store import Store


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class _Display:
    """The time left is the jobs' estimate, corrected by how the finished share compares with the clock."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.graph, self.costs = graph, {key: job.seconds(device) for key, job in graph.pending.items()}
        self.shares, self.finished, self.total = dict.fromkeys(self.costs, 0.0), 0, sum(self.costs.values())
        self.began, self.spent, self.slots = time.monotonic(), 0.0, 1
        description = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=3))
        columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.fields[left]} left"))
        self.progress = Progress(description, *columns, console=Console(stderr=True), transient=True, expand=True)
        self.task = self.progress.add_task("", total=self.total, left=self.left())

    def left(self) -> str:
        trust = 0.02 * self.total
        pace = (time.monotonic() - self.began + trust / self.slots) / (self.spent + trust)
        return duration(max(0, self.total - self.spent) * pace)

    def advance(self, key: str, share: float) -> None:
        if share >= self.shares[key]:
            self.spent += (share - self.shares[key]) * self.costs[key]
            self.shares[key] = share
            self.progress.update(self.task, completed=self.spent, left=self.left())

    def start(self, key: str) -> None:
        self.progress.update(self.task, description=self.graph.pending[key].label())

    def finish(self, key: str, failure: Failure | None) -> None:
        self.advance(key, 1)
        self.finished += 1
        if failure or not self.progress.console.is_terminal:
            line = f"[{self.finished}/{len(self.costs)}, {self.left()} left] {self.graph.pending[key].label()}"
            self.progress.console.out(line + (": FAILED" if failure else ""), highlight=False)


def run(
    graph: Graph,
    store: Store,
    device: torch.device,
    threads: int | None,
    open_executor: Callable[[Advance], AbstractContextManager[Executor]],
) -> dict[str, Failure]:
    """A failed job costs only itself and the jobs that need it, unless nothing more can be written."""
    failures: dict[str, Failure] = {}
    if not graph.pending:
        return failures
    with limited_threads(threads):  # on Slurm the jobs' device may not be here
        display = _Display(graph, device if torch.accelerator.is_available() else torch.device("cpu"))
    order = TopologicalSorter(graph.waits_for)
    order.prepare()
    ready: list[str] = []
    running: dict[str, Running] = {}
    with display.progress, open_executor(display.advance) as executor:
        display.slots = executor.slots
        while (ready := sorted([*ready, *order.get_ready()], key=display.costs.__getitem__)) or running:
            while ready and len(running) < executor.slots:
                display.start(key := ready.pop())  # the longest first, so that no worker is left with it at the end
                running[key] = executor.submit(Task(graph.pending[key], store.folder, device, threads))
            if not (finished := [key for key, task in running.items() if task.done()]):
                time.sleep(executor.poll_seconds)
            for key in finished:
                if failure := _outcome(key, running.pop(key)):
                    if failure.unwritable:
                        raise InputError(failure.message)
                    failures[key] = failure
                else:
                    order.done(key)
                display.finish(key, failure)
    return failures


def _outcome(key: str, task: Running) -> Failure | None:
    try:
        return task.result()
    except (Exception, SystemExit) as error:  # the process itself was lost, or told to end
        return Failure.logged(key, error)
