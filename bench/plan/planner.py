"""Expanding a suite into cells, and gathering their jobs."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

from attacks.catalog import ATTACKS
from attacks.errors import InputError
from bench.jobs.attack_plan import find_attack
from bench.jobs.black_box import BlackBox
from bench.jobs.job import Job
from bench.jobs.subjects import Subject, UserModel, ZooModel
from bench.jobs.training import TrainingLog
from bench.plan import axes, files
from bench.plan.cells import JOBS
from bench.plan.files import Experiment, Profile, Values
from bench.plan.settings import MODIFIER_OF, Layers, plain_key, require_used
from bench.results.records import Protocol
from bench.results.runs import Cell, Measured, Run
from bench.results.store import Store
from zoo.data import datasets
from zoo.methods.catalog import OBJECTIVES, owners
from zoo.recipe import DataSpec, Recipe
from zoo.settings import TooFewMembersError
from zoo.storage import digest

MAX_CELLS, MAX_JOBS = 2_000, 100_000
SAMPLING_KEYS = {"seed", "seeds", "attack_seed", "surrogate_seeds", "images"}
KNOWN_OWNERS = {*OBJECTIVES, *ATTACKS, *MODIFIER_OF.values()}
ADDED_AXES = ("model", "objective", "modifier", "metric", "epoch", "radius", "corruption", "group")


@dataclass
class Planner:
    """Plans any number of suites, which then share their jobs."""

    profile_name: str
    protocol: Protocol
    forced: Values
    models: Sequence[UserModel]
    store: Store
    arguments: Sequence[str] = ()  # the --set and --model options as they were typed
    jobs: dict[str, Job] = field(default_factory=dict)
    data: set[DataSpec] = field(default_factory=set)  # what the unfinished jobs will read
    users_data: set[DataSpec] = field(default_factory=set)  # what the users' models will be given
    owners: set[str] = field(default_factory=set)  # the methods, modifiers and attacks in use
    _trainings: dict[str, TrainingLog] = field(default_factory=dict)  # of the suite being planned

    def __post_init__(self) -> None:
        self.profile: Profile = files.profile(self.profile_name)
        self.forced = _plain(self.forced)

    def plan(self, reference: str) -> Run:
        path = files.suite_path(reference)
        suite, own_file = files.suite(path), path.parent != files.HOME / "suites"
        stand_ins: dict[str, None] = {}
        layered = [self._expand(path.stem, suite.settings, experiment) for experiment in suite.experiments]
        experiments, self._trainings = [], {}
        for experiment, points in zip(suite.experiments, layered, strict=True):
            if (measured := self._measure(experiment, points)).cells:
                experiments.append(measured)
            stand_ins |= {
                text: None for layers, _ in points if not layers.is_left_out() for text in axes.stand_ins(layers)
            }
        require_used(
            {key for points in layered for layers, _ in points for key in layers.suite}, self.owners | KNOWN_OWNERS
        )
        # A changed run gets a name of its own, so that it never replaces the standard report.
        changes = [
            self.forced,
            [(model.name(), model.info.id) for model in self.models],
            own_file and path.stem in files.SUITES,
        ]
        name = (
            path.stem + "-as-published" * (self.protocol == "as-published") + (f"-{digest(changes)[:6]}" * any(changes))
        )
        options = ["--profile", self.profile_name, *(["--protocol", self.protocol] * (self.protocol != "pixel"))]
        return Run(
            name=name,
            suite=path.stem,
            title=suite.title,
            profile=self.profile_name,
            protocol=self.protocol,
            command=shlex.join(
                ["bench", "run", "--suite", reference if own_file else path.stem, *options, *self.arguments]
            ),
            modified=bool(self.forced.keys() - SAMPLING_KEYS) or own_file,
            stand_ins=list(stand_ins),
            experiments=experiments,
            trainings=list(self._trainings),
        )

    def _expand(self, name: str, shared: Values, experiment: Experiment) -> list[tuple[Layers, list[str]]]:
        """Each point of the grid, with the settings that tell it from the others."""
        grids = [
            (_plain(shared | experiment.settings | variant) | self.forced, _plain(variant))
            for variant in experiment.variants
        ]
        sweeps = [{key: value for key, value in values.items() if isinstance(value, list)} for values, _ in grids]
        if (count := sum(prod(map(len, sweep.values())) for sweep in sweeps)) > MAX_CELLS:
            raise InputError(f"an experiment expands to {count} cells, above the limit of {MAX_CELLS}: sweep less")
        points = []
        over_training = any((output.form, output.x) == ("curves", "epoch") for output in experiment.outputs)
        for (values, variant), sweep in zip(grids, sweeps, strict=True):
            for chosen in product(*sweep.values()):
                point: dict[str, Any] = values | dict(zip(sweep, chosen, strict=True))
                asked = {key: value for key, value in point.items() if key not in self.forced}
                forced = {key: point[key] for key in self.forced}
                layers = Layers(self.profile, asked, forced, experiment.kind, self.protocol, over_training, name)
                points.append((layers, [*variant, *sweep]))
        return points

    def _measure(self, experiment: Experiment, points: list[tuple[Layers, list[str]]]) -> Measured:
        placed = [
            axis for output in experiment.outputs for axis in (*output.rows, *output.columns, output.x, *output.only)
        ]
        placed = [plain_key(axis) for axis in placed if axis not in ADDED_AXES]
        varied = list(dict.fromkeys([*(key for _, own in points for key in own), *placed]))
        cells: dict[str, Cell] = {}
        described = []
        for layers, own, recipe in _buildable(points):
            labelled, facts = axes.axes_of(layers, recipe, own, varied, placed), axes.facts_of(layers, recipe, varied)
            described.append((layers, labelled, facts))
            settings = layers.settle()
            seeds = [ZooModel(layers.recipe(seed=settings.seed + index)) for index in range(settings.seeds)]
            self.owners |= {find_attack(settings.attack).name, *owners(recipe)}
            cell = self._cell(layers, seeds, labelled, facts)
            if cells.setdefault(digest(labelled), cell).records != cell.records:
                label = ", ".join(dict.fromkeys(text for text in labelled.values() if text not in ("-", "alone")))
                raise InputError(
                    f"two different cells would both be labelled '{label}': "
                    "give files different names, or run them apart"
                )
        taken = {label for cell in cells.values() for label in (cell.axes["model"], cell.axes["objective"])}
        for title, models in self._columns(taken).items() if experiment.kind != "training" else ():
            for layers, labelled, facts in described:
                labelled = axes.user_axes(labelled, title)
                # A user's model fits one data set.
                if digest(labelled) not in cells and facts["dataset"] == described[0][2]["dataset"]:
                    facts = facts | {"method": title, "objective": title, "members": None}
                    cells[digest(labelled)] = cell = self._cell(layers, models, labelled, facts)
                    self.users_data |= set() if cell.absent else {datasets.describe(layers.settle().dataset)}
        return Measured(kind=experiment.kind, outputs=experiment.outputs, cells=list(cells.values()))

    def _columns(self, taken: set[str]) -> dict[str, list[UserModel]]:
        """Only a NAME that is repeated makes models the seeds of one column."""
        groups: dict[str, list[UserModel]] = defaultdict(list)
        for model in self.models:
            groups[model.title or model.info.id].append(model)
        names = [models[0].name() for models in groups.values()]
        reserved = {name.lower() for name in (*taken, *OBJECTIVES, "c1", "lotos")}
        return {
            f"{name} (yours, {models[0].info.id[:4]})"
            if name.lower() in reserved or names.count(name) > 1
            else name: models
            for name, models in zip(names, groups.values(), strict=True)
        }

    def _cell(self, layers: Layers, seeds: Sequence[Subject], labelled: dict[str, str], facts: dict[str, Any]) -> Cell:
        if layers.is_left_out():
            return Cell(
                axes=labelled,
                facts=facts,
                records=[],
                absent=f"the {self.profile_name} profile has no stand-in for its data",
            )
        settings = layers.settle()
        spec = datasets.describe(settings.dataset)
        by_seed = [JOBS[layers.kind](layers, settings, model) for model in seeds]
        logs = {log.key: log for model in seeds if isinstance(model, ZooModel) and (log := TrainingLog(model.recipe))}
        jobs = [*(job for jobs in by_seed for job in jobs), *logs.values()]
        surrogates = [job.source for job in jobs if isinstance(job, BlackBox)]
        self.owners.update(*(owners(source.recipe) for source in surrogates if isinstance(source, ZooModel)))
        if not all(job.is_done(self.store) for job in jobs):
            if not datasets.is_available(spec):
                reason = f"{spec.source.name} is not on this machine, and BENCH_OFFLINE is set"
                return Cell(axes=labelled, facts=facts, records=[], absent=reason)
            self.data.add(spec)
        self.jobs |= {job.key: job for job in jobs}
        self._trainings |= logs
        if len(self.jobs) > MAX_JOBS:
            raise InputError(f"the plan has more jobs than the limit of {MAX_JOBS}: sweep less, or use fewer seeds")
        return Cell(axes=labelled, facts=facts, records=[[job.key for job in jobs] for jobs in by_seed])


def _plain(values: Values) -> Values:
    return {plain_key(key): value for key, value in values.items()}


def _buildable(points: list[tuple[Layers, list[str]]]) -> list[tuple[Layers, list[str], Recipe]]:
    """A method that was swapped in may need more members than some cells have. Those are left out."""
    buildable = []
    for layers, own in points:
        try:
            buildable.append((layers, own, layers.recipe()))
        except TooFewMembersError:
            if "members" in layers.forced or "method" not in layers.forced:
                raise
    return buildable
