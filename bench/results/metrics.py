"""What each figure means: from one record's per-image outcomes to a rate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.results.records import BlackBoxRecord, Measurement, TransferRecord, WhiteBoxRecord
from bench.results.statistics import Rate


class Metric(NamedTuple):
    label: str
    scale: float = 100
    digits: int = 1


#: By kind of experiment.
METRICS_OF = {
    "transfer": {
        "ensemble_accuracy": Metric("Ensemble accuracy"),
        "member_accuracy": Metric("Member accuracy"),
        "member_robust": Metric("Member robust accuracy"),
        "member_robust_if_correct": Metric("Member robust, if correct"),
        "t_rate": Metric("T_rate"),
        "targeted_t_rate": Metric("Targeted T_rate"),
    },
    "black-box": {
        "accuracy": Metric("Clean accuracy"),
        "black_box_accuracy": Metric("Black-box accuracy"),
        "one_minus_t_rate": Metric("1 - T_rate"),
        "relative_gain": Metric("Gain in 1 - T_rate over 3 members (%)", 100, 1),
    },
    "white-box": {
        "accuracy": Metric("Clean accuracy"),
        "robust_accuracy": Metric("Robust accuracy"),
        "auc": Metric("AUC", 1, 3),
    },
    "corruption": {
        "corruption_accuracy": Metric("Accuracy"),
    },
    "training": {
        "seconds_per_epoch": Metric("Seconds per epoch", 1, 2),
        "spectral_norm": Metric("Median spectral norm", 1, 2),
        "cross_length": Metric("Largest cross length", 1, 2),
        "time_ratio": Metric("Ratio to the method alone", 1, 2),
        "time_ratio_to_c1": Metric("Ratio to clipping alone", 1, 2),
        "time_ratio_to_orig": Metric("Ratio to Orig", 1, 2),
    },
}
METRICS = {name: metric for own in METRICS_OF.values() for name, metric in own.items()}


def is_guessing(record: Measurement) -> bool:
    """No better on clean images than always naming the most frequent class."""
    count = len(record.labels)
    return bool(count >= 20 and (record.clean == record.labels).sum() <= np.bincount(record.labels).max() < count)


def _fooled(predictions: NDArray[Any], labels: NDArray[Any], targets: NDArray[Any] | None) -> NDArray[np.bool_]:
    return predictions != labels if targets is None else predictions == targets


def transfer_counts(record: TransferRecord) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Source x target x images: whether the target is fooled, and whether the image is eligible.

    Eligible: both classify it correctly when clean, and its adversarial version fools the source.
    """
    correct = record.members_clean == record.labels
    fooled = _fooled(record.members_attacked, record.labels, record.targets)
    return fooled, (correct & fooled.diagonal().T)[:, None] & correct[None]


def transfer_matrix(record: TransferRecord) -> list[list[Rate]]:
    return [[Rate.of(*pair) for pair in zip(*row, strict=True)] for row in zip(*transfer_counts(record), strict=True)]


def transfer_rates(record: TransferRecord) -> dict[str, Rate]:
    fooled, eligible = transfer_counts(record)
    others = ~np.eye(len(fooled), dtype=bool)
    t_rate = Rate(fooled[others] & eligible[others], eligible[others])
    if record.targets is not None:
        return {"targeted_t_rate": t_rate}
    correct, survived = record.members_clean == record.labels, ~fooled.diagonal().T
    return {
        "member_accuracy": Rate.of(correct),
        "member_robust": Rate.of(correct & survived),
        "member_robust_if_correct": Rate.of(survived, correct),
        "t_rate": t_rate,
        "ensemble_accuracy": Rate.of(record.clean == record.labels),
    }


def black_box_rates(record: BlackBoxRecord) -> dict[str, Rate]:
    labels = record.labels
    correct, survived = record.clean == labels, record.attacked == labels
    eligible = correct & (record.source_clean == labels) & (record.source_attacked != labels)
    return {
        "accuracy": Rate.of(correct),
        "one_minus_t_rate": Rate.of(survived, eligible),
        "black_box_accuracy": Rate.of(correct & survived),
    }


def worst_case(records: Sequence[WhiteBoxRecord], eps: float) -> NDArray[np.bool_]:
    """Which images survive every attack at every radius up to `eps`, on the images that all have."""
    images = min(len(record.labels) for record in records)
    rows = [robust[:images] for r in records for robust, at in zip(r.robust, r.attack.radii, strict=True) if at <= eps]
    return np.all(rows, axis=0)
