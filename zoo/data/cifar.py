"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), in the official binary form or as torchvision leaves them."""

import hashlib
import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from attacks.errors import InputError
from zoo.data.download import Archive
from zoo.data.images import Images
from zoo.storage import data_folder

Split = Literal["train", "test"]


class _ArraysOnly(pickle.Unpickler):
    """The Python form is a pickle. Only what a NumPy array needs may be looked up."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray, "dtype": np.dtype}
        if module.partition(".")[0] != "numpy" or name not in allowed:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return allowed[name]


@dataclass(frozen=True)
class Cifar:
    archive: Archive
    python_folder: str
    label_key: str
    # Each split's files, with the checksums of their binary and Python forms.
    files: dict[Split, dict[str, tuple[str, str]]]

    def folder(self) -> Path | None:
        candidates = (data_folder() / name for name in (self.archive.folder, self.python_folder))
        return next((folder for folder in candidates if folder.is_dir()), None)

    def read(self, split: Split) -> Images:
        folder = self.folder() or self.archive.fetch()
        parts = [self._read_file(folder, name, *checksums) for name, checksums in self.files[split].items()]
        pixels, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Images(pixels.reshape(-1, 3, 32, 32), labels.astype(np.int64))

    def _read_file(self, folder: Path, name: str, binary_sha1: str, python_md5: str) -> tuple[Any, Any]:
        binary = folder.name == self.archive.folder
        file = folder / (f"{name}.bin" if binary else name)
        content = file.read_bytes() if file.is_file() else b""
        checksum = hashlib.new("sha1" if binary else "md5", content, usedforsecurity=False).hexdigest()
        if checksum != (binary_sha1 if binary else python_md5):
            raise InputError(f"{file} is missing or is not the official file: delete {folder} and run again")
        if not binary:
            batch = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()
            return batch["data"], np.array(batch[self.label_key])
        label_bytes = 1 if self.label_key == "labels" else 2  # CIFAR-100 has a coarse label first
        rows = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + 3072)
        return rows[:, label_bytes:], rows[:, label_bytes - 1]


CIFAR10 = Cifar(
    Archive(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "c32a1d4ab5d03f1284b67883e8d87530",
        "cifar-10-batches-bin",
    ),
    "cifar-10-batches-py",
    "labels",
    {
        "train": {
            "data_batch_1": ("aadd24acce27caa71bf4b10992e9e7b2d74c2540", "c99cafc152244af753f735de768cd75f"),
            "data_batch_2": ("c0ba65cce70568cd57b4e03e9ac8d2a5367c1795", "d4bba439e000b95fd0a9bffe97cbabec"),
            "data_batch_3": ("1dd00a74ab1d17a6e7d73e185b69dbf31242f295", "54ebc095f3ab1f0389bbae665268c751"),
            "data_batch_4": ("aab85764eb3584312d3c7f65fd2fd016e36a258e", "634d18415352ddfa80567beed471001a"),
            "data_batch_5": ("26e2849e66a845b7f1e4614ae70f4889ae604628", "482c414d41f54cd18b22e5b47cb7c3cb"),
        },
        "test": {"test_batch": ("67eb016db431130d61cd03c7ad570b013799c88c", "40351d587109b95175f43aff81a1287e")},
    },
)
CIFAR100 = Cifar(
    Archive(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "03b5dce01913d631647c71ecec9e9cb8",
        "cifar-100-binary",
    ),
    "cifar-100-python",
    "fine_labels",
    {
        "train": {"train": ("e207cd2e05b73b1393c74c7f5e7bea451d63e08e", "16019d7e3df5f24257cddd939b257f8d")},
        "test": {"test": ("8fb6623e830365ff53cf14adec797474f5478006", "f0ef6b0ae62326f3e7ffdfab6717acfc")},
    },
)
