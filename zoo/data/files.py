"""A user's own images: an .npz file, or a folder with one subfolder per class."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from attacks.errors import InputError
from zoo.data.images import Images, checked

IMAGE_KEYS, LABEL_KEYS = ("images", "x", "data"), ("labels", "y", "targets", "target")
MAX_BYTES = 2**34


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} claims {size / 2**30:.0f} GiB, above the limit of {MAX_BYTES >> 30}: split it")


def _array(archive: zipfile.ZipFile, path: Path, keys: tuple[str, ...]) -> NDArray[Any]:
    names = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    if (name := next((names[key] for key in keys if key in names), None)) is None:
        raise InputError(f"{path} holds {', '.join(names) or 'nothing'}: it needs an array called '{keys[0]}'")
    with archive.open(name) as file:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(file)
        _require_small(path, int(np.prod(shape, dtype=object)) * dtype.itemsize)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(path: Path) -> Images:
    try:
        with zipfile.ZipFile(path) as archive:
            return checked(_array(archive, path, IMAGE_KEYS), _array(archive, path, LABEL_KEYS))
    except (InputError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # damaged bytes fail in a dozen ways
        raise InputError(
            f"{path} is not a whole .npz file of plain arrays ({error}): save it with numpy.savez"
        ) from error


def _is_visible(path: Path) -> bool:
    return not path.name.startswith((".", "__"))


def class_folders(folder: Path) -> dict[int, Path]:
    """By label: sorted as torchvision does, or by number. Numbers that start at 0 are the labels, gaps and all."""
    folders = sorted((path for path in folder.iterdir() if path.is_dir() and _is_visible(path)), key=lambda p: p.name)
    if not all(path.name.isdecimal() for path in folders):
        return dict(enumerate(folders))
    numbered = dict(sorted((int(path.name), path) for path in folders))
    if len(numbered) < len(folders):
        raise InputError(f"two subfolders of {folder} have the same number: merge or rename them")
    return numbered if 0 in numbered else dict(enumerate(numbered.values()))


def _picture(file: Path) -> NDArray[np.uint8]:
    """Height x width x 1 or 3. Transparent parts are shown over white."""
    try:
        with Image.open(file) as opened:
            picture = ImageOps.exif_transpose(opened)
            if picture.mode == "F":
                raise InputError(f"{file} has floating-point pixels, which 8 bits would spoil: use an .npz file")
            if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
                return (np.asarray(picture) / 257).round().astype(np.uint8)[..., None]
            white = Image.new("RGBA", picture.size, "white")
            mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
            return np.atleast_3d(np.asarray(Image.alpha_composite(white, picture.convert("RGBA")).convert(mode)))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as a picture ({error}): replace or remove it") from error


def read_folder(folder: Path) -> Images:
    extensions = {suffix for suffix, format in Image.registered_extensions().items() if format in Image.OPEN}
    files = [
        (file, label)
        for label, subfolder in class_folders(folder).items()
        for file in sorted(subfolder.rglob("*"))
        if file.suffix.lower() in extensions and all(map(_is_visible, map(Path, file.relative_to(folder).parts)))
    ]
    if not files:
        raise InputError(f"{folder} holds no pictures in subfolders: give each class a subfolder")
    height, width, _ = _picture(files[0][0]).shape
    _require_small(folder, len(files) * 3 * height * width)
    pixels, stored_grey = np.empty((len(files), 3, height, width), np.uint8), 0
    for row, (file, _) in enumerate(files):
        picture = _picture(file)
        if picture.shape[:2] != (height, width):
            raise InputError(
                f"{file} is {picture.shape[1]}x{picture.shape[0]} but {files[0][0].name} is {width}x{height}: "
                "resize all pictures to one size"
            )
        pixels[row], stored_grey = picture.transpose(2, 0, 1), stored_grey + (picture.shape[2] == 1)
    is_grey = 2 * stored_grey > len(files) and (pixels[:, 1:] == pixels[:, :1]).all()
    return checked(pixels[:, :1] if is_grey else pixels, [label for _, label in files])
