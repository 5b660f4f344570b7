"""Each method's loss, and its gradient, against a slow evaluation of its formula, one image at a time."""

from contextlib import nullcontext
from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from helpers import recipe
from torch import nn

from zoo.archs.catalog import ARCHS
from zoo.archs.parts import Style
from zoo.methods import adp, adv, composite, dverge, ensemble_adv, gal, trs
from zoo.methods.catalog import build
from zoo.methods.interface import Batch
from zoo.training.second_order import SecondOrder

COUNT = 6


@pytest.fixture
def members():
    torch.manual_seed(0)
    return [nn.Sequential(nn.Flatten(), nn.Linear(16, 12), nn.ELU(), nn.Linear(12, 5)) for _ in range(3)]


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(1)
    images, donors = torch.rand(2, COUNT, 1, 4, 4, generator=generator)
    return Batch(images, torch.arange(COUNT) % 5, 1, 2, 0, lambda: (donors, None))


def cross_entropy(member, image, label):
    return -member(image[None])[0].log_softmax(0)[label]


def slope(member, image, label):
    image = image.clone().requires_grad_() if not image.requires_grad else image
    return torch.autograd.grad(cross_entropy(member, image, label), image, create_graph=True)[0]


def mean(values):
    return torch.stack(list(values)).mean(0)


def summed_loss(members, images, labels):
    return sum(mean(cross_entropy(member, *pair) for pair in zip(images, labels, strict=True)) for member in members)


def cosines(members, image, label):
    slopes = [slope(member, image, label).flatten() for member in members]
    return torch.stack([a @ b / a.norm() / b.norm() for a, b in combinations(slopes, 2)])


def climb(objective, start, clean, eps, size, steps, direction=torch.sign):
    point = start
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(objective(variable := point.clone().requires_grad_()), variable)
        point = (clean + (point + size * direction(gradient) - clean).clamp(-eps, eps)).clamp(0, 1)
    return point


def assert_same(members, terms, expected):
    parameters = [p for member in members for p in member.parameters() if p.requires_grad]
    total = sum(terms.values())
    torch.testing.assert_close(total, expected, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(
        torch.autograd.grad(total, parameters), torch.autograd.grad(expected, parameters), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("variant", ["cheap", "full"])
def test_trs(members, batch, variant):
    def smooth(images, labels):
        return mean(
            2 * (slope(m, x, y) / 128).square().sum() for m in members for x, y in zip(images, labels, strict=True)
        )

    probed, eps, total = batch.images, 0.2, 0
    if variant == "full":
        torch.manual_seed(2)
        half, velocity = batch.images[3:], torch.zeros(3, 1, 4, 4)
        start = (half + eps * torch.empty_like(half).uniform_(-1, 1)).clamp(0, 1)
        rough = climb(
            lambda x: smooth(x, batch.labels[3:]), start, half, eps, eps / 3, 6, lambda g: velocity.add_(g).sign()
        )
        probed = torch.cat([batch.images[:3], rough])
    similarity = mean(cosines(members, x, y).abs().mean() for x, y in zip(batch.images, batch.labels, strict=True))
    total = summed_loss(members, batch.images, batch.labels) + 3 * similarity + 1e5 * smooth(probed, batch.labels)
    torch.manual_seed(2)
    assert_same(
        members,
        trs.loss(members, batch, variant=variant, similarity=3, smoothness=1e5, first_eps=0.1, last_eps=0.3),
        total,
    )


def test_gal(members, batch):
    alignment = mean(cosines(members, x, y).exp().sum().log() for x, y in zip(batch.images, batch.labels, strict=True))
    published = summed_loss(members, batch.images, batch.labels) / 3 + 0.5 * alignment
    assert_same(members, gal.loss(members, batch, noise=0), 3 * published)


def test_adp(members, batch):
    def regulariser(image, label):
        probabilities = torch.stack([member(image[None])[0].softmax(0) for member in members]).double()
        rows = F.normalize(probabilities[:, torch.arange(5) != label])
        entropy = -(probabilities.mean(0) * probabilities.mean(0).log()).sum()
        return (2 * entropy + 0.5 * torch.logdet(rows @ rows.T + 1e-6 * torch.eye(3))).float()

    expected = summed_loss(members, batch.images, batch.labels) - mean(map(regulariser, batch.images, batch.labels))
    assert_same(members, adp.loss(members, batch), expected)


def test_adversarial_training_linf(members, batch):
    torch.manual_seed(2)
    expected = summed_loss(members, batch.images, batch.labels) / 2
    for member in members:
        start = (batch.images + 0.1 * torch.empty_like(batch.images).uniform_(-1, 1)).clamp(0, 1)
        attacked = climb(lambda x, m=member: summed_loss([m], x, batch.labels), start, batch.images, 0.1, 0.025, 10)
        expected += summed_loss([member], attacked, batch.labels) / 2
    torch.manual_seed(2)
    assert_same(members, adv.loss(members, batch, eps=0.1), expected)


def test_adversarial_training_l2_reaches_a_linear_models_worst_case(batch):
    member, labels = nn.Sequential(nn.Flatten(), nn.Linear(16, 2)), batch.labels % 2
    images, weight = 0.25 + batch.images / 2, member[1].weight.detach()
    worst = images + 0.2 * F.normalize(weight[1 - labels] - weight[labels]).view_as(images)
    terms = adv.loss([member], Batch(images, labels, 0, 1, 0, None), norm="l2", eps=0.2, steps=7, clean=0)
    assert_same([member], terms, summed_loss([member], worst, labels))


@pytest.mark.parametrize("epoch", range(4))
def test_dverge(members, batch, epoch, monkeypatch):
    batch, donors, taps = Batch(batch.images, batch.labels, epoch, 4, 0, batch.another), batch.another()[0], []
    distil = dverge.distil
    monkeypatch.setattr(dverge, "distil", lambda *arguments: taps.append(arguments[3]) or distil(*arguments))
    terms, distilled = dverge.loss(members, batch), []
    assert len(set(taps)) == 1
    for member in members:
        features, velocity = member[:2] if taps[0] == 0 else member, torch.zeros_like(donors)
        distilled.append(
            climb(
                lambda x, f=features: -F.mse_loss(f(x), f(donors)),
                *(batch.images, batch.images, 0.07, 0.007, 10),
                lambda g, v=velocity: v.add_(g / g.abs().sum((1, 2, 3), keepdim=True)).sign(),
            )
        )
    expected = sum(
        summed_loss([m], x, batch.labels) for i, m in enumerate(members) for j, x in enumerate(distilled) if i != j
    )
    assert_same(members, terms, expected)
    assert set(dverge.loss(members, batch, adversarial_eps=0.1)) == {"distilled", "adversarial"}


@pytest.mark.parametrize(("arch", "taps"), [("resnet20", 20), ("resnet18-narrow", 18)])
def test_dverge_taps(arch, taps):
    assert dverge.tap_count(ARCHS[arch](Style(batch_norm=True)), torch.rand(2, 3, 32, 32)) == taps


def test_ensemble_adversarial_training(members, batch):
    member, sources = members[0], [members[1]] * 2 + [members[2]] * 2 + [members[0]] * 2
    attacked = [
        (x + 0.1 * slope(s, x, y).sign()).clamp(0, 1).detach()
        for s, x, y in zip(sources, batch.images, batch.labels, strict=True)
    ]
    expected = (summed_loss([member], batch.images, batch.labels) + summed_loss([member], attacked, batch.labels)) / 2
    with_parents = Batch(batch.images, batch.labels, 0, 1, 0, None, members[1:])
    assert_same([member], ensemble_adv.loss([member], with_parents, eps=0.1), expected)


@pytest.mark.parametrize(
    ("loss", "term"), [(trs.loss, "similarity"), (trs.loss, "smoothness"), (gal.loss, "alignment")]
)
@pytest.mark.parametrize("batch_norm", [False, True])
def test_second_order_terms_survive_mixed_precision(digits, loss, term, batch_norm):
    torch.manual_seed(0)
    model, batch = build(recipe(batch_norm=batch_norm)), Batch(digits[0][:32], digits[1][:32], 0, 1, 0, None)
    gradients = []
    for mixed in (False, True):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed), SecondOrder() if mixed else nullcontext():
            value = loss(list(model.members), batch)[term]
        parts = torch.autograd.grad(value, list(model.parameters()), materialize_grads=True)
        gradients.append(torch.cat([part.flatten() for part in parts]))
    assert F.cosine_similarity(*gradients, dim=0, eps=1e-30) > (0.9 if batch_norm else 0.95)
    assert gradients[1].norm() / gradients[0].norm() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("arch", ["smallnet", "resnet50-mini", "dla-mini"])
@pytest.mark.parametrize(("variant", "side"), [("cheap", 16), ("full", 11)])
def test_our_second_derivatives_equal_torchs(arch, variant, side):
    found = []
    for mode in (nullcontext(), SecondOrder()):
        torch.manual_seed(0)
        networks = nn.ModuleList(ARCHS[arch](Style(batch_norm=True)) for _ in range(2)).double()
        for parameter in networks.parameters():
            parameter.data += 0.5 * torch.randn_like(parameter) * (parameter.ndim == 1)
        batch = Batch(torch.rand(COUNT, 3, side, side).double(), torch.arange(COUNT), 0, 1, 0, None)
        with mode:
            terms = trs.loss(list(networks), batch, variant=variant, smoothness=1e3)
        gradients = torch.autograd.grad(sum(terms.values()), list(networks.parameters()))
        found.append((terms, gradients, networks.state_dict()))
    torch.testing.assert_close(*found)


def test_fresh_composite_equals_its_robust_backbone(digits):
    wanted = recipe(method="composite", members=2, batch_norm=True)
    parents = [build(parent).eval() for parent in wanted.parents]
    expected = parents[0].members[0](digits[0])
    for member in composite.build(wanted, parents).train().members:
        torch.testing.assert_close(member(digits[0]), expected)
