"""`bench run`, end to end on digits."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import outcomes

from bench.jobs import pace
from bench.results.store import Store

TINY = ["--set", "epochs=2", "--set", "epoch_steps=4", "--set", "images=40", "--set", "pgd.steps=3"]
RADII = ["run", "--suite", "radii", "--set", "eps=0.1", *TINY]


def test_the_main_job(cli, empty_cache):
    first = cli("run", "--suite", "transferability")
    assert (first.status, "left" in first.err, "T_rate" in first.out) == (0, True, True)
    report = Path("reports/demo/transferability")
    assert str(report / "README.md") in first.out
    assert all((report / name).stat().st_size for name in ("transferability.md", "figure-2.png", "heat-map.pdf"))
    with (report / "transferability.csv").open() as file:
        rows = {row["Model"]: row for row in csv.DictReader(file)}
    assert len(rows) == 5
    assert all(float(row["Member accuracy"]) >= 95 for row in rows.values())
    assert float(rows["LOTOS mal=0.5"]["T_rate: high"]) < float(rows["C=1"]["T_rate: low"])

    shutil.rmtree(empty_cache)  # records are enough
    second = cli("run", "--suite", "transferability")
    assert (second.out, second.err) == (first.out, "0 jobs to run, 35 already done\n")
    assert "0 jobs to run" in cli("run", "--suite", "transferability", "--dry-run").out


def test_dry_run_lists_jobs_and_writes_nothing(cli, empty_cache):
    result = cli(*RADII, "--dry-run")
    assert sum(" train " in line for line in result.out.splitlines()) == 5  # the trio and two surrogates
    assert sum(" craft " in line for line in result.out.splitlines()) == 2  # once for each surrogate
    assert "roughly 0:00:" in result.out
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("settings", "steps", "job"),
    [
        (["method=adv"], "adv.steps", "train Adv"),
        (["method=dverge"], "dverge.steps", "train DVERGE"),
        (["attack=cw", "norm=l2"], "cw.steps", "cw l2"),
        (["attack=mora"], "mora.steps", "mora linf"),
    ],
)
def test_estimates_follow_the_number_of_steps(cli, empty_cache, monkeypatch, settings, steps, job):
    monkeypatch.setattr(pace, "seconds_per_pass", lambda *_: 1e-3)

    def seconds(count):
        given = [word for setting in (*settings, f"{steps}={count}") for word in ("--set", setting)]
        plan = cli("run", "--suite", "white-box", "--dry-run", *given).out
        clock = next(line for line in plan.splitlines() if job in line).split()[2]
        return sum(int(part) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=True))

    assert seconds(200) == pytest.approx(2 * seconds(100), rel=0.1, abs=1.5)


def test_numbers_do_not_depend_on_the_workers_and_two_runs_share_the_work(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "one"))
    assert cli(*RADII, "--workers", 1, "--out", "alone").status == 0
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "two"))
    command = [sys.executable, "-m", "bench", *RADII, "--workers", "2", "--out", "together"]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert outcomes("alone") == outcomes("together")


def test_long_evaluations_run_as_shards(cli, monkeypatch, empty_cache):
    monkeypatch.setattr("attacks.trials.SHARD_VALUES", 1)
    result = cli(*RADII, "--workers", 1)
    assert "shard 3" in result.err
    assert {len(r.labels) for r in Store(Path("results/demo")).records() if r.kind == "black-box"} == {40}
    assert not list((empty_cache / "shards").iterdir())


@pytest.mark.parametrize(
    ("ending", "workers", "logged"),
    [
        ("raise ValueError('boom')", 1, "line 3, in loss"),
        ("sys.exit()", 1, "line 3, in loss"),
        ("sys.exit()", 2, "line 3, in loss"),
        ("os._exit(137)", 2, "terminated abruptly"),  # as when memory runs out
    ],
)
def test_a_failed_job_costs_only_itself_and_its_dependants(cli, ending, workers, logged):
    Path("boom.py").write_text(f"import os, sys\ndef loss(members, batch):\n    {ending}")
    result = cli(*RADII, "--set", "method=orig,boom", "--workers", workers)
    assert result.status == 1
    assert re.search(r"1 of \d+ jobs failed; 3 that need them did not run", result.err)
    assert logged in Path(result.err.split("(log: ")[1].split(")")[0]).read_text()
    orig, boom = (next(line for line in result.out.splitlines() if name in line) for name in ("Orig", "boom"))
    assert ("[" in orig, "missing" in boom) == (True, True)


OWN_MODEL = """
import torch, zoo
def untrained(): return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10), torch.nn.Threshold(9, 0))
def first(): return zoo.load({key!r})
def second(): return list(zoo.load({key!r}).members)[:2]
"""


def test_users_models_are_columns_and_repeated_names_are_seeds(cli, ensemble):
    from helpers import recipe

    Path("mine.py").write_text(OWN_MODEL.format(key=recipe(epochs=8).key))
    models = ["--model", "Mine=mine.py:first", "--model", "Mine=mine.py:second"]
    assert cli(*RADII, *models, "--workers", 2).status == 0
    (table,) = Path("reports/demo").glob("radii-*/table-9.tex")
    assert r"$\pm$" in next(line for line in table.read_text().splitlines() if "Mine" in line)
    assert cli(*RADII, "--model", "Mine=mine.py:first", "--model", "Mine=mine.py:untrained", "--workers", 1).status == 0
    rows = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert [row["Seeds"] for row in rows if row["Model"].startswith("Mine")] == ["2", "2"]  # never all three
    assert "Mine on digits: clean accuracy is no better" in cli(*RADII, "--model", "Mine=mine.py:untrained").out
    Path("other.py").write_text("import torch\ndef net(): return torch.nn.Conv2d(3, 3, 1)")
    assert "does not fit digits" in cli(*RADII, "--model", "other.py:net").err


def test_swept_cells_keep_their_own_place_and_base(cli):
    swept = [
        "--set",
        "method=orig",
        "--set",
        "eps=0.1,0.3",
        "--set",
        "dataset=digits,cifar100",
        "--set",
        "epoch_steps=30",
    ]
    assert cli("run", "--suite", "ensemble-size", *TINY, *swept, "--workers", 1).status == 0
    with next(Path("reports").rglob("table-2.csv")).open() as file:
        rows = list(csv.DictReader(file))
    assert {row["members=9"] for row in rows if row["Dataset"] == "CIFAR-100"} == {"not run"}
    for eps in ("eps=0.1", "eps=0.3"):
        plain, gain, _ = (row for row in rows if (row["Dataset"], row["Eps"]) == ("digits", eps))
        assert float(gain["members=9"]) == pytest.approx(
            100 * float(plain["members=9"]) / float(plain["members=3"]) - 100, abs=0.01
        )


def test_absent_data_is_not_run(cli):
    result = cli("run", "--suite", "radii", "--profile", "quick")
    assert (result.status, "not run" in result.out, "BENCH_OFFLINE" in result.out) == (0, True, True)


def test_damaged_records_are_redone_and_newer_ones_refused(cli):
    assert cli(*RADII, "--workers", 1).status == 0
    before, record = outcomes("."), max(Path("results/demo/records").iterdir())
    os.truncate(record, 200)
    assert (result := cli("report")).status == 2
    assert record.name in result.err
    assert "1 jobs to run" in cli(*RADII).err
    assert outcomes(".") == before
    record.write_text(newer := json.dumps(json.loads(record.read_text()) | {"format": 2}))
    assert "is in format 2" in cli(*RADII).err
    assert record.read_text() == newer


@pytest.mark.parametrize("code", [28, 30])  # a full disk, and a read-only one
def test_failed_writes_give_one_message_and_spoil_nothing(cli, monkeypatch, code):
    assert cli(*RADII, "--workers", 1).status == 0
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def fail(path, content):
        path.write_text("half")
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail)
        results = [cli(*RADII), cli("report"), cli(*RADII, "--set", "seed=5")]
        patch.setattr(Store, "require_writable", lambda store: None)  # as if only the cache were on that disk
        results.append(cli(*RADII, "--set", "seed=5", "--workers", 1))
    assert all(result.status == 2 and result.err.count(os.strerror(code)) == 1 for result in results)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_out_that_is_no_folder_fails_before_any_training(cli, empty_cache):
    Path("file").touch()
    assert cli(*RADII, "--out", "file").status == 2
    assert not empty_cache.exists()


def test_reading_results_never_imports_torch(cli):
    assert cli(*RADII, "--workers", 1).status == 0
    for command in ("--help", "report", "leaderboard", "check"):
        imports = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "bench", command], capture_output=True, text=True
        )
        assert imports.stdout
        assert " torch" not in imports.stderr


def test_output_is_utf_8_in_any_locale(cli):
    assert cli(*RADII, "--workers", 1).status == 0
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.run([sys.executable, "-m", "bench", "leaderboard"], env=ascii_only, capture_output=True)
    assert "±" in printed.stdout.decode()


@pytest.mark.parametrize(
    ("what", "name"), [("suites", "spectra"), ("methods", "dverge"), ("attacks", "cascade"), ("archs", "dla")]
)
def test_list(cli, what, name):
    assert name in [line.split()[0] for line in cli("list", what).out.splitlines()]
