"""The outcome of evaluating one model, as `bench eval` prints it and `bench.evaluate` returns it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bench.reports.formats import Entry, Table, markdown
from bench.reports.notes import GUESSING, attack_label, data_label
from bench.results import metrics, statistics
from bench.results.observations import radius_label
from bench.results.records import CheckResult, Record, TransferRecord, WhiteBoxRecord
from bench.results.statistics import Estimate, Rate
from zoo.recipe import Frozen

WORST_CASE = "worst case"
GRADIENT_ATTACKS, ITERATIVE_ATTACKS = ("pgd", "apgd", "mi-fgsm", "mora", "cw"), ("pgd", "apgd", "mora", "cascade")
SQUARE_TOLERANCE = 0.002


class Result(Frozen):
    attack: str
    variant: str  # how it differed from its standard form, such as "reduced: 2 target classes"
    norm: str
    eps: float
    robust: int  # images that are correct when clean, and survive
    accuracy: float
    interval: tuple[float, float]
    seconds: float
    forward_passes: int
    backward_passes: int
    survivors: Any = Field(exclude=True, repr=False)  # a boolean array over the images


class TransferMatrix(Frozen):
    attack: str
    eps: float
    images: int
    t_rate: float | None
    rates: list[list[float | None]]  # source x target; None on the diagonal, and where nothing is eligible
    eligible: list[list[int]]


class Summary(Frozen):
    model: str
    data: str
    images: int
    clean_correct: int
    clean_interval: tuple[float, float]
    warnings: list[str]
    results: list[Result]  # by attack, then radius
    worst_case: list[Result]  # by radius: the images that survive every attack
    auc: dict[str, float]  # by attack, if there are several radii
    transfer: TransferMatrix | None
    checks: list[CheckResult]

    @property
    def robust_accuracy(self) -> float:
        """Under the worst case, at the largest radius."""
        return self.worst_case[-1].accuracy

    def tables(self) -> Iterator[Table]:
        def percent(count: int, interval: tuple[float, float]) -> list[str]:
            return [
                f"{count}/{self.images}",
                f"{100 * count / self.images:.1f} [{100 * interval[0]:.1f}, {100 * interval[1]:.1f}]",
            ]

        rows = [["clean", "-", *percent(self.clean_correct, self.clean_interval), "", ""]]
        for r in self.results + self.worst_case * (len(self.results) > len(self.worst_case)):
            name, passes = (
                r.attack + (f" ({r.variant})" if r.variant else ""),
                f"{r.forward_passes:,} / {r.backward_passes:,}",
            )
            rows.append(
                [name, f"{r.norm} {radius_label(r.eps)}", *percent(r.robust, r.interval), f"{r.seconds:.1f}", passes]
            )
        header = ["Attack", "Threat", "Correct", "Accuracy [95%]", "Seconds", "Passes forward / back"]
        notes = [
            f"Data: {self.data}. Protocol pixel.",
            *(f"AUC, {name}: {area:.3f}" for name, area in self.auc.items()),
        ]
        yield Table("evaluation", self.model, header, [list(map(Entry, row)) for row in rows], 2, notes)
        if transfer := self.transfer:
            numbers = [str(member + 1) for member in range(len(transfer.rates))]
            rows = [
                [n, *("-" if rate is None else f"{100 * rate:.1f}" for rate in row)]
                for n, row in zip(numbers, transfer.rates, strict=True)
            ]
            mean = "undefined" if transfer.t_rate is None else f"{100 * transfer.t_rate:.1f}"
            note = f"T_rate {mean}; {transfer.attack} at {radius_label(transfer.eps)} on {transfer.images} images."
            header = ["Source", *(f"to {number}" for number in numbers)]
            yield Table(
                "transfer", "Transfer between members (%)", header, [list(map(Entry, row)) for row in rows], 1, [note]
            )

    def __str__(self) -> str:
        return "\n".join([*map(markdown, self.tables()), *(f"Warning: {warning}" for warning in self.warnings)])


def _interval(hits: NDArray[np.bool_]) -> tuple[float, float]:
    return Estimate.of_rates([Rate.of(hits)]).interval or (0, 1)


def _results(name: str, variant: str, records: Sequence[WhiteBoxRecord]) -> Iterator[Result]:
    for index, eps in enumerate(records[0].attack.radii):
        survivors = metrics.worst_case(records, eps)
        yield Result(
            attack=name,
            variant=variant,
            norm=records[0].attack.norm,
            eps=eps,
            robust=int(survivors.sum()),
            accuracy=float(survivors.mean()),
            interval=_interval(survivors),
            seconds=sum(record.seconds[index] for record in records),
            forward_passes=sum(record.forward_passes[index] for record in records),
            backward_passes=sum(record.backward_passes[index] for record in records),
            survivors=survivors,
        )


def _checks_between(records: Sequence[WhiteBoxRecord]) -> Iterator[CheckResult]:
    left = {record.attack.name: record.robust[-1] for record in records}
    if "fgsm" in left and (iterative := [int(left[name].sum()) for name in ITERATIVE_ATTACKS if name in left]):
        problem = "one step of FGSM breaks more images than an iterative attack: gradients may be masked"
        yield CheckResult(name="iterating helps", passed=max(iterative) <= left["fgsm"].sum(), problem=problem)
    if "square" in left and (gradient := [left[name] for name in GRADIENT_ATTACKS if name in left]):
        gained = np.all(gradient, axis=0) & ~left["square"]
        problem = f"Square breaks {gained.sum()} images that the gradient attacks missed: gradients may be masked"
        yield CheckResult(
            name="gradients beat random search", passed=gained.mean() <= SQUARE_TOLERANCE, problem=problem
        )


def _matrix(record: TransferRecord) -> TransferMatrix:
    matrix = metrics.transfer_matrix(record)
    return TransferMatrix(
        attack=attack_label(record.attack),
        eps=record.attack.radii[0],
        images=len(record.labels),
        t_rate=metrics.transfer_rates(record)["t_rate"].value,
        rates=[[None if i == j else rate.value for j, rate in enumerate(row)] for i, row in enumerate(matrix)],
        eligible=[[int(rate.eligible.sum()) for rate in row] for row in matrix],
    )


def summarise(records: Sequence[Record]) -> Summary:
    attacked = [record for record in records if isinstance(record, WhiteBoxRecord)]
    first = attacked[0]
    curves = {r.attack.name: list(_results(r.attack.name, r.variant, [r])) for r in attacked}
    results = [result for curve in curves.values() for result in curve]
    curves[WORST_CASE] = list(_results(WORST_CASE, "", attacked))
    checks = list(
        dict.fromkeys([*(check for record in attacked for check in record.checks), *_checks_between(attacked)])
    )
    warnings = [check.problem for check in checks if not check.passed]
    warnings += [f"{r.attack.name} is not the standard version: {r.variant}" for r in attacked if r.variant]
    correct, radii = first.clean == first.labels, first.attack.radii
    warnings += [GUESSING] * metrics.is_guessing(first)
    return Summary(
        model=first.model.name,
        data=data_label(first.data),
        images=len(correct),
        clean_correct=int(correct.sum()),
        clean_interval=_interval(correct),
        warnings=warnings,
        results=results,
        worst_case=curves[WORST_CASE],
        auc={
            name: statistics.auc(radii, [r.accuracy for r in curve]) for name, curve in curves.items() if len(radii) > 1
        },
        transfer=next((_matrix(record) for record in records if isinstance(record, TransferRecord)), None),
        checks=checks,
    )
