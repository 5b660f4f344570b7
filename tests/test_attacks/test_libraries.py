"""Other libraries: as attacks under our referee, and as the standard that ours must meet."""

import sys
from pathlib import Path

import pytest
import torch
from helpers import THREATS, distance_to_boundary, linear_problem
from pyautoattack import AutoAttack
from pyautoattack.autopgd_base import APGDAttack
from pyautoattack.square import SquareAttack

import attacks
import bench

DIGIT_THREATS = {"linf": attacks.Linf(0.1), "l2": attacks.L2(0.5), "l1": attacks.L1(1.5)}


@pytest.fixture
def case(ensemble, digits):
    return ensemble.members[0], digits[0][:200], digits[1][:200]


def survivors(case, proposals, threat):
    model, images, labels = case
    fooled = attacks.judge(model, images, proposals, threat).predictions != labels
    return int((~fooled & (model(images).argmax(1) == labels)).sum())


@pytest.mark.parametrize("norm", DIGIT_THREATS)
def test_apgd_and_square_match_pyautoattack(case, norm):
    (model, images, labels), threat = case, DIGIT_THREATS[norm]
    shared = {"norm": norm.capitalize(), "eps": threat.eps, "seed": 0, "device": "cpu"}
    theirs = APGDAttack(model, n_iter=100, **shared).perturb(images, labels)
    assert 20 < survivors(case, attacks.apgd(*case, threat), threat) <= survivors(case, theirs, threat) + 3
    theirs = SquareAttack(model, n_queries=500, resc_schedule=False, **shared).perturb(images, labels)
    assert survivors(case, attacks.square(*case, threat, queries=500), threat) <= survivors(case, theirs, threat) + 6


@pytest.mark.parametrize(
    ("ours", "theirs", "norm", "options"),
    [
        ("fgsm", "FGSM", "linf", {}),
        ("pgd", "PGD", "linf", {"steps": 50, "alpha": 0.01}),
        ("pgd", "PGDL2", "l2", {"steps": 50, "alpha": 0.05}),
        ("mi_fgsm", "MIFGSM", "linf", {"steps": 50, "alpha": 0.01}),
        ("cw", "CW", "l2", {"steps": 100}),
    ],
)
def test_attacks_match_torchattacks(case, ours, theirs, norm, options):
    pytest.importorskip("torchattacks")
    threat = DIGIT_THREATS[norm]
    left = survivors(case, attacks.torchattacks(theirs, *case, threat, **options), threat)
    assert survivors(case, getattr(attacks, ours)(*case, threat), threat) <= left + 2 < 195


def test_torchattacks_steps_follow_eps_and_norms_are_its_own():
    pytest.importorskip("torchattacks")
    model, images, labels = linear_problem()
    # With the library's own step of 2/255, ten steps could not cross this ball.
    assert bench.evaluate(model, images, labels, "torchattacks:BIM", eps=0.3).robust_accuracy == 0
    assert bench.evaluate(model, images, labels, "torchattacks:deepfool", eps=0.1).results[0].norm == "l2"
    sparse = bench.evaluate(model, images[:8], labels[:8], "torchattacks:OnePixel", eps=1, options={"steps": 2})
    assert sparse.results[0].norm == "l0"
    with pytest.raises(attacks.InputError, match="works in l2"):
        bench.evaluate(model, images, labels, "torchattacks:PGDL2", norm="linf", eps=0.1)


def test_autoattack_is_the_library_and_leaves_no_trace(case):
    model, images, labels = case[0], case[1][:6], case[2][:6]
    theirs, _ = AutoAttack(model, eps=0.3, seed=0).run_standard_evaluation(images, labels)
    model.zero_grad()
    before, state = sys.gettrace(), torch.get_rng_state()
    sys.settrace(tracer := lambda *_: None)
    try:
        ours = attacks.autoattack(model, images, labels, attacks.Linf(0.3))
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)
    assert torch.equal(ours, theirs)
    assert torch.equal(state, torch.get_rng_state())
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize(("classes", "norm"), [(2, "linf"), (3, "l2"), (5, "l1")])
def test_autoattack_is_reduced_where_classes_are_few(classes, norm):
    model, images, labels = linear_problem(classes, count=12)
    needed = distance_to_boundary(model, images, labels, norm) / THREATS[norm].eps
    (result,) = bench.evaluate(model, images, labels, "autoattack", norm, THREATS[norm].eps).results
    assert result.variant.startswith(f"reduced: {classes - 1} target classes")
    assert result.survivors.tolist() == (needed > 1).tolist()
    assert result.forward_passes > result.backward_passes > 0


def test_users_attack_file(cli, ensemble):
    Path("blank.py").write_text(
        "def attack(model, images, labels, threat, *, level=0.0):\n    return images * 0 + level\n"
    )
    summary = bench.evaluate(*linear_problem(), "blank", eps=0.5, options={"level": 0.5})
    assert (summary.results[0].attack, summary.images) == ("blank", 64)
    assert 0.2 < summary.robust_accuracy < 0.8  # grey images all get one class
