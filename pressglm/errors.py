"""The package's one error and one warning, and the pieces that their messages share."""

from __future__ import annotations

import difflib
import inspect
import warnings
from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from types import ModuleType


class PressError(ValueError):
    """Bad input. The message names the cause and what to do."""


class PressWarning(UserWarning):
    """The call went through, but something deserves a look."""


def warn(message: str) -> None:
    """Issue a `PressWarning` that points at the first line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "pressglm":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PressWarning, stacklevel=level)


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
    return f"Choose from {listing(names.values(), 12)}."


def check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if not isinstance(value, str) or value not in choices:
        raise PressError(f"{option}={value!r} is not known. {suggest(value, choices)}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module}. In a clone of pressglm, run: pip install ".[{extra}]"'
        ) from error
