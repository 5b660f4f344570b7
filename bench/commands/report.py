"""`bench report`"""

from pathlib import Path

from bench.commands.shared import Out, results_in


def report(out: Out = Path()) -> None:
    """Rebuild reports/ from results/ alone: every suite, the leaderboard, the verdicts and one HTML page."""
    from bench.checks import published
    from bench.reports import formats, leaderboard, notes, page
    from bench.reports.suite import render
    from bench.results.store import Store
    from zoo.storage import write

    results, reports = results_in(out), out / "reports"
    boards, verdicts = list(leaderboard.tables(results)), published.check(results).table()
    sections, failed = {"Leaderboard": leaderboard.as_text(boards, "html")}, []
    for store in Store.all_in(results):
        failed += notes.failed_checks(store.records())
        for run in store.runs():
            (rendered := render(run, store)).save(reports)
            sections[f"{run.profile} {run.name}"] = page.of_suite(rendered)
    sections |= {"Failed sanity checks": page.listed(failed or ["None."]), "Verdicts": formats.hypertext(verdicts)}
    for suffix in ("md", "csv", "tex"):
        write(reports / f"leaderboard.{suffix}", leaderboard.as_text(boards, suffix))
    write(reports / "verdicts.md", formats.markdown(verdicts))
    write(reports / "index.html", page.assemble(sections))
    print(f"Report: {reports / 'index.html'}")
