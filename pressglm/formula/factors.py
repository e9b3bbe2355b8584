"""A factor of a formula: its expression, and the levels or width that the fit found."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError, listing, warn
from pressglm.formula.columns import Coded, Column, Level, as_levels, as_series, clean, take
from pressglm.formula.expressions import Expression, check_row_wise
from pressglm.formula.freezing import Context, freeze
from pressglm.formula.parse import Parsed, written
from pressglm.formula.text import check_categories, twins


@dataclass(frozen=True, eq=False)
class Factor:
    """Categorical with `levels`, or numeric with `width` columns.

    Effects compare the values in `compared` with the first: the levels, led by the formula's
    reference, or the only two values of a number.
    """

    expression: Expression
    levels: tuple[Level, ...] | None = None
    width: int = 1
    compared: tuple[Level, ...] | None = None

    @property
    def name(self) -> str:
        return self.expression.name

    @property
    def bends(self) -> Array:
        """Which of a numeric factor's columns are the bends of a smooth."""
        return (np.arange(self.width) > 0) & self.expression.is_smooth

    def values(self, data: Mapping[str, Column]) -> Array:
        """For complete rows: codes (n,) if categorical, else numbers (n, width)."""
        value = self.expression.evaluate(data)
        if self.levels is None:
            return finite_numbers(value, self.expression, data)
        coded = as_levels(value)
        codes = coded.recoded(self.levels).codes
        if codes.size and codes.min() < 0:
            _check_computed(coded.codes < 0, self.expression, data)
            unseen = (coded.levels[code] for code in np.unique(coded.codes[codes < 0]))
            raise PressError(
                f"{self.name} has the level {listing(unseen)}, which the model has not seen. It "
                f"knows {listing(self.levels, 12)}. Recode or drop those rows."
            )
        return codes


def learn_value(code: str, parsed: Parsed, context: Context) -> tuple[Expression, Column, Any]:
    """Freeze a factor and compute it on the training rows. The third result is its contrast."""
    name = parsed.name(code)
    try:
        expression, categorize = freeze(name, code, parsed.uses(code), context)
        value = expression.evaluate(context.data)
    except PressError:
        # The likeliest cause is a column of numbers that was read as text.
        for used in parsed.uses(code).values():
            if isinstance(column := context.data[used], Coded):
                check_categories(column, used, written(used))
        raise
    check_row_wise(expression, context.data, value)
    if categorize is not None:
        if isinstance(value, np.ndarray) and value.ndim > 1:
            raise PressError(f"{name} must wrap a single column.")
        is_factor, value = categorize.of_factor or isinstance(value, Coded), as_levels(value)
        if categorize.levels is not None:
            value = _in_given_order(value, categorize.levels, name)
        if categorize.reference is not None:
            value = _releveled(value, categorize.reference, is_factor, name)
    if isinstance(value, Coded):
        _check_computed(value.codes < 0, expression, context.data)
        spelled = written(name) if expression.bare == name else name
        if categorize is None:
            check_categories(value, name, spelled)
        value = value.observed()
    return expression, value, categorize and categorize.contrast


def learn_offset(code: str, parsed: Parsed, context: Context) -> Factor:
    """What `offset(...)` adds to each row's linear predictor."""
    expression, value, _ = learn_value(code, parsed, context)
    if not isinstance(value, np.ndarray) or value.size != len(value):
        raise PressError(f"{expression.name} must be one number for each row. Convert it.")
    return Factor(expression)


def total_offset(offsets: Sequence[Factor], data: Mapping[str, Column]) -> Array | None:
    """The sum of some offsets for complete rows, or None if there are none."""
    if not offsets:
        return None
    total: Array = np.sum([each.values(data)[:, 0] for each in offsets], axis=0, dtype=float)
    return total


def learn_factor(code: str, parsed: Parsed, context: Context) -> tuple[Factor, Array, Any]:
    """A predictor, its values on the training rows, and the contrast that the user chose."""
    expression, value, contrast = learn_value(code, parsed, context)
    name = expression.name
    if re.fullmatch(r"Unnamed: \d+", name):
        raise PressError(
            f"The column {name!r} had no header, so it is probably a saved row number. Read the "
            "file with index_col=0, or rename the column."
        )
    if not isinstance(value, Coded):
        numbers = finite_numbers(value, expression, context.data)
        if name.casefold() in ("rownames", "id", "index") and len(np.unique(numbers)) == len(
            numbers
        ):
            warn(
                f"{name!r} looks like a row number, and is used as a predictor. To leave it "
                f"out: - {name}"
            )
        return Factor(expression, width=numbers.shape[1]), numbers, None
    limits.check(len(value.levels), limits.LEVELS, f"The number of levels of {name}", "Merge some.")
    if alike := twins(value):
        warn(
            f"{name} has the levels {listing(alike)}, which are kept apart. If they mean the "
            "same, recode them."
        )
    return Factor(expression, value.levels), value.codes, contrast


def finite_numbers(value: Column, expression: Expression, data: Mapping[str, Column]) -> Array:
    """A numeric value as (n, width), or an error that counts the rows where it is not finite."""
    name = expression.name
    if isinstance(value, pd.Series) and value.dtype.kind in "iu":
        value = value.to_numpy(float, na_value=np.nan)
    if isinstance(value, pd.Series):
        raise PressError(
            f"{name!r} holds dates or times, such as {value.iloc[0]}. Turn them into a "
            f"number, such "
            f"as days since the start, or leave the column out. If each value is a category, write "
            f"C({written(name)})."
        )
    if isinstance(value, Coded):
        value = value.observed()
        if words := [level for level in value.levels if isinstance(level, str)]:
            raise PressError(
                f"{name} must be numeric, as it was in the fit, but holds the text {words[0]!r}. "
                "Convert it with pd.to_numeric."
            )
        value = np.array([*value.levels, np.nan], dtype=float)[value.codes]
    matrix = value[:, None] if value.ndim == 1 else value
    if not np.isfinite(matrix.sum()):
        _check_computed(np.asarray(~np.isfinite(matrix).all(axis=1)), expression, data)
    return matrix


def _check_computed(bad: Array, expression: Expression, data: Mapping[str, Column]) -> None:
    if not bad.any():
        return
    first = np.flatnonzero(bad)[:1]
    inputs = ", ".join(
        f"{name} = {as_series(take(data[name], first)).iloc[0]}"
        for name in expression.columns.values()
    )
    raise PressError(
        f"{expression.name} is infinite or undefined in {bad.sum():,} of {len(bad):,} rows, first "
        f"where {inputs}. Correct those values, drop the rows, or use another transform."
    )


def _releveled(value: Coded, reference: Any, is_factor: bool, name: str) -> Coded:
    """As in R, a number counts a factor's levels from 1. Text names a level, even a number."""
    levels = value.levels
    if is_factor and type(reference) in (int, float):
        found = [level for i, level in enumerate(levels, 1) if i == reference]
    else:
        found = [
            v for v in levels if v == reference or str(v).casefold() == str(reference).casefold()
        ]
        found.sort(key=lambda level: level != reference)
    if not found:
        raise PressError(
            f"In {name}, {reference!r} is neither a level nor its position. The levels are "
            f"{listing(levels)}."
        )
    return value.recoded((found[0], *(level for level in levels if level is not found[0])))


def _in_given_order(value: Coded, given: Any, name: str) -> Coded:
    if np.ndim(given) != 1:
        raise PressError(f"In {name}, levels must be a list.")
    listed = as_levels(clean(pd.Series(list(given)), name))
    levels = tuple(dict.fromkeys(listed.levels[code] for code in listed.codes if code >= 0))
    if left_out := [level for level in value.observed().levels if level not in levels]:
        raise PressError(f"In {name}, levels leaves out {listing(left_out)}. List every level.")
    return value.recoded(levels)
