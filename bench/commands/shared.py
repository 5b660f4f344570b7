"""Options and output that several commands share."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from attacks.errors import InputError

if TYPE_CHECKING:
    from bench.jobs.executors import Failure
    from bench.jobs.graph import Graph
    from bench.reports.formats import Table

Out = Annotated[Path, typer.Option(help="The folder that holds results/ and reports/.")]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda:1. Default: the best one present.")]
Profile = Annotated[str, typer.Option(help="demo, quick, fast or paper.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting or option.")
]


def say(text: str) -> None:
    print(text, file=sys.stderr)


def results_in(out: Path) -> Path:
    if not any((out / "results").glob("*/*/*.json")):
        raise InputError(
            f"there are no results in {out / 'results'}: run `bench run` or `bench eval` first, or set --out"
        )
    return out / "results"


def show(table: "Table") -> None:
    """For a terminal: entries wrap at their spaces, and nothing is ever cut off."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in table.header:
        grid.add_column(Text(title), overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(entry.text) for entry in row))
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)
    console.print(Text(f"\n{table.title}\n", "bold"), grid, Text("\n" + "\n".join(table.notes), "dim"), sep="")


def exit_on(failures: "Mapping[str, Failure]", graph: "Graph") -> None:
    if not failures:
        return
    for failure, key in {failure: key for key, failure in failures.items()}.items():
        cause = failure.message if failure.bad_input else f"{graph.pending[key].label()}: {failure.message}"
        say(f"error: {cause}" + (f" (log: {failure.log})" if failure.log else ""))
    if all(failure.bad_input for failure in failures.values()):
        raise typer.Exit(2)
    skipped = len(graph.dependants(failures))
    say(f"{len(failures)} of {len(graph.pending)} jobs failed; {skipped} that need them did not run")
    raise typer.Exit(1)
