"""Which jobs still have to run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from bench.jobs.job import Job
from bench.results.store import Store


@dataclass
class Graph:
    """Both in dependency order. What only finished jobs need is not pending, even if it is gone."""

    pending: dict[str, Job] = field(default_factory=dict)
    done: dict[str, Job] = field(default_factory=dict)
    waits_for: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, wanted: Iterable[Job], store: Store) -> "Graph":
        graph = cls()

        def visit(job: Job) -> None:
            if job.key in graph.pending or job.key in graph.done:
                return
            if job.is_done(store):
                graph.done[job.key] = job
                return
            for need in (needs := job.needs()):
                visit(need)
            graph.waits_for[job.key] = {need.key for need in needs if need.key in graph.pending}
            graph.pending[job.key] = job

        for job in wanted:
            visit(job)
        return graph

    def dependants(self, keys: Collection[str]) -> set[str]:
        reached = set(keys)
        for key, needs in self.waits_for.items():
            if needs & reached:
                reached.add(key)
        return reached - set(keys)
