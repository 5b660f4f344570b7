"""`bench speed`"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from bench.commands.shared import Device, Json, say, show


def speed(
    only: Annotated[
        str | None, typer.Option(help="Any of lotos, pgd, attacks, methods, members; joined by commas.")
    ] = None,
    as_json: Json = False,
    device: Device = None,
) -> None:
    """Time training and attacks, each beside a peer or a plain baseline. Leave the machine otherwise idle."""
    from attacks.errors import unknown
    from attacks.hardware import pick_device, seeded
    from bench.jobs.job import environment
    from bench.reports.formats import Entry, Table
    from bench.speed import attacking, training

    groups = {"lotos": training.lotos, "pgd": attacking.pgd, "attacks": attacking.others}
    groups |= {"methods": training.methods, "members": training.members}
    names, chosen, comparisons = only.split(",") if only else list(groups), pick_device(device), []
    for name in set(names) - groups.keys():
        raise unknown("benchmark", name, groups)
    for name in names:
        with seeded(0):
            for comparison in groups[name](chosen):
                say(f"timed: {comparison.name}")
                comparisons.append(comparison)
    where = environment(chosen)
    if as_json:
        listed = [asdict(each) | {"speedup": each.speedup} for each in comparisons]
        print(json.dumps({"environment": where.model_dump(), "benchmarks": listed}))
        return
    rows = []
    for each in comparisons:
        theirs = f"{1000 * each.baseline_seconds:.1f}" if each.baseline_seconds else "not installed"
        ratio = f"{each.speedup:.2f}x" if each.speedup else "-"
        aim = (
            f"{each.target:.2f}x" + (", missed" if each.speedup and each.speedup < each.target else "")
            if each.target
            else "-"
        )
        rows.append([*map(Entry, (each.name, f"{1000 * each.seconds:.1f}", each.baseline, theirs, ratio, aim))])
    header = ["Work", "Ours (ms)", "Baseline", "Theirs (ms)", "Speed-up", "Aim"]
    show(Table("speed", "Speed", header, rows, 1, [f"{where.hardware}; torch {where.versions['torch']}."]))
