"""Every model in a results folder, ranked only against those that faced the same images and threat."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from bench.reports.formats import FORMATS, Entry, Table
from bench.reports.notes import data_label
from bench.reports.tables import entry
from bench.results import metrics
from bench.results.metrics import METRICS
from bench.results.observations import radius_label
from bench.results.records import (
    BlackBoxRecord,
    CorruptionRecord,
    DataInfo,
    Measurement,
    Record,
    TrainingRecord,
    TransferRecord,
    WhiteBoxRecord,
)
from bench.results.statistics import Estimate, Rate, gap
from bench.results.store import Store

R = TypeVar("R", bound=Measurement | TrainingRecord)
STRONG_ATTACKS = ("cascade", "autoattack")
STANDARD_SURROGATES = ("Orig,", "C=1,")
FALSE_ALARM, LOOK_AHEAD = 0.05, 8
HEADER = ["Rank", "Model", "Profile", "Seeds", "Robust accuracy", "Clearly above", "Attacks", "Clean accuracy"]
HEADER += ["Black-box accuracy", "T_rate", "Corruption accuracy", "AUC", "Training seconds"]
NOTES = [
    "Mean ± standard deviation over training seeds (if several), [95% interval over images], n images; rates in percent.",
    "Robust accuracy is the per-image worst case of the attacks listed. Models that faced neither cascade nor AutoAttack "
    "come after those that did; models without a white-box attack have no rank.",
    "Clearly above: the best rank that the model beats in a paired test, at 5% over all pairs of the table (Bonferroni).",
    "Black-box accuracy and T_rate are under PGD at the table's threat, from Orig and C=1 surrogates of the suite.",
]


@dataclass(frozen=True)
class Arena:
    data: DataInfo
    norm: str
    eps: float


@dataclass
class Contestant:
    """One model: its records, by training seed."""

    seeds: dict[tuple[str, str], list[Record]] = field(default_factory=lambda: defaultdict(list))
    profiles: set[str] = field(default_factory=set)
    name: str = ""

    def by_seed(self, kind: type[R], keep: Callable[[R], bool]) -> list[list[R]]:
        chosen = ([r for r in records if isinstance(r, kind) and keep(r)] for records in self.seeds.values())
        return [records for records in chosen if records]


def _same_set(first: DataInfo, second: DataInfo) -> bool:
    return (first.version or first.name, first.split) == (second.version or second.name, second.split)


def _largest(by_seed: Sequence[Sequence[R]]) -> list[list[R]]:
    """Only the records on the largest range of images, so that they can be pooled."""
    data = max((r.data for records in by_seed for r in records), key=lambda d: (d.stop - d.start, -d.start), default=None)  # type: ignore[union-attr]
    return [kept for records in by_seed if (kept := [r for r in records if r.data == data])]  # type: ignore[union-attr]


@dataclass
class Row:
    contestant: Contestant
    arena: Arena
    commands: dict[str, str]

    def __post_init__(self) -> None:
        arena = self.arena
        relevant = self.contestant.by_seed(WhiteBoxRecord, lambda r: _arena_data(r.data) == arena.data and r.attack.norm == arena.norm and r.attack.radii[0] <= arena.eps)
        self.attacked = [records for records in relevant if any(arena.eps in r.attack.radii for r in records)]
        faced = [{r.attack.name for r in records if arena.eps in r.attack.radii} for records in self.attacked]
        self.attacks = sorted(set.intersection(*faced)) if faced else []
        self.tier = 2 if not faced else 0 if all(names & set(STRONG_ATTACKS) for names in faced) else 1
        rates = [Rate.of(metrics.worst_case(records, arena.eps)) for records in self.attacked]
        self.robust = Estimate.of_rates(rates) if rates else None

    def _entry(self, metric: str, by_seed: Sequence[Sequence[R]], rate: Callable[[Sequence[R]], Rate], suffix: str = "") -> Entry:
        if not by_seed:
            return Entry("-", {"": None})
        estimate = self.robust if metric == "robust_accuracy" and self.robust else Estimate.of_rates([rate(records) for records in by_seed])
        commands = dict.fromkeys(command for records in by_seed for r in records if (command := r.command or self.commands.get(r.key)))
        plain = entry(estimate, METRICS[metric], command="\n".join(commands))
        return Entry(f"{plain.text} n={estimate.images}{suffix}", plain.numbers | {"images": estimate.images}, plain.command)

    def _at_threat(self, record: BlackBoxRecord | TransferRecord) -> bool:
        attack, arena = record.attack, self.arena
        return _same_set(record.data, arena.data) and (attack.name, attack.norm, attack.radii) == ("pgd", arena.norm, [arena.eps])

    def entries(self) -> list[Entry]:
        by_seed, arena = self.contestant.by_seed, self.arena
        black_box = _largest(by_seed(BlackBoxRecord, lambda r: self._at_threat(r) and r.source.name.startswith(STANDARD_SURROGATES)))
        transfer = _largest(by_seed(TransferRecord, lambda r: self._at_threat(r) and r.targets is None))
        corrupted = by_seed(CorruptionRecord, lambda r: _same_set(r.data, arena.data))
        origin = min((r.origin for records in corrupted for r in records), default="")  # official before regenerated
        corrupted = _largest([[r for r in records if r.origin == origin] for records in corrupted])
        any_records = self.attacked or _largest(by_seed(Measurement, lambda r: _same_set(r.data, arena.data)))
        curves = [r.attack.radii for records in self.attacked for r in records if _is_even_curve(r.attack.radii, arena.eps)]
        curved = [records for records in self.attacked if any(r.attack.radii in curves[:1] for r in records)]
        trainings = [records[0] for records in by_seed(TrainingRecord, lambda r: True)]
        seconds = np.mean([training.total_seconds for training in trainings]).item() if trainings else None
        return [
            self._entry("robust_accuracy", self.attacked, lambda rs: Rate.of(rs[0].robust)),
            Entry(", ".join(self.attacks) or "-"),
            self._entry("accuracy", any_records, lambda rs: Rate.of(rs[0].clean == rs[0].labels)),
            self._entry("black_box_accuracy", black_box, lambda rs: Rate.joined([metrics.black_box_rates(r)["black_box_accuracy"] for r in rs])),
            self._entry("t_rate", transfer, lambda rs: metrics.transfer_rates(rs[0])["t_rate"]),
            self._entry("corruption_accuracy", corrupted, lambda rs: Rate.of(rs[0].correct), f" {origin}"),
            self._entry("auc", curved, lambda rs: Rate.of(np.array([metrics.worst_case(rs, eps) for eps in curves[0]]))),
            Entry(f"{seconds:.0f} on {trainings[0].environment.hardware}" if trainings else "-", {"": seconds, "hardware": trainings[0].environment.hardware if trainings else None}),
        ]


def _is_even_curve(radii: Sequence[float], eps: float) -> bool:
    radii = [radius for radius in radii if radius]
    return len(radii) > 1 and np.allclose(radii, np.linspace(0, eps, len(radii) + 1)[1:])


def _arena_data(data: DataInfo) -> DataInfo:
    return data.model_copy(update={"name": f"data {data.version[:8]}"}) if data.version else data


def _contestants(stores: Iterable[Store]) -> tuple[list[Contestant], dict[str, str]]:
    families: dict[str, Contestant] = defaultdict(Contestant)
    commands = {}
    for store in stores:
        for run in store.runs():
            commands |= {key: run.command for e in run.experiments for cell in e.cells for keys in cell.records for key in keys}
        for record in store.records():
            if record.model.epoch is None and getattr(getattr(record, "attack", None), "protocol", "pixel") == "pixel":
                contestant = families[record.model.family]
                contestant.seeds[record.model.id, record.model.weights].append(record)
                contestant.name = contestant.name or record.model.name
                contestant.profiles.add(store.profile)
    return list(families.values()), commands


def _arenas(contestant: Contestant) -> set[Arena]:
    """Those of its white-box attacks; failing that, of its other attacks; failing that, none."""
    records = [record for records in contestant.seeds.values() for record in records]
    for kinds in (WhiteBoxRecord, (BlackBoxRecord, TransferRecord)):
        if found := {Arena(_arena_data(r.data), r.attack.norm, r.attack.radii[-1]) for r in records if isinstance(r, kinds)}:
            return found
    return {Arena(_arena_data(r.data), "", 0) for r in records if isinstance(r, CorruptionRecord)}


def _clearly_above(rows: Sequence[Row], index: int) -> str:
    pairs, row = len(rows) * (len(rows) - 1) / 2, rows[index]
    for rank, other in enumerate(rows[index + 1 : index + 1 + LOOK_AHEAD], index + 2):
        if row.robust and other.robust and row.tier == other.tier:
            if (difference := gap(row.robust, other.robust)) and difference.p_value * pairs < FALSE_ALARM:
                return str(rank)
    return "-"


def tables(results: Path) -> Iterator[Table]:
    contestants, commands = _contestants(Store.all_in(results))
    entered: dict[Arena, list[Row]] = defaultdict(list)
    for contestant in contestants:
        for arena in _arenas(contestant):
            entered[arena].append(Row(contestant, arena, commands))
    for arena in sorted(entered, key=lambda a: (a.data.name, a.data.split, a.data.start - a.data.stop, a.data.start, a.norm, a.eps)):
        rows = sorted(entered[arena], key=lambda r: (r.tier, -(r.robust and r.robust.value or 0), r.contestant.name, sorted(r.contestant.seeds)))
        lines, rank = [], 0
        for index, row in enumerate(rows):
            earlier = rows[index - 1]
            if not (index and row.robust and earlier.robust and (row.tier, row.robust.value) == (earlier.tier, earlier.robust.value)):
                rank = index + 1
            robust, *others = row.entries()
            seeds, who = len(row.attacked or row.contestant.seeds), row.contestant
            place = Entry(str(rank), {"": rank}) if row.robust else Entry("-")
            about = [Entry(who.name), Entry(", ".join(sorted(who.profiles))), Entry(str(seeds), {"": seeds})]
            lines.append([place, *about, robust, Entry(_clearly_above(rows, index)), *others])
        title = data_label(arena.data) + (f", {arena.norm} {radius_label(arena.eps)}" if arena.norm else "") + ", protocol pixel"
        yield Table("leaderboard", title, HEADER, lines, 3, NOTES)


def as_text(boards: Sequence[Table], format: str) -> str:
    """In CSV the tables share one header, and a first column says which is which."""
    if format == "csv":
        rows = [[Entry(board.title), *row] for board in boards for row in board.rows]
        return FORMATS["csv"](Table("leaderboard", "", ["Table", *HEADER], rows, 4))
    return "\n".join(map(FORMATS[format], boards))
