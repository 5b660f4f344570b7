"""Today's results against an earlier folder's, paired by model and experiment rather than by key."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.checks.verdicts import Verdict
from bench.reports.notes import data_label
from bench.results import metrics
from bench.results.observations import observe, radius_label
from bench.results.records import TransferRecord, WhiteBoxRecord
from bench.results.runs import Run
from bench.results.statistics import Estimate, Rate, gap, holm
from bench.results.store import Store

FALSE_ALARM = 0.01  # for all cells together; and again, one-sided, for those whose attack may have weakened
# With the weights unchanged, these can rise only if the attack got weaker.
ATTACKED = (
    "robust_accuracy",
    "member_robust",
    "member_robust_if_correct",
    "black_box_accuracy",
    "one_minus_t_rate",
    "auc",
)


@dataclass(frozen=True)
class Figure:
    group: str
    label: str
    metric: str
    estimate: Estimate
    weights: frozenset[str]
    data: str


def _of_run(run: Run, store: Store) -> dict[str, Figure]:
    figures = {}
    for experiment in run.experiments:
        for each in observe(experiment, store):
            if each.estimate and each.estimate.rate:  # timings are no regression in a result
                name, facts = experiment.outputs[0].name, {k: v for k, v in each.facts.items() if k != "epochs"}
                axes = {
                    k: v
                    for k, v in each.axes.items()
                    if k not in ("objective", "modifier", "final", "group") and v != "-"
                }
                place = {
                    k: v
                    for k, v in axes.items()
                    if k != "attack" and not (k == "epoch" and each.axes["final"] == "True")
                }
                weights = {info.weights for r in each.records for info in (r.model, getattr(r, "source", r.model))}
                label = ", ".join(
                    f"{axis} {text}" if axis not in ("model", "metric") else text for axis, text in axes.items()
                )
                data = each.records[0].data.model_dump_json(exclude={"stop"})  # type: ignore[union-attr]
                figure = Figure(
                    f"{run.profile}/{run.name}/{name}", label, axes["metric"], each.estimate, frozenset(weights), data
                )
                figures[json.dumps([name, facts, place], sort_keys=True)] = figure
    return figures


def _of_evaluations(store: Store) -> dict[str, list[Figure]]:
    """A changed model or attack leaves its old records beside the new, so a place can hold several."""
    figures: dict[str, list[Figure]] = {}
    for record in store.records():
        if isinstance(record, WhiteBoxRecord):
            rates = [("accuracy", "clean", Rate.of(record.clean == record.labels))]
            rates += [
                ("robust_accuracy", radius_label(eps), Rate.of(row))
                for eps, row in zip(record.attack.radii, record.robust, strict=True)
            ]
        elif isinstance(record, TransferRecord):
            rates = [("t_rate", radius_label(record.attack.radii[0]), metrics.transfer_rates(record)["t_rate"])]
        else:
            continue
        for metric, radius, rate in rates:
            attack = f"{record.attack.name} {record.attack.norm} {radius}"
            label = f"{record.model.name}, {data_label(record.data)}, {attack}, {metric}"
            figure = Figure(
                "eval",
                label,
                metric,
                Estimate.of_rates([rate]),
                frozenset([record.model.weights]),
                record.data.model_dump_json(),
            )
            figures.setdefault(label, []).append(figure)
    return figures


def _pairs(earlier: Store, today: Store) -> Iterator[tuple[Figure, Figure | None]]:
    if earlier.profile == "eval":
        now = _of_evaluations(today)
        for label, olds in _of_evaluations(earlier).items():
            unmatched = [new for new in now.get(label, []) if not any(_is_same(old, new) for old in olds)]
            for old in olds:
                twins = [new for new in now.get(label, []) if _is_same(old, new)]
                related = [
                    new
                    for new in unmatched
                    if new.weights == old.weights or all(new.weights != o.weights for o in olds)
                ]
                yield from ((old, new) for new in twins[:1] + related or [None])  # type: ignore[list-item]
    runs, earlier_runs = today.runs(), earlier.runs()
    for run in earlier_runs:
        # A run with other options has another name. It is paired if it is the suite's only new one.
        names = {each.name for each in earlier_runs}
        renamed = [r for r in runs if (r.suite, r.protocol) == (run.suite, run.protocol) and r.name not in names]
        matches = [each for each in runs if each.name == run.name] or renamed
        figures = _of_run(matches[0], today) if len(matches) == 1 else {}
        yield from ((old, figures.get(place)) for place, old in _of_run(run, earlier).items())


def _is_same(old: Figure, new: Figure) -> bool:
    rates = old.estimate.rate, new.estimate.rate
    return old.weights == new.weights and all(rates) and rates[0].hits.tobytes() == rates[1].hits.tobytes()  # type: ignore[union-attr]


def check(results: Path, earlier_results: Path) -> Iterator[Verdict]:
    compared = []
    for earlier in Store.all_in(earlier_results):
        for old, new in _pairs(earlier, Store(results / earlier.profile)):
            place = {"group": old.group, "subject": old.label}
            if new is None or new.data != old.data:
                yield Verdict(**place, outcome="vanished", detail="it was measured before, and is not now")
            elif difference := gap(new.estimate, old.estimate, across_seeds=new.weights != old.weights):
                compared.append((place, old, new, difference))
            elif (
                old.estimate.value is not None
                and old.estimate.interval
                and old.estimate.interval[1] - old.estimate.interval[0] < 0.5
            ):
                yield Verdict(**place, outcome="vanished", detail="it is now undefined: no image is eligible")
    changes = holm([difference.p_value for _, _, _, difference in compared])
    watched = [old.weights == new.weights and old.metric in ATTACKED for _, old, new, _ in compared]
    rises = iter(
        holm([d.p_value / 2 if d.value > 0 else 1 for (*_, d), on in zip(compared, watched, strict=True) if on])
    )
    for (place, _, _, difference), adjusted, on in zip(compared, changes, watched, strict=True):
        detail = f"{100 * difference.value:+.1f} points, p = {difference.p_value:.2g} ({adjusted:.2g} over all cells)"
        if on and next(rises) < FALSE_ALARM:
            yield Verdict(**place, outcome="weaker attack", detail=f"same weights, {detail}")
        else:
            yield Verdict(**place, outcome="changed" if adjusted < FALSE_ALARM else "unchanged", detail=detail)
