"""Records with chosen outcomes."""

import numpy as np

from bench.results.records import WhiteBoxRecord
from zoo.storage import digest


def white_box(name, robust, attack="cascade", norm="linf", eps=8 / 255, protocol="pixel", seed=0):
    labels = np.arange(len(robust)) % 10
    return WhiteBoxRecord(
        key=digest(name, robust, attack, norm, eps, protocol, seed),
        model={"name": name, "family": name, "id": f"{name}{seed}", "weights": f"{name}{seed}"},
        environment={"hardware": "none", "precision": "float32", "versions": {}},
        command="bench eval model.py:build --dataset cifar10",
        data={"name": "cifar10", "version": "", "split": "test", "start": 0, "stop": len(robust)},
        labels=labels,
        clean=labels,
        attack={
            "name": attack,
            "version": "1",
            "options": {},
            "norm": norm,
            "radii": [eps],
            "seed": 0,
            "protocol": protocol,
        },
        variant="",
        stand_in=None,
        robust=robust[None],
        seconds=[1],
        forward_passes=[1],
        backward_passes=[1],
        checks=[],
    )
