"""Laying estimates out in rows and columns."""

from collections.abc import Sequence

from bench.reports.formats import Entry, Table
from bench.results import published
from bench.results.metrics import METRICS, Metric
from bench.results.observations import Observation
from bench.results.runs import Output, Run
from bench.results.statistics import Estimate

DERIVED_AXES = ("objective", "modifier", "final", "group", "epoch", "radius", "corruption")
LEGEND = "Mean ± standard deviation over training seeds (if several), [95% interval over images]; rates in percent."
NAMED_IN_LABELS = ("eps", "members", "k", "mal", "batch_norm", "clip_pairs")


def entry(estimate: Estimate, metric: Metric, paper: float | None = None, command: str | None = None) -> Entry:
    def shown(value: float) -> str:
        return f"{value * metric.scale:.{metric.digits}f}"

    if estimate.value is None:
        return Entry("undefined", {"": "undefined", "eligible": 0}, command)
    low, high = estimate.interval or (None, None)
    text = shown(estimate.value) + (f" ± {shown(estimate.spread)}" if estimate.spread is not None else "")
    text += f" [{shown(low)}, {shown(high)}]" if low is not None and high is not None else ""
    scaled = {"": estimate.value, "low": low, "high": high, "seed spread": estimate.spread}
    numbers: dict[str, float | int | str | None] = {k: v if v is None else v * metric.scale for k, v in scaled.items()}
    if estimate.rate is not None:
        numbers |= {"count": int(estimate.rate.hits.sum()), "eligible": int(estimate.rate.eligible.sum())}
    return Entry(text + (f" (paper {paper:g})" if paper is not None else ""), numbers | {"published": paper}, command)


def label(each: Observation, axis: str) -> str:
    text = each.axes.get(axis, "-")
    if axis == "metric":
        return METRICS[text].label
    return f"{axis}={text}" if axis in NAMED_IN_LABELS and text != "-" else text


def separating_axes(shown: Sequence[Observation], placed: Sequence[str]) -> list[str]:
    """The further axes that it takes to tell all estimates apart, such as one that the user swept."""
    extra: list[str] = []

    def places(*more: str) -> int:
        return len({tuple(each.axes.get(axis) for axis in (*placed, *extra, *more)) for each in shown})

    for axis in dict.fromkeys(axis for each in shown for axis in each.axes if axis not in DERIVED_AXES):
        if places(axis) > places():
            extra.append(axis)
    return extra


def pivot(run: Run, output: Output, shown: Sequence[Observation], notes: list[str]) -> Table:
    row_axes = [*output.rows, *separating_axes(shown, [*output.rows, *output.columns])]

    def keys(axes: Sequence[str]) -> list[tuple[str, ...]]:
        orders = [list(dict.fromkeys(label(each, axis) for each in shown)) for axis in axes]
        found = {tuple(label(each, axis) for axis in axes) for each in shown}
        return sorted(found, key=lambda key: [order.index(text) for order, text in zip(orders, key, strict=True)])

    entries, has_paper = {}, False
    for each in shown:
        number = None if run.modified else published.beside(output.published_as or output.name, each)
        has_paper |= bool(number and each.estimate)
        place = (tuple(label(each, axis) for axis in row_axes), tuple(label(each, axis) for axis in output.columns))
        metric, paper = METRICS[each.axes["metric"]], number.value if number else None
        entries[place] = entry(each.estimate, metric, paper, run.command) if each.estimate else Entry(each.absent or "")
    columns = keys(output.columns)
    legend = LEGEND
    if has_paper and (run.profile, run.protocol) != ("paper", "as-published"):
        legend += " The paper's figures come from its own scale and protocol: bench check says which can be compared."
    return Table(
        output.name,
        output.title,
        [
            *(axis.replace("_", " ").capitalize() for axis in row_axes),
            *(", ".join(text for text in column if text != "-") or "-" for column in columns),
        ],
        [[*map(Entry, row), *(entries.get((row, column), Entry("-")) for column in columns)] for row in keys(row_axes)],
        len(row_axes),
        [legend, *notes],
    )
