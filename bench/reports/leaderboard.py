"""The leaderboard: one table for each set of images and threat."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean

from bench.labels import schedule_label
from bench.reports.formats import FORMATS, Entry, Table
from bench.reports.notes import data_label
from bench.reports.tables import LEGEND, entry
from bench.results.metrics import METRICS
from bench.results.observations import radius_label
from bench.results.standings import Contestant, Figure, Standing, standings
from bench.results.statistics import gap
from bench.results.store import Store

FALSE_ALARM, LOOK_AHEAD = 0.05, 8
HEADER = ["Rank", "Model", "Profile", "Seeds", "Robust accuracy", "Clearly above", "Attacks", "Clean accuracy"]
HEADER += ["Black-box accuracy", "T_rate", "Corruption accuracy", "AUC", "Training seconds"]
NOTES = [
    f"{LEGEND} n counts the images.",
    "Robust accuracy is the per-image worst case of the attacks listed. Models that faced neither cascade nor "
    "AutoAttack come after those that did; models without a white-box attack have no rank.",
    "Clearly above: the best rank, of the next eight, that the model beats in a paired test, "
    "at 5% over all pairs of the table.",
    "Black-box accuracy and T_rate are under PGD at the table's threat; the surrogates are Orig and C=1 models.",
    "Corruption accuracy is the mean over all kinds that were run, not only those of the LOTOS paper's Table 13.",
]


def _entry(figure: Figure | None, metric: str, commands: Mapping[str, str], suffix: str = "") -> Entry:
    if figure is None:
        return Entry("-", {"": None})
    estimate, sources = figure.estimate, (record.command or commands.get(record.key) for record in figure.records)
    plain = entry(estimate, METRICS[metric], command="\n".join(dict.fromkeys(filter(None, sources))))
    numbers = plain.numbers | {"images": estimate.images, "origin": suffix or None}
    return Entry(f"{plain.text} n={estimate.images} {suffix}".rstrip(), numbers, plain.command)


def _cost(standing: Standing) -> Entry:
    if not (trainings := standing.contestant.trainings):
        return Entry("-", {"": None})
    seconds = mean(training.total_seconds for training in trainings)
    hardware = "; ".join(sorted({training.environment.hardware for training in trainings}))
    return Entry(f"{seconds:.0f} on {hardware}", {"": seconds, "hardware": hardware})


def _clearly_above(ranked: Sequence[Standing], index: int) -> str:
    """Corrected for all pairs (Bonferroni), since the ranking itself chose which to test."""
    pairs, own = len(ranked) * (len(ranked) - 1) / 2, ranked[index]
    for rank, other in enumerate(ranked[index + 1 : index + 1 + LOOK_AHEAD], index + 2):
        if own.robust and other.robust and own.tier == other.tier:
            difference = gap(own.robust.estimate, other.robust.estimate)
            if difference and difference.p_value * pairs < FALSE_ALARM:
                return str(rank)
    return "-"


def _names(contestants: Sequence[Contestant]) -> list[str]:
    """Models of one name are told apart by their schedules, or else by their ids."""
    names = [each.name for each in contestants]
    schedules = [each.trainings and schedule_label(each.trainings[0].recipe) for each in contestants]
    for suffixes in ([f", {text}" * bool(text) for text in schedules], [f" #{c.family[:6]}" for c in contestants]):
        counts = Counter(names)
        names = [name + suffix * (counts[name] > 1) for name, suffix in zip(names, suffixes, strict=True)]
    return names


def _rows(ranked: Sequence[Standing], commands: Mapping[str, str]) -> Iterator[list[Entry]]:
    ranks: dict[tuple[int, float], int] = {}
    names = _names([each.contestant for each in ranked])
    for index, each in enumerate(ranked):
        rank, seeds = ranks.setdefault(each.score, index + 1), len(each.attacked or each.contestant.seeds)
        origin = "official" if each.corruption("official") else "regenerated"
        yield [
            Entry(str(rank), {"": rank}) if each.robust else Entry("-"),
            Entry(names[index]),
            Entry(", ".join(sorted(each.contestant.profiles))),
            Entry(str(seeds), {"": seeds}),
            _entry(each.robust, "robust_accuracy", commands),
            Entry(_clearly_above(ranked, index)),
            Entry(", ".join(each.attacks) or "-"),
            _entry(each.clean(), "accuracy", commands),
            _entry(each.black_box(), "black_box_accuracy", commands),
            _entry(each.t_rate(), "t_rate", commands),
            _entry(each.corruption(origin), "corruption_accuracy", commands, origin),
            _entry(each.auc(), "auc", commands),
            _cost(each),
        ]


def tables(results: Path) -> Iterator[Table]:
    stores = Store.all_in(results)
    cells = ((run, cell) for store in stores for run in store.runs() for each in run.experiments for cell in each.cells)
    commands = {key: run.command for run, cell in cells for keys in cell.records for key in keys}
    for arena, ranked in standings(stores).items():
        threat = f", {arena.norm} {radius_label(arena.eps)}" if arena.norm else ""
        title = f"{data_label(arena.data)}{threat}, protocol pixel"
        yield Table("leaderboard", title, HEADER, list(_rows(ranked, commands)), 3, NOTES)


def as_text(boards: Sequence[Table], format: str) -> str:
    """In CSV the tables share one header, and a first column says which is which."""
    if format == "csv":
        rows = [[Entry(board.title), *row] for board in boards for row in board.rows]
        return FORMATS["csv"](Table("leaderboard", "", ["Table", *HEADER], rows, 4))
    return "\n".join(map(FORMATS[format], boards))
