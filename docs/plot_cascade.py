"""Draws cascade.png from the records in results/eval. Run it from the root of the checkout."""

from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from bench.results.store import Store

STYLES = {
    "cascade": ("#0072B2", "o"),
    "autoattack": ("#000000", "s"),
    "mora": ("#E69F00", "^"),
    "pgd": ("#009E73", "D"),
}

arenas = defaultdict(lambda: defaultdict(list))
for record in Store(Path("results/eval")).records():
    if record.kind == "white-box":
        attack, data = record.attack, record.data
        title = f"{record.model.name}\n{attack.norm} {attack.radii[-1]:.3g}, images {data.start}:{data.stop}"
        arenas[title][attack.name].append((record.forward_passes[-1], record.robust[-1].sum()))
complete = {title: curves for title, curves in sorted(arenas.items()) if curves.keys() >= STYLES.keys()}

figure = Figure((4 * len(complete), 3.2), layout="constrained")
for panel, (title, curves) in zip(figure.subplots(1, len(complete), squeeze=False)[0], complete.items(), strict=True):
    for name, (colour, marker) in STYLES.items():
        panel.plot(*zip(*sorted(curves[name]), strict=True), color=colour, marker=marker, label=name)
    panel.set(xscale="log", xlabel="Forward passes", ylabel="Survivors (lower is stronger)", title=title)
    panel.yaxis.get_major_locator().set_params(integer=True)
    panel.grid(alpha=0.25)
figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
figure.savefig(Path(__file__).with_name("cascade.png"), dpi=150)
