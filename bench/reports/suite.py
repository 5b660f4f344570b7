"""One run's report: its tables and figures as files, and a page that shows them all."""

from dataclasses import dataclass, field
from pathlib import Path

from bench.reports import formats, notes, tables
from bench.reports.formats import Table
from bench.results.observations import observe, shown_in
from bench.results.records import TrainingRecord
from bench.results.runs import Run
from bench.results.store import Store
from zoo.storage import write


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    files: dict[str, bytes]  # by suffix
    notes: list[str]


@dataclass(frozen=True)
class SuiteReport:
    run: Run
    parts: list[Table | Picture] = field(default_factory=list)

    def files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        page = [f"# {formats.markdown_text(self.run.title)}\n", f"    {self.run.command}\n"]
        for part in self.parts:
            if isinstance(part, Table):
                files |= {
                    f"{part.name}.{suffix}": formats.FORMATS[suffix](part).encode() for suffix in ("md", "csv", "tex")
                }
                page.append(formats.markdown(part))
            else:
                files |= {f"{part.name}.{suffix}": content for suffix, content in part.files.items()}
                listed = "".join(f"- {formats.markdown_text(note)}\n" for note in part.notes)
                page.append(f"### {formats.markdown_text(part.title)}\n\n![{part.name}]({part.name}.png)\n\n{listed}")
        return files | {"README.md": "\n".join(page).encode()}

    def save(self, reports: Path) -> Path:
        folder = reports / self.run.profile / self.run.name
        for name, content in self.files().items():
            write(folder / name, content)
        return folder


def render(run: Run, store: Store) -> SuiteReport:
    report = SuiteReport(run)
    logs = {record.model.id: record for key in run.trainings if isinstance(record := store.get(key), TrainingRecord)}
    for experiment in run.experiments:
        observed = observe(experiment, store)
        for output in experiment.outputs:
            shown = shown_in(output, observed)
            basis = notes.provenance(run, experiment, shown, logs)
            if output.form == "table":
                report.parts.append(tables.pivot(run, output, shown, basis))
            else:
                from bench.reports import figures  # matplotlib takes a while to import

                footnote = " ".join(note for note in basis if note.startswith(("PROTOCOL", "Data", "Attack")))
                files = figures.draw(output, shown, footnote)
                report.parts.append(Picture(output.name, output.title, files, basis))
    return report
