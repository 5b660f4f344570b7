"""`bench check`"""

from pathlib import Path
from typing import Annotated

import typer

from bench.commands.shared import Json, Out


def check(
    against: Annotated[
        str, typer.Option(metavar="published|DIR", help="The papers, or an earlier results/ folder.")
    ] = "published",
    as_json: Json = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE.xml", help="Also write JUnit XML.")] = None,
    out: Out = Path(),
) -> None:
    """Compare results/ with the papers or with earlier results. Comparing nothing is a failure."""
    from attacks.errors import InputError
    from bench.checks import published, regression
    from bench.checks.verdicts import Findings
    from zoo.storage import write

    if against == "published":
        findings = published.check(out / "results")
    elif Path(against).is_dir():
        findings = Findings(against=against, verdicts=list(regression.check(out / "results", Path(against))))
    else:
        raise InputError(f"there is no folder {against}: give an earlier results/ folder, or 'published'")
    if junit:
        write(junit, findings.junit())
    if as_json:
        print(findings.model_dump_json())
    else:
        for verdict in findings.verdicts:
            if verdict.outcome not in ("not run", "not comparable", "unchanged"):
                print(f"{verdict.outcome.upper():14}{verdict.group}: {verdict.subject} ({verdict.detail})")
        print(findings.conclusion(), "--json lists every verdict.")
    raise typer.Exit(0 if findings.passed else 1)
