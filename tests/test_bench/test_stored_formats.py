"""What a release has stored must open in every later one."""

import shutil
from pathlib import Path

import pytest

import zoo
from bench.results.store import Store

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


def test_committed_reports_are_what_committed_results_render_to(cli):
    if (ROOT / "results" / "demo").exists():
        pytest.skip("results/demo is not committed, and would join the leaderboard")
    shutil.copytree(ROOT / "results", "results")
    assert cli("report").status == 0
    rendered = sorted(path for path in Path("reports").rglob("*") if path.is_file())
    assert rendered == sorted(path.relative_to(ROOT) for path in (ROOT / "reports").rglob("*") if path.is_file())
    assert [str(path) for path in rendered if path.read_bytes() != (ROOT / path).read_bytes()] == []
