import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import CPU, recipe, trained

from bench.cli import main
from zoo.data import datasets

REAL_DATA, EXTERNAL = os.environ.get("BENCH_DATA"), os.environ.get("BENCH_EXTERNAL")


@pytest.fixture(autouse=True, scope="session")
def _isolated(tmp_path_factory):
    """No test reaches the network or the user's own folders. Trained models are shared."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_OFFLINE", "1")
        patch.setenv("BENCH_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `bench` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words, handler = [str(word) for word in arguments], signal.getsignal(signal.SIGTERM)
        monkeypatch.setattr(sys, "argv", ["bench", *words])
        monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)  # put back afterwards
        with pytest.raises(SystemExit) as ended:
            main(words)
        signal.signal(signal.SIGTERM, handler)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def digits():
    return datasets.load(datasets.describe("digits"), "test").on(CPU)


@pytest.fixture(scope="session")
def ensemble():
    """Three undefended members, trained on digits. Tests must not change it."""
    return trained(recipe(epochs=8))


@pytest.fixture
def cifar_folder(monkeypatch):
    if not REAL_DATA or not Path(REAL_DATA, "cifar-10-batches-bin").is_dir():
        pytest.skip("set BENCH_DATA to a folder with CIFAR-10")
    monkeypatch.setenv("BENCH_DATA", REAL_DATA)
    return Path(REAL_DATA)


@pytest.fixture
def cifar(cifar_folder):
    return datasets.load(datasets.describe("cifar10"), "test")


@pytest.fixture(scope="session")
def nets():
    """Loaders of CIFAR-10 models that other people trained."""
    if not EXTERNAL:
        pytest.skip("set BENCH_EXTERNAL to the folder with nets.py")
    spec = importlib.util.spec_from_file_location("external_nets", Path(EXTERNAL, "nets.py"))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def compile_latex(tmp_path):
    """Typesets tables, and returns the text of the PDF."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")

    def run(tables):
        preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\usepackage[T1]{fontenc}\usepackage{lmodern}"
        body = tables.replace("\\end{table}", "\\end{table}\\clearpage")
        (tmp_path / "paper.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\\end{{document}}\n", "utf-8")
        subprocess.run(
            ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"],
            cwd=tmp_path,
            check=True,
            stdin=subprocess.DEVNULL,
        )
        return subprocess.run(
            ["pdftotext", "-raw", "paper.pdf", "-"], cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    return run
