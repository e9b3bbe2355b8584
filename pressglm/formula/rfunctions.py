"""R's functions whose arguments differ from those of NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import Array

_LONGEST = 100_000


def c(*values: Any) -> list[Any]:
    return [item for value in values for item in ([value] if np.ndim(value) == 0 else list(value))]


def seq(
    start: float, to: float, by: float | None = None, length_out: int | None = None
) -> list[float]:
    if by is None:
        by = (to - start) / (length_out - 1) if length_out else 1 if to >= start else -1
    if not 0 <= (steps := (to - start) / by + 1e-10) < _LONGEST:
        raise ValueError(f"steps of {by} lead from {start} to {to} too slowly, or not at all")
    return [start + k * by for k in range(int(steps) + 1)]


def log(x: Any, base: float | None = None) -> Any:
    exact: dict[float | None, np.ufunc] = {None: np.log, 2: np.log2, 10: np.log10}
    return exact[base](x) if base in exact else np.log(x) / np.log(base or 0)


def rounded(x: Any, digits: int = 0) -> Any:
    """The nearest in exact arithmetic. NumPy's scaling would turn 0.15, just below, into a tie."""
    if not digits:
        return np.round(x)
    values, unit = np.asarray(x, dtype=float), 10.0**digits
    low, high, even = (f(values * unit) / unit for f in (np.floor, np.ceil, np.round))
    below, above = values - low, high - values
    return np.where(below == above, even, np.where(below < above, low, high))[()]


def ifelse(test: Any, yes: Any, no: Any) -> Array:
    branches = [np.asarray(each) for each in (yes, no)]
    if any(each.dtype.kind in "OU" for each in branches):
        # Else NumPy would write a missing number beside text as "nan".
        branches = [each.astype(object) for each in branches]
    return np.where(as_logical(test), *branches)


def as_logical(x: Any) -> Array:
    """A missing value counts as false. Rows where that would matter have been dropped."""
    values = np.asarray(x)
    return values if values.dtype == bool else np.where(pd.isna(values), False, values).astype(bool)


def as_numeric(x: Any) -> Array:
    """Of numbers and flags. For a factor R would give its codes, which is seldom what is meant."""
    if pd.api.types.infer_dtype(x, skipna=True) not in ("floating", "boolean"):
        raise ValueError("this is for numbers and conditions; convert a factor in the frame")
    return np.asarray(x, dtype=float)


def parallel(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Any]:
    """`pmin` or `pmax`."""
    return lambda *values, na_rm=False: reduce(lenient if na_rm else strict, values)


def summary(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """A summary of a column. Missing values are skipped whatever `na_rm` says."""
    return lambda x, *, na_rm=True: function(np.asarray(x, dtype=float), **options)


def quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: bool = True) -> Any:
    return np.nanquantile(np.asarray(x, dtype=float), probs)
