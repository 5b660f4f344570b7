"""A run that is killed again and again ends with the numbers of one that never was."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

import pytest
from helpers import outcomes

from zoo import checkpoints

RUN = ["run", "--suite", "transferability", "--device", "cpu"]
RUN += [f"--set={each}" for each in ("epochs=6", "epoch_steps=20", "images=200", "mal=0.5", "pgd.steps=10")]
# Imports are paid once: each line on standard input starts `bench` in a forked process.
LAUNCHER = """
import os, signal, sys, sklearn.datasets, torch._dynamo, bench.cli, bench.plan.planner, bench.reports.figures
signal.signal(signal.SIGINT, signal.default_int_handler)  # background shells ignore it
for _ in sys.stdin:
    if not (child := os.fork()):
        os.setsid()
        sys.stdout = open(os.devnull, "w")
        bench.cli.main(sys.argv[1:])
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def stamps(folder, pattern):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob(pattern)}


def epochs(out):
    """How far each training has got."""
    reached = Counter()
    for path in Path(out).glob("cache/models/*/[!.]*"):
        if header := checkpoints.header_of(path):
            reached |= {path.parent.name: len(header.log)}
    return reached


def progress(out):
    """Finished epochs, records and report files, in the order in which a run makes them."""
    files = [*Path(out).glob("results/demo/records/[!.]*"), *Path(out).glob("reports/*/*/[!.]*")]
    return epochs(out).total(), sum(path.suffix == ".json" for path in files), len(files)


def wait_until(reached):
    deadline = time.monotonic() + 120
    while not reached():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(("workers", "kills"), [(1, (7, 7, 6)), (2, (2, 1, 0))])
def test_kills(cli, monkeypatch, workers, kills):
    """`kills`: how many fall into training, into attacking and writing, and into rendering."""
    monkeypatch.setenv("BENCH_CACHE", "whole/cache")
    assert cli(*RUN, "--workers", 1, "--out", "whole").status == 0
    all_epochs, all_records, _ = progress("whole")
    rng, signals, statuses = random.Random(0), cycle([SIGKILL, SIGTERM, SIGINT]), []
    moments = [((count, 0), 0.1) for count in sorted(rng.sample(range(1, all_epochs), kills[0]))]
    moments += [((all_epochs, count), 0.02) for count in sorted(rng.sample(range(1, all_records), kills[1]))]
    moments += [((all_epochs, all_records), 0.6)] * kills[2]

    monkeypatch.setenv("BENCH_CACHE", "killed/cache")
    command = [sys.executable, "-c", LAUNCHER, *RUN, "--workers", str(workers), "--out", "killed"]
    with (
        open("errors", "w") as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True) as launcher,
    ):
        for moment, longest_delay in [*moments, (None, 0)]:
            trained, finished = epochs("killed"), stamps("killed", "model.safetensors")
            finished |= stamps("killed/results/demo/records", "[!.]*")
            print(file=launcher.stdin, flush=True)
            child = int(launcher.stdout.readline())
            if moment:
                time.sleep(0.2)
                wait_until(lambda moment=moment: progress("killed") >= moment)
                time.sleep(rng.uniform(0, longest_delay))
                # Ctrl-C reaches the workers too; the other signals come for the main process alone.
                with suppress(ProcessLookupError):  # a fast machine may have finished
                    (os.killpg if (kill := next(signals)) == SIGINT else os.kill)(child, kill)
            statuses.append(int(launcher.stdout.readline()))
            assert epochs("killed") >= trained
            assert all(path.stat().st_mtime_ns == stamp for path, stamp in finished.items())
    assert {-SIGKILL, 130} <= set(statuses)
    assert set(statuses) <= {-SIGKILL, -SIGTERM, -SIGINT, 130, 0}  # the last ones may meet a process that is ending
    assert statuses[-1] == 0
    # Python itself reports a signal that lands in a worker that is starting.
    assert 'cli.py", line' not in Path("errors").read_text()
    assert outcomes("killed") == outcomes("whole")
    reports = [
        {path.name: path.read_bytes() for path in stamps(f"{out}/reports", "[!.]*.*")} for out in ("killed", "whole")
    ]
    assert reports[0] == reports[1]


def test_an_interrupt_that_lands_in_a_finaliser_still_stops_the_run(tmp_path):
    (tmp_path / "model.py").write_text(
        "import signal, time\n"
        "class Finalised:\n"
        "    def __del__(self): signal.raise_signal(signal.SIGTERM)\n"
        "def make():\n"
        "    Finalised()\n"
        "    for _ in range(1000): time.sleep(0.01)\n"
    )
    command = [sys.executable, "-m", "bench", "eval", "model.py:make", "--dataset", "digits"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr.strip()) == (130, "")
