"""Awkward models and inputs give the plain case's number, with no option set."""

import copy
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import CPU, distance_to_boundary, linear_problem
from torch import nn

import attacks
import bench
from attacks import InputError, Victim
from attacks.hardware import has_fast_bfloat16

EPS = 0.02


class Around(nn.Module):
    def __init__(self, inner, before=lambda x: x, after=lambda z: z):
        super().__init__()
        self.inner, self.before, self.after = inner, before, after

    def forward(self, images):
        return self.after(self.inner(self.before(images)))


class Parameterless(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.numbers = [parameter.tolist() for parameter in inner.parameters()]

    def forward(self, images):
        return nn.functional.linear(images.flatten(1), *map(torch.tensor, self.numbers))


class WithoutGradients(Around):
    @torch.no_grad()
    def forward(self, images):
        return self.inner(images)


class Sealed(Parameterless):
    def forward(self, images):
        return super().forward(torch.from_numpy(images.numpy()))


def scaled(model, factor):
    model = copy.deepcopy(model)
    for parameter in model.parameters():
        parameter.data *= factor
    return model


DISGUISES = {
    "train mode": lambda m: nn.Sequential(nn.Dropout(0.5), m).train(),
    "softmax": lambda m: nn.Sequential(m, nn.Softmax(1)),
    "log-softmax": lambda m: nn.Sequential(m, nn.LogSoftmax(1)),
    "logits x 1000": lambda m: scaled(m, 1000),
    "saturated softmax": lambda m: Around(m, after=lambda z: (1e6 * z).softmax(1)),
    "one-hot": lambda m: Around(m, after=lambda z: nn.functional.one_hot(z.argmax(1), z.shape[1])),
    "double": lambda m: copy.deepcopy(m).double(),
    "no parameters": Parameterless,
    ".logits": lambda m: Around(m, after=lambda z: SimpleNamespace(logits=z)),
    "in-place input": lambda m: Around(m, before=lambda x: x.sub_(0.5).add_(0.5)),
    "NaN gradient": lambda m: Around(m, before=lambda x: x + (x - x).sqrt()),
    "detached": lambda m: Around(m, before=lambda x: x.detach()),
    "through NumPy": lambda m: Around(m, before=lambda x: torch.from_numpy(x.numpy())),
    "no_grad": WithoutGradients,
    "DataParallel": nn.DataParallel,
    "plain function": lambda m: lambda x: m(x),
    "sealed": Sealed,
}


def truth(model, images, labels, eps=EPS):
    return (distance_to_boundary(model, images, labels, "linf") > eps).tolist()


@pytest.mark.parametrize("attack", ["cascade", "pgd"])
@pytest.mark.parametrize("disguise", DISGUISES)
def test_disguised_model(disguise, attack):
    model, images, labels = linear_problem(2, count=24)
    summary = bench.evaluate(DISGUISES[disguise](model), images, labels, attack, eps=EPS)
    assert summary.clean_correct == 24
    assert summary.results[0].survivors.tolist() == truth(model, images, labels)


def test_half_weights():
    model, images, labels = linear_problem()
    half = copy.deepcopy(model).half()
    expected = truth(copy.deepcopy(half).float(), images, labels)
    assert bench.evaluate(half, images, labels, eps=EPS).results[0].survivors.tolist() == expected
    assert half[1].weight.dtype == torch.float16


@pytest.mark.parametrize(
    ("classes", "shape", "count"), [(3, (1, 5, 5), 30), (1000, (3, 4, 4), 30), (4, (3, 6, 9), 1), (2, (3, 224, 224), 4)]
)
def test_classes_and_shapes(classes, shape, count):
    model, images, labels = linear_problem(classes, count, shape)
    eps = 1.1 * float(distance_to_boundary(model, images, labels, "linf").median())
    assert bench.evaluate(model, images, labels, eps=eps).results[0].survivors.tolist() == truth(
        model, images, labels, eps
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x.numpy(),
        lambda x: x.permute(0, 2, 3, 1).numpy(),
        lambda x: x.double() / 255,
        lambda x: (x / 255).permute(0, 2, 3, 1),
    ],
)
def test_image_forms(form):
    model, images, _ = linear_problem(shape=(3, 5, 6))
    levels = (images * 255).to(torch.uint8)
    labels = model(levels / 255).argmax(1)
    summary = bench.evaluate(model, form(levels), labels[:, None].numpy(), eps="5/255")
    assert summary.results[0].survivors.tolist() == truth(model, levels / 255, labels, 5 / 255)


def test_nothing_correct_and_eps_zero():
    model, images, labels = linear_problem()
    wrong = bench.evaluate(model, images, 1 - labels, "cascade,autoattack", eps=EPS)
    assert (wrong.clean_correct, wrong.robust_accuracy, wrong.results[0].interval[0]) == (0, 0, 0)
    assert "no better than guessing" in " ".join(wrong.warnings)
    assert bench.evaluate(model, images, labels, eps=0).robust_accuracy == 1


class Awkward(nn.Module):
    def __init__(self, trouble):
        super().__init__()
        self.trouble, self.conv, self.norm = trouble, nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32)
        self.head = nn.Linear(32 * 32 * 32, 4)
        self.norm.running_var.uniform_(0.2, 0.5)

    def forward(self, images):
        raw = self.conv(images)
        if self.trouble == "bfloat16" and raw.dtype != torch.float32:
            raise RuntimeError("not implemented for BFloat16")
        features = (self.norm(raw) + raw if self.trouble == "fold" else self.norm(raw)).relu()
        return self.head(features.view(len(images), -1) if self.trouble == "view" else features.flatten(1))


@pytest.mark.parametrize("trouble", ["none", "view", "bfloat16", "fold"])
def test_only_the_speed_ups_that_work_are_used(trouble):
    torch.manual_seed(0)
    model, images = Awkward(trouble).eval(), torch.rand(16, 3, 32, 32)
    tuning = Victim(model, images).copies.fast.tuning
    assert (tuning.channels_last, tuning.folded) == (trouble != "view", trouble != "fold")
    assert tuning.bfloat16 == (trouble != "bfloat16" and has_fast_bfloat16(CPU))
    assert bench.evaluate(model, images, model(images).argmax(1), eps=8 / 255).robust_accuracy == 0


def test_model_and_random_state_are_left_as_found():
    model, images = Awkward("none").train(), torch.rand(4, 3, 32, 32)
    weights = copy.deepcopy(model.state_dict())
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1]  # noqa: NPY002
    with torch.inference_mode():
        bench.evaluate(model, images, torch.arange(4), "cascade,apgd", eps=0.1)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert all(module.training for module in model.modules())
    assert all(p.requires_grad and p.grad is None and p.is_contiguous() for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]
    assert (np.random.get_state()[1] == states[2]).all()  # noqa: NPY002


def test_randomised_model_is_judged_by_its_usual_answer():
    model, images, labels = linear_problem(count=40)
    needed = distance_to_boundary(model, images, labels, "linf") / EPS
    summary = bench.evaluate(
        Around(model, before=lambda x: x + 0.02 * torch.randn_like(x)), images, labels, "pgd", eps=EPS
    )
    survivors = torch.tensor(summary.results[0].survivors)
    # One draw would often break an image at 1.1 to 1.3, and often spare one at 0.7 to 0.9.
    assert survivors[needed > 1.1].all()
    assert not survivors[needed < 0.9].any()
    assert "randomised" in summary.warnings[0]


def test_stand_in_searches_and_the_model_decides():
    model, images, labels = linear_problem()
    summary = bench.evaluate(Sealed(model), images, labels, "pgd", eps=EPS, stand_in=scaled(model, 2))
    assert summary.results[0].survivors.tolist() == truth(model, images, labels)
    assert summary.results[0].forward_passes < 200 * len(images)
    with pytest.raises(InputError, match="give it its weights"):
        bench.evaluate(model, images, labels, "pgd", eps=EPS, stand_in=scaled(model, -1))


def test_libraries_too_let_the_model_decide():
    model, images, labels = linear_problem(count=16)
    biased = copy.deepcopy(model)
    biased[1].bias.data[0] += 0.5  # the same gradients, and another boundary
    summary = bench.evaluate(model, images, labels, "autoattack", eps=EPS, stand_in=biased)
    assert summary.results[0].survivors.tolist() == truth(model, images, labels)


class TwoHeads(nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.trunk, self.heads = nn.Linear(48, 49), nn.ModuleList([nn.Linear(49, 2), nn.Linear(49, 2)])
        self.trunk.weight.data, self.trunk.bias.data = torch.eye(49, 48), torch.zeros(49)
        for head, layer in zip(self.heads, (first, second), strict=True):
            head.weight.data, head.bias.data = nn.functional.pad(layer.weight.data, (0, 1)), layer.bias.data

    def forward(self, images):
        return sum(head(self.trunk(images.flatten(1))).softmax(1) for head in self.heads) / 2


def test_one_of_several_heads_is_not_taken_for_the_model():
    model, images, labels = linear_problem()
    decoy = copy.deepcopy(model[1])
    decoy.weight.data += 1e-2 * torch.linspace(-1, 1, 48) * torch.tensor([[1], [-1]])
    assert Victim(TwoHeads(model[1], decoy), images).anatomy.parts[0].head is None
    assert bench.evaluate(TwoHeads(model[1], model[1]), images, labels, eps=EPS).results[0].survivors.tolist() == truth(
        model, images, labels
    )


class Switching(nn.Module):
    def __init__(self, members):
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, images):
        return random.choice(self.members)(images)


def test_ensemble_that_picks_a_member_at_random():
    model, images, labels = linear_problem(count=16)
    summary = bench.evaluate(Switching([model, copy.deepcopy(model)]), images, labels, "fgsm", eps=EPS)
    assert summary.results[0].survivors.tolist() == truth(model, images, labels)
    assert "randomised" in summary.warnings[0]  # though its answers never vary


def test_a_closure_over_a_network_in_training_mode_is_refused_before_it_changes():
    network = Awkward("none").train()
    with pytest.raises(InputError, match=r"call \.eval\(\)"):
        bench.evaluate(lambda x: network(x), torch.rand(2, 3, 32, 32), [0, 1], eps=EPS)
    assert network.norm.num_batches_tracked == 0


def test_images_made_elsewhere_join_the_worst_case():
    model, images, labels = linear_problem()
    theirs = attacks.fgsm(model, images, labels, attacks.Linf(10 * EPS), transfer=True)  # far outside the ball
    summary = bench.evaluate(model, images, labels, "square", eps=EPS, options={"queries": 1}, adversarial=theirs)
    assert summary.worst_case[0].survivors.tolist() == truth(model, images, labels)
    assert summary.results[0].robust > summary.results[1].robust == summary.worst_case[0].robust


def test_curve_attacks_only_the_survivors_of_smaller_radii():
    model, images, labels = linear_problem()
    summary = bench.evaluate(model, images, labels, "fgsm", eps=[0.04, 0.01, 0.02, 0.03])
    counts = [sum(truth(model, images, labels, eps)) for eps in (0.01, 0.02, 0.03, 0.04)]
    assert [result.robust for result in summary.results] == counts
    assert summary.auc["fgsm"] == pytest.approx(np.mean(counts) / 64)
    assert summary.results[3].backward_passes == counts[2] + counts[3]  # one step, and a look at the survivors


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": lambda x: (x - 0.5) / 0.2}, "normalised already"),
        ({"images": lambda x: x * 255}, "divide them by 255"),
        ({"images": lambda x: x[:, :2]}, "fails on images of shape"),
        ({"eps": 8}, "did you mean 8/255"),
        ({"eps": -0.1}, "greater than or equal to 0"),
        ({"eps": float("nan")}, "finite"),
        ({"eps": None}, "no standard linf radius"),
        ({"labels": lambda y: y + 1}, "labels reach 2"),
        ({"labels": lambda y: y - 1}, "counted from 0"),
        ({"labels": lambda y: y[1:]}, "one class number each"),
        ({"attack": "cascad"}, "did you mean 'cascade'"),
        ({"attack": "cw", "norm": "linf"}, "works in l2"),
        ({"norm": "l3"}, "unknown norm"),
        ({"options": {"efort": 2}}, "did you mean 'effort'"),
        ({"options": {"effort": 0}}, "greater than 0"),
    ],
)
def test_refusals_name_the_cause(change, message):
    model, images, labels = linear_problem()
    given = {"images": images, "labels": labels, "eps": EPS}
    given |= {key: value(given[key]) if callable(value) else value for key, value in change.items()}
    with pytest.raises(InputError, match=message):
        bench.evaluate(model, **given)


class Optimising(Around):
    def forward(self, images):
        with torch.enable_grad():
            probe = images.detach().requires_grad_()
            (slope,) = torch.autograd.grad(self.inner(probe).sum(), probe)
        return self.inner(images + 1e-4 * slope)


@pytest.mark.parametrize(
    ("build", "failing"),
    [
        (lambda m: m, set()),
        (DISGUISES["softmax"], {"returns logits"}),
        (DISGUISES["detached"], {"gradients reach the image"}),
        (Optimising, {"does not optimise as it predicts"}),
        (lambda m: Around(m, before=lambda x: x - x.mean(0) + 0.5), {"independent of its batch"}),
        (
            lambda m: Around(m, before=lambda x: 2 * x.detach() - x),  # its gradient points backwards
            {"stronger than noise", "unbounded attack succeeds", "gradients beat random search"},
        ),
    ],
)
def test_each_sanity_check_fails_on_a_model_built_to_break_it(build, failing):
    model, images, labels = linear_problem()
    summary = bench.evaluate(
        build(model), images, labels, "pgd,square", eps=EPS, options={"queries": 300, "random_start": False}
    )
    failed = {check.name for check in summary.checks if not check.passed}
    assert failed >= failing
    assert bool(failed) == bool(failing) == bool(summary.warnings)
