"""Reference figures of CIFAR-10 models that other people trained."""

import json

import pytest
from helpers import CPU

import attacks
import bench
from bench.jobs.attack_plan import AttackPlan
from bench.jobs.job import Context
from bench.jobs.selection import Selection
from bench.jobs.subjects import UserModel
from bench.jobs.white_box import WhiteBox
from zoo.data import datasets


def selection(count):
    return Selection(datasets.describe("cifar10"), "test", 0, count)


@pytest.mark.parametrize(
    ("name", "correct"), [("akamaster", 9173), ("baseline", 9341), ("dverge", 9199), ("adv_trained", 8402)]
)
def test_clean_accuracy(nets, cifar, name, correct):
    images, labels = cifar.on(CPU)
    assert (attacks.Victim(getattr(nets, f"load_{name}")(), images).predict(images) == labels).sum() == correct


def test_raw_checkpoint_with_mean_and_std(nets, cifar, cli):
    result = cli(
        *("eval", f"{nets.__file__}:akamaster_resnet", "--weights", nets.HERE / "resnet20-12fca82f.th", "--json"),
        *("--mean", ".485,.456,.406", "--std", ".229,.224,.225", "--dataset", "CIFAR-10", "--images", 200),
    )
    summary = json.loads(result.out)
    assert (summary["clean_correct"], summary["results"][0]["robust"]) == (182, 0)


def test_cascade_reaches_autoattacks_figure_and_pgd_its_own(nets, cifar):
    cascade, pgd = bench.evaluate(nets.load_adv_trained(), *cifar[:200].on(CPU), "cascade,pgd", eps="8/255").results
    assert cascade.robust <= 62
    assert cascade.forward_passes < 499_509 / 25
    assert 65 <= pgd.robust <= 68


def test_dverge_ensemble(nets, cifar):
    summary = bench.evaluate(nets.load_dverge(), *cifar[:100].on(CPU), eps=0.01)
    assert summary.results[0].robust <= 24  # AutoAttack leaves 31


@pytest.mark.parametrize(("name", "low", "high"), [("baseline", 0.90, 0.96), ("dverge", 0, 0.05)])
def test_transfer_rates(nets, cifar, name, low, high):
    """The references are 93% and 1%. Over four random starts DVERGE's ran from 1.6% (in float32) to 3.0%."""
    summary = bench.evaluate(getattr(nets, f"load_{name}")(), *cifar[:200].on(CPU), "fgsm", eps=0.03)
    assert low <= summary.transfer.t_rate <= high


@pytest.mark.parametrize(("protocol", "low", "high"), [("pixel", 0, 0), ("as-published", 13, 22)])
def test_protocols(nets, cifar, protocol, low, high):
    """The reference is 18. The last iterate varies with the random start: 15, 17 and 19 for three seeds."""
    plan = AttackPlan.of("pgd", {}, "linf", [0.04], 0, protocol)
    job = WhiteBox(UserModel((f"{nets.__file__}:load_baseline",)), selection(200), plan)
    assert low <= job.measure(0, Context(None, CPU))["robust"].sum() <= high


def test_the_published_clamp_alone(nets, cifar):
    victim, _ = UserModel((f"{nets.__file__}:load_baseline",)).victim(
        everything := selection(10_000), "as-published", CPU
    )
    shards = (everything.shard(index, "as-published", CPU) for index in range(len(everything.shards)))
    correct = sum(int((attacks.judge(victim, x, x, attacks.Linf(0)).predictions == y).sum()) for x, y in shards)
    assert abs(correct - 5273) <= 1
