"""On a GPU: results agree with the CPU's, and repeat exactly. Skipped without one."""

import pytest
import torch
from helpers import (
    CPU,
    THREATS,
    assert_resuming_changes_nothing,
    distance_to_boundary,
    explicit_matrix,
    linear_problem,
    recipe,
)

import attacks
import bench
from attacks.hardware import seeded
from bench.plan import files
from bench.plan.settings import Layers
from zoo.data import datasets
from zoo.methods.catalog import build
from zoo.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda", 0)


def trainer(wanted, device):
    with seeded(0):
        parents = [build(parent) for parent in wanted.parents]
    return Trainer(wanted, datasets.load(wanted.data, "train"), parents, device)


@pytest.mark.parametrize("norm", THREATS)
def test_attacks_reach_the_closed_form(norm):
    model, images, labels = linear_problem()
    needed = distance_to_boundary(model, images, labels, norm) / THREATS[norm].eps
    names = "fgsm,pgd,mi-fgsm,apgd,mora,cascade" + ",cw" * (norm == "l2")
    for result in bench.evaluate(
        model, images, labels, names, norm, THREATS[norm].eps, options={"mora.steps": 30}, device=GPU
    ).results:
        assert not result.survivors[needed < 0.99].any(), result.attack
        assert result.survivors[needed > 1.001].all(), result.attack


def test_verdicts_agree_with_the_cpu(nets, cifar):
    images, labels = cifar.on(GPU)
    assert (attacks.Victim(nets.load_adv_trained(), images).predict(images) == labels).sum() == 8402
    first, second = (bench.evaluate(nets.load_adv_trained(), images[:200], labels[:200], eps="8/255") for _ in range(2))
    assert 60 <= first.results[0].robust <= 62
    assert first.results[0].backward_passes == second.results[0].backward_passes


@pytest.mark.parametrize(
    "method", ["lotos", "trs+lotos", "dverge+c1", "adv", "adp", "gal", "ensemble-adv", "composite"]
)
def test_captured_step_equals_the_plain_one(method):
    wanted, states = recipe(method=method, batch_norm=True, augment=True, k=2, epochs=2, epoch_steps=3), []
    for captures in (True, False):
        run = trainer(wanted, GPU)
        run.captures = captures
        log = [run.run_epoch(epoch) for epoch in range(2)]
        states.append((run.step.state(), log[-1].losses))
    torch.testing.assert_close(*states, rtol=1e-4, atol=1e-5)


def test_training_agrees_with_the_cpu_and_keeps_the_bound():
    wanted = recipe(method="lotos", epochs=6)
    runs = [trainer(wanted, device) for device in (CPU, GPU)]
    on_cpu, on_gpu = ([run.run_epoch(epoch) for epoch in range(6)][-1] for run in runs)
    assert on_gpu.accuracy == pytest.approx(on_cpu.accuracy, abs=0.03)
    assert on_gpu.losses["cross_entropy"] == pytest.approx(on_cpu.losses["cross_entropy"], rel=0.25)
    for member in runs[1].step.model.cpu().members:
        assert torch.linalg.matrix_norm(explicit_matrix(member.net.body[0], (16, 8, 8)), 2) <= 1.02


def test_resumed_training_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    wanted = recipe(method="lotos", optimiser="sgd", augment=True, epochs=4, epoch_steps=5)
    assert_resuming_changes_nothing(wanted, GPU, tmp_path, monkeypatch)


def test_speed_figures(cifar):
    """Printed, never asserted. The models learn, so the timings are of real work."""
    images, model = datasets.load(datasets.describe("cifar10"), "train"), None
    for method in ("lotos", "orig"):
        run = Trainer(Layers(files.profile("fast"), {}, {"method": method, "epochs": 3}).recipe(), images, [], GPU)
        log = [run.run_epoch(epoch) for epoch in range(3)]
        print(f"\n{method}, 3 x ResNet-18: {log[0].seconds:.2f} s an epoch, {log[1].seconds:.2f} s if stored")
        assert min(log[-1].accuracy) > 0.4
        model = run.step.model.members[0]
    for eps in ("8/255", "1/255"):
        (result,) = bench.evaluate(model, cifar.pixels, cifar.labels, eps=eps).results
        print(f"cascade, ResNet-18, 10,000 images, {eps}: {result.seconds:.1f} s, {result.robust} survive")
