"""Suites and profiles as typed data. A setting whose value is a list is swept."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from attacks.errors import InputError, unknown
from bench.results.metrics import METRICS_OF
from bench.results.runs import Kind, Output
from zoo.recipe import Frozen

HOME = Path(__file__).parents[1]
MAX_FILE_BYTES = 2**20
PROFILES = ("demo", "quick", "fast", "paper")
SUITES = (
    *("transferability", "clipping", "black-box", "ensemble-size", "ablations", "heterogeneous", "prior-methods"),
    *("norms", "radii", "white-box", "corruptions", "timing", "spectra", "robust-ensembles", "leaderboard"),
)
Scalar = bool | int | float | str | None
Model = TypeVar("Model", bound=BaseModel)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _scalars(value: Any) -> Any:
    if value == [] or not all(isinstance(item, Scalar) for item in _listed(value)):
        raise ValueError("give one value, or a list of at least one")
    return value


Values = dict[str, Annotated[Scalar | list[Scalar], BeforeValidator(_scalars)]]


class Experiment(Frozen):
    kind: Kind
    settings: Values = {}
    variants: list[Values] = Field(default=[{}], min_length=1)  # alternatives that are not a full grid
    outputs: list[Output]


class Suite(Frozen):
    title: str
    settings: Values = {}
    experiments: list[Experiment]


class Case(Frozen):
    when: Values | list[Values]  # at either level, a list means any of these
    settings: dict[str, Scalar]

    def applies(self, facts: Mapping[str, Any]) -> bool:
        return any(
            all(facts.get(key) in _listed(wanted) for key, wanted in condition.items())
            for condition in _listed(self.when)
        )


class Profile(Frozen):
    threads: int | None = None  # for each job on a processor; small networks run best on one
    settings: dict[str, Scalar] = {}
    cases: list[Case] = []
    stand_ins: dict[str, dict[float | str, Scalar]] = {}  # by setting; None: such cells are not run
    radius_scale: dict[str, float] = {}  # by norm


def explained(error: ValidationError, place: str, names: Iterable[str]) -> InputError:
    problems = error.errors()
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        return InputError(f"{place}{'.'.join(path)}: {unknown('key', path[-1], names)}")
    given = "" if problem["type"] == "missing" else f" = {problem['input']!r:.60}"
    return InputError(f"{place}{'.'.join(path)}{given}: {problem['msg']}")


class _PlainYaml(yaml.SafeLoader):
    """Without what misleads: aliases, which let a small file expand without bound, repeated keys, and base 60 or 8."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"'{key.value}' is given again in line {key.start_mark.line + 1}")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        if ":" in node.value:
            return node.value
        return int(node.value) if node.value.isdecimal() else yaml.safe_load(node.value)


for _tag in ("int", "float"):
    _PlainYaml.add_constructor(f"tag:yaml.org,2002:{_tag}", _PlainYaml.construct_number)


def _read(path: Path, model: type[Model]) -> Model:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES} bytes: is it a suite file?")
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _PlainYaml)
        if not isinstance(content, dict):
            raise InputError(f"{path} holds no keys: a suite needs a title and experiments")
        return model.model_validate(content)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        names = [name for each in (model, Experiment, Output) for name in each.model_fields]
        raise explained(error, f"{path}: ", names) from None


def profile(name: str) -> Profile:
    if name.lower() not in PROFILES:
        raise unknown("profile", name, PROFILES)
    return _read(HOME / "profiles" / f"{name.lower()}.yaml", Profile)


def suite_path(reference: str) -> Path:
    if (name := reference.lower().replace("_", "-")) in SUITES:
        return HOME / "suites" / f"{name}.yaml"
    if (path := Path(reference).expanduser()).is_file():
        return path.resolve()
    if path.suffix:
        raise InputError(f"there is no suite file {reference}: check the path")
    raise unknown("suite", reference, [*SUITES, "all"])


def suite(path: Path) -> Suite:
    loaded = _read(path, Suite)
    names = set()
    for kind, output in ((each.kind, output) for each in loaded.experiments for output in each.outputs):
        for metric in set(output.metrics) - METRICS_OF[kind].keys():
            raise InputError(f"{path}: {output.name}: {unknown(f'{kind} metric', metric, METRICS_OF[kind])}")
        if (name := output.name.lower()) in names or name == "readme":
            raise InputError(f"{path}: the name {output.name} is taken: give each output its own")
        names.add(name)
    return loaded


def overrides(assignments: Sequence[str]) -> Values:
    """From `--set KEY=VALUE`. Values with commas are swept; the settings' types convert the text."""
    values: Values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        items = [item.strip() for item in text.strip().removeprefix("[").removesuffix("]").split(",")]
        if not (equals and key.strip() and all(items)):
            raise InputError(f"--set {assignment}: write KEY=VALUE, as in --set mal=0.5")
        parsed: list[Scalar] = [None if item.lower() in ("none", "null") else item for item in items]
        values[key.strip()] = parsed if len(parsed) > 1 else parsed[0]
    return values
