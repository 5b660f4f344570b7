"""The stored form of a suite's run: which records make up which cell of which table or figure."""

from typing import Annotated, Any, Literal

from pydantic import Field

from bench.results.records import Protocol
from zoo.recipe import Frozen

Kind = Literal["transfer", "black-box", "white-box", "corruption", "training"]
FileName = Annotated[str, Field(pattern=r"^[^./\\][^/\\]*$")]


class Output(Frozen):
    """A table or figure. Its axes are swept settings, `model`, `metric`, or what a kind of experiment adds."""

    name: FileName
    title: str
    form: Literal["table", "curves", "heat-map", "spectra"] = "table"
    metrics: list[str] = []
    rows: list[str] = ["model"]  # for curves: what tells the lines apart
    columns: list[str] = ["metric"]  # for curves: what tells the panels apart
    x: str = "epoch"
    only: dict[str, list[str]] = {}  # labels to keep, by axis
    published_as: str | None = None  # the paper's name for the table, if it is not `name`


class Cell(Frozen):
    axes: dict[str, str]  # labels
    facts: dict[str, Any]  # the settings as the suite states them, before a profile's stand-ins
    records: list[list[str]]  # keys, by training seed
    absent: str | None = None  # why it was not run


class Measured(Frozen):
    kind: Kind
    outputs: list[Output]
    cells: list[Cell]


class Run(Frozen):
    format: Literal[1] = 1
    name: FileName  # the suite's, with a suffix if anything was changed
    suite: str
    title: str
    profile: FileName
    protocol: Protocol
    command: str
    modified: bool  # a user's own file, or --set changed more than seeds and image counts
    stand_ins: list[str]
    experiments: list[Measured]
    trainings: list[str]  # the keys of its models' training records
