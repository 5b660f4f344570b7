"""Operator norms, clipping and the LOTOS penalty against explicit matrices."""

import copy
from itertools import permutations

import pytest
import torch
from helpers import CPU, explicit_matrix, recipe, trained
from torch import nn

from attacks.models.anatomy import conv_norm_pairs, trace
from zoo import checkpoints
from zoo.data import datasets
from zoo.methods.catalog import build
from zoo.spectral import clipping
from zoo.spectral.control import SpectralControl
from zoo.spectral.layers import find_roles
from zoo.spectral.operators import Stack, length
from zoo.training.trainer import Trainer

LAYERS = {
    "padded": lambda: nn.Conv2d(4, 6, 3, padding=1),
    "strided": lambda: nn.Conv2d(4, 6, 3, stride=2, padding=1),
    "unpadded": lambda: nn.Conv2d(4, 6, (3, 2)),
    "projection": lambda: nn.Conv2d(4, 6, 1, stride=2),
    "dilated": lambda: nn.Conv2d(4, 6, 3, dilation=2, padding="same"),
    "grouped": lambda: nn.Conv2d(4, 6, 3, padding=1, groups=2),
    "circular": lambda: nn.Conv2d(4, 6, 3, padding=1, padding_mode="circular"),
    "reflected": lambda: nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"),
    "dense": lambda: nn.Sequential(nn.Flatten(), nn.Linear(4 * 7 * 6, 5)),
}
SHAPE = (4, 7, 6)


def stack_of(members):
    return Stack(find_roles([nn.Sequential(member) for member in members], torch.zeros(1, *SHAPE), False))


def singular_values(layer, shape=SHAPE):
    return torch.linalg.svdvals(explicit_matrix(layer, shape))


@pytest.mark.parametrize("kind", LAYERS)
def test_norms_equal_those_of_the_explicit_matrix(kind):
    torch.manual_seed(0)
    members = [LAYERS[kind]() for _ in range(2)]
    exact = torch.stack([singular_values(member) for member in members])
    stack = stack_of(members)
    torch.testing.assert_close(stack.norms()[0], exact[:, 0], rtol=1e-3, atol=0)
    top_three = length(stack.respond(stack.patches(stack.refine(stack.random_vectors(3), 1000))))[0]
    torch.testing.assert_close(top_three, exact[:, :3], rtol=5e-3, atol=0)


def test_deflating_a_dense_layer_moves_only_its_top_singular_value():
    torch.manual_seed(0)
    stack, before = stack_of([layer := LAYERS["dense"]()]), singular_values(layer)
    patches, bound = stack.patches(stack.refine(stack.random_vectors(1), 2000)), float(before[:2].mean())
    clipping.deflation(stack, patches, stack.respond(patches), None, bound)()
    torch.testing.assert_close(
        singular_values(layer), torch.cat([torch.tensor([bound]), before[1:]]), atol=1e-4, rtol=0
    )


def test_a_pair_is_deflated_through_its_kernel_and_its_scale():
    """Channel 0 is 3 x 2 times its input. Either change alone would bring that to 3, so together they give 1.5."""
    pair = nn.Sequential(nn.Conv2d(2, 2, 1, bias=False), nn.BatchNorm2d(2, eps=1e-12)).eval()
    pair[0].weight.data, pair[1].weight.data = torch.tensor([[3.0, 0], [0, 1]]).view(2, 2, 1, 1), torch.tensor([2.0, 1])
    stack = Stack(find_roles([pair], torch.zeros(1, 2, 1, 1), True))
    patches = stack.patches(stack.refine(stack.random_vectors(1), 50, stack.gains()))
    clipping.deflation(stack, patches, stack.respond(patches), stack.gains(), 3)()
    torch.testing.assert_close(pair[0].weight.flatten(), torch.tensor([1.5, 0, 0, 1]))
    torch.testing.assert_close(pair[1].weight.data, torch.ones(2))


@pytest.mark.parametrize("paired", [False, True])
def test_rescaling_a_convolution_leaves_its_batch_norm_giving_what_it_gave(paired):
    torch.manual_seed(0)
    pair, images = nn.Sequential(LAYERS["padded"](), nn.BatchNorm2d(6, momentum=1)), torch.rand(8, *SHAPE)
    pair[0].weight.data *= 10
    pair[1].weight.data *= 0.01  # the pair as a whole is within the bound
    pair(images)
    before = pair.eval()(images)
    with torch.no_grad():
        clipping.enforce(Stack(find_roles([pair], images, paired)), 1)
    assert singular_values(pair[0])[0] == pytest.approx(1, abs=2e-3)
    torch.testing.assert_close(pair(images), before, atol=1e-4, rtol=0)


def test_layers_below_the_bound_and_biases_are_untouched():
    small, large = LAYERS["padded"](), LAYERS["padded"]()
    small.weight.data *= 0.1
    large.weight.data *= 10
    before = copy.deepcopy([small, large])
    clipping.enforce(stack_of([small, large]), 1)
    assert torch.equal(small.weight, before[0].weight)
    assert torch.equal(large.bias, before[1].bias)
    assert singular_values(large)[0] == pytest.approx(1, abs=2e-3)


def test_released_rule_takes_one_soft_step_and_pulls_small_layers_up():
    torch.manual_seed(0)
    members = [LAYERS["padded"](), LAYERS["padded"]()]
    members[0].weight.data *= 0.3
    members[1].weight.data *= 3
    stack, references = stack_of(members), copy.deepcopy(members)
    vectors = stack.refine(stack.random_vectors(1), 3000)
    for reference, vector in zip(references, vectors[0, :, 0], strict=True):
        response = nn.functional.conv2d(vector.T.reshape(1, *SHAPE), reference.weight, padding=1)
        ((response - (response / response.norm()).detach()).square().sum() / SHAPE[2]).backward()
    clipping.released_event(stack, vectors, 1, 1)
    for member, reference in zip(members, references, strict=True):
        torch.testing.assert_close(member.weight, reference.weight - 0.35 * reference.weight.grad, atol=1e-4, rtol=0)
    assert singular_values(members[0])[0] > singular_values(references[0])[0]


def operators(member, paired):
    """Each conv or dense layer, with its batch norm if `paired`, and the shape of its input."""
    calls = trace(member.eval(), torch.zeros(1, 1, 8, 8))
    pairs = conv_norm_pairs(calls) if paired else {}
    for call in calls:
        if isinstance(call.module, nn.Conv2d | nn.Linear):
            names = [call.name, pairs[call.name]] if call.name in pairs else [call.name]
            yield nn.Sequential(*map(member.get_submodule, names)), call.input.shape[1:]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "lotos"},
        {"method": "c0.8", "members": 1, "arch": "resnet18-narrow", "lr": 0.01},
        {"method": "c1", "members": 1, "batch_norm": True},
    ],
)
def test_every_saved_model_keeps_the_bound(settings):
    wanted = recipe(epochs=4, **settings)
    trained(wanted)
    for epoch in wanted.snapshots:
        for member in checkpoints.load(checkpoints.path_of(wanted, epoch)).members:
            for paired in {False, wanted.network.batch_norm}:
                norms = [singular_values(*operator)[0] for operator in operators(member, paired)]
                assert 0.9 * wanted.clipping.bound < max(norms) <= 1.02 * wanted.clipping.bound


def test_a_snapshot_is_near_the_bound_before_it_is_rescaled(monkeypatch):
    """So it is the model that was trained. Other epochs log how far the norms have drifted."""
    wanted = recipe(method="c1", members=1, arch="smallnet", epochs=6, epoch_steps=160, lr=0.015, decay="every-40")
    trainer = Trainer(wanted, datasets.load(wanted.data, "train"), [], CPU)
    monkeypatch.setattr(clipping, "enforce", lambda stack, bound: stack.norms())
    first, _, snapshot = (max(map(max, trainer.run_epoch(epoch).norms.values())) for epoch in range(3))
    assert wanted.snapshots[0] == 3
    assert snapshot < 1.4 < 2 < first


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"k": 3, "layers": "all"},
        {"layers": "first", "vectors": "random"},
        {"batch_norm": True},
        {"arch": "tinynet+resnet18-narrow"},
    ],
)
def test_penalty_and_its_gradient_equal_equation_4(settings):
    torch.manual_seed(0)
    wanted = recipe(method="lotos", mal=0.2, **{"lambda": 2}, **settings)
    members, k = list(build(wanted).eval().members), wanted.lotos.k
    control = SpectralControl(members, torch.zeros(1, 1, 8, 8), wanted)
    control.begin()
    terms = []
    for tracked in (tracked for tracked in control.tracked if tracked.term_weights is not None):
        vectors = (tracked.vectors if tracked.fixed_vectors is None else tracked.fixed_vectors).clone()
        for role, owned in zip(tracked.stack.roles, vectors, strict=True):
            term = 0
            for own, other in permutations(range(len(members)), 2):
                layer = nn.Sequential(*filter(None, [role[own].module, role[own].norm]))
                probes = owned[other].mT.reshape(k, -1, *role[own].size)
                lengths = (layer(probes) - layer(0 * probes)).flatten(1).norm(dim=1)
                weights = 1 - 0.01 * torch.arange(k)
                term = term + (weights / weights.sum() * (lengths - 0.2).relu()).sum()
            terms.append(term)
    assert len(terms) == {"conv": 1 if "arch" in settings else 4, "all": 5, "first": 1}[wanted.lotos.layers]
    count = len(members)
    expected = count * 2 / (len(terms) * count * (count - 1)) * sum(terms)
    corrections = control.corrections(control.gains())
    assert sum(corrections.penalties).item() == pytest.approx(expected.item(), rel=1e-2)
    for ours, theirs in zip(corrections.gradients, torch.autograd.grad(expected, corrections.parameters), strict=True):
        assert (ours - theirs).norm() <= 0.02 * theirs.norm() + 1e-7


@pytest.mark.parametrize(("mal", "expected"), [(0.3, 2 * 0.7), (1.01, 0)])
def test_identical_layers_cost_twice_their_norm_less_mal(mal, expected):
    wanted = recipe(method="lotos", members=2, layers="first", mal=mal, **{"lambda": 1})
    member = build(wanted).eval().members[0]
    control = SpectralControl([member, copy.deepcopy(member)], torch.zeros(1, 1, 8, 8), wanted)
    control.begin()
    assert sum(control.corrections(control.gains()).penalties).item() == pytest.approx(expected, abs=0.03)
