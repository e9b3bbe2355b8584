"""A factor's code as text, which computes each row's value from that row alone."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.formula.columns import Coded, Column, as_series, clean, is_missing, take
from pressglm.formula.missing import Gaps
from pressglm.formula.rsyntax import as_python, call_of
from pressglm.formula.vocabulary import FUNCTIONS, MODULES


@dataclass(frozen=True, eq=False)
class Expression:
    """`code`, in which the keys of `columns` stand for columns and those of `own` for functions."""

    name: str
    code: str
    columns: Mapping[str, str]
    own: Mapping[str, Any] = field(default_factory=dict)
    learned: bool = False  # Whether freezing looked at more than one row at a time.

    @property
    def bare(self) -> str | None:
        """The column's name, if the expression is nothing more."""
        return self.columns.get(self.code)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether this is `s()`, whose first column is a line and whose others are bends."""
        return call_of("s", self.code) is not None

    def missing(self, data: Mapping[str, Column]) -> Any:
        """A mask of the rows whose value is missing, or False for none."""

        def truth(code: str) -> Column:
            return replace(self, code=code).evaluate(data)

        return missing_rows(self.code, self.columns, data, truth)

    def evaluate(self, data: Mapping[str, Column]) -> Column:
        """The value for complete rows: a column, or numbers of shape (n, k)."""
        if self.bare is not None:
            return data[self.bare]
        names = {key: as_series(data[column]) for key, column in self.columns.items()}
        n = len(next(iter(names.values())))
        value = run(self.name, compiled(self.code), {**self.own, **names})
        if np.ndim(value) not in (1, 2) or len(value) != n:
            raise PressError(
                f"{self.name} must give one value for each of {n} rows, not shape "
                f"{np.shape(value)}."
            )
        if np.ndim(value) == 1:
            return clean(pd.Series(value), self.name)
        matrix: Array = run(self.name, compiled("np.asarray(x, dtype=float)"), {"x": value})
        return matrix


def missing_rows(
    code: str,
    columns: Mapping[str, str],
    data: Mapping[str, Column],
    value: Callable[[str], Column],
) -> Any:
    absent = {key: is_missing(data[name]) for key, name in columns.items()}
    if code in absent or not any(each.any() for each in absent.values()):
        return absent.get(code, np.False_)

    def truth(node: ast.expr) -> Array:
        # The second part makes a value for each row of a condition that is constant.
        code = f"as_logical({ast.unparse(node)}) + 0 * is_na({next(iter(columns))})"
        return np.asarray(value(code)) > 0

    return Gaps(absent, truth).of(as_python(code))


def check_row_wise(expression: Expression, data: Mapping[str, Column], value: Column) -> None:
    """Refuse an expression whose value for a row changes with the other rows, such as a rank."""
    if expression.bare is not None:
        return
    n = len(value)
    # Rows alone and out of order show ranks, lags and centring inside a function.
    for rows in (
        [0],
        [n - 1],
        np.unique(np.linspace(0, n - 1, 25).astype(int))[::-1][: n // 2 + 1],
    ):
        index = np.asarray(rows)
        some = {name: take(data[name], index) for name in expression.columns.values()}
        try:
            again, expected = expression.evaluate(some), take(value, index)
            if isinstance(again, np.ndarray) and isinstance(expected, np.ndarray):
                slack = 1e-9 * np.abs(np.nan_to_num(expected)).max()
                same = np.allclose(again, expected, rtol=1e-9, atol=slack, equal_nan=True)
            else:
                same = _labels(again) == _labels(expected)
        except ValueError:
            same = False
        if not same:
            raise PressError(
                f"A row's value of {expression.name} depends on the other rows, so predictions "
                "would too. Use center(), standardize() or fixed cut points, or compute the column "
                "before the fit."
            )


def _labels(column: Column) -> list[Any]:
    return as_series(column).tolist() if isinstance(column, Coded) else column.tolist()


def run(name: str, code: CodeType, names: Mapping[str, Any]) -> Any:
    try:
        with np.errstate(all="ignore"):  # Values that are not finite are counted afterwards.
            return eval(code, {**FUNCTIONS, **MODULES, **names})
    except Exception as error:  # A formula's code can raise anything.
        why = re.sub(r"\S*<(locals|lambda)>\S*", "a function in it", str(error))
        raise PressError(f"Cannot compute {name}: {type(error).__name__}: {why}") from error


@lru_cache(maxsize=1024)
def compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def names_in(node: ast.AST) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]
