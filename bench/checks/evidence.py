"""The standard suites' estimates, by table, the largest scale first."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from bench.results.observations import Observation, observe
from bench.results.runs import Run
from bench.results.store import Store

SCALES = ("paper", "fast", "quick", "demo")


@dataclass(frozen=True)
class Evidence:
    run: Run
    observations: list[Observation]  # at the end of training, and at the full radius


def gather(results: Path) -> dict[str, list[Evidence]]:
    found = defaultdict(list)
    runs = [
        (run, store)
        for store in Store.all_in(results)
        for run in store.runs()
        if not run.modified and run.profile in SCALES
    ]
    for run, store in sorted(
        runs, key=lambda pair: (SCALES.index(pair[0].profile), pair[0].protocol != "pixel", pair[0].name)
    ):
        for experiment in run.experiments:
            final = [o for o in observe(experiment, store) if o.estimate and o.axes.get("final") != "False"]
            for name in {name for output in experiment.outputs for name in (output.name, output.published_as) if name}:
                found[name].append(Evidence(run, final))
    return found
