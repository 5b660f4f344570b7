"""Fetching official archives."""

import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from attacks.errors import InputError
from zoo.storage import data_folder, is_offline


class DataAbsentError(InputError):
    """A data set is not on this machine, and may not be fetched now."""


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str
    folder: str  # what it unpacks to

    def fetch(self) -> Path:
        """The unpacked folder, which appears whole or not at all."""
        import pooch

        root = data_folder()
        if is_offline():
            raise DataAbsentError(f"{root / self.folder} is missing and BENCH_OFFLINE is set: unpack {self.url} there")
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{self.folder}.lock"), tempfile.TemporaryDirectory(dir=root) as scratch:
            if not (root / self.folder).exists():
                try:
                    file = pooch.retrieve(self.url, f"md5:{self.md5}", "archive", scratch, progressbar=True)
                except ValueError as error:
                    raise InputError(f"{self.url} gave a file with the wrong checksum: try again") from error
                except OSError as error:
                    raise InputError(
                        f"could not download {self.url} ({error}): try again, or unpack it in {root}"
                    ) from error
                try:
                    with tarfile.open(file) as archive:
                        archive.extractall(scratch, filter="data")
                except tarfile.TarError as error:
                    raise InputError(f"{self.url} cannot be unpacked safely ({error}): get it elsewhere") from error
                Path(scratch, self.folder).rename(root / self.folder)
        return root / self.folder
