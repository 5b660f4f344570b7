"""`bench leaderboard`"""

from enum import StrEnum
from pathlib import Path

from bench.commands.shared import Out, results_in


class Format(StrEnum):
    md = "md"
    csv = "csv"
    tex = "tex"
    html = "html"


def leaderboard(format: Format = Format.md, out: Out = Path()) -> None:
    """Print the ranking of every model in results/."""
    from bench.reports import leaderboard, page

    text = leaderboard.as_text(list(leaderboard.tables(results_in(out))), format.value)
    print(page.assemble({"Leaderboard": text}) if format is Format.html else text, end="")
