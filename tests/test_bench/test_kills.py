"""A run that is killed again and again ends with the numbers of one that never was."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import outcomes

SETTINGS = ["epochs=6", "epoch_steps=25", "images=200", "mal=0.5", "seeds=2"]
# Imports are paid once: each line on standard input starts `bench` in a forked process.
LAUNCHER = """
import os, signal, sys, sklearn.datasets, torch._dynamo, bench.cli, bench.plan.planner, bench.reports.figures
signal.signal(signal.SIGINT, signal.default_int_handler)  # background shells ignore it
for _ in sys.stdin:
    if not (child := os.fork()):
        sys.stdout = open(os.devnull, "w")
        bench.cli.main(sys.argv[1:])
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def files_in(*folders):
    return {
        path: path.stat().st_mtime_ns
        for folder in folders
        for path in Path(folder).rglob("[!.]*.*")
        if path.suffix != ".lock"
    }


@pytest.mark.skipif(not os.environ.get("BENCH_TEST_KILLS"), reason="takes minutes: run `tox -e kills`")
def test_twenty_kills(cli, monkeypatch):
    arguments = [
        "run",
        "--suite",
        "transferability",
        "--workers",
        "1",
        "--device",
        "cpu",
        *(f"--set={each}" for each in SETTINGS),
    ]
    monkeypatch.setenv("BENCH_CACHE", "whole/cache")
    began = time.monotonic()
    assert cli(*arguments, "--out", "whole").status == 0
    seconds = time.monotonic() - began

    monkeypatch.setenv("BENCH_CACHE", "killed/cache")
    rng, statuses = random.Random(0), []
    command = [sys.executable, "-c", LAUNCHER, *arguments, "--out", "killed"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as launcher:
        for kill in [*rng.choices([signal.SIGKILL, signal.SIGTERM, signal.SIGINT], k=20), None]:
            finished = {path: stamp for path, stamp in files_in("killed/cache/models").items() if path.stem != "resume"}
            finished |= files_in("killed/results/demo/records")
            print(file=launcher.stdin, flush=True)
            child = int(launcher.stdout.readline())
            if kill:
                time.sleep(rng.uniform(0.2, 0.3 + seconds / 12))
                subprocess.run(["kill", f"-{kill.value}", str(child)], capture_output=True)  # it may have ended
            statuses.append(int(launcher.stdout.readline()))
            redone = [path for path, stamp in finished.items() if path.stat().st_mtime_ns != stamp]
            assert len(redone) <= 1  # a snapshot that was written just before its epoch was saved
    assert sum(status != 0 for status in statuses) >= 10
    assert statuses[-1] == 0
    assert outcomes("killed") == outcomes("whole")
    reports = [{path.name: path.read_bytes() for path in files_in(f"{out}/reports")} for out in ("killed", "whole")]
    assert reports[0] == reports[1]
