"""The papers' numbers, and the cell that measures each."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from bench.results.observations import Observation
from zoo.recipe import Frozen

Number = Annotated[float | None, BeforeValidator(lambda text: text or None)]


class Published(Frozen):
    source: str
    table: str
    dataset: str
    arch: str
    batch_norm: str
    method: str
    members: Number
    train_eps: Number
    setting: str
    attack: str
    norm: str
    eps: Number
    condition: str
    metric: str
    value: float
    std: Number

    @property
    def our_metric(self) -> str:
        """The LOTOS paper's black-box "robust accuracy" is 1 - T_rate."""
        if self.metric == "robust_accuracy" and self.setting == "black-box":
            return "one_minus_t_rate"
        if self.metric == "time_ratio" and self.table == "appendix-b9":
            return "time_ratio_to_orig"
        return "corruption_accuracy" if self.setting == "corruption" else self.metric

    def wanted(self) -> dict[str, Any]:
        """The facts that a cell must have. What the paper leaves unstated matches anything."""
        facts: dict[str, Any] = self.model_dump(include={"dataset", "arch", "members", "train_eps", "norm", "eps"})
        facts["method"] = "orig" if self.method == "natural" else self.method
        facts["attack"] = self.attack.partition("-")[0]
        kind, _, condition = self.condition.partition("=")
        if kind == "surrogate":
            facts["surrogates"] = condition.replace("+", " and ")
        if kind == "corruption":
            facts["corruption"] = "mean" if condition == "average" else condition
        return {key: value for key, value in facts.items() if value not in (None, "", "unstated")}

    def is_measured_by(self, observation: Observation) -> bool:
        facts = observation.facts | {"arch": observation.facts["arch"].removesuffix("-plain")}
        facts["corruption"] = observation.axes.get("corruption", self.wanted().get("corruption"))
        return observation.axes["metric"] == self.our_metric and self.wanted().items() <= facts.items()

    def label(self) -> str:
        parts = (self.dataset, self.arch, self.method, self.members and f"N={self.members:g}", self.attack, self.norm)
        parts += (self.eps and f"eps={self.eps:g}", self.train_eps and f"trained at {self.train_eps:g}")  # type: ignore[assignment]
        return " ".join(str(part) for part in (*parts, self.condition, self.metric) if part and part != "unstated")


@cache
def numbers() -> Sequence[Published]:
    with Path(__file__).with_suffix(".csv").open(newline="") as file:
        return [Published.model_validate(row) for row in csv.DictReader(file)]


def beside(table: str, observation: Observation) -> Published | None:
    return next((number for number in numbers() if number.table == table and number.is_measured_by(observation)), None)
