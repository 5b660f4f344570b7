"""`bench eval`"""

import json
import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from attacks.errors import InputError
from bench.commands.shared import Assignments, Device, Json, Out, say, show

if TYPE_CHECKING:
    from bench.jobs.selection import Selection
    from bench.jobs.subjects import UserModel


class CombineName(StrEnum):
    softmax = "softmax"
    logits = "logits"
    vote = "vote"


def evaluate(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="file.py:factory, module:factory, timm:NAME, a checkpoint or an id."),
    ],
    dataset: Annotated[str, typer.Option(help="cifar10, cifar100, digits, an .npz file or a folder.")],
    attack: Annotated[str | None, typer.Option(help="Names or files, joined by commas. Default: cascade.")] = None,
    norm: Annotated[str | None, typer.Option(help="linf, l2 or l1. Default: linf, or the attack's own.")] = None,
    eps: Annotated[str | None, typer.Option(help="Radii such as 4/255,8/255. Default: the data set's.")] = None,
    images: Annotated[str | None, typer.Option(help="Such as 200 or 1000:1200. Default: all.")] = None,
    weights: Annotated[
        list[Path] | None, typer.Option(help="Weights for the model; repeat it for an ensemble.")
    ] = None,
    mean: Annotated[str | None, typer.Option(metavar="R,G,B", help="The normalisation that the model expects.")] = None,
    std: Annotated[str | None, typer.Option(metavar="R,G,B")] = None,
    combine: Annotated[CombineName, typer.Option(help="How a list of models decides.")] = CombineName.softmax,
    name: Annotated[str | None, typer.Option(help="The model's name on the leaderboard.")] = None,
    stand_in: Annotated[str | None, typer.Option(metavar="MODEL", help="A differentiable model to search on.")] = None,
    stand_in_weights: Annotated[list[Path] | None, typer.Option(help="Weights for the stand-in.")] = None,
    adversarial: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.npz", help="Also score images made elsewhere.")
    ] = None,
    assignments: Assignments = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    save_adversarial: Annotated[Path | None, typer.Option(metavar="FILE.npz")] = None,
    as_json: Json = False,
    out: Out = Path(),
    device: Device = None,
) -> None:
    """Measure the robust accuracy of your own model or ensemble."""
    from attacks.hardware import pick_device
    from bench import evaluation, parsing
    from bench.jobs.subjects import UserModel
    from bench.plan import files
    from bench.results.store import Store
    from zoo.data import files as data_files

    if (mean is None) != (std is None):
        raise InputError("--mean and --std go together: give both")
    normalisation = (parsing.amounts("--mean", mean), parsing.amounts("--std", std)) if mean and std else None
    radii = None if eps is None else parsing.amounts("--eps", eps)
    searched = UserModel((stand_in,), tuple(stand_in_weights or ()), normalisation, combine.value) if stand_in else None
    model = UserModel(tuple(models), tuple(weights or ()), normalisation, combine.value, name, searched)
    with redirect_stdout(sys.stderr):  # a user's code may print
        selection = _selection(dataset, images, model)
        imported = {str(path): data_files.read_npz(path) for path in adversarial or ()}
        names = [part.strip() for part in (attack or "cascade").split(",")]
        plans = evaluation.plan_attacks(selection.spec, names, norm, radii, files.overrides(assignments or []), seed)
        (store := Store(out / "results" / "eval")).require_writable()
        if save_adversarial:
            _require_free(save_adversarial, [Path(dataset).expanduser(), *(adversarial or ())])
        command = parsing.command_line(sys.argv[1:])
        summary = evaluation.run(
            model, selection, plans, imported, pick_device(device), store, save_adversarial, command
        )
    for warning in summary.warnings:
        say(f"warning: {warning}")
    if as_json:
        print(json.dumps(summary.model_dump(mode="json")))
    else:
        for table in summary.tables():
            show(table)


def _require_free(path: Path, inputs: list[Path]) -> None:
    if not path.resolve().parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for --save-adversarial: create it")
    if path.exists() and (path.suffix != ".npz" or any(each.exists() and path.samefile(each) for each in inputs)):
        raise InputError(f"--save-adversarial would overwrite {path}: choose another name")


def _selection(dataset: str, images: str | None, model: "UserModel") -> "Selection":
    from bench import parsing
    from bench.jobs.selection import Selection
    from zoo.data import datasets, files

    spec = datasets.describe(dataset)
    if spec.source.location and (folder := Path(spec.source.location)).is_dir():
        classes = [f"{label}={path.name}" for label, path in files.class_folders(folder).items()]
        say(f"Classes: {', '.join(classes[:20])}{', ...' * (len(classes) > 20)}")
    if not spec.source.version:
        return Selection(spec, "test", *parsing.image_range(images, datasets.size(spec, "test")))
    if any(recipe.data.source.version == spec.source.version for recipe in model.loaded.recipes):
        say("The model was trained on this data, so only its held-out images are used.")
        return Selection(spec, "test", *parsing.image_range(images, datasets.size(spec, "test")))
    return Selection(
        spec, "all", *parsing.image_range(images, len(datasets.read_path(Path(spec.source.location or ""))))
    )
