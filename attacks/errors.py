"""The error that every package raises for bad input."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and is all that a user sees."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    if close := get_close_matches(name.lower(), choices, n=1):
        return InputError(f"unknown {kind} '{name}': did you mean '{close[0]}'?")
    return InputError(f"unknown {kind} '{name}': choose from {', '.join(choices) or 'none'}")


def describe(error: InputError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Put that right and run again; finished work is kept"
    return str(error)
