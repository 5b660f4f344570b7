"""Every attack against a linear model, whose answers are known in closed form."""

from functools import partial

import pytest
import torch
from helpers import DUAL, THREATS, distance_to_boundary, linear_problem

import attacks
from attacks.algorithms.apgd import checkpoints

NORMS = list(THREATS)
TWO_CLASS = [(name, norm) for name in ("fgsm", "pgd", "mi_fgsm", "apgd", "square") for norm in NORMS] + [("cw", "l2")]


def assert_optimal(attack, classes, norm, tolerance=0.01):
    model, images, labels = linear_problem(classes)
    threat = THREATS[norm]
    needed = distance_to_boundary(model, images, labels, norm) / threat.eps
    broken = attacks.judge(model, images, attack(model, images, labels, threat), threat).predictions != labels
    assert 5 < (needed < 1).sum() < 62, "the problem must have images on both sides"
    assert broken[needed < 1 - tolerance].all()
    assert not broken[needed > 1 + 1e-4].any()


@pytest.mark.parametrize(("name", "norm"), TWO_CLASS)
def test_breaks_exactly_the_images_within_reach(name, norm):
    options, tolerance = ({"queries": 3000}, 0.01 if norm == "linf" else 0.1) if name == "square" else ({}, 0.01)
    assert_optimal(partial(getattr(attacks, name), **options), 2, norm, tolerance)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("attack", [attacks.cascade, attacks.mora, partial(attacks.apgd, rivals=9)])
def test_finds_the_nearest_of_many_classes(attack, norm):
    assert_optimal(attack, 5, norm)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", ["fgsm", "pgd", "mi_fgsm", "apgd"])
@pytest.mark.parametrize("targeted", [False, True])
def test_transfer_attacks_run_on_to_the_optimum(name, norm, targeted):
    model, images, labels = linear_problem()
    threat, weight = THREATS[norm], model[1].weight.detach()
    crafted = getattr(attacks, name)(
        model, images, labels, threat, transfer=True, targets=1 - labels if targeted else None
    )
    gained = ((crafted - images).flatten(1) * (weight[1 - labels] - weight[labels])).sum(1)
    best = threat.eps * (weight[0] - weight[1]).norm(DUAL[norm])
    torch.testing.assert_close(gained, best.expand_as(gained), rtol=0.02, atol=0)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", ["pgd", "apgd"])
def test_targeted_attack_ends_in_its_target(name, norm):
    model, images, labels = linear_problem(5)
    threat, targets = type(THREATS[norm])(12 * THREATS[norm].eps), (labels + 2) % 5
    crafted = getattr(attacks, name)(model, images, labels, threat, targets=targets)
    assert (model(crafted).argmax(1) == targets).float().mean() > 0.95


def test_apgd_reviews_its_step_where_the_paper_does():
    assert list(checkpoints(100)) == [22, 41, 57, 70, 80, 87, 93, 99]


def test_white_box_attack_drops_broken_images():
    model, images, labels = linear_problem()
    victim = attacks.Victim(model, images)
    attacks.pgd(victim, images, labels, attacks.Linf(0.3), step=1)
    assert victim.passes.backward <= 3 * len(images)


@pytest.mark.parametrize("name", ["pgd", "apgd", "square", "mora", "cascade"])
def test_the_seed_decides_the_result(name, ensemble, digits):
    short = {"square": {"queries": 50}, "mora": {"steps": 5}}.get(name, {})
    attack = partial(getattr(attacks, name), ensemble, digits[0][:60], digits[1][:60], attacks.Linf(0.1), **short)
    assert torch.equal(attack(seed=1), attack(seed=1))
    assert not torch.equal(attack(seed=1), attack(seed=2))
