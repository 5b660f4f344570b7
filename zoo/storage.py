"""Where files live, how they are named by content, and how they appear whole or not at all."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or user_cache_path("ensemble-bench") / default).expanduser()


def data_folder() -> Path:
    return _folder("BENCH_DATA", "data")


def cache_folder() -> Path:
    return _folder("BENCH_CACHE", "cache")


def is_offline() -> bool:
    return os.environ.get("BENCH_OFFLINE", "").lower() not in ("", "0", "false", "no")


def digest(*parts: Any) -> str:
    """A short hash of arrays, bytes and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
            hasher.update(b"%d:%b" % (len(data), data))
    return hasher.hexdigest()[:20]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary path that becomes `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):  # it is gone, or was never made
            partial.unlink()


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
