"""Installs the committed project in a clean environment, from a wheel and from a git URL, and runs the main job."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

with tempfile.TemporaryDirectory(suffix=" é") as scratch:

    def run(*command, **environment):
        subprocess.run([str(word) for word in command], cwd=scratch, check=True, env=os.environ | environment)

    programs = Path(scratch, "venv", "Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "venv", "venv")
    run("git", "clone", "--quiet", ROOT, "clone")
    run(programs / "python", "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone")
    for name, source in (("wheel", next(Path(scratch).glob("*.whl"))), ("git", f"git+{ROOT.as_uri()}")):
        run(programs / "python", "-m", "pip", "install", "--quiet", source)
        run(
            programs / "bench",
            "run",
            "--suite",
            "transferability",
            "--out",
            name,
            BENCH_CACHE=f"{name}/cache",
            BENCH_OFFLINE="1",
        )
        run(programs / "bench", "report", "--out", name)
        run(programs / "python", "-m", "pip", "uninstall", "--quiet", "--yes", "ensemble-bench")
