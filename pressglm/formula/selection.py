"""Which rows a fit uses, with their weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.formula.columns import Coded, Column, Table, clean, is_missing, take
from pressglm.formula.freezing import Context, missing_before_freezing
from pressglm.formula.parse import Parsed


@dataclass(frozen=True, eq=False)
class Selection:
    """The columns in use at the table's rows `source`, and how often each was `missing`."""

    columns: dict[str, Column]
    source: Array
    weight: Array
    missing: dict[str, int]

    def taking(self, rows: Array, factor: Array | float = 1.0) -> Selection:
        columns = {name: take(column, rows) for name, column in self.columns.items()}
        return replace(
            self, columns=columns, source=self.source[rows], weight=self.weight[rows] * factor
        )


def usable_rows(
    parsed: Parsed, table: Table, weights: object, caller: Mapping[str, Any]
) -> Selection:
    """The rows that are complete and have some weight."""
    uses = {code: parsed.uses(code) for code in parsed.codes}
    names = dict.fromkeys(name for own in uses.values() for name in own.values())
    columns = {name: table.column(name) for name in names}
    context = Context(columns, np.ones(len(table)), table.names, caller)
    blamed: dict[str, Any] = {}
    lost = np.zeros(len(table), dtype=bool)
    for code, own in uses.items():
        if np.any(absent := missing_before_freezing(parsed.name(code), code, own, context)):
            lost |= absent
            for name in own.values():
                blamed[name] = blamed.get(name, np.False_) | (absent & is_missing(columns[name]))
    missing = {name: int(rows.sum()) for name, rows in blamed.items() if rows.any()}
    source = np.flatnonzero(~lost)
    if missing:
        columns = {name: take(column, source) for name, column in columns.items()}
    found = Selection(columns, source, read_weights(weights, table, source), missing)
    return found if found.weight.all() else found.taking(np.flatnonzero(found.weight))


def nothing_usable(n_rows: int, missing: dict[str, int]) -> PressError:
    """Why no row is left."""
    if not n_rows:
        return PressError("The data have no rows. Check the filter or file that made them.")
    if not missing:
        return PressError("The weight is zero for every row, so there is nothing to fit.")
    worst = sorted(missing.items(), key=lambda item: -item[1])[:5]
    counts = ", ".join(f"{name} in {count:,}" for name, count in worst)
    return PressError(
        f"No row is complete. Of {n_rows:,} rows, values are missing for {counts}. Leave such a "
        "column out of the formula, or fill it in."
    )


def aligned(option: str, given: Any, table: Table) -> pd.Series[Any]:
    """An option such as `weights=` as one value for each row of the table, in its order."""
    if isinstance(given, str):
        return table.series(given)
    index = table.frame.index
    if isinstance(given, pd.Series) and not given.index.equals(index):
        if not given.index.is_unique or not index.isin(given.index).all():
            raise PressError(
                f"The index of {option} does not match the data's, so its rows can't be lined up. "
                f"Make it a column, and pass {option}='its name'."
            )
        return given.reindex(index)
    if np.shape(given) != (len(table),):
        raise PressError(
            f"{option} must be a column's name or have one value for each of the {len(table):,} "
            f"rows, but has shape {np.shape(given)}."
        )
    return given if isinstance(given, pd.Series) else pd.Series(np.asarray(given))


def read_weights(given: object, table: Table, source: Array, may_lack: Any = False) -> Array:
    """The weights of a table's rows `source`. Rows that `may_lack` one then get 0."""
    if given is None or not len(source):
        return np.ones(len(source))
    column = take(clean(aligned("weights", given, table), "weights"), source)
    if not isinstance(column, np.ndarray):
        shown = column.levels[0] if isinstance(column, Coded) else column.iloc[0]
        raise PressError(f"weights must be numbers, not values such as {shown!r}. Convert them.")
    return checked_weights(np.where(may_lack & np.isnan(column), 0, column), len(source))


def checked_weights(given: Any, n: int) -> Array:
    """Weights for n rows; all 1 if none are given."""
    column = np.ones(n) if given is None else np.asarray(given, dtype=float)
    if column.shape != (n,):
        raise PressError(
            f"There must be one weight for each of {n:,} rows, not shape {column.shape}."
        )
    bad = ~np.isfinite(column) | (column < 0)
    if bad.any():
        raise PressError(
            f"weights is missing, negative or infinite in {bad.sum():,} rows, such as "
            f"{column[bad][0]}. Correct or drop those rows."
        )
    return column
