"""The work around the networks. Planning and reporting have no peer, so they stand beside a floor."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
import yaml

import bench
from bench.commands.report import report
from bench.plan import files
from bench.plan.planner import Planner
from bench.reports import leaderboard
from bench.results.store import Store
from bench.speed.inputs import random_images, unbreakable
from bench.speed.timing import Comparison, call, compare, python
from zoo.data.corruptions import CORRUPTIONS, corrupt

FEW = 16


def _corrupt(count: int, together: int) -> int:
    pixels = random_images(count).pixels
    for name in CORRUPTIONS:
        for start in range(0, count, together):
            corrupt(pixels[start : start + together], name, 0)
    return count


def corruptions(device: torch.device) -> Iterator[Comparison]:
    for count in (FEW, 10_000):
        peers = {"one image at a time": call(_corrupt, FEW, 1)}
        yield compare(f"all corruptions, for each of {count:,} images", call(_corrupt, count, 2500), peers, device)


def _plan(suites: tuple[str, ...], profile: str) -> None:
    planner = Planner(profile, "pixel", {}, [], Store(Path(os.devnull)))
    for suite in suites:
        planner.plan(suite)


def _read_suites(suites: tuple[str, ...]) -> None:
    for suite in suites:
        yaml.safe_load(files.suite_path(suite).read_bytes())


def planning(device: torch.device) -> Iterator[Comparison]:
    for suite, suites, profile in (("transferability", files.SUITES[:1], "demo"), ("all", files.SUITES, "paper")):
        floor = {"reading the suite files": call(_read_suites, suites)}
        yield compare(f"planning {suite} at {profile}", call(_plan, suites, profile), floor, device)
        words = ("run", "--suite", suite, "--profile", profile, "--dry-run")
        ours = python("-m", "bench", *words, "--device", device)
        yield compare(f"bench {' '.join(words)}", ours, {"importing torch": python("-c", "import torch")}, device)


def _read_records(out: Path) -> None:
    for path in out.glob("results/*/records/*.json"):
        json.loads(path.read_bytes())


def _report(out: Path) -> None:
    with redirect_stdout(None):
        report(out)


def _rank(out: Path) -> None:
    leaderboard.as_text(list(leaderboard.tables(out / "results")), "md")


def _fill(out: Path, models: int, count: int) -> None:
    """One real record, copied with random outcomes."""
    images, rng = random_images(count, 8), np.random.default_rng(0)
    bench.evaluate(unbreakable("tinynet")[0], images.pixels, images.labels, "fgsm", eps=0.01, out=out, device="cpu")
    (record,) = (store := Store(out / "results" / "eval")).records()
    for name in map(str, range(1, models)):
        model = record.model.model_copy(update={"name": name, "family": name, "id": name})
        store.put(record.model_copy(update={"key": name, "model": model, "robust": rng.random((1, count)) < 0.4}))


def reporting(device: torch.device) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        run, many = Path(folder, "run"), Path(folder, "many")
        briefly = ("--set=epochs=6", "--set=epoch_steps=4", "--set=pgd.steps=2", f"--out={run}", "--workers=1")
        command = [sys.executable, "-m", "bench", "run", "--suite=transferability", *briefly]
        subprocess.run(command, env=os.environ | {"BENCH_CACHE": folder}, check=True, capture_output=True)
        _fill(many, 1000, 10_000)
        for verb, function, out, size in (
            ("report", _report, run, "one suite"),
            ("leaderboard", _rank, many, "1,000 records of 10,000 images"),
        ):
            floor = {"parsing the records' JSON": call(_read_records, out)}
            yield compare(f"{verb}: {size}", call(function, out), floor, device)
            floor = {"importing numpy and pydantic": python("-c", "import numpy; from pydantic import BaseModel")}
            yield compare(f"bench {verb}: {size}", python("-m", "bench", verb, "--out", out), floor, device)
