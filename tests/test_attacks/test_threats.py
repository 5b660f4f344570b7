import numpy as np
import pytest
import torch
from helpers import linear_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

from attacks import L0, L1, L2, InputError, Linf, judge
from attacks.algorithms.apgd import momentum_step
from attacks.engine import State

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
cases = given(seed=st.integers(0, 10**6), eps=st.floats(0, 1), scale=st.sampled_from([0.01, 0.3, 5]))


def problem(seed, scale, shape=(4, 2, 2, 3)):
    generator = torch.Generator().manual_seed(seed)
    clean = (1.4 * torch.rand(shape, generator=generator) - 0.2).clamp(0, 1)  # some pixels at 0 and 1
    return clean, clean + scale * torch.randn(shape, generator=generator)


@pytest.mark.parametrize("kind", [Linf, L2, L1, L0])
@seeded
@cases
def test_projection_is_feasible_and_idempotent(kind, seed, eps, scale):
    threat = kind(eps if kind is Linf else 5 * eps)
    clean, wanted = problem(seed, scale, (4, 3, 8, 8))
    projected = threat.project(wanted, clean)
    assert 0 <= projected.min() <= projected.max() <= 1
    assert threat.distance(projected, clean).max() <= threat.eps + 1e-5
    torch.testing.assert_close(threat.project(projected, clean), projected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("kind", "power"), [(L2, 2), (L1, 1)])
@seeded
@cases
def test_projection_is_as_near_as_a_general_solver_gets(kind, power, seed, eps, scale):
    clean, wanted = problem(seed, scale, (1, 2, 2, 3))
    change = (wanted - clean).flatten().double().numpy()
    room = np.where(change > 0, 1 - clean.flatten(), clean.flatten())
    solved = minimize(
        lambda size: ((size - abs(change)) ** 2).sum(),
        np.zeros(12),
        bounds=[(0, limit) for limit in room],
        constraints={"type": "ineq", "fun": lambda size: eps**power - (size**power).sum()},
        tol=1e-12,
    )
    assert (kind(eps).project(wanted, clean) - wanted).norm() <= solved.fun**0.5 + 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_farthest_l1_point_solves_the_linear_programme(seed):
    clean, gradient = problem(seed, 1, (1, 2, 2, 3))
    gradient = gradient - clean
    room = torch.where(gradient > 0, 1 - clean, clean).flatten().tolist()
    best = -linprog(-gradient.abs().flatten().numpy(), np.ones((1, 12)), [1.7], bounds=[(0, r) for r in room]).fun
    assert ((L1(1.7).farthest(gradient, clean) - clean) * gradient).sum() == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("threat", [Linf(0.1), L2(0.5), L1(2)])
def test_steps_read_nothing_back(threat):
    """The meta device holds no values, and refuses tensors from any other device."""
    clean = torch.empty(4, 3, 8, 8, device="meta")
    state = State(clean=clean, point=threat.random_start(clean), gradient=clean, previous=clean)
    momentum_step(state, threat, 0.1, first=False)
    assert state.point.is_meta and threat.farthest(clean, clean).is_meta


def test_referee_projects_proposals_instead_of_rejecting_them():
    model, images, labels = linear_problem()
    push = 0.3 * (model[1].weight[1 - labels] - model[1].weight[labels]).sign().view_as(images)
    verdict = judge(model, images, images + 1.01 * push, Linf(0.3))
    assert (verdict.predictions != labels).all()
    assert (verdict.images - images).abs().max() <= 0.3 + 1e-7
    assert (judge(model, images, images + push, Linf(0)).predictions == labels).all()


def test_referee_gives_no_number_for_nan():
    model, images, _ = linear_problem()
    with pytest.raises(RuntimeError, match="NaN"):
        judge(model, images, images * torch.nan, Linf(0.1))


def test_plain_attack_refuses_normalised_images():
    from attacks import pgd

    model, images, labels = linear_problem()
    with pytest.raises(InputError, match="normalisation"):
        pgd(model, images - 0.5, labels, Linf(0.1))
