"""Training with a user's own architectures, losses and data."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CPU, explicit_matrix, recipe

import zoo
from attacks import InputError
from bench.jobs.attack_plan import AttackPlan
from bench.jobs.subjects import UserModel
from zoo import checkpoints
from zoo.methods import dverge
from zoo.methods.catalog import build
from zoo.training.trainer import train

SHORT = ["--set", "epochs=2", "--set", "epoch_steps=16"]
NETS = """
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

torch.manual_seed(0)

def around(*layers):
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), *layers, nn.ReLU(), nn.Flatten(), nn.Linear(256, 10))

def conv(**options): return nn.Conv2d(4, 4, 3, padding=1, **options)
def plain(): return around()
def normed(): return around(nn.BatchNorm2d(4))
def twice(**options): return around(layer := conv(**options), nn.AvgPool2d(4), layer, nn.Upsample(8))
def reflected(): return twice(padding_mode="reflect")
def frozen(): return around(conv().requires_grad_(False))
def reparametrised(): return around(weight_norm(conv()))
def transposed(): return around(nn.ConvTranspose2d(4, 4, 1))
def unscaled(): return around(nn.BatchNorm2d(4, affine=False))
def squashed(): return nn.Sequential(around(), nn.LogSoftmax(1))
def lazy(): return around(nn.LazyConv2d(4, 1))
def seeding(): return torch.manual_seed(0) and around()

def raw():
    (network := around()).matrix = nn.Parameter(torch.eye(4))
    return network

def tied():
    first, second = conv(), conv()
    second.weight = first.weight
    return around(first, second)

class HeadFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(32, 10), nn.Linear(64, 32)

    def forward(self, x):
        return self.head(self.body(x.flatten(1)).relu()).view(len(x), -1)
"""


@pytest.fixture
def train_own(cli):
    Path("nets.py").write_text(NETS)
    return lambda arch, method, *more: cli("train", "--arch", arch, "--method", method, *SHORT, *more)


OWN_ARCH = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(1, 8, 3, padding=1), nn.Linear(512, 10)

    def forward(self, x):
        return self.head(self.conv(x).relu().view(len(x), -1))
"""


def test_own_architecture_and_data(cli, digits):
    Path("net.py").write_text(OWN_ARCH)
    np.savez("mine.npz", images=digits[0], labels=digits[1])
    identifier = cli(
        "train", "--method", "lotos", "--arch", "net.py:Net", "--dataset", "mine.npz", "--set", "epochs=6"
    ).out.strip()
    assert identifier in cli("list", "models").out
    assert "name its file" in cli("eval", identifier, "--dataset", "mine.npz", "--eps", 0.1).err
    assert (zoo.load(identifier, arch="net.py:Net")(digits[0]).argmax(1) == digits[1]).float().mean() > 0.9
    result = cli(
        "eval", "net.py:Net", "--weights", checkpoints.locate(identifier)[0], "--dataset", "mine.npz", "--eps", 0.1
    )
    assert "100 test images" in result.out  # not the 400 that it was trained on


@pytest.mark.parametrize(("name", "part", "channels"), [("normed", slice(0, 2), 1), ("twice", slice(1, 2), 4)])
def test_the_bound_holds_for_the_explicit_matrix(train_own, name, part, channels):
    model = zoo.load(train_own(f"nets.py:{name}", "c0.5").out.strip(), arch=f"nets.py:{name}")
    for member in model.members:
        assert 0.4 < torch.linalg.matrix_norm(explicit_matrix(member.net[part], (channels, 8, 8)), 2) <= 0.51


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        *(
            (name, "c1", "cannot be clipped")
            for name in ("frozen", "reparametrised", "transposed", "tied", "reflected", "raw")
        ),
        ("unscaled", "c1", "clip_pairs=false"),
        ("squashed", "composite", "last step is a Linear"),
        ("lazy", "orig", "has lazy layers"),
        ("seeding", "orig", "same weights each time"),
    ],
)
def test_a_network_that_would_give_a_wrong_model_is_refused(train_own, empty_cache, name, method, message):
    result = train_own(f"nets.py:{name}", method)
    assert (result.status, message in result.err) == (2, True)
    assert not list(checkpoints.stored())


def test_a_seed_set_on_import_leaves_members_and_training_seeds_apart(train_own):
    models = [
        zoo.load(train_own("nets.py:plain", "orig", "--set", f"seed={s}").out.strip(), "nets.py:plain") for s in (0, 1)
    ]
    weights = torch.stack([member.net[-1].weight.flatten() for model in models for member in model.members])
    assert torch.corrcoef(weights).triu(1).max() < 0.9


def test_a_fresh_composite_finds_the_head_wherever_it_is_declared(train_own, digits):
    wanted = recipe(method="composite", arch="nets.py:HeadFirst", members=1)
    parents = [build(parent) for parent in wanted.parents]
    expected = parents[0].members[0](digits[0])
    torch.testing.assert_close(build(wanted, parents).members[0](digits[0]), expected)


def test_members_of_two_own_architectures_load_in_any_order(cli, train_own):
    path = checkpoints.locate(train_own("nets.py:plain+nets.py:normed", "orig").out.strip())[0]
    assert [len(member.net) for member in zoo.load(path, "nets.py:normed+nets.py:plain").members] == [4, 5]
    evaluated = ["--weights", path, "--dataset", "digits", "--attack", "fgsm"]
    assert cli("eval", "nets.py:plain+nets.py:normed", *evaluated).status == 0
    assert "nets.py:normed+nets.py:plain --weights" in cli("eval", "nets.py:plain", *evaluated).err


@pytest.mark.parametrize("name", ["ReLU", "ReLU6", "PReLU", "Tanh", "Sigmoid", "Mish", "Hardswish", "SELU", "GELU"])
def test_dverge_taps_any_activation(name):
    activation = getattr(torch.nn, name)()
    network = torch.nn.Sequential(torch.nn.Linear(4, 4), activation, torch.nn.Linear(4, 4), activation)
    assert dverge.tap_count(network, torch.zeros(1, 4)) == 3


VIEWING_LOSS = """
import torch
import torch.nn.functional as F

def loss(members, batch):
    images = batch.images.view(len(batch.images), -1).view_as(batch.images).requires_grad_()
    total = sum(F.cross_entropy(member(images), batch.labels) for member in members)
    return total + torch.autograd.grad(total, images, create_graph=True)[0].view(len(images), -1).norm()
"""


def test_a_loss_may_view_colour_images_and_their_gradients(cli, digits):
    Path("viewing.py").write_text(VIEWING_LOSS)
    np.savez("colour.npz", images=digits[0].expand(-1, 3, -1, -1), labels=digits[1])
    assert cli("train", "--method", "viewing+lotos", "--dataset", "colour.npz", *SHORT).status == 0


@pytest.mark.parametrize("what", ["loss", "architecture", "attack", "model"])
def test_code_that_is_edited_after_planning_stores_nothing(train_own, empty_cache, what):
    code = NETS + VIEWING_LOSS + "def attack(model, images, labels, threat): return images\n"
    Path("nets.py").write_text(code)
    model, plan = UserModel(("nets.py:plain",)), AttackPlan.of("nets.py", {}, "linf", [0.1], 0)
    model.identity()
    with_loss, with_arch = recipe(method="nets.py", epochs=1), recipe(arch="nets.py:plain", epochs=1)
    Path("nets.py").write_text(code.replace("ReLU", "Tanh").replace("return total +", "return total -"))
    with pytest.raises(InputError, match="changed during the run"):
        {
            "loss": lambda: train(with_loss, CPU),
            "architecture": lambda: train(with_arch, CPU),
            "attack": plan.attack,
            "model": pickle.loads(pickle.dumps(model)).load,  # as a worker receives it
        }[what]()
    assert not list(checkpoints.stored())


def test_two_files_of_one_name_do_not_share_a_column(cli):
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "mine.py").write_text(f"{VIEWING_LOSS}# {folder}")
    result = cli("run", "--suite", "radii", "--set", "method=a/mine.py,b/mine.py", "--dry-run")
    assert (result.status, "give files different names" in result.err) == (2, True)
