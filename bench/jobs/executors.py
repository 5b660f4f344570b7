"""Where jobs run: in this process, in a pool of local workers, or on Slurm."""

import errno
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from filelock import FileLock

from attacks.errors import InputError, describe
from attacks.hardware import limited_threads
from bench.jobs.job import Context, Job
from bench.results.store import Store
from zoo.storage import cache_folder, write

Advance = Callable[[str, float], None]  # a job's key, and how much of it is done


@dataclass(frozen=True)
class Failure:
    message: str
    bad_input: bool = False
    log: Path | None = None
    unwritable: bool = False  # the disk is full or read-only, so the other jobs would fail alike

    @classmethod
    def logged(cls, key: str, error: BaseException) -> "Failure":
        write(log := cache_folder() / "logs" / f"{key}.log", "".join(traceback.format_exception(error)))
        died = isinstance(error, BrokenExecutor)
        return cls("its worker died; is there enough memory?" if died else f"{type(error).__name__}: {error}", log=log)


@dataclass(frozen=True)
class Task:
    """A job with all that another process needs to run it."""

    job: Job
    folder: Path
    device: torch.device
    threads: int | None

    def __call__(self, advance: Callable[[float], None] = lambda share: None) -> Failure | None:
        store = Store(self.folder)
        try:
            (locks := cache_folder() / "locks").mkdir(parents=True, exist_ok=True)
            # Another run on the same folders may be at it.
            with FileLock(locks / self.job.key), limited_threads(self.threads):
                if not self.job.is_done(store):
                    self.job.run(Context(store, self.device, advance))
        except (InputError, OSError) as error:
            unwritable = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
            return Failure(describe(error), bad_input=True, unwritable=unwritable)
        except Exception as error:
            return Failure.logged(self.job.key, error)
        return None

    def checkpoint(self) -> Any:
        """Slurm calls this on pre-emption. Running again is resuming."""
        import submitit

        return submitit.helpers.DelayedSubmission(self)


class Running(Protocol):
    def done(self) -> bool: ...

    def result(self) -> Failure | None: ...


@dataclass(frozen=True)
class Executor:
    submit: Callable[[Task], Running]
    slots: int
    poll_seconds: float = 0.01


@contextmanager
def inline(advance: Advance) -> Iterator[Executor]:
    def submit(task: Task) -> Running:
        future: Future[Failure | None] = Future()
        try:
            future.set_result(task(lambda share: advance(task.job.key, share)))
        except SystemExit as error:  # from a user's code. The task lets it pass, since Slurm's requeueing needs it.
            future.set_exception(error)
        return future

    yield Executor(submit, 1)


_worker: dict[str, Any] = {}


def _start_worker(number: int, messages: Any, environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)  # the fork server's may be older
    _worker.update(number=number, messages=messages, told=0.0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _work(task: Task, spread: bool) -> Failure | None:
    def advance(share: float) -> None:
        if time.monotonic() - _worker["told"] > 0.25:
            _worker["told"] = time.monotonic()
            _worker["messages"].put((task.job.key, share))

    if task.device.type == "cuda":
        device = torch.device("cuda", _worker["number"] % torch.cuda.device_count()) if spread else task.device
        torch.cuda.set_device(device)
        task = Task(task.job, task.folder, device, task.threads)
    return task(advance)


def worker_context() -> Any:
    """Workers start from a process that has paid for the imports, and has touched no device."""
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    context.set_forkserver_preload(["bench.plan.cells", "sklearn.datasets", "torch._dynamo"])
    return context


@contextmanager
def pool(workers: int, spread: bool, advance: Advance) -> Iterator[Executor]:
    """With `spread`, workers take the GPUs in turn. Each is a pool of its own, since a death breaks its whole pool."""
    context, stack = worker_context(), ExitStack()
    messages = context.SimpleQueue()
    running: dict[int, Running] = {}

    def start(number: int) -> ProcessPoolExecutor:
        return stack.enter_context(ProcessPoolExecutor(1, context, _start_worker, (number, messages, dict(os.environ))))

    def submit(task: Task) -> Running:
        free = next(number for number in range(workers) if number not in running or running[number].done())
        try:
            running[free] = processes[free].submit(_work, task, spread)
        except BrokenExecutor:
            processes[free] = start(free)
            running[free] = processes[free].submit(_work, task, spread)
        return running[free]

    def relay() -> None:
        for message in iter(messages.get, None):
            advance(*message)

    threading.Thread(target=relay, daemon=True).start()
    others = set(multiprocessing.active_children())
    with stack:
        processes = [*map(start, range(workers))]
        try:
            yield Executor(submit, workers)
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise
    messages.put(None)


@contextmanager
def slurm(workers: int, partition: str | None, minutes: int, gpus: int, cpus: int) -> Iterator[Executor]:
    try:
        import submitit

        cluster = submitit.SlurmExecutor(cache_folder() / "logs" / "slurm", max_num_timeout=100)
    except ImportError as error:
        raise InputError('submitit is not installed: run pip install ".[slurm]"') from error
    except RuntimeError as error:
        raise InputError("Slurm's commands are not on this machine: leave out --executor slurm") from error
    cluster.update_parameters(
        job_name="bench", partition=partition, time=minutes, gpus_per_node=gpus or None, cpus_per_task=cpus
    )
    submitted = []

    def submit(task: Task) -> Running:
        submitted.append(cluster.submit(task))
        return submitted[-1]

    try:
        yield Executor(submit, workers, poll_seconds=1)
    except BaseException:
        for job in submitted:
            job.cancel(check=False)
        raise
