"""Data sets by name or path, and their splits."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from attacks.errors import InputError, unknown
from zoo.data.cifar import CIFAR10, CIFAR100, Split
from zoo.data.files import read_folder, read_npz
from zoo.data.images import Images
from zoo.recipe import DataSpec, Source
from zoo.storage import is_offline

CIFARS = {"cifar10": CIFAR10, "cifar100": CIFAR100}
BUILT_IN = {
    name: DataSpec(source=Source(name=name), shape=shape, classes=classes, mean=mean, std=std)
    for name, shape, classes, mean, std in (
        ("cifar10", (3, 32, 32), 10, (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
        ("cifar100", (3, 32, 32), 100, (0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)),
        ("digits", (1, 8, 8), 10, (0.305,), (0.376,)),
    )
}
STANDARD_RADII = {
    "cifar10": {"linf": 8 / 255, "l2": 0.5, "l1": 12.0},
    "cifar100": {"linf": 8 / 255, "l2": 0.5, "l1": 12.0},
    "digits": {"linf": 0.1, "l2": 0.5, "l1": 2.0},
}
DIGITS_TESTED = 500
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1


def plain_name(reference: str) -> str:
    """`CIFAR-10` as `cifar10`; a path as it is."""
    name = re.sub(r"[-_ ]", "", reference.lower())
    return name if name in BUILT_IN else reference


def describe(reference: str) -> DataSpec:
    if spec := BUILT_IN.get(plain_name(reference)):
        return spec
    path = Path(reference).expanduser().resolve()
    if not path.exists():
        if path.suffix or len(Path(reference).parts) > 1:
            raise InputError(f"there is no file or folder {reference}: check the path")
        raise unknown("data set", reference, BUILT_IN)
    return describe_images(read_path(path), path.stem, str(path))


def describe_images(images: Images, name: str, location: str | None = None) -> DataSpec:
    sample = images.pixels[images.stratified_order()[:500]]
    sample = sample / 255 if sample.dtype == np.uint8 else sample.astype(float)
    return DataSpec(
        source=Source(name=name, version=images.digest, location=location),
        shape=sample.shape[1:],
        classes=int(images.labels.max()) + 1,
        mean=tuple(sample.mean((0, 2, 3)).round(4)),
        std=tuple(sample.std((0, 2, 3)).round(4).clip(0.01)),
    )


def read_path(path: Path) -> Images:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return _read_path(path, tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files))


@lru_cache(maxsize=1)
def _read_path(path: Path, _stamps: object) -> Images:
    return read_folder(path) if path.is_dir() else read_npz(path)


def is_available(spec: DataSpec) -> bool:
    cifar = None if spec.source.version else CIFARS.get(spec.source.name)
    return cifar is None or cifar.folder() is not None or not is_offline()


def fetch(spec: DataSpec) -> None:
    if not spec.source.version and (cifar := CIFARS.get(spec.source.name)) and not cifar.folder():
        cifar.archive.fetch()


def size(spec: DataSpec, split: Split) -> int:
    """Without reading a built-in set, which may not be here yet."""
    if spec.source.version:
        return len(load(spec, split))
    training, test = (50_000, 10_000) if spec.source.name in CIFARS else (1797 - DIGITS_TESTED, DIGITS_TESTED)
    if spec.validation:
        training, test = training - (held := round(VALIDATION_SHARE * training)), held
    return training if split == "train" else test


def _divide(images: Images, tested: int, split: Split) -> Images:
    order = images.stratified_order()
    return images[order[:tested] if split == "test" else order[tested:]]


@lru_cache(maxsize=4)
def load(spec: DataSpec, split: Split) -> Images:
    if spec.validation:
        training = load(spec.model_copy(update={"validation": False}), "train")
        return _divide(training, round(VALIDATION_SHARE * len(training)), split)
    if spec.source.location:
        images = read_path(Path(spec.source.location))
        if images.digest != spec.source.version:
            raise InputError(f"{spec.source.location} changed during the run: start it again")
        return _divide(images, max(1, round(TEST_SHARE * len(images))), split)
    if spec.source.name in CIFARS:
        return CIFARS[spec.source.name].read(split)
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = Images((digits.images[:, None] / 16).astype(np.float32), digits.target.astype(np.int64))
    return _divide(images, DIGITS_TESTED, split)
