"""Trained models on disk: safetensors files that carry their own recipe and log."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from attacks.errors import InputError
from attacks.hardware import seeded
from attacks.models.ensemble import Ensemble
from zoo.archs import catalog as archs
from zoo.methods.catalog import build
from zoo.recipe import Epoch, Frozen, Recipe, Source
from zoo.storage import cache_folder, write

# A recipe may name more weights than its file holds, since it includes the models that it started from.
MAX_UNBACKED_BYTES = 2**32


class Header(Frozen):
    format: Literal[1] = 1
    recipe: Recipe
    log: list[Epoch]  # one entry for each finished epoch
    earlier_seconds: float  # spent on the models that it started from
    environment: dict[str, Any]


def path_of(recipe: Recipe, epoch: int | None = None) -> Path:
    final = epoch in (None, recipe.snapshots[-1])
    return cache_folder() / "models" / recipe.key / ("model.safetensors" if final else f"epoch-{epoch}.safetensors")


def resume_path(recipe: Recipe) -> Path:
    return path_of(recipe).with_name("resume.safetensors")


def detached(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies that training can no longer change, and that share no memory."""
    layout = torch.contiguous_format
    copies = {name: t.detach().clone(memory_format=layout).to("cpu", non_blocking=True) for name, t in tensors.items()}
    for device in {tensor.device for tensor in tensors.values() if not tensor.is_cpu}:
        torch.accelerator.synchronize(device)
    return copies


def store(path: Path, header: Header, tensors: dict[str, Tensor]) -> None:
    write(path, save(tensors, {"bench": header.model_dump_json()}))


def header_of(path: Path) -> Header | None:
    """None if the file is missing, cut short or not one of ours."""
    try:
        # For torch it would open the file twice, and another run may remove it in between.
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("bench")
    except (OSError, SafetensorError):
        return None
    try:
        return Header.model_validate_json(text) if text else None
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"] == ("format",):
                raise InputError(f"{path} is in format {problem['input']}, and this version reads 1: upgrade") from None
        return None


def is_trained(recipe: Recipe) -> bool:
    return all(header_of(path_of(recipe, epoch)) for epoch in recipe.snapshots)


def stored() -> Iterator[tuple[Path, Header]]:
    for path in sorted(cache_folder().glob("models/*/model.safetensors")):
        if header := header_of(path):
            yield path, header


def locate(reference: str | Path) -> tuple[Path, Header]:
    """A checkpoint by its path, or by the start of its id."""
    path = Path(reference).expanduser()
    if not path.is_file():
        found = [path for path, _ in stored() if reference and path.parent.name.startswith(str(reference))]
        if len(found) != 1:
            problem = "matches several ids" if found else "is neither a file nor an id"
            raise InputError(f"the model '{reference}' {problem}: see `bench list models`, or give file.py:factory")
        path = found[0]
    if (header := header_of(path)) is None:
        raise InputError(f"{path} is not a whole checkpoint from `bench train`: use file.py:factory --weights FILE")
    return path, header


def restore(recipe: Recipe, path: Path) -> Ensemble:
    if (claimed := archs.weight_bytes(recipe)) > max(MAX_UNBACKED_BYTES, 4 * path.stat().st_size):
        raise InputError(f"{path} claims {claimed / 2**30:.0f} GiB of weights, and holds far less: get it again")
    with seeded(0):
        model = build(recipe)
    try:
        model.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise InputError(f"{path} does not fit its architecture: {' '.join(str(error).split())[:300]}") from error
    return model.eval()


def _located(recipe: Recipe, arch: str | None) -> dict[str, Source]:
    """The user's factories, by their names in the recipe. A single one may have been renamed."""
    needed = sorted({source.name for each in recipe.lineage for source in each.network.archs if source.version})
    given = {source.name: source for source in archs.find_each(arch) if source.version} if arch else {}
    if len(needed) == len(given) == 1:
        return dict(zip(needed, given.values(), strict=True))
    if not needed and given:
        raise InputError(f"this checkpoint holds a built-in architecture, not {arch}: name the checkpoint alone")
    if needed != sorted(given):
        raise InputError(
            f"this model is built by your own code: name its file, as in {'+'.join(needed)} --weights CHECKPOINT"
        )
    return given


def _with_archs(recipe: Recipe, located: Mapping[str, Source]) -> Recipe:
    own = tuple(located.get(source.name, source) for source in recipe.network.archs)
    parents = tuple(_with_archs(parent, located) for parent in recipe.parents)
    return recipe.model_copy(update={"network": recipe.network.model_copy(update={"archs": own}), "parents": parents})


def load(reference: str | Path, arch: str | None = None) -> Ensemble:
    """The model at a path or id, in evaluation mode. It takes images in [0, 1]; `.members` holds its members.

    A checkpoint never names code to run, so one of your own architecture needs `arch="file.py:factory"`,
    or several joined by +.
    """
    path, header = locate(reference)
    return restore(_with_archs(header.recipe, _located(header.recipe, arch)), path)
