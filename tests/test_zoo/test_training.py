import os

import pytest
import torch
from helpers import CPU, assert_resuming_changes_nothing, recipe, trained

import attacks
import bench
import zoo
from attacks import InputError
from bench.jobs.graph import Graph
from bench.jobs.training import Train
from zoo import checkpoints
from zoo.archs.catalog import ARCHS
from zoo.archs.parts import Style
from zoo.data import datasets
from zoo.data.augment import TrainingSet
from zoo.methods.catalog import OBJECTIVES, build
from zoo.methods.interface import input_gradients, pair_cosines
from zoo.training.step import Step
from zoo.training.trainer import DivergedError, learning_rate, train

SHORT = {"epochs": 2, "epoch_steps": 2}


@pytest.mark.parametrize(
    ("arch", "with_norm", "without"),
    [
        ("resnet18", 11_173_834, 11_164_362),
        ("resnet18-plain", 11_173_962, 11_164_362),
        ("resnet34", 21_281_994, 21_265_098),
        ("resnet50", 23_520_714, 23_467_722),
        ("dla", 16_291_354, 16_273_594),
        ("resnet20", 272_474, 270_906),
    ],
)
def test_parameter_counts(arch, with_norm, without):
    with torch.device("meta"):
        models = [ARCHS[arch](Style(batch_norm=norm)) for norm in (True, False)]
        assert models[0](torch.empty(2, 3, 32, 32)).shape == (2, 10)
    assert [sum(p.numel() for p in model.parameters()) for model in models] == [with_norm, without]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "lotos", "batch_norm": True, "augment": True, "k": 2},
        {"method": "adv+lotos", "optimiser": "sgd", "clip_rule": "released", "vectors": "random"},
    ],
)
def test_resumed_training_equals_an_uninterrupted_one(settings, tmp_path, monkeypatch):
    assert_resuming_changes_nothing(recipe(epochs=4, epoch_steps=3, **settings), CPU, tmp_path, monkeypatch)


def test_papers_schedule():
    schedule = recipe(epochs=121, lr=0.1, decay="every-40").schedule
    assert [learning_rate(schedule, 10 * epoch, 10) for epoch in (0, 39, 40, 80, 120)] == pytest.approx(
        [0.1, 0.1, 0.01, 1e-3, 1e-4]
    )


@pytest.mark.parametrize(
    ("optimiser", "lr", "epochs"), [("sgd", 1e6, 8), ("sgd", 3, 8), ("sgd", 3, 2), ("adam", 1000, 1)]
)
def test_a_diverged_run_is_not_stored(optimiser, lr, epochs, empty_cache):
    wanted = recipe(optimiser=optimiser, lr=lr, epochs=epochs, members=1)
    with pytest.raises(DivergedError, match="lower lr"):
        train(wanted, CPU)
    assert not checkpoints.is_trained(wanted)
    assert not list(checkpoints.stored())


@pytest.mark.parametrize("method", ["orig", "trs", "dverge", "adv", "adp", "gal"])
@pytest.mark.parametrize("modifier", ["+c1", "+lotos"])
def test_every_method_composes(method, modifier):
    wanted = recipe(method=method + modifier, members=2, **SHORT)
    model = trained(wanted)
    last = checkpoints.locate(wanted.key)[1].log[-1]
    assert len(model.members) == len(last.accuracy) == 2
    assert ("lotos" in last.losses) == (modifier == "+lotos")
    assert max(max(norms) for norms in last.norms.values()) <= 1.001
    assert last.cross_lengths.keys() == last.norms.keys()


@pytest.mark.parametrize("method", [m for m in OBJECTIVES if m not in ("robust", "meta-composite")] + ["trs+lotos"])
def test_steps_read_nothing_back(method):
    """The meta device holds no values, and refuses tensors from any other device."""
    wanted = recipe(method=method, members=2, batch_norm=True, augment=True, k=2, optimiser="sgd")
    data = TrainingSet(datasets.load(wanted.data, "train"), wanted.data, True, torch.device("meta"))
    step = Step(wanted, build(wanted), [build(parent) for parent in wanted.parents], data)
    step.optimiser.step = lambda: None  # the fused optimiser has no meta kernel
    step()
    assert step.totals
    assert all(total.is_meta for total in step.totals.values())


def alignment(model, digits):
    return pair_cosines(input_gradients(list(model.members), *digits)[1]).detach()


def test_trs_and_gal_lower_gradient_alignment(ensemble, digits):
    plain = alignment(ensemble, digits)
    assert alignment(trained(recipe(method="trs", epochs=8)), digits).abs().mean() < plain.abs().mean() / 2
    assert alignment(trained(recipe(method="gal", epochs=8)), digits).mean() < plain.mean() - 0.2


def test_dverge_starts_from_orig_and_lowers_transfer(ensemble, digits):
    wanted = recipe(method="dverge", epochs=8)
    assert wanted.parents == (recipe(epochs=8),)
    before, after = (bench.evaluate(model, *digits, "fgsm", eps=0.1) for model in (ensemble, trained(wanted)))
    assert after.clean_correct > 450
    assert after.transfer.t_rate < before.transfer.t_rate - 0.1


@pytest.mark.parametrize(
    ("method", "norm", "eps", "gain"),
    [("adv", "linf", 0.1, 0.1), ("robust", "l2", 0.5, 0.1), ("ensemble-adv", "linf", 0.1, 0.05)],
)
def test_adversarial_training_raises_robust_accuracy(ensemble, digits, method, norm, eps, gain):
    models = ensemble.members[0], trained(recipe(method=method, members=1, epochs=8))
    plain, robust = (bench.evaluate(model, *digits, norm=norm, eps=eps).robust_accuracy for model in models)
    assert robust > plain + gain


def test_attack_on_a_composite_goes_through_both_frozen_backbones(digits):
    wanted = recipe(method="composite", members=1, batch_norm=True, epochs=2)
    (member,), images = trained(wanted).members, digits[0][:32]
    for backbone, parent in zip((member.robust, member.weak), wanted.parents, strict=True):
        original = trained(parent).members[0].state_dict()
        assert all(torch.equal(tensor, original[name]) for name, tensor in backbone.features.state_dict().items())

    def gradient():
        return attacks.Victim(member, images).measure(images, lambda out, _: out.scores[:, 0], gradient=True).gradient

    both = gradient()
    for backbone in (member.robust, member.weak):
        with backbone.register_forward_hook(lambda module, given, output: output.detach()):
            assert 0 < (gradient() - both).norm() != both.norm()


def test_members_and_backbones_are_shared_jobs(empty_cache):
    def trainings(*recipes):
        return sum(job.recipe.schedule is not None for job in Graph.of(map(Train, recipes), None).pending.values())

    assert trainings(*(recipe(method="robust", members=count) for count in (1, 2, 4, 8, 12, 16))) == 16
    assert trainings(recipe(method="composite", members=1), recipe(method="meta-composite", members=2)) == 6


def test_weighted_members(digits):
    model = trained(recipe(method="robust", members=2, **SHORT, **{"robust.weights": "3:1"}))
    first, second = (member(digits[0]).softmax(1) for member in model.members)
    torch.testing.assert_close(model(digits[0]).exp(), 0.75 * first + 0.25 * second)
    with pytest.raises(InputError, match="as many positive weights"):
        recipe(method="robust", members=3, **{"robust.weights": "3:1"})


def test_truncated_checkpoint_is_trained_again(empty_cache):
    wanted = recipe(**SHORT)
    before = trained(wanted).state_dict()
    os.truncate(path := checkpoints.path_of(wanted), 5000)
    with pytest.raises(InputError, match="not a whole checkpoint"):
        zoo.load(path)
    torch.testing.assert_close(trained(wanted).state_dict(), before, rtol=0, atol=0)
