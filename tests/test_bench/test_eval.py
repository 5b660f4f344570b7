"""`bench eval` on users' files."""

import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import distance_to_boundary, linear_problem, recipe
from safetensors.torch import save_file

import attacks
import bench
from zoo.fingerprints import fingerprint

FACTORY = """
from torch import nn
print("building")

def build():
    return nn.Sequential(nn.Flatten(), nn.Linear(48, 2))
"""
MODEL, IMAGES, LABELS = linear_problem()
ROBUST = int((distance_to_boundary(MODEL, IMAGES, LABELS, "linf") > 0.02).sum())


@pytest.fixture
def evaluate(cli):
    Path("net.py").write_text(FACTORY)
    np.savez("set.npz", images=IMAGES, labels=LABELS)
    torch.save(MODEL.state_dict(), "w.pt")

    def run(*arguments, model="net.py:build", weights=("--weights", "w.pt")):
        result = cli("eval", model, *weights, "--dataset", "set.npz", "--eps", 0.02, "--json", *arguments)
        result.summary = json.loads(result.out) if result.status == 0 else None
        return result

    return run


def test_json_saved_images_and_python_agree(evaluate, cli):
    summary = evaluate("--attack", "pgd,cascade", "--save-adversarial", "adv.npz", "--name", "Mine").summary
    assert (summary["images"], summary["clean_correct"], summary["warnings"]) == (64, 64, [])
    assert {"attack", "norm", "eps", "robust", "interval", "seconds", "forward_passes", "backward_passes"} <= summary[
        "results"
    ][0].keys()
    assert summary["worst_case"][0]["robust"] == ROBUST
    assert (
        summary["results"][1]["backward_passes"]
        == bench.evaluate(MODEL, IMAGES, LABELS, eps=0.02).results[0].backward_passes
    )
    saved = np.load("adv.npz")
    assert (saved["images"].dtype, saved["labels"].tolist()) == (np.float32, LABELS.tolist())
    assert np.abs(saved["images"] - IMAGES.numpy()).max() <= 0.02 + 1e-7
    assert (MODEL(torch.tensor(saved["images"])).argmax(1) == LABELS).sum() == ROBUST
    assert evaluate("--attack", "fgsm", "--adversarial", "adv.npz").summary["results"][1]["robust"] == ROBUST
    assert "Mine" in cli("leaderboard").out


@pytest.mark.parametrize(
    "save",
    [
        lambda state: torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in state.items()}}, "w.pt"),
        lambda state: torch.save(state, "w.pt", _use_new_zipfile_serialization=False),
        lambda state: save_file(state, "w.pt"),
    ],
)
def test_weights_formats(evaluate, save):
    save(MODEL.state_dict())
    assert evaluate().summary["results"][0]["robust"] == ROBUST


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda: torch.save({"1.weight": MODEL[1].weight.data}, "w.pt"), "1 missing keys, such as 1.bias"),
        (lambda: torch.save(MODEL.state_dict() | {"extra": torch.ones(1)}, "w.pt"), "1 surplus keys"),
        (lambda: torch.save(linear_problem(3)[0].state_dict(), "w.pt"), "size mismatch"),
        (lambda: Path("w.pt").write_text("\n<!DOCTYPE html><title>Quota exceeded</title>"), "web page"),
        (lambda: torch.save({"state_dict": Hostile()}, "w.pt"), "could run code"),
        (lambda: os.truncate("w.pt", 300), "cut short"),
        (lambda: Path("net.py").write_text("import missing_package"), "No module named 'missing_package'"),
        (lambda: Path("net.py").write_text("def built(): ..."), "did you mean 'built'"),
        (lambda: Path("net.py").write_text("def build(): ..."), "returns a NoneType"),
    ],
)
def test_refusals(evaluate, save, message):
    save()
    result = evaluate()
    assert result.status == 2
    assert message in result.err.splitlines()[-1]
    assert not Path("ran").exists()


def test_mean_and_std(evaluate):
    normalised = linear_problem()[0]
    normalised[1].bias.data += 0.5 * normalised[1].weight.data.sum(1)
    normalised[1].weight.data *= 0.25
    torch.save(normalised.state_dict(), "w.pt")
    assert evaluate("--mean", "0.5,0.5,0.5", "--std", "0.25,0.25,0.25").summary["results"][0]["robust"] == ROBUST


def test_repository_with_its_own_attacks_zoo_and_bench(evaluate):
    Path("repo/zoo").mkdir(parents=True)  # no __init__.py
    Path("repo/attacks.py").write_text("WIDTH = 48")
    Path("repo/bench.py").write_text("CLASSES = 2")
    Path("repo/zoo/layers.py").write_text("from torch.nn import Linear")
    code = "import attacks, bench\nfrom zoo.layers import Linear\n" + FACTORY.replace(
        "nn.Linear(48, 2)", "Linear(attacks.WIDTH, bench.CLASSES)"
    )
    Path("repo/net.py").write_text(code)
    assert evaluate(model="repo/net.py:build").summary["results"][0]["robust"] == ROBUST
    assert (sys.modules["attacks"], sys.modules["bench"]) == (attacks, bench)
    assert "zoo.layers" not in sys.modules


def test_results_are_reused_until_something_changes(evaluate):
    def records():
        assert evaluate(*options).status == 0
        return len(list(Path("results/eval/records").iterdir()))

    options = []
    Path("helper.py").write_text("X = 1")
    Path("net.py").write_text(FACTORY.replace("    return", "    import helper\n    return"))
    first = evaluate().summary
    assert (evaluate().summary, records()) == (first, 1)
    Path("helper.py").write_text("X = 2")
    assert records() == 2
    torch.save(linear_problem(seed=1)[0].state_dict(), "w.pt")
    assert records() == 3
    np.savez("set.npz", images=IMAGES.flip(0), labels=LABELS.flip(0))
    assert records() == 4
    for count, options in enumerate((["--seed", 1], ["--eps", 0.03], ["--images", "8:40"], ["--set", "effort=2"]), 5):  # noqa: B007
        assert records() == count


def test_code_from_other_folders_and_configurations_are_in_the_key(evaluate):
    Path("src").mkdir()
    code = FACTORY.replace(
        "return nn.Seq", "import sys\n    sys.path.append('src')\n    import far\n    return far.Net"
    ).replace("uential", "")
    Path("net.py").write_text(code)
    net = "import json, pathlib, torch\nclass Net(torch.nn.Sequential):\n"
    net += "    def __init__(self, *layers):\n        super().__init__(*layers)\n"
    net += "        self.config = json.loads(pathlib.Path('config.json').read_text())\n"
    for count, (comment, config) in enumerate([("", "[1]"), ("# edited", "[1]"), ("# edited", "[2]")], 1):
        Path("src/far.py").write_text(net + comment)
        Path("config.json").write_text(config)
        assert evaluate().summary == evaluate().summary
        assert len(list(Path("results/eval/records").iterdir())) == count


def test_moving_the_folder_loses_nothing(evaluate, tmp_path, monkeypatch):
    first = evaluate().summary
    monkeypatch.chdir(tmp_path.rename(tmp_path.with_name("moved é")))
    assert evaluate().summary == first  # its timings too


def test_a_crashed_attack_gives_no_number(evaluate):
    Path("broken.py").write_text("def attack(model, images, labels, threat):\n    return images * float('nan')")
    with pytest.raises(RuntimeError, match="NaN"):
        evaluate("--attack", "broken.py")
    assert not list(Path("results").rglob("*.json"))


def test_timm_model_gets_its_own_preprocessing(cli):
    timm = pytest.importorskip("timm")
    network = timm.create_model("test_resnet").eval()
    config, images = timm.data.resolve_model_data_config(network), torch.rand(4, *network.pretrained_cfg["input_size"])
    torch.save(network.state_dict(), "w.pt")
    from zoo import user_models

    expected = network(
        (images - torch.tensor(config["mean"]).view(3, 1, 1)) / torch.tensor(config["std"]).view(3, 1, 1)
    )
    torch.testing.assert_close(user_models.load(["timm:test_resnet"], [Path("w.pt")]).model.eval()(images), expected)
    np.savez("set.npz", images=images, labels=expected.argmax(1))
    summary = json.loads(
        cli("eval", "timm:test_resnet", "--weights", "w.pt", "--dataset", "set.npz", "--eps", "8/255", "--json").out
    )
    assert (summary["clean_correct"], summary["results"][0]["robust"]) == (4, 0)
    assert "timm cannot give" in cli("eval", "timm:test_resnet", "--dataset", "set.npz", "--eps", 0.1).err  # offline


def test_shards_are_joined_in_order(monkeypatch):
    monkeypatch.setattr("attacks.trials.SHARD_VALUES", 1)
    survivors = bench.evaluate(MODEL, IMAGES, LABELS, eps=0.02).results[0].survivors
    assert survivors.tolist() == (distance_to_boundary(MODEL, IMAGES, LABELS, "linf") > 0.02).tolist()


def test_combine_applies_to_a_trained_ensemble(cli, ensemble, digits):
    noisy = (digits[0] + torch.randn(digits[0].shape, generator=torch.Generator().manual_seed(0)) / 2).clamp(0, 1)
    logits = torch.stack([member(noisy) for member in ensemble.members])
    np.savez("noisy.npz", images=noisy, labels=(labels := logits.mean(0).argmax(1)))
    given = [recipe(epochs=8).key, "--dataset", "noisy.npz", "--eps", 0.01, "--attack", "fgsm", "--json", "--combine"]
    correct = {how: json.loads(cli("eval", *given, how).out)["clean_correct"] for how in ("softmax", "logits")}
    assert correct == {"softmax": (logits.softmax(2).mean(0).argmax(1) == labels).sum(), "logits": len(labels)}
    assert correct["softmax"] < correct["logits"]


def test_combine_is_refused_for_a_module_with_another_rule(ensemble, digits):
    with pytest.raises(attacks.InputError, match="give them as a list"):
        bench.evaluate(ensemble, *digits, eps=0.1, combine="vote")


CONFIGURED = """
import json, os, pathlib, time
import numpy as np
from torch import nn

STARTED, SIGN, JOB = time.time(), float(%s), os.getenv("SLURM_JOB_ID")
print(STARTED, file=open("log.txt", "a"), flush=True)

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(48, 2))

    def forward(self, x):
        assert time.time() >= STARTED
        return super().forward(x) * SIGN
"""


@pytest.mark.parametrize(
    "read",
    [
        "json.load(open('sign.json'))",
        "pathlib.Path('sign.json').read_text()",
        "np.load('sign.npy')",
        "os.environ['SIGN']",
        "os.getenv('SIGN', 1)",
    ],
)
def test_settings_from_outside_the_code_are_in_the_key_and_clocks_are_not(evaluate, monkeypatch, read):
    Path("net.py").write_text(CONFIGURED % read)
    correct = []
    for job, sign in enumerate((1, -1, 1)):
        Path("sign.json").write_text(str(sign))
        np.save("sign.npy", sign)
        monkeypatch.setenv("SIGN", str(sign))
        monkeypatch.setenv("SLURM_JOB_ID", str(job))
        correct.append(evaluate("--attack", "fgsm", model="net.py:Net").summary["clean_correct"])
    assert correct == [64, 0, 64]
    assert len(list(Path("results/eval/records").iterdir())) == 2


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("wrapped", ["torch.jit.script(net)", "torch.jit.trace(net, torch.rand(2, 3, 4, 4))"])
@pytest.mark.parametrize("output", ["nn.Identity()", "nn.Softmax(1)"])
def test_torchscript_gives_the_closed_form_and_its_weights_are_in_the_key(evaluate, wrapped, output):
    Path("net.py").write_text(
        f"{FACTORY}import torch\ndef scripted():\n    net = build().append({output})\n    return {wrapped}"
    )
    assert evaluate(model="net.py:scripted").summary["results"][0]["robust"] == ROBUST
    torch.save({name: -value for name, value in MODEL.state_dict().items()}, "w.pt")
    assert evaluate(model="net.py:scripted").summary["clean_correct"] == 0


def test_compiling_a_model_leaves_its_fingerprint_alone():
    assert fingerprint(torch.compile(MODEL)) == fingerprint(MODEL)


def leaderboard_rows(cli):
    rows = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    return [(row["Model"], row["Seeds"], float(row["Clean accuracy"])) for row in rows]


def test_a_corrected_model_is_not_averaged_with_its_earlier_self(evaluate, cli):
    wrong = evaluate("--attack", "pgd", "--name", "Net", "--mean", "0.5,0,0", "--std", "1,1,1").summary["clean_correct"]
    evaluate("--attack", "pgd", "--name", "Net")
    assert sorted(row[1:] for row in leaderboard_rows(cli)) == [("1", pytest.approx(wrong / 0.64)), ("1", 100)]


def test_a_second_name_leaves_the_first_ones_records_alone(evaluate, cli):
    evaluate("--attack", "pgd", "--name", "First")
    before = {path: path.read_bytes() for path in Path("results").rglob("*.json")}
    assert evaluate("--attack", "pgd", "--name", "Second").summary["model"] == "Second"
    assert all(path.read_bytes() == content for path, content in before.items())
    assert leaderboard_rows(cli) == [("First / Second", "1", 100)]


@pytest.mark.parametrize("name", ["set.npz", "w.pt", "net.py"])
def test_saved_images_never_replace_an_input(evaluate, name):
    before = Path(name).read_bytes()
    assert evaluate("--save-adversarial", name).status == 2
    assert Path(name).read_bytes() == before
