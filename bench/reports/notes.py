"""What a table or figure stands on, in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bench.labels import method_label, schedule_label, value_label
from bench.results.metrics import is_guessing
from bench.results.observations import Observation, radius_label
from bench.results.records import (
    AttackInfo,
    CorruptionRecord,
    DataInfo,
    Measurement,
    Record,
    TrainingRecord,
    WhiteBoxRecord,
)
from bench.results.runs import Measured, Run
from zoo.recipe import Recipe

AS_PUBLISHED = (
    "PROTOCOL as-published: the attack clamps normalised images to [0, 1], as the authors' code does. "
    "That is mostly a contrast corruption, not a bounded attack."
)
MEANINGS = {
    "t_rate": "T_rate: of the images that two members get right and that fool the attacked one, "
    "the share that fools the other.",
    "member_robust": "Member robust accuracy counts all images, at the attack's last step; "
    "'if correct' counts those that the member gets right.",
    "one_minus_t_rate": "1 - T_rate, the paper's black-box 'robust accuracy', counts only images that "
    "both models get right and that fool the surrogate; black-box accuracy counts all.",
    "auc": "AUC: accuracy averaged over evenly spaced radii up to eps, without radius 0.",
    "seconds_per_epoch": "Times are medians, and their intervals are over epochs.",
    "spectral_norm": "Exact clipping enforces its bound in the epochs that are stored; in others, norms may lie above.",
}
GUESSING = "clean accuracy is no better than guessing: check the data, the weights, mean and std, and the class order"
UNPAIRED = " As in the LOTOS code, clipping bounds only the convolutions, which batch norm can undo."
STOPS_EARLY = ("autoattack", "mora", "cascade", "square", "cw")
BUDGETS = ("steps", "queries", "rounds", "rivals", "effort")


def _listed(items: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(map(str, items)))


def data_label(data: DataInfo) -> str:
    images = f"{data.stop:,}" if not data.start else f"{data.start:,} to {data.stop:,} of the"
    return f"{data.name}, {images} {'' if data.split == 'all' else data.split + ' '}images"


def attack_label(attack: AttackInfo) -> str:
    budget = _listed(f"{name} {attack.options[name]}" for name in BUDGETS if name in attack.options)
    return attack.name + (f" ({budget})" if budget else "")


def failed_checks(records: Iterable[Record]) -> list[str]:
    failures = []
    for record in records:
        if isinstance(record, Measurement) and record.model.epoch is None and is_guessing(record):
            failures.append(f"{record.model.name} on {record.data.name}: {GUESSING}")
        if isinstance(record, WhiteBoxRecord):
            problems = (check.problem for check in record.checks if not check.passed)
            failures += [f"{record.model.name}, {record.attack.name}: {problem}" for problem in problems]
    return list(dict.fromkeys(failures))


def _schedules(recipes: Sequence[Recipe]) -> str:
    """Where they differ, each names the models that had it."""
    by_schedule: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for recipe, trained in ((last, each) for last in recipes for each in last.lineage):
        if schedule := schedule_label(trained):
            name = method_label(recipe) if trained is recipe else f"what {value_label(recipe.method.name)} builds on"
            by_schedule[schedule][value_label(trained.network.archs[0].name)].append(name)
    return "; ".join(
        schedule + "".join(f" ({arch}: {_listed(names)})" for arch, names in by_arch.items()) * (len(by_schedule) > 1)
        for schedule, by_arch in by_schedule.items()
    )


def _training(recipes: Sequence[Recipe]) -> Iterator[str]:
    if schedules := _schedules(recipes):
        yield f"Training: {schedules}."
    if normalised := [recipe for recipe in recipes if recipe.network.batch_norm]:
        unpaired = any(recipe.clipping and not recipe.clipping.pairs for recipe in normalised)
        yield f"{'The' if len(normalised) == len(recipes) else 'Some'} networks have batch norm." + UNPAIRED * unpaired


def provenance(
    run: Run, experiment: Measured, shown: Sequence[Observation], logs: dict[str, TrainingRecord]
) -> list[str]:
    records = list({record.key: record for each in shown for record in each.records}.values())
    attacks = [record.attack for record in records if hasattr(record, "attack")]
    data = (r.recipe.data.source.name if isinstance(r, TrainingRecord) else data_label(r.data) for r in records)
    seeds = " or ".join(map(str, sorted({len(cell.records) for cell in experiment.cells if cell.records})))
    notes = [
        f"Data: {'; '.join(dict.fromkeys(data)) or 'none'}. "
        f"Profile {run.profile}, protocol {run.protocol}. Training seeds: {seeds or 0}."
    ]
    if run.protocol == "as-published":
        notes.insert(0, AS_PUBLISHED)
    notes += _training([logs[record.model.id].recipe for record in records if record.model.id in logs])
    if attacks:
        threats = _listed(f"{attack.norm} {radius_label(attack.radii[-1])}" for attack in attacks)
        notes.append(f"Attack: {_listed(map(attack_label, attacks))}; {threats}.")
    if experiment.kind == "black-box" and records:
        counts = _listed(len(keys) for cell in experiment.cells for keys in cell.records)
        notes.append(f"Surrogates for each model: {counts}.")
    if experiment.kind in ("black-box", "transfer") and (
        early := _listed(a.name for a in attacks if a.name in STOPS_EARLY)
    ):
        notes.append(
            f"As sources, {early} stop once the source is fooled, as they are defined to; PGD runs to the end."
        )
    if variants := _listed(
        f"{r.attack.name} ({r.variant})" for r in records if isinstance(r, WhiteBoxRecord) and r.variant
    ):
        notes.append(f"Not the standard version: {variants}.")
    if origins := _listed(record.origin for record in records if isinstance(record, CorruptionRecord)):
        missing = " Frost needs the official archive, and the mean leaves it out." if "regenerated" in origins else ""
        notes.append(f"Corruptions: {origins}; mean over the five severities.{missing}")
    if experiment.kind == "training" and records:
        notes.append(f"Hardware: {'; '.join(dict.fromkeys(record.environment.hardware for record in records))}.")
    if run.stand_ins:
        notes.append(f"Stand-ins in this suite: {'; '.join(run.stand_ins)}.")
    if absent := _listed(cell.absent for cell in experiment.cells if cell.absent):
        notes.append(f"Not run: {absent}.")
    metrics = {each.axes["metric"] for each in shown}
    notes += [meaning for metric, meaning in MEANINGS.items() if metric in metrics]
    return notes + [f"Failed sanity check: {problem}." for problem in failed_checks(records)]
