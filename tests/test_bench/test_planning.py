"""Suites, settings and keys. Nothing is trained."""

from collections import Counter
from pathlib import Path

import pytest
from helpers import linear_problem, recipe
from hypothesis import given, settings
from hypothesis import strategies as st

from attacks import InputError
from bench import parsing
from bench.checks import claims
from bench.commands.run import _user_model
from bench.jobs.subjects import UserModel
from bench.jobs.training import TrainingLog
from bench.plan import files
from bench.plan.planner import Planner
from bench.plan.settings import Layers
from bench.results import published
from bench.results.store import Store
from zoo.methods.catalog import Method
from zoo.user_models import Loaded

seeded = settings(derandomize=True, deadline=None, max_examples=50, database=None)


def plan(suite="transferability", profile="demo", protocol="pixel", models=(), **forced):
    planner = Planner(profile, protocol, forced, models, Store(Path("nowhere")))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("BENCH_OFFLINE")  # planning reads no data, but plans only what could be fetched
        return planner, [planner.plan(name) for name in (files.SUITES if suite == "all" else [suite])]


def recipes(planner):
    return [job.recipe for job in planner.jobs.values() if isinstance(job, TrainingLog)]


@pytest.fixture(scope="module")
def paper():
    return plan("all", "paper")


def test_every_table_and_figure_of_both_papers_is_planned(paper):
    names = Counter(output.name for run in paper[1] for experiment in run.experiments for output in experiment.outputs)
    lotos = [f"table-{n}" for n in range(1, 14)] + [f"figure-{n}" for n in (1, 2, "3-left", "3-right", *range(4, 10))]
    slides = ["robust-training", "baselines", "ensemble-size", "schemes", "accuracy-by-radius", "auc-by-radius"]
    assert all(names[name] == 1 for name in [*lotos, "appendix-b9", *slides])
    assert {claim.table for claim in claims.claims()} == {*lotos, "appendix-b9", *slides[:4]}
    assert {number.table for number in published.numbers()} <= names.keys()


def test_paper_profile_has_the_papers_settings(paper):
    planned = recipes(paper[0])
    lotos = [r for r in planned if r.method.name == "orig" and r.lotos and r.network.archs[0].name == "resnet18"]
    assert {(r.network.batch_norm, r.schedule.epochs) for r in lotos} == {(False, 121), (True, 201)}
    assert {(r.schedule.lr, r.schedule.batch_size, r.schedule.weight_decay, r.network.logit_scale) for r in lotos} == {
        (0.1, 128, 5e-4, 1)
    }
    assert {r.seed for r in lotos} == {0, 1, 2}
    assert {p.schedule.decay_at for r in planned if r.method.name == "robust" for p in r.parents} == {(50, 100)}
    assert all(
        parent in planned or parent.clipping is None
        for r in planned
        if r.method.name == "dverge"
        for parent in r.parents
    )
    cell = paper[1][files.SUITES.index("radii")].experiments[0].cells[0]
    assert [len(keys) for keys in cell.records] == [6] * 3
    assert paper[0].jobs[cell.records[0][0]].selection.stop == 10_000
    assert {r.clipping.rule for r in recipes(plan("radii", "paper", "as-published")[0]) if r.clipping} == {"released"}


@pytest.mark.parametrize("profile", ["demo", "quick", "fast"])
def test_every_profile_plans_every_suite(profile):
    planner, runs = plan("all", profile)
    assert len(runs) == 15
    assert len({r.key for r in recipes(planner)}) == len(recipes(planner)) > 50


def test_settings_that_cannot_matter_leave_the_key_alone():
    assert recipe(method="c1", mal=0.1, k=5, eps=0.3, images=7, **{"trs.similarity": 1}) == recipe(method="C=1")
    assert recipe(method="trs", **{"trs.similarity": "40"}) == recipe(method="TRS", dataset="Digits")
    assert recipe(method="c1", clip=0.8) == recipe(method="orig + c0.8")


def test_every_setting_that_can_matter_changes_the_key():
    changes = {
        "mal": 0.7,
        "k": 2,
        "lambda": 1,
        "layers": "first",
        "vectors": "random",
        "clip": 2,
        "clip_rule": "released",
    }
    changes |= {"seed": 1, "members": 2, "epochs": 2, "epoch_steps": 2, "lr": 1, "batch_size": 8, "weight_decay": 1}
    changes |= {"arch": "smallnet", "batch_norm": True, "logit_scale": 2, "augment": True, "validation": True}
    changes |= {"optimiser": "sgd", "decay": "thirds", "dataset": "cifar10", "trs.variant": "full"}
    keys = {recipe(method="trs+lotos", **{key: value}).key for key, value in changes.items()}
    assert len(keys | {recipe(method="trs+lotos").key}) == len(changes) + 1


def test_an_attacks_version_is_in_the_key(monkeypatch):
    before = plan()[0].jobs.keys()
    monkeypatch.setattr("attacks.catalog.ENGINE_VERSION", 0)
    after, _ = plan()
    assert all(isinstance(after.jobs[key], TrainingLog) for key in before & after.jobs.keys())


def test_set_sweeps_replaces_and_is_never_stood_in_for():
    planner, (run,) = plan(mal=["0.1", "0.2"], arch="resnet20")
    assert [cell.axes["model"] for cell in run.experiments[0].cells] == [
        "Orig",
        "C=1",
        "LOTOS mal=0.1",
        "LOTOS mal=0.2",
    ]
    assert {r.network.archs[0].name for r in recipes(planner)} == {"resnet20"}
    assert run.name != "transferability"
    assert plan(mal="0.1")[1][0].experiments[0].cells[2].facts["mal"] == 0.1


def test_users_columns_stay_apart_and_on_one_data_set():
    def model(seed, title=None):
        return UserModel(title=title, given=Loaded(linear_problem(seed=seed)[0], "model.py:build", []))

    planner, (run,) = plan("black-box", "quick", models=[model(0), model(1), model(2, "LOTOS")])
    cells = [cell for cell in run.experiments[2].cells if cell.facts["arch"] == "resnet18"]
    assert len({cell.axes["model"] for cell in cells}) == 6
    assert [len(cell.records) for cell in cells] == [3, 3, 3, 1, 1, 1]
    assert {spec.source.name for spec in planner.users_data} == {"cifar10"}


def test_a_swapped_in_method_skips_cells_with_too_few_members():
    (run,) = plan("ensemble-size", method="trs+lotos")[1]
    assert [cell.facts["members"] for cell in run.experiments[0].cells] == [3, 9]
    assert plan("robust-ensembles", method="lotos")[1][0].experiments


def test_surrogates_keep_their_own_labels():
    (run,) = plan("radii", surrogates=["c1", "adv+c1"])[1]
    assert {cell.axes["surrogates"] for cell in run.experiments[0].cells} == {"C=1", "Adv+C=1"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--suite transferabilty", "did you mean 'transferability'"),
        ("--suite radii --profile quik", "did you mean 'quick'"),
        ("--suite radii --set epoch=3", "did you mean 'epochs'"),
        ("--suite radii --set epochs=many", "epochs = 'many'"),
        ("--suite radii --set epochs", "KEY=VALUE"),
        ("--suite radii --set eps=8", "did you mean 8/255"),
        ("--suite radii --set eps=1/0", "division by zero"),
        ("--suite radii --set method=lotus", "did you mean 'lotos'"),
        ("--suite radii --set method=robust+lotos", "does not combine"),
        ("--suite radii --set members=1", "at least 2 members"),
        ("--suite radii --set arch=resnet19", "did you mean 'resnet"),
        ("--suite radii --set pgd.restart=3", "did you mean 'restarts'"),
        ("--suite radii --set trs.similarity=3", "would change nothing"),
        ("--suite radii --set method=robust --set adv.eps=0.1,3", "adv.eps would change nothing"),
        ("--suite white-box --set method=orig,c1 --set mal=0.5", "add +lotos"),
        ("--suite ensemble-size --set method=orig --set arch=tinynet+smallnet", "names 2 architectures"),
        ("--suite radii --device cuda:99", "not available"),
        ("--suite missing.yaml", "no suite file"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    result = cli("run", *arguments.split())
    assert (result.status, len(result.err.splitlines())) == (2, 1)
    assert message in result.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("setting", ["clip=0.5", "mal=0.5", "seeds=3", "eps=0.1", "adv.eps=0.1"])
def test_train_refuses_a_setting_that_would_change_nothing(cli, setting):
    result = cli("train", "--set", setting)
    assert (result.status, "would change nothing" in result.err) == (2, True)


@pytest.mark.parametrize("settings", ["method=orig clip_rule=released", "method=meta-composite composite.eps=0.3"])
def test_settings_reach_surrogates_and_the_parts_of_a_meta_composite(cli, settings):
    method, option = (["--set", setting] for setting in settings.split())
    plain, changed = (cli("run", "--suite", "radii", "--dry-run", *given) for given in (method, method + option))
    assert changed.status == 0
    assert {line.split()[3] for line in changed.out.splitlines()[:-1]} - set(plain.out.split())


SUITE = """title: é
experiments:
- kind: white-box
  settings: {%s}
  outputs: [{name: t, title: t, metrics: [accuracy]}]
"""


@pytest.mark.parametrize(
    "written", ["eps: 1e-2, norm: Linf, method: C=1", "eps: 2.55/255, dataset: Digits, method: c1"]
)
def test_suite_file_as_people_write_it(tmp_path, written):
    (plain := tmp_path / "a.yaml").write_text(SUITE % "eps: 0.01, method: c1", "utf-8")
    (typed := tmp_path / "mÿ suite.yaml").write_text(SUITE % written, "utf-8-sig", newline="\r\n")
    assert plan(str(typed), dataset="digits")[0].jobs.keys() == plan(str(plain), dataset="digits")[0].jobs.keys()


def test_numbers_in_a_suite_file_are_decimal(tmp_path):
    (path := tmp_path / "a.yaml").write_text(SUITE % "method: robust, robust.weights: 2:1:1, seed: 010", "utf-8")
    (planned,) = recipes(plan(str(path))[0])
    assert (planned.options["weights"], planned.seed) == ([2, 1, 1], 10)


def test_quick_profile_has_three_seeds_of_the_trio_and_shares_them():
    def planned(*suites):
        return {r.key for suite in suites for r in recipes(plan(suite, "quick")[0])}

    assert len(planned("radii")) == len(planned("radii", "norms", "white-box", "corruptions")) == 9
    assert len(planned("radii", "transferability")) == 11
    assert not planned("radii") & planned("ablations")
    for suite in ("black-box", "white-box"):
        (run,) = plan(suite, "quick")[1]
        assert {len(cell.records) for each in run.experiments for cell in each.cells if not cell.absent} <= {3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUITE.replace("outputs", "outpts") % "", "did you mean 'outputs'"),
        (SUITE.replace("[accuracy]", "[acuracy]") % "", "did you mean 'accuracy'"),
        (SUITE.replace("name: t", "name: ../t") % "", r"outputs\.0\.name"),
        (SUITE % "pdg.steps: 3", "did you mean 'pgd'"),
        (SUITE % f"seed: {list(range(100))}, k: {list(range(1, 101))}", "above the limit"),
        (SUITE % "eps: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (SUITE % "eps: 0.1, eps: 0.2", "'eps' is given again in line 4"),
        (SUITE.replace("[accuracy]", "[t_rate]") % "", "unknown white-box metric 't_rate'"),
        (SUITE.replace("name: t", "name: ReadMe") % "", "is taken"),
        (SUITE % "" + SUITE.partition("experiments:")[2] % "", "is taken"),
        (SUITE % "eps: []", r"settings\.eps = \[\]: .*at least one"),
        (SUITE % "epochs: {a: 1}", r"settings\.epochs = .*one value"),
        (SUITE % "images: yes", "not a switch"),
        ("", "holds no keys"),
        ("[" * 5000, "not valid YAML"),
        ("a: &a [1]\nb: [*a, *a]", "aliases"),
    ],
)
def test_bad_suite_files(tmp_path, text, message):
    (path := tmp_path / "a.yaml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        plan(str(path))


@seeded
@given(st.integers(0, 255), st.floats(0, 100))
def test_radii_parse(levels, number):
    assert parsing.amounts("eps", f"{levels}/255, {number!r},{number:e}")[:2] == [levels / 255, number]


@seeded
@given(st.integers(0, 99), st.integers(1, 50))
def test_ranges_parse(start, count):
    assert parsing.image_range(f"{start}:{start + count}", 150) == (start, start + count)
    assert parsing.image_range(str(count), 150) == parsing.image_range(f":{count}", 150) == (0, count)


@seeded
@given(
    st.sampled_from(["orig", "TRS", "dverge", "Adv"]), st.sampled_from(["", "+c1", "+C=0.8", " + LOTOS", "+lotos+c1.5"])
)
def test_methods_parse(objective, modifiers):
    method = Method.parse(objective + modifiers)
    assert (method.objective.source.name, method.lotos) == (objective.lower(), "lotos" in modifiers.lower())
    assert Method.parse(objective + method.modifiers) == method


@seeded
@given(st.lists(st.fixed_dictionaries({"mal": st.integers(0, 2), "seed": st.integers(0, 2)}), min_size=2, max_size=2))
def test_keys_are_equal_exactly_when_the_settings_are(pair):
    first, second = pair
    typed = {key: f"{value}" for key, value in reversed(second.items())} | {"mal": f"{2 * second['mal']}/2"}
    keys = [Layers(files.Profile(), {}, {"method": "lotos"} | each).recipe().key for each in (first, typed)]
    assert (keys[0] == keys[1]) == (first == second)


@seeded
@given(st.text("aZ é-_.0", min_size=1, max_size=8).filter(str.strip), st.booleans())
def test_models_parse(text, named):
    model = _user_model(f"{text}=" * named + f"x{text}/net.py:build")
    assert model.references == (f"{Path(f'x{text}/net.py').resolve()}:build",)
    assert model.title == (text if named else None)


@seeded
@given(st.text("0123456789/:.,+-=ce lotspy", max_size=12))
def test_parsers_accept_or_refuse_but_never_crash(text):
    from zoo import user_models

    for parse in (
        Method.parse,
        lambda t: parsing.amounts("eps", t),
        lambda t: parsing.image_range(t, 99),
        lambda t: user_models.load([t]),
    ):
        try:
            assert parse(text)
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017
