"""The official CIFAR-10-C and CIFAR-100-C archives (Hendrycks & Dietterich 2019)."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from attacks.errors import InputError
from zoo.data.download import Archive
from zoo.recipe import DataSpec
from zoo.storage import data_folder

ARCHIVES = {
    "cifar10": Archive(
        "https://zenodo.org/record/2535967/files/CIFAR-10-C.tar", "56bf5dcef84df0e2308c6dcbcbbd8499", "CIFAR-10-C"
    ),
    "cifar100": Archive(
        "https://zenodo.org/record/3555552/files/CIFAR-100-C.tar", "11f0ed0f1191edbf9fa23466ae6021d3", "CIFAR-100-C"
    ),
}
NAMES = (
    *("gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise", "gaussian_blur", "defocus_blur", "glass_blur"),
    *("motion_blur", "zoom_blur", "snow", "frost", "fog", "spatter", "brightness", "contrast", "saturate"),
    *("elastic_transform", "pixelate", "jpeg_compression"),
)


def folder_for(spec: DataSpec) -> Path | None:
    """Where the archive of this test set lies, if it has been fetched."""
    archive = None if spec.source.version or spec.validation else ARCHIVES.get(spec.source.name)
    return data_folder() / archive.folder if archive and (data_folder() / archive.folder).is_dir() else None


def read(folder: Path, name: str, rows: slice, labels: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Severities x images x 3 x 32 x 32, memory-mapped. `labels` are those that the rows must have."""
    try:
        images = np.load(folder / f"{name}.npy", mmap_mode="r").reshape(5, -1, 32, 32, 3)[:, rows]
        stored = np.load(folder / "labels.npy", mmap_mode="r").reshape(5, -1)[:, rows]
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{folder} is incomplete ({error}): delete it, and fetch it with `bench data`") from error
    if images.dtype != np.uint8 or images.shape[:2] != (5, len(labels)) or not np.array_equal(stored, [labels] * 5):
        raise InputError(f"{folder} does not match the test set: delete it, and fetch it with `bench data`")
    return images.transpose(0, 1, 4, 2, 3)
