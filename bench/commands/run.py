"""`bench run`"""

import re
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bench.commands.shared import Assignments, Device, Out, Profile, exit_on, say, show

if TYPE_CHECKING:
    import torch

    from bench.jobs.graph import Graph
    from bench.jobs.subjects import UserModel

MOST_WORKERS = 8  # by default, on a processor: each holds its own copy of the data


class ProtocolName(StrEnum):
    pixel = "pixel"
    as_published = "as-published"


class ExecutorName(StrEnum):
    local = "local"
    slurm = "slurm"


def run(
    suite: Annotated[str, typer.Option(help="A name from `bench list suites`, a YAML file, or all.")],
    profile: Profile = "demo",
    protocol: Annotated[
        ProtocolName, typer.Option(help="as-published re-creates the authors' evaluation.")
    ] = ProtocolName.pixel,
    assignments: Assignments = None,
    model: Annotated[list[str] | None, typer.Option(metavar="[NAME=]MODEL", help="One more column.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs and estimate their time.")] = False,
    out: Out = Path(),
    device: Device = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Jobs at once. Default: one per GPU, or per core for demo and quick.")
    ] = None,
    executor: ExecutorName = ExecutorName.local,
    partition: Annotated[str | None, typer.Option(help="Slurm: the partition.")] = None,
    minutes: Annotated[int, typer.Option("--time", min=1, help="Slurm: minutes before a job is requeued.")] = 240,
    gpus: Annotated[int, typer.Option(min=0, max=1, help="Slurm: GPUs for each job.")] = 1,
) -> None:
    """Train and attack what a suite needs, then write its report. Running again is resuming."""
    import torch

    from attacks.hardware import pick_device
    from bench.jobs import executors, runner
    from bench.jobs.graph import Graph
    from bench.plan import files
    from bench.plan.planner import Planner
    from bench.plan.settings import require_used
    from bench.reports.formats import Table
    from bench.reports.suite import render
    from bench.results.store import Store
    from zoo.data import datasets

    assignments, model, profile = assignments or [], model or [], profile.lower()
    store = Store(out.resolve() / "results" / profile)
    typed = [
        word for option, values in (("--set", assignments), ("--model", model)) for v in values for word in (option, v)
    ]
    planner = Planner(profile, protocol.value, files.overrides(assignments), [*map(_user_model, model)], store, typed)
    runs = [planner.plan(name) for name in (files.SUITES if suite.lower() == "all" else [suite])]
    require_used(set(planner.forced), planner.owners)
    graph, chosen = Graph.of(planner.jobs.values(), store), pick_device(device)

    on_slurm = executor is ExecutorName.slurm
    threads = planner.profile.threads
    if workers is None:
        cores = min(MOST_WORKERS, torch.get_num_threads() // threads) if threads and chosen.type == "cpu" else 1
        workers = 100 if on_slurm else max(1, cores, torch.cuda.device_count() if device is None else 1)
    if dry_run:
        _print_plan(graph, chosen, workers, threads)
        return
    if graph.pending:
        store.require_writable()
    for spec in planner.data:
        datasets.fetch(spec)
        for each in planner.models if spec in planner.users_data else ():
            each.require_fit(spec)
    open_executor: Any = executors.inline
    if on_slurm:
        chosen = torch.device("cuda", 0) if gpus else torch.device("cpu")
        open_executor = lambda _: executors.slurm(workers, partition, minutes, gpus, threads or 4)  # noqa: E731
    elif workers > 1 and len(graph.pending) > 1:
        open_executor = partial(executors.pool, workers, device is None)
    say(f"{len(graph.pending)} jobs to run, {len(graph.done)} already done")
    failures = runner.run(graph, store, chosen, threads, open_executor)

    if not failures or not all(failure.bad_input for failure in failures.values()):
        for each_run in runs:
            store.put_run(each_run)
            report = render(each_run, store)
            for part in report.parts:
                if isinstance(part, Table):
                    show(part)
            print(f"Report: {report.save(out / 'reports') / 'README.md'}")
    exit_on(failures, graph)


def _user_model(text: str) -> "UserModel":
    from bench.jobs.subjects import UserModel
    from zoo.user_code import absolute

    named = re.fullmatch(r"(.+)=([^=]+)", text)
    if named and not Path(text.rpartition(":")[0] or text).exists():
        return UserModel((absolute(named[2]),), title=named[1])
    return UserModel((absolute(text),))


def _print_plan(graph: "Graph", device: "torch.device", workers: int, threads: int | None) -> None:
    from attacks.hardware import limited_threads
    from bench.jobs.runner import duration

    with limited_threads(threads):
        costs = {key: job.seconds(device) for key, job in graph.pending.items()}
    for job in graph.done.values():
        print(f"done     {'':>9}  {job.key[:12]}  {job.label()}")
    for key, job in graph.pending.items():
        print(f"to run   {duration(costs[key]):>9}  {key[:12]}  {job.label()}")
    total = duration(sum(costs.values()) / workers)
    print(
        f"{len(costs)} jobs to run, {len(graph.done)} already done; roughly {total} on {device} with {workers} at once"
    )
