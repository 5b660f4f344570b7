"""A run's cells as a flat list of estimates, each placed by its labels. Tables and checks read only these."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np

from bench.results import metrics
from bench.results.records import (
    BlackBoxRecord,
    CorruptionRecord,
    Record,
    TrainingRecord,
    TransferRecord,
    WhiteBoxRecord,
)
from bench.results.runs import Cell, Measured, Output
from bench.results.statistics import Estimate, Rate
from bench.results.store import Store

WORST_CASE, MEAN = "Worst case", "mean"
ANY_THREAT = {"attack": "-", "norm": "-", "eps": "-"}  # for figures that no attack touches
# The corruptions of the LOTOS paper's Table 13.
PAPER_CORRUPTIONS = (
    *("gaussian_noise", "gaussian_blur", "impulse_noise", "motion_blur", "pixelate", "fog"),
    *("frost", "saturate", "shot_noise", "zoom_blur", "spatter", "speckle_noise"),
)


@dataclass(frozen=True)
class Observation:
    axes: dict[str, str]  # with "metric", unless the whole cell is absent
    facts: dict[str, Any]
    estimate: Estimate | None  # None: see `absent`
    records: tuple[Record, ...] = ()
    absent: str | None = None


#: One training seed's figures: the labels that the experiment adds, and a rate or a plain number.
Figures = Iterator[tuple[dict[str, str], Rate | Estimate | float | None]]


def radius_label(eps: float) -> str:
    levels = round(eps * 255)
    return f"{levels}/255" if 0 < eps < 0.2 and eps == levels / 255 else f"{eps:.4g}"


def _transfer(records: Sequence[TransferRecord], facts: dict[str, Any]) -> Figures:
    for record in records:
        epoch = record.model.epoch or facts["epochs"]
        for metric, rate in metrics.transfer_rates(record).items():
            yield {"metric": metric, "epoch": str(epoch), "final": str(record.model.epoch is None)}, rate


def _black_box(records: Sequence[BlackBoxRecord], facts: dict[str, Any]) -> Figures:
    by_source = [metrics.black_box_rates(record) for record in records]
    for metric in by_source[0]:
        if metric != "accuracy":
            yield {"metric": metric}, Rate.joined([rates[metric] for rates in by_source])
    yield {"metric": "accuracy", **ANY_THREAT}, by_source[0]["accuracy"]


def _white_box(records: Sequence[WhiteBoxRecord], facts: dict[str, Any]) -> Figures:
    radii, clean = records[0].attack.radii, Rate.of(records[0].clean == records[0].labels)
    curve = np.array([metrics.worst_case(records, eps) for eps in radii])
    yield {"metric": "accuracy", **ANY_THREAT}, clean
    yield {"metric": "robust_accuracy", "radius": "0", "final": "False"}, clean
    for count, eps in enumerate(radii, 1):
        place = {"radius": f"{eps:.4g}", "final": str(count == len(radii))}
        yield {"metric": "robust_accuracy", **place}, Rate.of(curve[count - 1])
        if len(radii) > 1:  # a suite's radii are evenly spaced, so the Riemann sum is their mean
            yield {"metric": "auc", **place}, Rate.of(curve[:count])


def _corruption(records: Sequence[CorruptionRecord], facts: dict[str, Any]) -> Figures:
    correct = dict(zip(records[0].corruptions, records[0].correct, strict=True))
    names = [*PAPER_CORRUPTIONS, MEAN, *(name for name in correct if name not in PAPER_CORRUPTIONS)]
    correct[MEAN] = np.stack([correct[name] for name in PAPER_CORRUPTIONS if name in correct])
    for name in names:
        group = "paper" if name in (*PAPER_CORRUPTIONS, MEAN) else "other"
        axes = {"metric": "corruption_accuracy", "corruption": name, "group": group}
        yield axes, Rate.of(correct[name]) if name in correct else None


def _training(records: Sequence[TrainingRecord], facts: dict[str, Any]) -> Figures:
    if log := records[0].log:
        yield {"metric": "seconds_per_epoch"}, Estimate.of_timings([epoch.seconds for epoch in log])
        yield {"metric": "spectral_norm"}, median(norm for norms in log[-1].norms.values() for norm in norms)
        # Dense layers are penalised only on request, and the last layer is one.
        if layers := list(log[-1].cross_lengths.values())[:-1]:
            yield {"metric": "cross_length"}, float((np.array(layers) * (1 - np.eye(len(layers[0])))).max())


_FIGURES: dict[str, Callable[[Any, dict[str, Any]], Figures]] = {
    "transfer": _transfer,
    "black-box": _black_box,
    "white-box": _white_box,
    "corruption": _corruption,
    "training": _training,
}


def _observe_cell(kind: str, cell: Cell, store: Store) -> Iterator[Observation]:
    by_seed = [[store.get(key) for key in keys] for keys in cell.records]
    records = tuple(record for seed in by_seed for record in seed if record is not None)
    if cell.absent or len(records) < sum(map(len, by_seed)):
        yield Observation(cell.axes, cell.facts, None, absent="not run" if cell.absent else "missing")
        return
    gathered, models = defaultdict(list), [seed[0].model.weights for seed in by_seed if seed[0]]
    for seed in by_seed:
        for labels, figure in _FIGURES[kind](seed, cell.facts):
            gathered[tuple(labels.items())].append(figure)
    for items, figures in gathered.items():
        axes = cell.axes | dict(items)
        if None in figures:
            yield Observation(axes, cell.facts, None, records, "not run")
        elif isinstance(figures[0], Rate):
            yield Observation(axes, cell.facts, Estimate.of_rates(figures, models), records)  # type: ignore[arg-type]
        elif len(figures) == 1 and isinstance(figures[0], Estimate):
            yield Observation(axes, cell.facts, figures[0], records)
        else:
            values = [figure.value if isinstance(figure, Estimate) else figure for figure in figures]
            yield Observation(axes, cell.facts, Estimate.of_values(values), records)  # type: ignore[arg-type]


def _worst_case_cells(cells: Sequence[Cell]) -> Iterator[Cell]:
    """For cells that differ only in their attack, one more that holds the records of all."""
    groups = defaultdict(list)
    for cell in cells:
        groups[tuple((axis, label) for axis, label in cell.axes.items() if axis != "attack")].append(cell)
    for group in groups.values():
        if len(group) > 1:
            yield Cell(
                axes=group[0].axes | {"attack": WORST_CASE},
                facts=group[0].facts | {"attack": "worst-case"},
                records=[sum(seed, []) for seed in zip(*(cell.records for cell in group), strict=False)],  # noqa: RUF017
                absent=next((cell.absent for cell in group if cell.absent), None),
            )


def _ratios(observed: Sequence[Observation]) -> Iterator[Observation]:
    """Figures that the papers print relative to another cell."""

    def relative(
        metric: str, of: str, to: Callable[[dict[str, Any]], dict[str, Any]], less: float = 0
    ) -> Iterator[Observation]:
        candidates = [o for o in observed if o.axes.get("metric") == of and o.estimate]
        for each in candidates:
            wanted = {key: each.facts.get(key) for key in ("method", "members", "swept")} | to(each.facts)
            base = next((o for o in candidates if wanted.items() <= o.facts.items()), None)
            if base and base is not each and base.estimate and each.estimate:
                ratio = each.estimate.relative_to(base.estimate, less)
                yield replace(each, axes=each.axes | {"metric": metric}, estimate=ratio)

    yield from relative("relative_gain", "one_minus_t_rate", lambda facts: {"members": 3}, less=1)
    yield from relative("time_ratio", "seconds_per_epoch", lambda facts: {"method": facts["objective"]})
    clipped = "{objective}+c1".format_map
    yield from relative(
        "time_ratio_to_c1", "seconds_per_epoch", lambda facts: {"method": clipped(facts).removeprefix("orig+")}
    )
    yield from relative("time_ratio_to_orig", "seconds_per_epoch", lambda facts: {"method": "orig"})


def observe(experiment: Measured, store: Store) -> list[Observation]:
    cells = list(experiment.cells)
    if experiment.kind == "white-box":
        cells += _worst_case_cells(cells)
    observed = [each for cell in cells for each in _observe_cell(experiment.kind, cell, store)]
    return observed + list(_ratios(observed))


def shown_in(output: Output, observed: Sequence[Observation]) -> list[Observation]:
    """In the order of the output's metrics. An absent cell stands for each of them."""
    along = output.form == "curves" and output.x in ("epoch", "radius")
    chosen = []
    for metric in output.metrics:
        for each in observed:
            axes = {"metric": metric} | each.axes
            wanted = axes["metric"] == metric and (along or axes.get("final") != "False")
            axes |= ANY_THREAT if each.absent and metric == "accuracy" else {}
            if wanted and all(axes.get(axis, labels[0]) in labels for axis, labels in output.only.items()):
                chosen.append(replace(each, axes=axes))
    return chosen
