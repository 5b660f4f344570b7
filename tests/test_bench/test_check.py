"""`bench check`: planted regressions are caught, and published numbers get the right verdict."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from helpers import recipe
from synthetic import white_box

from bench.results import published
from bench.results.runs import Run
from bench.results.store import Store
from zoo import checkpoints

SUITE = """
title: Gate
experiments:
- kind: white-box
  settings: {epochs: 8}
  outputs: [{name: gate, title: Gate, metrics: [accuracy, robust_accuracy]}]
"""


def verdicts(result, outcome):
    return [verdict for verdict in json.loads(result.out)["verdicts"] if verdict["outcome"] == outcome]


@pytest.fixture
def gate(cli, ensemble):
    """Runs a small suite again with some options, and checks it against the plain run."""
    Path("gate.yaml").write_text(SUITE)
    assert cli("run", "--suite", "gate.yaml", "--workers", 1, "--out", "before").status == 0

    def run(*options, then=lambda: None):
        assert cli("run", "--suite", "gate.yaml", "--workers", 1, *options).status == 0
        then()
        return cli("check", "--against", "before/results", "--json", "--junit", "junit.xml")

    return run


def test_another_attack_seed_passes(gate):
    result = gate("--set", "attack_seed=1")
    assert (result.status, len(verdicts(result, "unchanged"))) == (0, 3)


def test_a_weakened_attack_is_caught(gate):
    result = gate("--set", "pgd.steps=8", "--set", "pgd.step=0.1")
    (verdict,) = verdicts(result, "weaker attack")
    assert (result.status, verdict["subject"].startswith("Orig, robust_accuracy")) == (1, True)
    assert ElementTree.parse("junit.xml").getroot().get("failures") == "1"


def test_a_damaged_model_is_caught(gate):
    result = gate("--set", "epochs=1", "--set", "epoch_steps=5")
    assert result.status == 1
    assert "Orig, accuracy" in [verdict["subject"] for verdict in verdicts(result, "changed")]


def test_a_deleted_record_is_caught(gate):
    def delete():
        store = Store(Path("results/demo"))
        (store.folder / "records" / f"{store.runs()[0].experiments[0].cells[0].records[0][0]}.json").unlink()

    result = gate(then=delete)
    assert (result.status, len(verdicts(result, "vanished"))) == (1, 3)


def test_evaluations_are_paired_by_name_even_in_a_folder_that_keeps_the_old_ones(cli, ensemble):
    Path("mine.py").write_text(
        f"import zoo\ndef net(): return zoo.load({str(checkpoints.path_of(recipe(epochs=8)))!r}).members[0]"
    )

    def check(*options):
        cli("eval", "mine.py:net", "--dataset", "digits", "--attack", "pgd", "--name", "Mine", *options)
        if not Path("before").exists():
            shutil.copytree("results", "before")
        return cli("check", "--against", "before", "--json")

    assert check().status == check("--seed", 1).status == 0
    assert verdicts(check("--set", "steps=2", "--set", "step=0.1"), "weaker attack")
    shutil.rmtree("results")
    torch.save({name: 0.5 * t.flip(0) for name, t in ensemble.members[0].state_dict().items()}, "damaged.pt")
    assert verdicts(check("--weights", "damaged.pt"), "changed")


def test_nothing_compared_is_never_a_pass(cli):
    Path("empty").mkdir()
    assert cli("check", "--against", "empty").status == cli("check").status == 1
    assert len([v for v in verdicts(cli("check", "--json"), "not run") if "claim" not in v["group"]]) == len(
        published.numbers()
    )
    assert cli("check", "--against", "nowhere").status == 2


def plant(profile, protocol, accuracies):
    """Table 12's PGD column, with chosen accuracies. The paper has 21.5, 37.4 and 39.9."""
    store, cells = Store(Path("results", profile)), []
    for method, accuracy in zip(("orig", "c1", "lotos"), accuracies, strict=True):
        store.put(record := white_box(method, np.arange(10_000) < 100 * accuracy, "pgd", eps=0.04, protocol=protocol))
        facts = {"dataset": "cifar10", "arch": "resnet18", "method": method, "members": 3, "clip": None}
        cells.append(
            {
                "axes": {"model": method},
                "facts": facts | {"attack": "pgd", "norm": "linf", "eps": 0.04},
                "records": [[record.key]],
            }
        )
    experiment = {"kind": "white-box", "outputs": [{"name": "table-12", "title": ""}], "cells": cells}
    names = {
        "name": "white-box",
        "suite": "white-box",
        "title": "",
        "command": "",
        "profile": profile,
        "protocol": protocol,
    }
    store.put_run(Run(**names, modified=False, stand_ins=[], trainings=[], experiments=[experiment]))


def test_agrees_and_differs(cli):
    plant("paper", "as-published", (21.9, 37.0, 45.0))
    result = cli("check", "--json")
    assert (result.status, len(verdicts(result, "agrees"))) == (1, 2)
    assert verdicts(result, "differs")[0]["detail"] == "ours is 45.0: +5.1 against a tolerance of 1.7"
    plant("paper", "as-published", (21.9, 37.0, 40.0))
    assert cli("check").status == 0


@pytest.mark.parametrize(
    ("profile", "protocol", "why"), [("quick", "as-published", "other profile"), ("paper", "pixel", "other protocol")]
)
def test_not_comparable(cli, profile, protocol, why):
    plant(profile, protocol, (21.5, 37.4, 39.9))
    result = cli("check", "--json")
    assert result.status == 1
    assert [verdict["detail"].startswith(why) for verdict in verdicts(result, "not comparable")] == [True] * 3


@pytest.mark.parametrize(
    ("accuracies", "outcome"), [((20, 30, 40), "holds"), ((20, 40, 30), "fails"), ((20, 30, 30.01), "undecided")]
)
def test_claims(cli, monkeypatch, accuracies, outcome):
    from bench.checks import claims

    (ordering,) = [claim for claim in claims.claims() if claim.table == "table-12" and claim.says.startswith("Orig")]
    monkeypatch.setattr(claims, "claims", lambda: [ordering.model_copy(update={"each": {"attack": ["pgd"]}})])
    plant("quick", "pixel", accuracies)
    assert verdicts(cli("check", "--json"), outcome)[0]["detail"].startswith("quick, pixel, 1 seed")
