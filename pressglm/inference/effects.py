"""Average effects of the original variables on the prediction.

Each effect compares the mean prediction of the same rows under two settings of one variable, so
all the terms that hold the variable move together.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import CHUNK_CELLS, Array, cuts
from pressglm.errors import PressError, listing
from pressglm.formula.columns import Coded, Column, Level, as_levels, as_series, clean, take
from pressglm.formula.design import Design
from pressglm.inference.uncertainty import Quantity
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, add_up


@dataclass(frozen=True, eq=False)
class Population:
    """Rows to average over: their raw columns and weights."""

    design: Design
    data: Mapping[str, Column]
    weight: Array

    def where(self, rows: Array) -> Population:
        data = {name: take(column, rows) for name, column in self.data.items()}
        return Population(self.design, data, self.weight[rows])

    def setting(self, name: str, column: Column) -> Population:
        return replace(self, data={**self.data, name: column})

    def constant(self, name: str, value: Any) -> Column:
        """A column like `name` that holds one value."""
        own, n = self.data[name], len(self.weight)
        given = clean(pd.Series([value]), name)
        if isinstance(own, Coded):
            code = as_levels(given).recoded(own.levels).codes[0]
            if code < 0:
                raise PressError(f"{name} has no level {value!r}. It has {listing(own.levels)}.")
            return replace(own, codes=np.full(n, code))
        if type(given) is not type(own) or pd.isna(value):
            raise PressError(f"{name} can't be set to {value!r}. Give a value like those it holds.")
        return take(given, np.zeros(n, dtype=np.intp))

    def blocks(self) -> Iterator[Rows]:
        """The design, a few rows at a time, with weights that sum to 1 over all."""
        values, share = self.design.values(self.data), self.weight / self.weight.sum()
        for cut in cuts(len(share), max(1, CHUNK_CELLS // len(self.design.kept))):
            x = self.design.matrix([v[cut] for v in values], len(share[cut]))
            yield Rows(x=x, weight=share[cut])


@dataclass(frozen=True, eq=False)
class Comparison:
    """A variable at `high` against `low`: two values, or if `step` is set, its own plus
    or minus it.
    """

    variable: str
    high: Any = None
    low: Any = None
    step: float = 0.0

    def label(self, ratio: bool) -> str:
        if self.step:
            return "per unit" if ratio else "slope"
        high, low = (f"{v:g}" if isinstance(v, float) else v for v in (self.high, self.low))
        return f"{high} {'/' if ratio else '-'} {low}"

    def sides(self, rows: Population) -> list[Population]:
        name, own = self.variable, rows.data[self.variable]
        if self.step:
            assert isinstance(own, np.ndarray)
            return [
                rows.setting(name, np.add(own, self.step, dtype=float)),
                rows.setting(name, np.subtract(own, self.step, dtype=float)),
            ]
        return [rows.setting(name, rows.constant(name, v)) for v in (self.high, self.low)]


def comparisons(rows: Population, name: str) -> list[Comparison]:
    """Levels against the first; a slope; or, where the model has steps, quartile
    against quartile.
    """
    column = rows.data[name]
    factors = [f for f in rows.design.factors if name in f.expression.columns.values()]
    if levels := _levels(rows, name):
        first, *others = levels
        return [Comparison(name, other, first) for other in others]
    if isinstance(column, pd.Series):
        return _between_quantiles(rows, name)
    assert isinstance(column, np.ndarray)
    known = ~np.isnan(column)
    low, high = column[known].min(), column[known].max()
    if low == high:
        return []
    if ((column[known] == low) | (column[known] == high)).all():
        return [Comparison(name, float(high), float(low))]
    # A power of two is added without rounding.
    slope = Comparison(name, step=2.0 ** round(np.log2(2e-6 * column[known].std())))
    if all(f.levels is None for f in factors) and _is_smooth(slope, rows):
        return [slope]
    return _between_quantiles(rows, name)


def grid(rows: Population, name: str) -> tuple[Sequence[Any], bool]:
    """Values that span a variable, and whether they lie on a continuum."""
    if levels := _levels(rows, name):
        return levels, False
    values = as_series(rows.data[name]).dropna()
    if values.nunique() <= 6:
        return as_levels(clean(values, name)).levels, False
    # A few outliers would leave the bulk of the rows a corner of the picture.
    ends = values.quantile([0.01, 0.99], interpolation="nearest").tolist()
    low, high = ends if ends[0] < ends[1] else (values.min(), values.max())
    return [low + (high - low) * part for part in np.linspace(0, 1, 50)], True


def _levels(rows: Population, name: str) -> tuple[Level, ...] | None:
    """A variable's levels, if it is categorical or the formula makes it so."""
    for factor in rows.design.factors:
        if factor.levels and factor.expression.bare == name:
            return factor.levels
    column = rows.data[name]
    return column.observed().levels if isinstance(column, Coded) else None


def _between_quantiles(rows: Population, name: str) -> list[Comparison]:
    """The quartiles; or where no step lies between those, the first wider pair that spans one."""
    values = as_series(rows.data[name]).dropna().sort_values()
    filled = np.cumsum(rows.weight[values.index])
    factors = [f for f in rows.design.factors if name in f.expression.columns.values()]
    for tail in (0.25, 0.1, 0.05, 0.01, 0):
        low, high = values.iloc[np.searchsorted(filled, np.array([tail, 1 - tail]) * filled[-1])]
        above, below = (side.data for side in Comparison(name, high, low).sides(rows))
        if any((f.values(above) != f.values(below)).any() for f in factors):
            break
    return [Comparison(name, high, low)]


def _is_smooth(slope: Comparison, rows: Population) -> bool:
    """Whether a small step changes some factor, and none by a jump."""
    moved = False
    for factor in rows.design.factors:
        if slope.variable not in factor.expression.columns.values():
            continue
        try:
            above, below = (factor.values(side.data) for side in slope.sides(rows))
        except PressError:  # The edge of a domain, as for sqrt at 0.
            return False
        change = np.abs(above - below).max(axis=0)
        if (change > 0.01 * np.abs(above).max(axis=0)).any():
            return False
        moved |= bool(change.any())
    return moved


def mean_prediction(mixture: Mixture, rows: Population) -> Quantity:
    """The mean over the rows of the predictions of the family's `outputs`."""
    outputs = mixture.family.outputs

    def values(theta: Array) -> Array:
        return add_up((mixture.predict(theta, b) @ b.weight,) for b in rows.blocks())[0][:, outputs]

    def jacobian(theta: Array) -> Array:
        each = (mixture.summed(mixture.linearized(theta, b, outputs)[1], b) for b in rows.blocks())
        return add_up((part,) for part in each)[0]

    return Quantity(values, jacobian, mixture.family.link)


def effect(high: Quantity, low: Quantity, step: float, ratio: bool) -> Quantity:
    """The difference or ratio of two mean predictions; per unit if they lie `step` either side."""
    distance = 2 * step or 1.0

    def values(theta: Array) -> Array:
        a, b = high.values(theta), low.values(theta)
        result: Array = (a / b) ** (1 / distance) if ratio else (a - b) / distance
        return result

    def jacobian(theta: Array) -> Any:
        if not ratio:
            return (high.jacobian(theta) - low.jacobian(theta)) / distance
        a, b = high.values(theta[None]).T, low.values(theta[None]).T
        in_log = (high.jacobian(theta) / a - low.jacobian(theta) / b) / distance
        return (a / b) ** (1 / distance) * in_log

    return Quantity(values, jacobian, "log" if ratio else "identity", tested=True)
