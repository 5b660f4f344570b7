"""A results folder: results/PROFILE/records/KEY.json and results/PROFILE/suites/NAME.json."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from attacks.errors import InputError
from bench.results.records import FORMAT, AnyRecord, Record
from bench.results.runs import Run
from zoo.storage import write

T = TypeVar("T")
_RECORD: TypeAdapter[Record] = TypeAdapter(AnyRecord)
_RUN = TypeAdapter(Run)


class DamagedError(InputError):
    pass


def _read(path: Path, adapter: TypeAdapter[T]) -> T:
    try:
        return adapter.validate_json(path.read_bytes())
    except ValidationError as error:
        try:
            found = TypeAdapter(dict[str, object]).validate_json(path.read_bytes()).get("format")
        except ValidationError:
            found = None
        if isinstance(found, int) and found > FORMAT:
            raise InputError(f"{path} is in format {found}, and this version reads up to {FORMAT}: upgrade") from None
        raise DamagedError(
            f"{path} is damaged ({error.errors()[0]['msg']}): run its command again, or delete it"
        ) from None


class Store:
    """The records of one profile."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.profile = folder, folder.name
        self._read: dict[str, Record] = {}

    @classmethod
    def all_in(cls, results: Path) -> list["Store"]:
        return [
            cls(folder)
            for folder in sorted(results.glob("*"))
            if (folder / "records").is_dir() or (folder / "suites").is_dir()
        ]

    def require_writable(self) -> None:
        """Find out before the work, not after it."""
        write(probe := self.folder / "records" / f".{os.getpid()}.probe", "")
        probe.unlink()

    def _path(self, key: str) -> Path:
        return self.folder / "records" / f"{Path(key).name}.json"

    def get(self, key: str) -> Record | None:
        if key not in self._read and self._path(key).is_file():
            self._read[key] = _read(self._path(key), _RECORD)
        return self._read.get(key)

    def has(self, key: str) -> bool:
        """Whether a whole record is there. A damaged one is simply made again."""
        try:
            return self.get(key) is not None
        except DamagedError:
            return False

    def put(self, record: Record) -> None:
        write(self._path(record.key), record.model_dump_json(indent=None) + "\n")
        self._read.pop(record.key, None)

    def records(self) -> Iterator[Record]:
        for path in sorted(self.folder.glob("records/[!.]*.json")):
            yield self._read.get(path.stem) or _read(path, _RECORD)

    def put_run(self, run: Run) -> None:
        write(self.folder / "suites" / f"{run.name}.json", run.model_dump_json() + "\n")

    def runs(self) -> list[Run]:
        return [_read(path, _RUN) for path in sorted(self.folder.glob("suites/[!.]*.json"))]
