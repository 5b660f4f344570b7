"""Radii and image ranges as people write them."""

import re
import shlex
from collections.abc import Sequence

from attacks.errors import InputError
from attacks.options import Amount, validated


def amounts(place: str, values: str | float | Sequence[str | float]) -> list[float]:
    """From `8/255`, `0.031,1e-2`, a number, or a list of those."""
    items = values.split(",") if isinstance(values, str) else values if hasattr(values, "__len__") else [values]
    if not len(items):
        raise InputError(f"{place} is empty: give at least one value")
    return [validated(place, item.strip() if isinstance(item, str) else float(item), Amount) for item in items]  # type: ignore[union-attr]


def image_range(text: str | None, available: int) -> tuple[int, int]:
    """From `200` or `1000:1200`; either end may be left out."""
    if text is None or text.lower() == "all":
        return 0, available
    if not (match := re.fullmatch(r"\s*(?:([0-9]*)\s*:)?\s*([0-9]*)\s*", text)) or not text.strip():
        raise InputError(f"--images {text}: write a count such as 200, or a range such as 1000:1200")
    start, stop = int(match[1] or 0), int(match[2] or available)
    if not start < stop <= available:
        raise InputError(f"--images {text}: choose at least one of the {available} images that there are")
    return start, stop


def command_line(arguments: Sequence[str]) -> str:
    """The command without the options that cannot change a number."""
    kept, words = [], iter(arguments)
    for word in words:
        if word in ("--out", "--save-adversarial", "--device"):
            next(words, None)
        elif word.partition("=")[0] not in ("--json", "--out", "--save-adversarial", "--device"):
            kept.append(word)
    return shlex.join(["bench", *kept])
