"""All suites on digits, on the shortest schedule that runs every code path."""

import json
import shutil
from pathlib import Path

import pytest

from bench.cli import main
from bench.plan import files
from bench.results import published
from bench.results.store import Store

SHORTEST = "epochs=2 epoch_steps=1 batch_size=8 images=6 pgd.steps=2 mora.steps=1 mora.rivals=1 cw.steps=2 cw.rounds=1"
STAND_INS = {"resnet50": "tinynet", "dla": "tinynet", "resnet18+resnet34+dla": "tinynet+resnet20-narrow+tinynet"}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    out, demo = tmp_path_factory.mktemp("all"), files.profile("demo")
    short = {"when": {}, "settings": dict(each.split("=") for each in SHORTEST.split())}
    stand_ins = demo.stand_ins | {"arch": demo.stand_ins["arch"] | STAND_INS}
    profile = files.Profile(**demo.model_dump() | {"cases": [*demo.cases, short], "stand_ins": stand_ins})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "profile", lambda _: profile)
        for command in (["run", "--suite", "all"], ["report"]):
            with pytest.raises(SystemExit, match="0"):
                main([*command, "--out", str(out)])
    return out


def test_every_table_and_figure_is_rendered(everything):
    for name in files.SUITES:
        for output in (
            output for experiment in files.suite(files.suite_path(name)).experiments for output in experiment.outputs
        ):
            for suffix in ("md", "csv", "tex") if output.form == "table" else ("png", "pdf"):
                assert (everything / "reports" / "demo" / name / f"{output.name}.{suffix}").stat().st_size > 50
    assert not any("| missing" in table.read_text() for table in everything.glob("reports/demo/*/*.md"))


def test_every_published_number_is_tied_to_a_cell(everything, cli):
    verdicts = json.loads(cli("check", "--json", "--out", everything).out)["verdicts"][-len(published.numbers()) :]
    not_run = [verdict["subject"] for verdict in verdicts if verdict["outcome"] == "not run"]
    assert not_run
    assert [subject for subject in not_run if "cifar100" not in subject and "frost" not in subject] == []


def test_all_latex_compiles(everything, compile_latex):
    assert "Table 13" in compile_latex("".join(table.read_text("utf-8") for table in sorted(everything.rglob("*.tex"))))


def test_reports_come_from_results_alone_byte_for_byte(everything, cli):
    shutil.copytree(everything / "results", "results")
    assert cli("report").status == 0
    rebuilt = {path: path.read_bytes() for path in Path("reports").rglob("*.*")}
    assert rebuilt == {path.relative_to(everything): path.read_bytes() for path in everything.glob("reports/**/*.*")}


def test_missing_cells_are_shown_as_missing(everything, cli):
    for name in ("radii", "spectra", "transferability"):
        Store(Path("results/demo")).put_run(
            next(run for run in Store(everything / "results/demo").runs() if run.name == name)
        )
    assert cli("report").status == 0
    assert Path("reports/demo/radii/table-9.md").read_text().count("| missing") == 2 * 3 * 4
