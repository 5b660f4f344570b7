"""Importing a user's code so that their `attacks`, `zoo` or `bench` and ours never meet."""

import ast
import hashlib
import importlib
import importlib.util
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from attacks.errors import InputError, unknown
from attacks.hardware import seeded
from zoo import code_inputs
from zoo.storage import digest

OURS = ("attacks", "zoo", "bench")
HOME = Path(__file__).resolve().parents[1]
# The user's files that each import has run or read. Kept, since a second import may find some of them loaded.
_used: dict["UserCode", set[Path]] = defaultdict(set)


@dataclass(frozen=True)
class UserCode:
    """`file.py` or `package.module`. Its imports are looked for beside it, then in the working folder."""

    file: Path
    module_name: str
    folders: tuple[Path, ...]
    factory: str = ""  # each may import other files

    @classmethod
    def locate(cls, reference: str) -> "UserCode":
        if reference.endswith(".py"):
            file = Path(reference).expanduser().resolve()
            if not file.is_file():
                raise InputError(f"there is no file {reference}: check the path")
            root = file.parent
            while (root / "__init__.py").is_file():
                root = root.parent
            name = ".".join(file.relative_to(root).with_suffix("").parts)
            return cls(file, name, tuple(dict.fromkeys([root, file.parent, Path.cwd()])))
        top = reference.partition(".")[0]
        spec = importlib.util.find_spec(top) if top.isidentifier() and top not in sys.modules else None
        installed = [Path(place).parent for place in spec.submodule_search_locations or ()] if spec else []
        for folder in (Path.cwd(), *installed, *map(Path, sys.path)):
            if files := _files_of(reference, folder):
                if files[-1].with_suffix("").parts[-1] in (reference.rpartition(".")[2], "__init__"):
                    return cls(files[-1], reference, (Path.cwd(),))
        raise InputError(f"there is no module {reference}: install it, or give the path of a .py file")

    def version(self) -> str:
        """A hash of the file, of all that it imports from the user's folders, and of the variables that they read.

        After `imported`, also of whatever else of the user's it ran or read, such as an editable package or settings.
        """
        seen, pending, variables = set(), [self.file, *filter(Path.is_file, _used[self])], dict[str, str]()
        while pending:
            if (file := pending.pop()) not in seen:
                seen.add(file)
                if file.suffix == ".py":
                    pending += self._imported_by(file, tree := _parsed(file))
                    variables |= code_inputs.variables_read(tree)
        # Line ends are left out, so that a checkout on another system gives the same key.
        contents = (b"\n".join(file.read_bytes().splitlines()) for file in seen)
        return digest(sorted(hashlib.sha256(content).hexdigest() for content in contents), *sorted(variables.items()))

    def _imported_by(self, file: Path, tree: ast.AST) -> Iterator[Path]:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base, level = getattr(node, "module", None), getattr(node, "level", 0)
                for folder in [file.parents[level - 1]] if level else self.folders:
                    for alias in node.names:
                        name = f"{base}.{alias.name}" if base else alias.name
                        if folder != HOME or name.partition(".")[0] not in OURS:
                            yield from _files_of(name, folder)

    @contextmanager
    def imported(self) -> Iterator[ModuleType]:
        """The module, freshly run. Inside the block the user's modules take the place of ours."""
        importlib.invalidate_caches()
        theirs = {name: spec for name in OURS if (spec := self._provided(name))}
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in theirs}
        before, saved = set(sys.modules), (list(sys.path), sys.argv, sys.dont_write_bytecode)
        sys.path[:0] = folders = [str(folder) for folder in self.folders]
        # Scripts may parse arguments on import; compiled files go stale when edits come within a second.
        sys.argv, sys.dont_write_bytecode = [str(self.file)], True
        try:
            for name, spec in theirs.items():
                if spec.origin is None:  # a folder without __init__.py would lose to our package
                    spec.submodule_search_locations = list(spec.submodule_search_locations or ())
                    sys.modules[name] = importlib.util.module_from_spec(spec)
            with seeded(0), code_inputs.noting_settings_files(_used[self]):
                yield self._run()
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.file.name} failed with {type(error).__name__}: {error}") from error
        finally:
            for name in set(sys.modules) - before:
                if (top := name.partition(".")[0]) not in before:
                    file = _users_file(sys.modules[name])
                    _used[self].update(filter(None, [file]))
                    if file or self._provided(top):
                        del sys.modules[name]
            sys.modules.update(hidden)
            path, sys.argv, sys.dont_write_bytecode = saved
            sys.path[:] = dict.fromkeys(path + folders)  # last, for imports inside `forward`

    def _run(self) -> ModuleType:
        if "." in self.module_name and self.module_name != self.file.stem:
            return importlib.import_module(self.module_name)
        spec = importlib.util.spec_from_file_location(self.module_name, self.file)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(self.module_name, module)
        spec.loader.exec_module(module)
        return module

    def _provided(self, name: str) -> ModuleSpec | None:
        """The module or package of this name in the user's folders."""
        places = [folder for folder in self.folders if folder != HOME or name not in OURS]
        spec = PathFinder.find_spec(name, [str(place) for place in places])
        has_code = spec and (spec.origin or any(any(place.glob(f"{name}/**/*.py")) for place in places))
        return spec if has_code else None


def _parsed(file: Path) -> ast.AST:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from error


def _users_file(module: ModuleType) -> Path | None:
    file = Path(str(getattr(module, "__dict__", {}).get("__file__")))
    return file.resolve() if file.suffix == ".py" and code_inputs.is_users(file) and file.is_file() else None


def _files_of(module: str, folder: Path) -> list[Path]:
    """The source files that importing `module` from `folder` would run."""
    files = []
    for part in module.split("."):
        folder /= part
        files += [file for file in (folder / "__init__.py", Path(f"{folder}.py")) if os.path.isfile(file)][:1]
    return files


def attribute(module: ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        callables = (key for key, value in vars(module).items() if callable(value) and key[0] != "_")
        raise unknown(f"name in {Path(module.__file__ or module.__name__).name}", name, callables)
    return getattr(module, name)


def call_factory(reference: str, seed: int | None = None) -> tuple[Any, str]:
    """What `file.py:factory` or `package.module:factory` returns, and the version of its code.

    `seed` overrides any that the file sets on import.
    """
    place, _, name = reference.rpartition(":")
    code = replace(UserCode.locate(place), factory=name)
    with code.imported() as module, nullcontext() if seed is None else seeded(seed):
        built = attribute(module, name)()
    return built, code.version()


def require_unchanged(name: str, planned: object, found: object) -> None:
    """Or the new code's results would be stored under the old code's keys."""
    if planned != found:
        raise InputError(f"the code or settings of {name} changed during the run: start it again")


def absolute(reference: str) -> str:
    """The same `file.py:factory`, usable from any folder."""
    place, _, name = reference.rpartition(":")
    return f"{Path(place).expanduser().resolve()}:{name}" if place.endswith(".py") else reference
