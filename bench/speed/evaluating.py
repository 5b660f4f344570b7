"""A whole evaluation, in Python and on the command line, on small and large inputs."""

import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import bench
from bench.speed import peer_evaluation
from bench.speed.inputs import random_images, unbreakable
from bench.speed.peer_evaluation import ARCH, EPS
from bench.speed.timing import Comparison, call, compare, python

# Images, their side, members, PGD steps, and whether the command line is timed too.
SIZES = (
    (16, 8, 1, 50, True),
    (16, 32, 1, 50, False),
    (16, 32, 3, 50, False),
    (16, 32, 9, 50, True),
    (16, 224, 1, 50, True),
    (10_000, 8, 1, 50, False),
    (10_000, 32, 1, 10, True),
)


def _evaluate(file: Path, members: int, steps: int, device: torch.device) -> None:
    networks = unbreakable(ARCH, members)
    model = networks if members > 1 else networks[0]
    images, labels = np.load(file).values()
    bench.evaluate(model, images, labels, "pgd", eps=EPS, options={"steps": steps}, device=device)


def sizes(device: torch.device) -> Iterator[Comparison]:
    installed = bool(find_spec("torchattacks"))
    for count, side, members, steps, as_command in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            file, factory, images = Path(folder, "images.npz"), Path(folder, "model.py"), random_images(count, side)
            np.savez(file, images=images.pixels, labels=images.labels)
            work = f"PGD-{steps}, {count:,} images of {side} pixels, {members} x {ARCH}"
            peers = {"torchattacks": call(peer_evaluation.evaluate, file, members, steps, device)} if installed else {}
            yield compare(f"bench.evaluate: {work}", call(_evaluate, file, members, steps, device), peers, device)
            if as_command:
                built = f"unbreakable({ARCH!r}, {members})" + "[0]" * (members == 1)
                factory.write_text(f"from bench.speed.inputs import unbreakable\ndef build(): return {built}")
                options = ("--attack", "pgd", "--eps", EPS, "--set", f"steps={steps}", "--device", device)
                ours = python("-m", "bench", "eval", f"{factory}:build", "--dataset", file, *options)
                given = (str(file), members, steps, str(device))
                script = python("-c", f"from {peer_evaluation.__name__} import evaluate; evaluate{given}")
                peers = {"a torchattacks script": script} if installed else {}
                yield compare(f"bench eval: {work}", ours, peers, device)
