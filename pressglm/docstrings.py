"""The parameters that many public methods share, described once for `help()`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_HEADING = "\n\nParameters\n----------"
_SHARED = {
    "alpha": "One minus the level of the intervals: 0.05 gives 95%.",
    "ax": "The matplotlib Axes to draw on. By default, those of a new figure.",
    "bins": "The number of groups, which are of equal size.",
    "data": "A frame, or a dict of columns. By default, the rows of the fit.",
    "n_jobs": "How many cores to use. By default, as in the fit.",
    "progress": "Whether to show a bar. By default, as in the fit.",
    "seed": "The seed of the random draws.",
    "shape": "The height and width of the picture that the columns make.",
    "terms": "The terms to show. By default all, or a large model's leading ones.",
    "top": "The most rows to draw.",
    "X": "An array, sparse matrix or frame of numbers, rows by features.",
    "sample_weight": "How often each row occurs.",
    "y": "Each row's response. For a plot of `data`, by default the response's column.",
}


def documented(function: F) -> F:
    """Add to a docstring's Parameters the shared ones that it does not describe itself."""
    text, _, own = (inspect.getdoc(function) or "").partition(_HEADING)
    for name in inspect.signature(function).parameters:
        if name in _SHARED and not re.search(rf"^(\w+, )*{name}\b", own, re.MULTILINE):
            own += f"\n{name}\n    {_SHARED[name]}"
    function.__doc__ = text + _HEADING + own if own else text
    return function
