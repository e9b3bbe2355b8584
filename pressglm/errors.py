"""The package's one error and one warning, and the pieces that their messages share."""

from __future__ import annotations

import difflib
import sys
import warnings
from collections.abc import Collection, Iterable
from importlib import import_module
from itertools import islice
from types import FrameType, ModuleType


class PressError(ValueError):
    """Bad input. The message names the cause and what to do."""


class PressWarning(UserWarning):
    """The call went through, but something deserves a look."""


def outside_frame() -> tuple[FrameType, int]:
    """The innermost frame that is not this package's, and how far above our caller it is."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "pressglm":
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Issue a `PressWarning` that points at the user's line."""
    warnings.warn(message, PressWarning, stacklevel=outside_frame()[1] + 1)


def listing(values: Iterable[object], most: int = 6) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    names = {str(item).casefold(): str(item) for item in known}
    near = difflib.get_close_matches(str(name).casefold(), names, n=3)
    if near:
        return f"Did you mean {' or '.join(repr(names[key]) for key in near)}?"
    return f"Choose from {listing(names.values(), 12)}." if names else "There is none."


def check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if not isinstance(value, str) or value not in choices:
        raise PressError(f"{option}={value!r} is not known. {suggest(value, choices)}")


def check_keywords(function: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a mistyped keyword."""
    for name in given:
        if name not in known:
            raise PressError(f"{function}() has no option {name!r}. {suggest(name, known)}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module}. In a clone of pressglm, run: pip install ".[{extra}]"'
        ) from error
