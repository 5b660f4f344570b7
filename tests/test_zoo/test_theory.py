"""The LOTOS paper's theory, as seeded property tests."""

import numpy as np
import pytest
import torch
from helpers import explicit_matrix, linear_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import attacks

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
filters = given(seed=st.integers(0, 10**6), taps=st.integers(2, 7), size=st.integers(16, 64))


def by_frequency(taps, size):
    return np.abs(np.fft.fft(taps, size))


@seeded
@given(seed=st.integers(0, 10**6), eps=st.floats(0, 2))
def test_proposition_3_3_bounds_the_gap_between_two_losses(seed, eps):
    (first, images, labels), (second, _, _) = linear_problem(4, 8, seed=seed), linear_problem(4, 8, seed=seed + 1)
    attacked = attacks.fgsm(first, images, labels, attacks.L2(eps), transfer=True)
    lipschitz = 2**0.5 * max(torch.linalg.matrix_norm(model[1].weight, 2) for model in (first, second))
    before, after = (
        abs(nn.functional.cross_entropy(first(x), labels) - nn.functional.cross_entropy(second(x), labels))
        for x in (images, attacked)
    )
    assert after <= 2 * lipschitz * eps + before + 1e-5


@seeded
@filters
def test_lemma_a1_and_its_corollary(seed, taps, size):
    f = np.random.default_rng(seed).normal(size=taps)
    conv = nn.Conv1d(1, 1, taps, padding="same", padding_mode="circular")
    conv.weight.data = torch.tensor(f).float().view(1, 1, -1)
    squares = torch.linalg.svdvals(explicit_matrix(conv, (1, size)).double()).numpy() ** 2
    np.testing.assert_allclose(squares, np.sort(by_frequency(f, size))[::-1] ** 2, atol=1e-4)
    slope = np.pi * (f @ f) * taps**2 / size
    assert (squares[0] - squares <= slope * np.arange(1, size + 1)).all()
    assert all((squares[:-p] - squares[p:] <= slope * (p + 1)).all() for p in range(1, size))


@seeded
@filters
def test_the_bound_that_does_hold_depends_on_the_distance_between_frequencies(seed, taps, size):
    f = np.random.default_rng(seed).normal(size=taps)
    squares, apart = by_frequency(f, size) ** 2, np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    bound = 2 * np.pi * (f @ f) * taps * (taps - 1) * np.minimum(apart, size - apart) / size
    assert (np.abs(np.subtract.outer(squares, squares)) <= bound + 1e-9).all()


def test_counterexample_to_theorem_4_1():
    size, f = 256, np.array([1.0, -1, 0])
    top_two = np.argsort(-by_frequency([1, 1e-4, 1], size))[:2]
    first, second = by_frequency(f, size)[top_two]
    assert top_two.tolist() == [0, 128]
    assert (first, second) == pytest.approx((0, 2))
    assert np.sqrt(first**2 + np.pi * (f @ f) * 3**2 * 2 / size) == pytest.approx(0.665, abs=1e-3)


@seeded
@given(seed=st.integers(0, 10**6))
def test_an_ensemble_is_no_easier_to_attack_than_its_members(seed):
    members = [linear_problem(4, seed=seed + index)[0] for index in range(3)]
    perturbed, labels = linear_problem(4, seed=seed)[1], torch.zeros(64, dtype=torch.long)
    own = torch.stack([nn.functional.cross_entropy(member(perturbed), labels, reduction="none") for member in members])
    together = nn.functional.nll_loss(attacks.Ensemble(members)(perturbed), labels, reduction="none")
    assert together.max() <= own.mean(0).max() + 1e-5 <= own.amax(1).mean() + 2e-5
