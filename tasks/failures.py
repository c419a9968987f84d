"""What Prefect may learn of a failure. It stores an exception's text, and that of every cause."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from traceback import extract_tb
from typing import ParamSpec, TypeVar

from shiftaudit.errors import ShiftAuditError

P = ParamSpec("P")
R = TypeVar("R")


class Mishap(Exception):
    """A failure that is not the user's mistake, and so is worth another try."""


def scrubbed(function: Callable[P, R]) -> Callable[P, R]:
    """Raise only a ShiftAuditError or a Mishap, with no path, identifier or cause."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            failure = _public(error)
        raise failure  # Out here, since `from None` only hides the original.

    return guarded


def describe(error: Exception) -> str:
    """Its kind, without its text."""
    reason = f" ({os.strerror(error.errno)})" if isinstance(error, OSError) and error.errno else ""
    return type(error).__name__ + reason


def _public(error: Exception) -> Exception:
    hint = " The same job on the command line shows more."
    if isinstance(error, ShiftAuditError):
        return ShiftAuditError(str(error) + hint * bool(error.private))
    if isinstance(error, Mishap):
        return Mishap(str(error))
    frames = reversed(extract_tb(error.__traceback__)[1:][-5:])
    places = ", from ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return Mishap(f"{describe(error)} at {places}.{hint}")
