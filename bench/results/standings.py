"""What the records say about each model, gathered by the images and threat that it faced."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from bench.results import metrics
from bench.results.records import (
    BlackBoxRecord,
    CorruptionRecord,
    DataInfo,
    Measurement,
    TrainingRecord,
    TransferRecord,
    WhiteBoxRecord,
)
from bench.results.statistics import Estimate, Rate
from bench.results.store import Store
from zoo.storage import digest

M = TypeVar("M", bound=Measurement)
T = TypeVar("T", BlackBoxRecord, TransferRecord)
STRONG_ATTACKS = {"cascade", "autoattack"}
STANDARD_SURROGATE = re.compile(r"(Orig|C=1)[ ,]")  # by name, which may go on with options


@dataclass(frozen=True)
class Arena:
    """Only models in the same arena are ranked against each other."""

    data: DataInfo
    norm: str
    eps: float

    def order(self) -> tuple[str, str, int, int, str, float]:
        return self.data.name, self.data.split, self.data.start - self.data.stop, self.data.start, self.norm, self.eps


def _by_content(data: DataInfo) -> DataInfo:
    return data.model_copy(update={"name": f"data {data.version[:8]}"}) if data.version else data


def _arenas_of(record: Measurement) -> set[Arena]:
    if not isinstance(record, WhiteBoxRecord | BlackBoxRecord | TransferRecord):
        return {Arena(_by_content(record.data), "", 0)}
    # A suite's inner radii serve only its AUC; those of `bench eval` were all asked for.
    radii = record.attack.radii if record.command else record.attack.radii[-1:]
    return {Arena(_by_content(record.data), record.attack.norm, eps) for eps in radii if eps or len(radii) == 1}


def _lies_in(part: DataInfo, whole: DataInfo) -> bool:
    """A part of a user's whole set is taken from a shuffle, so it is no slice of the whole."""
    same_set = (part.name, part.split) == (_by_content(whole).name, whole.split) and part.split != "all"
    return same_set and whole.start <= part.start and part.stop <= whole.stop


def _restricted(record: WhiteBoxRecord, part: DataInfo) -> WhiteBoxRecord:
    rows = slice(part.start - record.data.start, part.stop - record.data.start)
    outcomes = {name: getattr(record, name)[..., rows] for name in ("labels", "clean", "robust")}
    return record.model_copy(update=outcomes | {"data": part})


class Figure(NamedTuple):
    estimate: Estimate
    records: list[Measurement]


@dataclass
class Contestant:
    """One model, with its measurements by training seed."""

    family: str
    names: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # of each model in it
    seeds: dict[tuple[str, str], list[Measurement]] = field(default_factory=lambda: defaultdict(list))
    trainings: list[TrainingRecord] = field(default_factory=list)
    profiles: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        shared = set.intersection(*self.names.values())
        return " / ".join(sorted(shared or set.union(*self.names.values())))

    def _arenas(self, *kinds: type[Measurement]) -> set[Arena]:
        return {a for records in self.seeds.values() for r in records if isinstance(r, kinds) for a in _arenas_of(r)}

    def attacked_arenas(self) -> set[Arena]:
        return self._arenas(WhiteBoxRecord)

    def arenas(self) -> list[set[Arena]]:
        """Those of its white-box attacks, of its other attacks, and of the rest; each only if there are any."""
        found = (self.attacked_arenas(), self._arenas(BlackBoxRecord, TransferRecord), self._arenas(CorruptionRecord))
        return [arenas for arenas in found if arenas]

    def enter_smaller(self, arenas: set[Arena]) -> None:
        """Outcomes are kept by image, so an attack on a range of the test set also speaks for any part of it."""
        for records in self.seeds.values():
            for record in [record for record in records if isinstance(record, WhiteBoxRecord)]:
                parts = {arena.data for arena in arenas if arena.norm == record.attack.norm}
                records += [_restricted(record, p) for p in parts if p != record.data and _lies_in(p, record.data)]


def _figure(by_seed: Sequence[Sequence[M]], rate: Callable[[Sequence[M]], Rate]) -> Figure | None:
    """From the records on the largest range of images, since only those can be pooled."""
    ranges = [record.data for records in by_seed for record in records]
    largest = max(ranges, key=lambda data: (data.stop - data.start, -data.start), default=None)
    kept = [same for records in by_seed if (same := [record for record in records if record.data == largest])]
    if not kept:
        return None
    return Figure(Estimate.of_rates([rate(records) for records in kept]), [r for records in kept for r in records])


def _alike(by_seed: Sequence[Sequence[T]]) -> list[list[T]]:
    """Only the records of the longest attack, and of one kind of surrogate: the one that is met most."""

    def kind(record: T) -> tuple[int, str, str]:
        network = record.source.name.partition(",")[2] if isinstance(record, BlackBoxRecord) else ""
        return record.attack.options["steps"], network, record.attack.model_dump_json()

    counts = Counter(kind(record) for records in by_seed for record in records)
    chosen = max(counts, key=lambda each: (each[0], counts[each], each), default=None)
    return [[record for record in records if kind(record) == chosen] for records in by_seed]


@dataclass(frozen=True)
class Standing:
    contestant: Contestant
    arena: Arena

    def _by_seed(self, kind: type[M], keep: Callable[[M], bool] = lambda record: True) -> list[list[M]]:
        own = (self.arena.data.name, self.arena.data.split)
        return [
            [r for r in records if isinstance(r, kind) and (_by_content(r.data).name, r.data.split) == own and keep(r)]
            for records in self.contestant.seeds.values()
        ]

    def _at_threat(self, record: BlackBoxRecord | TransferRecord) -> bool:
        attack = record.attack
        return (attack.name, attack.norm, attack.radii) == ("pgd", self.arena.norm, [self.arena.eps])

    @cached_property
    def attacked(self) -> list[list[WhiteBoxRecord]]:
        """By seed. An image that falls at a smaller radius has fallen at this one too."""
        data, norm, eps = self.arena.data, self.arena.norm, self.arena.eps
        by_seed = self._by_seed(
            WhiteBoxRecord, lambda r: (_by_content(r.data), r.attack.norm) == (data, norm) and r.attack.radii[0] <= eps
        )
        return [records for records in by_seed if any(eps in record.attack.radii for record in records)]

    @cached_property
    def _faced(self) -> list[set[str]]:
        return [{r.attack.name for r in records if self.arena.eps in r.attack.radii} for records in self.attacked]

    @property
    def attacks(self) -> list[str]:
        """Those that every seed has faced."""
        return sorted(set.intersection(*self._faced)) if self._faced else []

    @cached_property
    def tier(self) -> int:
        """0: every seed has faced a strong attack; 1: only weak ones; 2: no white-box attack."""
        return 2 if not self._faced else 0 if all(names & STRONG_ATTACKS for names in self._faced) else 1

    @cached_property
    def robust(self) -> Figure | None:
        return _figure(self.attacked, lambda records: Rate.of(metrics.worst_case(records, self.arena.eps)))

    @property
    def score(self) -> tuple[int, float]:
        """Lower is better."""
        return self.tier, -(self.robust.estimate.value or 0) if self.robust else 0

    def clean(self) -> Figure | None:
        records: Sequence[Sequence[Measurement]] = self.attacked or self._by_seed(Measurement)
        return _figure(records, lambda records: Rate.of(records[0].clean == records[0].labels))

    def black_box(self) -> Figure | None:
        by_seed = self._by_seed(
            BlackBoxRecord, lambda r: self._at_threat(r) and bool(STANDARD_SURROGATE.match(r.source.name))
        )
        return _figure(
            _alike(by_seed),
            lambda records: Rate.joined([metrics.black_box_rates(r)["black_box_accuracy"] for r in records]),
        )

    def t_rate(self) -> Figure | None:
        by_seed = self._by_seed(TransferRecord, lambda record: self._at_threat(record) and record.targets is None)
        return _figure(_alike(by_seed), lambda records: metrics.transfer_rates(records[0])["t_rate"])

    def corruption(self, origin: str) -> Figure | None:
        by_seed = self._by_seed(CorruptionRecord, lambda record: record.origin == origin)
        return _figure(by_seed, lambda records: Rate.of(records[0].correct))

    def auc(self) -> Figure | None:
        """Over the finest even spacing of radii up to the arena's that the model was measured on."""
        curves = [[eps for eps in record.attack.radii if eps] for records in self.attacked for record in records]
        even = [c for c in curves if len(c) > 1 and np.allclose(c, np.linspace(0, self.arena.eps, len(c) + 1)[1:])]
        radii = max(even, key=len, default=None)
        by_seed = [rs for rs in self.attacked if radii and any(r.attack.radii[-len(radii) :] == radii for r in rs)]
        return _figure(by_seed, lambda rs: Rate.of(np.array([metrics.worst_case(rs, eps) for eps in radii or ()])))


def _declared_seeds(stores: Sequence[Store], family_of: Mapping[str, str]) -> dict[str, list[str]]:
    """For a user's model, the sets of training seeds that runs have put it in. A shared name alone proves nothing."""
    cells = (cell for store in stores for run in store.runs() for each in run.experiments for cell in each.cells)
    sets = {frozenset(family_of[key] for keys in cell.records for key in keys if key in family_of) for cell in cells}
    several, memberships = [families for families in sets if len(families) > 1], defaultdict(list)
    for families in several:
        for family in () if any(families < other for other in several) else families:
            memberships[family].append(digest(sorted(families)))
    return memberships


def _contestants(stores: Sequence[Store]) -> dict[str, Contestant]:
    """Snapshots and the as-published protocol never enter."""
    entered = [
        (store.profile, record)
        for store in stores
        for record in store.records()
        if record.model.epoch is None and not (hasattr(record, "attack") and record.attack.protocol != "pixel")
    ]
    memberships = _declared_seeds(stores, {record.key: record.model.family for _, record in entered})
    contestants: dict[str, Contestant] = {}
    for profile, record in entered:
        for family in memberships.get(record.model.family, [record.model.family]):
            contestant = contestants.setdefault(family, Contestant(family))
            contestant.names[record.model.family].add(record.model.name)
            contestant.profiles.add(profile)
            if isinstance(record, TrainingRecord):
                contestant.trainings.append(record)
            else:
                contestant.seeds[record.model.id, record.model.weights].append(record)
    return contestants


def standings(stores: Sequence[Store]) -> dict[Arena, list[Standing]]:
    """Best first."""
    contestants = _contestants(stores)
    # Every model opens the tables of its strongest evidence, and appears in any other that it was measured for.
    opened = {arena for contestant in contestants.values() for arenas in contestant.arenas()[:1] for arena in arenas}
    contested = {arena for contestant in contestants.values() for arena in contestant.attacked_arenas()}
    for contestant in contestants.values():
        contestant.enter_smaller(contested)
    entered = defaultdict(list)
    for contestant in sorted(contestants.values(), key=lambda contestant: (contestant.name, contestant.family)):
        for arena in {arena for arenas in contestant.arenas() for arena in arenas} & opened:
            entered[arena].append(Standing(contestant, arena))
    ranked = {arena: sorted(each, key=lambda standing: standing.score) for arena, each in entered.items()}
    return {arena: ranked[arena] for arena in sorted(ranked, key=lambda a: (ranked[a][0].tier, a.order()))}
