"""Labelled images as arrays: checking them, choosing some, and bringing them to a device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attacks.errors import InputError
from zoo.recipe import MAX_EXTENT
from zoo.storage import digest


@dataclass(frozen=True)
class Images:
    pixels: NDArray[Any]  # N x C x H x W: uint8, or floats in [0, 1]
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Images":
        return Images(self.pixels[rows], self.labels[rows])

    @cached_property
    def digest(self) -> str:
        return digest(self.pixels, self.labels)

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Float32 images in [0, 1], and their labels."""
        pixels = torch.from_numpy(np.array(self.pixels, order="C"))
        # Divided here, since a GPU multiplies by the reciprocal and would give other bits.
        images = pixels / 255 if pixels.dtype == torch.uint8 else pixels.float()
        return images.to(device), torch.tensor(self.labels, device=device)

    def stratified_order(self, seed: int = 0) -> NDArray[np.intp]:
        """A shuffle in which every prefix holds the classes in their overall proportions."""
        order = np.random.default_rng(seed).permutation(len(self))
        position = np.empty(len(self))
        for label in np.unique(self.labels):
            rows = self.labels[order] == label
            position[rows] = (np.arange(rows.sum()) + 0.5) / rows.sum()
        return order[position.argsort(kind="stable")]


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return np.asarray(values)


def checked_pixels(images: Any) -> NDArray[Any]:
    pixels = _array(images)
    if pixels.ndim == 3:
        pixels = pixels[:, None]
    if pixels.ndim != 4 or not pixels.size or pixels.dtype.kind not in "fiub":
        raise InputError(f"images of shape {pixels.shape} and type {pixels.dtype}: give numbers, N x C x H x W")
    if pixels.shape[1] not in (1, 3) and pixels.shape[3] <= 4 and pixels.shape[3] < pixels.shape[1]:
        pixels = pixels.transpose(0, 3, 1, 2)
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind in "iu" and low >= 0 and 1 < high <= 255:
        return pixels.astype(np.uint8, copy=False)
    if not np.isfinite([low, high]).all():
        raise InputError("the images hold NaN or infinite values: remove them")
    if low < -1e-6 or high > 1 + 1e-6:
        remedy = (
            "divide them by 255, or store them as uint8"
            if low >= 0 and high > 16
            else "they look normalised already: give the raw images, and the normalisation as mean and std"
        )
        raise InputError(f"the images run from {low:.3g} to {high:.3g}, outside [0, 1]: {remedy}")
    if pixels.dtype == np.uint8:
        return pixels
    pixels = pixels.astype(np.float32, copy=False)
    return pixels.clip(0, 1) if low < 0 or high > 1 else pixels


def checked(images: Any, labels: Any) -> Images:
    """Accepts uint8 or floats, channels first or last, and labels as a row or a column."""
    pixels, classes = checked_pixels(images), _array(labels)
    if classes.shape not in ((len(pixels),), (len(pixels), 1)):
        raise InputError(f"{len(pixels)} images, but labels of shape {classes.shape}: give one class number each")
    if classes.dtype.kind not in "fiub" or (classes % 1 != 0).any() or classes.min() < 0 or classes.max() >= MAX_EXTENT:
        raise InputError(f"labels must be whole class numbers, counted from 0 and below {MAX_EXTENT:,}")
    return Images(pixels, classes.ravel().astype(np.int64))
