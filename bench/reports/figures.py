"""Figures, fit for a paper: one colour for each method, readable by the colour-blind, with interval bands."""

import io
import math
import re
import textwrap
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.reports.tables import label, separating_axes
from bench.results.metrics import METRICS, transfer_matrix
from bench.results.observations import Observation
from bench.results.records import TrainingRecord, TransferRecord
from bench.results.runs import Output
from bench.results.statistics import Rate

# Okabe and Ito's palette, and three of Tol's for everything else.
COLOURS = {"orig": "#000000", "clipped": "#E69F00", "lotos": "#0072B2", "robust": "#009E73"}
COLOURS |= {"composite": "#CC79A7", "meta-composite": "#D55E00", "adp": "#56B4E9"}
OTHER_COLOURS = ("#882255", "#117733", "#332288")
MARKERS, DASHES = "osD^vP*X", ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}
PANEL_WIDTH, PANEL_HEIGHT = 3.1, 2.5


def _colour(each: Observation) -> str:
    method = each.facts.get("method") or each.axes["model"]
    family = "lotos" if method.endswith("lotos") else "clipped" if re.search(r"(^|\+)c[\d.]+$", method) else method
    return COLOURS.get(family) or OTHER_COLOURS[zlib.crc32(method.encode()) % len(OTHER_COLOURS)]


def _number(text: str | None) -> float | None:
    try:
        return float((text or "").partition(" ")[0])
    except ValueError:
        return None


def _panels(count: int, per_row: int, extra_height: float = 0.0) -> tuple[Figure, list[Axes]]:
    rows, columns = math.ceil(count / per_row), min(count, per_row)
    figure = Figure((PANEL_WIDTH * max(columns, 2), PANEL_HEIGHT * rows + extra_height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _curves(output: Output, shown: Sequence[Observation]) -> Figure:
    line_axes = [*output.rows, *separating_axes(shown, [*output.rows, *output.columns, output.x])]
    lines: dict[tuple[str, ...], dict[str, list[Observation]]] = defaultdict(lambda: defaultdict(list))
    for each in shown:
        name = ", ".join(text for axis in line_axes if (text := label(each, axis)) != "-")
        lines[each.axes["metric"], *(label(each, axis) for axis in output.columns if axis != "metric")][name].append(
            each
        )
    styles: dict[str, dict[str, Any]] = {}
    figure, panels = _panels(len(lines), 2 if len(lines) == 4 else 3, 0.5)
    for panel, ((metric, *title), series) in zip(panels, lines.items(), strict=True):
        for name, points in series.items():
            colour = _colour(points[0])
            sibling = sum(style["color"] == colour for style in styles.values())
            style = {"color": colour, "marker": MARKERS[len(styles) % 8], "linestyle": DASHES[sibling % 5]}
            _draw_line(panel, name, points, output.x, METRICS[metric].scale, styles.setdefault(name, style))
        unit = " (%)" if METRICS[metric].scale == 100 else ""
        panel.set(
            xlabel=output.x if output.x == "k" else output.x.capitalize(),
            ylabel=METRICS[metric].label + unit,
            title=", ".join(title),
        )
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=output.x != "radius"))
        panel.grid(alpha=0.25)
        if (alike := next(p for p in panels if p.get_ylabel() == panel.get_ylabel())) is not panel:
            panel.sharey(alike)
            panel.autoscale(axis="y")
    handles = {
        text: handle for panel in panels for handle, text in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        handles.values(),
        handles,
        loc="outside upper center",
        ncols=2 if len(panels) in (1, 4) else 2 * len(panels[:3]),
        frameon=False,
        handlelength=3,
    )
    return figure


def _draw_line(
    panel: Axes, name: str, points: Sequence[Observation], x: str, scale: float, style: dict[str, Any]
) -> None:
    known = [
        (_number(p.axes.get(x)), e.value, *(e.interval or (e.value,) * 2))
        for p in points
        if (e := p.estimate) and e.value is not None
    ]
    if not known:
        panel.plot([], [], label=f"{name} ({points[0].absent or 'undefined'})", **style)
    elif known[0][0] is None:  # it has no place on this axis, so it is a level to compare with
        _, value, low, high = known[0]
        panel.axhline(value * scale, label=name, color=style["color"], linestyle=style["linestyle"])
        panel.axhspan(low * scale, high * scale, color=style["color"], alpha=0.12, linewidth=0)
    else:
        places, values, lows, highs = np.array(sorted(known)).T
        panel.plot(places, values * scale, label=name, markersize=4, linewidth=1.3, **style)
        panel.fill_between(places, lows * scale, highs * scale, color=style["color"], alpha=0.12, linewidth=0)
        if len(known) == 1:
            panel.vlines(places, lows * scale, highs * scale, color=style["color"])


def _heat_map(output: Output, shown: Sequence[Observation]) -> Figure:
    naming = ["model", *separating_axes(shown, ["model"])]
    figure, panels = _panels(len(shown), 3)
    for panel, each in zip(panels, shown, strict=True):
        records = [
            r for r in each.records if isinstance(r, TransferRecord) and r.model.epoch is None and r.targets is None
        ]
        matrices = [transfer_matrix(r) for r in records if len(r.members_clean) == len(records[0].members_clean)]
        size = len(matrices[0]) if matrices else 1
        rates = np.full((size, size), np.nan)
        for source, target in np.ndindex(size, size):
            if source != target:
                value = Rate.joined([matrix[source][target] for matrix in matrices]).value
                rates[source, target] = np.nan if value is None else 100 * value
                text, dark = "n/a" if value is None else f"{100 * value:.0f}", (value or 1) < 0.55 or value == 0
                panel.text(
                    target,
                    source,
                    text,
                    ha="center",
                    va="center",
                    color="white" if dark else "black",
                    fontsize=9 if size < 7 else 6,
                )
        image = panel.imshow(rates, cmap="cividis", vmin=0, vmax=100)
        title = ", ".join(label(each, axis) for axis in naming) + (f" ({each.absent})" if each.absent else "")
        panel.set(title=title, xlabel="Target member", ylabel="Source member")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_ticks(range(size), [str(member + 1) for member in range(size)])
    figure.colorbar(image, ax=panels, label="T_rate (%)", shrink=0.8)
    return figure


def _spectra(output: Output, shown: Sequence[Observation]) -> Figure:
    """Three layers at different depths: each member's norm, then its response to the others' top vectors."""
    records = [
        r
        for each in shown
        for r in each.records[:1]
        if isinstance(r, TrainingRecord) and r.log and r.log[0].cross_lengths
    ]
    if not records:
        return _placeholder("missing")
    figure, panels = _panels(12 * len(records), 4)
    figure.set_size_inches(10, 6.6 * len(records))
    for record, grid in zip(records, np.array(panels).reshape(-1, 3, 4), strict=True):
        names, epochs, recipe = list(record.log[0].cross_lengths), np.arange(1, len(record.log) + 1), record.recipe
        for row, depth in zip(grid, (0, 0.4, 0.75), strict=True):
            name, colours = names[int(depth * len(names))], ("#0072B2", "#D55E00", "#009E73")
            norms = np.array([epoch.norms[name] for epoch in record.log])
            cross = np.array([epoch.cross_lengths[name] for epoch in record.log])
            for member, colour in enumerate(colours[: recipe.members]):
                style = {"color": colour, "linestyle": DASHES[member], "label": f"Member {member + 1}"}
                row[0].plot(epochs, norms[:, member], **style)
                for layer_owner in set(range(min(3, recipe.members))) - {member}:
                    row[layer_owner + 1].plot(epochs, cross[:, layer_owner, member], **style)
            row[0].set(ylabel=f"{name}\nSpectral norm", ylim=(0, 1.15 * max(1, norms.max())))
            for member, panel in enumerate(row[1:]):
                panel.set(ylabel=f"Cross length, member {member + 1}", ylim=row[0].get_ylim())
                if recipe.lotos:
                    panel.axhline(recipe.lotos.mal, color="grey", linewidth=0.8, label="mal")
        grid[0, 0].set_title(record.model.name, fontsize=8)
        for panel in grid.flat:
            panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for panel in grid[-1]:
            panel.set_xlabel("Epoch")
    handles = {
        text: handle for panel in panels[:2] for handle, text in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _placeholder(text: str) -> Figure:
    figure, (panel,) = _panels(1, 1)
    panel.text(0.5, 0.5, text, ha="center")
    panel.set_axis_off()
    return figure


_FORMS: dict[str, Callable[[Output, Sequence[Observation]], Figure]] = {
    "curves": _curves,
    "heat-map": _heat_map,
    "spectra": _spectra,
}


def draw(output: Output, shown: Sequence[Observation], footnote: str) -> dict[str, bytes]:
    """The figure as PNG and PDF. The bytes do not depend on the date, or on the user's matplotlibrc."""
    files = {}
    with matplotlib.style.context(["default", STYLE]):
        figure = _FORMS[output.form](output, shown) if shown else _placeholder("no such figures")
        figure.supxlabel(textwrap.fill(footnote, int(figure.get_figwidth() * 19)), fontsize=7, color="#555555")
        for suffix, metadata in (
            ("png", {"Software": None}),
            ("pdf", {"CreationDate": None, "Creator": None, "Producer": None}),
        ):
            figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=150, metadata=metadata)
            figure.set_layout_engine("none")  # laid out once for both
            files[suffix] = buffer.getvalue()
    return files
