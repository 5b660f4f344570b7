"""What a release has stored must open in every later one."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import zoo
from attacks import InputError
from bench.results.store import Store
from zoo import checkpoints

ROOT, SAMPLES = Path(__file__).parents[2], Path(__file__).parents[1] / "samples"


def test_sample_records_open_whole():
    kinds = set()
    for store in Store.all_in(SAMPLES / "results"):
        for record in store.records():
            kinds.add(record.kind)
            assert record.model_dump_json() + "\n" == (store.folder / "records" / f"{record.key}.json").read_text(
                "utf-8"
            )
        assert all(store.get(key) for run in store.runs() for key in run.trainings)
    assert kinds == {"training", "white-box", "transfer", "black-box", "corruption"}


def test_sample_checkpoint_still_classifies(digits):
    assert (zoo.load(SAMPLES / "checkpoint-1.safetensors")(digits[0]).argmax(1) == digits[1]).float().mean() > 0.95


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":2', "is in format 2"),
        ('"classes":10', '"classes":1000000000000', "not a whole checkpoint"),
        ('"name":"tinynet"', '"name":"os.py:getcwd"', "unknown architecture"),
        ('"archs":[', '"archs":[' + '{"name":"resnet50"},' * 999, "claims 87 GiB"),
    ],
    ids=["newer", "classes", "code", "members"],
)
def test_a_checkpoints_header_is_not_trusted(tmp_path, old, new, message):
    with safe_open(sample := SAMPLES / "checkpoint-1.safetensors", "pt") as file:
        save_file(load_file(sample), tmp_path / "changed", {"bench": file.metadata()["bench"].replace(old, new)})
    with pytest.raises(InputError, match=message):
        zoo.load(tmp_path / "changed")


def test_a_checkpoint_that_another_run_removes_is_whole_or_missing(tmp_path):
    shutil.copy(SAMPLES / "checkpoint-1.safetensors", tmp_path / "kept")
    flicker = "import os\nwhile True: os.link('kept', 'resume'); os.unlink('resume')"
    missing = Counter()
    with subprocess.Popen([sys.executable, "-c", flicker], cwd=tmp_path) as other:
        try:
            while min(missing[True], missing[False]) < 200:
                assert other.poll() is None
                missing[checkpoints.header_of(tmp_path / "resume") is None] += 1
        finally:
            other.kill()


def test_committed_reports_are_what_committed_results_render_to(cli):
    if (ROOT / "results" / "demo").exists():
        pytest.skip("results/demo is not committed, and would join the leaderboard")
    shutil.copytree(ROOT / "results", "results")
    assert cli("report").status == 0
    rendered = sorted(path for path in Path("reports").rglob("*") if path.is_file())
    assert rendered == sorted(path.relative_to(ROOT) for path in (ROOT / "reports").rglob("*") if path.is_file())
    assert [str(path) for path in rendered if path.read_bytes() != (ROOT / path).read_bytes()] == []
