"""The benchmark's bookkeeping. No speed is asserted."""

import json
import time

from helpers import CPU

from bench.speed import timing


def test_memory_is_each_contenders_own(monkeypatch):
    monkeypatch.setattr(timing, "ROUNDS", 1)
    holding = "import time; held = b'x' * {}; time.sleep(1)"
    contenders = {str(size): timing.python("-c", holding.format(size)) for size in (1, 200_000_000)}
    costs = timing.race(contenders | {"in process": timing.call(time.sleep, 0.6)}, CPU)
    assert 195 < costs["200000000"].megabytes - costs["1"].megabytes < 210
    assert costs["in process"].megabytes > 100 > costs["1"].megabytes  # only the first holds torch


def test_json(cli, monkeypatch):
    monkeypatch.setattr(timing, "ROUNDS", 1)
    monkeypatch.setattr("bench.speed.evaluating.SIZES", [(4, 8, 2, 2, True)])
    in_python, as_command = json.loads(cli("speed", "--only", "evaluation", "--json").out)["benchmarks"]
    assert (in_python["baseline"], as_command["baseline"]) == ("torchattacks", "a torchattacks script")
    assert in_python["speedup"] == in_python["theirs"]["seconds"] / in_python["ours"]["seconds"]
    assert "did you mean 'attacks'" in cli("speed", "--only", "atacks").err
