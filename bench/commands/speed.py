"""`bench speed`"""

import json
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

import typer

from bench.commands.shared import Device, Json, say, show

if TYPE_CHECKING:
    from bench.speed.timing import Comparison, Cost

GROUPS = {
    "lotos": "training:lotos",
    "methods": "training:methods",
    "training": "training:sizes",
    "pgd": "attacking:pgd",
    "attacks": "attacking:others",
    "evaluation": "evaluating:sizes",
    "corruptions": "overheads:corruptions",
    "planning": "overheads:planning",
    "reporting": "overheads:reporting",
}


def speed(
    only: Annotated[str | None, typer.Option(help=f"Any of {', '.join(GROUPS)}; joined by commas.")] = None,
    as_json: Json = False,
    device: Device = None,
) -> None:
    """Time every part, each beside a peer or a plain baseline. Leave the machine otherwise idle."""
    from attacks.errors import unknown
    from attacks.hardware import pick_device
    from bench.jobs.job import environment
    from bench.reports.formats import Entry, Table

    names = [name.strip().lower() for name in only.split(",")] if only else list(GROUPS)
    for name in set(names) - GROUPS.keys():
        raise unknown("benchmark", name, GROUPS)
    chosen, comparisons = pick_device(device), list["Comparison"]()
    for name in names:
        for comparison in resolve_name(f"bench.speed.{GROUPS[name]}")(chosen):
            say(" | ".join(_row(comparison)))
            comparisons.append(comparison)
    where = environment(chosen)
    if as_json:
        print(json.dumps({"environment": where.model_dump(), "benchmarks": [*map(_fields, comparisons)]}))
        return
    header = ["Work", "Ours (ms)", "MB", "Baseline", "Theirs (ms)", "MB", "Speed-up", "Aim"]
    notes = [f"{where.hardware}; torch {where.versions['torch']}. MB: the peak of resident memory."]
    show(Table("speed", "Speed", header, [[*map(Entry, _row(each))] for each in comparisons], 1, notes))


def _fields(each: "Comparison") -> dict[str, object]:
    costs = {"ours": each.ours._asdict(), "theirs": each.theirs and each.theirs._asdict()}
    return vars(each) | costs | {"speedup": each.speedup}


def _row(each: "Comparison") -> list[str]:
    def shown(cost: "Cost | None") -> list[str]:
        return [f"{1000 * cost.seconds:,.1f}", f"{cost.megabytes:,.0f}"] if cost else ["not installed", "-"]

    ratio = f"{each.speedup:.2f}x" if each.speedup else "-"
    missed = bool(each.speedup and each.target and each.speedup < each.target)
    aim = f"{each.target:.2f}x" + ", missed" * missed if each.target else "-"
    return [each.name, *shown(each.ours), each.baseline, *shown(each.theirs), ratio, aim]
