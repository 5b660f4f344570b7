"""What a user's code takes in besides its source: files of settings, and environment variables."""

import ast
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

# Weights are left to the model's fingerprint.
SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".env", ".txt", ".csv", ".npy")
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
LIBRARY_STATE = {".cache", ".config", ".matplotlib", "Caches"}  # read once in a process, on some import
# These say where a job runs, not what it computes.
PLACEMENT = re.compile(r"(SLURM|CUDA|OMP|MKL|MASTER|BENCH)_.*|(LOCAL_)?(RANK|WORLD_SIZE)|HOSTNAME|USER")
_listeners: list[set[Path]] = []


def is_users(file: Path) -> bool:
    """Not Python's, and not an installed library's."""
    return not (LIBRARY_FOLDERS & set(file.parts) or file.is_relative_to(sysconfig.get_path("stdlib")))


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if _listeners and event == "open" and isinstance(arguments[0], str | os.PathLike):
        path, _, flags = arguments
        if str(path).lower().endswith(SETTINGS_SUFFIXES) and not flags & (os.O_WRONLY | os.O_RDWR):
            if is_users(file := Path(os.path.abspath(path))) and not LIBRARY_STATE & set(file.parts):
                _listeners[-1].add(file)


@cache
def _listen() -> None:
    sys.addaudithook(_note)  # it cannot be removed again


@contextmanager
def noting_settings_files(opened: set[Path]) -> Iterator[None]:
    _listen()
    _listeners.append(opened)
    try:
        yield
    finally:
        _listeners.pop()


def _variable_read(node: ast.AST) -> ast.AST | None:
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        return node.slice if ast.unparse(node.value).endswith("environ") else None
    if isinstance(node, ast.Call) and node.args and isinstance(node.func, ast.Attribute | ast.Name):
        return node.args[0] if ast.unparse(node.func).endswith(("getenv", "environ.get")) else None
    return None


def variables_read(tree: ast.AST) -> dict[str, str]:
    """The environment variables that the code names, except absolute paths."""
    names = (str(read.value) for read in map(_variable_read, ast.walk(tree)) if isinstance(read, ast.Constant))
    values = {name: os.environ[name] for name in names if name in os.environ and not PLACEMENT.fullmatch(name)}
    return {name: value for name, value in values.items() if not os.path.isabs(value)}
