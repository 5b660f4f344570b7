"""Models by reference: file.py:factory, package.module:factory, timm:NAME, or a checkpoint or id."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from attacks.errors import InputError
from attacks.hardware import seeded
from attacks.models.copies import Function
from zoo import checkpoints, user_code, weights
from zoo.archs import catalog as archs
from zoo.archs.parts import Standardise
from zoo.recipe import Recipe
from zoo.storage import is_offline


@dataclass(frozen=True)
class Loaded:
    model: Any  # a module, or a list of members
    name: str
    code: list[str]  # what identifies it beside its weights
    recipes: tuple[Recipe, ...] = ()  # of the parts that come from the zoo

    @property
    def recipe(self) -> Recipe | None:
        """If it is one whole model from the zoo."""
        return self.recipes[0] if len(self.recipes) == 1 and isinstance(self.model, nn.Module) else None


class Preprocessed(nn.Module):
    """Resizes to what a timm model was trained on, as part of the model, so that radii stay in pixel units."""

    def __init__(self, network: nn.Module, config: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.standardise = network, Standardise(config["mean"], config["std"])
        self.channels, self.height, self.width = config["input_size"]

    def forward(self, images: Tensor) -> Any:
        if images.shape[2:] != (self.height, self.width):
            images = F.interpolate(images, (self.height, self.width), mode="bilinear", antialias=True)
        return self.network(self.standardise(images.expand(-1, self.channels, -1, -1)))


def _timm(name: str, weights_file: Path | None, preprocess: bool) -> nn.Module:
    try:
        import timm
        from huggingface_hub import constants
    except ImportError as error:
        raise InputError('timm is not installed: run pip install ".[timm]"') from error
    was_offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE or is_offline()
    try:
        network: nn.Module = timm.create_model(name, pretrained=weights_file is None)
    except (RuntimeError, OSError) as error:
        raise InputError(f"timm cannot give '{name}' ({error}): check the name, or give --weights") from error
    finally:
        constants.HF_HUB_OFFLINE = was_offline
    if weights_file:
        weights.load_into([network], weights_file)
    return Preprocessed(network, timm.data.resolve_model_data_config(network)) if preprocess else network


def _from_zoo(reference: str | Path, arch: str | None = None) -> Loaded:
    path, header = checkpoints.locate(reference)
    return Loaded(checkpoints.load(path, arch), header.recipe.key, [], (header.recipe,))


def _from_factory(reference: str, weights_file: Path | None) -> Loaded:
    place, _, factory = reference.rpartition(":")
    if weights_file and checkpoints.header_of(weights_file):
        loaded = _from_zoo(weights_file, reference)
        return Loaded(loaded.model, loaded.name, [arch.version for arch in archs.find_each(reference)], loaded.recipes)
    model, version = user_code.call_factory(reference)
    members = list(model) if isinstance(model, list | tuple | nn.ModuleList) else [model]
    if not members or not all(isinstance(member, nn.Module) for member in members):
        raise InputError(f"{reference} returns a {type(model).__name__}: return a torch module, or a list of them")
    if weights_file:
        weights.load_into(members, weights_file)
    name = f"{Path(place).name}:{factory}" + (f" ({weights_file.name})" if weights_file else "")
    return Loaded(members if len(members) > 1 else members[0], name, [version, factory])


def _load_one(reference: str, weights_file: Path | None, own_normalisation: bool) -> Loaded:
    if reference.startswith("timm:"):
        with seeded(0):
            return Loaded(_timm(reference[5:], weights_file, not own_normalisation), reference, [reference])
    if reference.endswith(".py"):
        raise InputError(f"name the function that builds the model, as in {reference}:factory")
    if ":" in reference and not Path(reference).is_file():
        return _from_factory(reference, weights_file)
    if weights_file:
        raise InputError(f"{reference} has its own weights: leave out --weights")
    return _from_zoo(reference)


def standardised(model: Any, mean: Sequence[float], std: Sequence[float]) -> Any:
    """The model, or each member, behind a normalisation."""
    if len(mean) != len(std) or not all(0 < s <= 1 for s in std) or not all(0 <= m <= 1 for m in mean):
        raise InputError("mean and std need one value for each channel, on the scale of pixels in [0, 1]")
    if isinstance(model, list | tuple | nn.ModuleList):
        return [standardised(member, mean, std) for member in model]
    return nn.Sequential(
        Standardise(tuple(mean), tuple(std)), model if isinstance(model, nn.Module) else Function(model)
    )


@torch.inference_mode(False)
def load(
    references: Sequence[str],
    weights_files: Sequence[Path] = (),
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None,
) -> Loaded:
    """Several references, or one with several weights files, make one ensemble."""
    if len(references) == 1:
        references = list(references) * max(1, len(weights_files))
    if weights_files and len(weights_files) != len(references):
        raise InputError(f"{len(references)} models but {len(weights_files)} --weights: give one for each")
    files: Sequence[Path | None] = weights_files or [None] * len(references)
    parts = [_load_one(reference, file, bool(normalisation)) for reference, file in zip(references, files, strict=True)]
    if normalisation and any(part.recipes for part in parts):
        raise InputError("models from `bench train` normalise their own input: leave out --mean and --std")
    members = [member for part in parts for member in (part.model if isinstance(part.model, list) else [part.model])]
    model = members if len(members) > 1 else members[0]
    return Loaded(
        standardised(model, *normalisation) if normalisation else model,
        " + ".join(part.name for part in parts),
        [version for part in parts for version in part.code],
        tuple(recipe for part in parts for recipe in part.recipes),
    )
