"""Rows to average an effect over, and the two settings of a variable that the effect compares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import CHUNK_CELLS, Array, cuts
from pressglm.errors import PressError, listing
from pressglm.formula.cohort import Cohort
from pressglm.formula.columns import Coded, Column, Level, as_levels, as_series, clean, take
from pressglm.formula.design import Design
from pressglm.formula.spread import spread_of
from pressglm.model.rows import Rows

_NUDGE = 1e-5
_HEAP = 1 / 3


@dataclass(frozen=True, eq=False)
class Population:
    """Raw columns, each factor's `values`, and weights that sum to 1.

    The rows are a `share` of those that they stand for, and belong to one `group`.
    """

    design: Design
    data: Mapping[str, Column]
    values: Sequence[Array]
    weight: Array
    share: float = 1.0
    group: int = 0

    @classmethod
    def of(cls, design: Design, cohort: Cohort, link: str) -> Population:
        """Effects are at an offset of zero. For a rate, each row counts by its exposure."""
        data, weight = {name: cohort.column(name) for name in design.variables}, cohort.weight
        if link == "log" and (offset := cohort.offset(design)) is not None:
            weight = weight * np.exp(offset - offset.max())
        return cls(design, data, design.values(data), weight / weight.sum(), cohort.share)

    def where(self, rows: Array) -> Population:
        data = {name: take(column, rows) for name, column in self.data.items()}
        weight = self.weight[rows] / self.weight[rows].sum()
        return replace(self, data=data, values=[v[rows] for v in self.values], weight=weight)

    def setting(self, name: str, column: Column) -> Population:
        data, values = {**self.data, name: column}, list(self.values)
        for i in self.design.factors_of[name]:
            values[i] = self.design.factors[i].values(data)
        return replace(self, data=data, values=values)

    def at(self, name: str, value: Any) -> Population:
        """The rows with one variable set to one value."""
        own, n, given = self.data[name], len(self.weight), clean(pd.Series([value]), name)
        if isinstance(own, Coded):
            levels = own.levels if own.ordered else levels_of(self, name) or ()
            code = as_levels(given).recoded(levels).codes[0]
            if code < 0:
                raise PressError(f"{name} has no level {value!r}. It has {listing(levels)}.")
            return self.setting(name, replace(own, codes=np.full(n, code), levels=levels))
        if isinstance(own, pd.Series) and own.dtype.kind in "iu" and isinstance(value, int):
            return self.setting(name, pd.Series([value] * n))
        if type(given) is not type(own) or pd.isna(value):
            raise PressError(f"{name} can't be set to {value!r}. Give a value like those it holds.")
        return self.setting(name, take(given, np.zeros(n, dtype=np.intp)))

    def blocks(self) -> Iterator[tuple[slice, Rows]]:
        """The design, a few rows at a time."""
        for cut in cuts(len(self.weight), max(256, CHUNK_CELLS // (2 * len(self.design.kept)))):
            weight = self.weight[cut]
            x = self.design.matrix([v[cut] for v in self.values], len(weight))
            yield cut, Rows(x=x, weight=weight)

    def quantiles(self, name: str, levels: Sequence[float]) -> list[Any]:
        values = as_series(self.data[name]).dropna().sort_values()
        filled = np.cumsum(self.weight[values.index])
        return list(values.iloc[np.searchsorted(filled, np.multiply(levels, filled[-1] - 1e-12))])


@dataclass(frozen=True, eq=False)
class Comparison:
    """A variable at `high` against `low`; two values a `step` apart; or its slope.

    A step lies around each row's own value, but where it can, between `low` and `high`.

    A slope is a central difference. Each row's nudge is a small part of the variable's `sd`, or
    of its own size down to `least` where that is smaller, as a logarithm needs.
    """

    variable: str
    high: Any = None
    low: Any = None
    step: float = 0.0
    sd: float = 0.0
    least: float = 0.0

    def label(self, ratio: bool) -> str:
        if self.sd:
            return "per unit" if ratio else "slope"
        if self.step:
            return f"{self.step:+.4g}"
        high, low = (f"{v:g}" if isinstance(v, float) else v for v in (self.high, self.low))
        return f"{high} {'/' if ratio else '-'} {low}"

    def sides(self, rows: Population) -> tuple[Population, Population, Array | None]:
        """The rows under each setting and, for a slope, how far apart those are in each row."""
        name = self.variable
        if not (self.sd or self.step):
            return rows.at(name, self.high), rows.at(name, self.low), None
        own = np.asarray(rows.data[name], dtype=float)
        if self.step:
            size = abs(self.step)
            start = np.minimum(own - size / 2, np.maximum(own, self.high) - size)
            start = np.maximum(start, np.minimum(own, self.low))
            above, below = (start + size, start) if self.step > 0 else (start, start + size)
            return rows.setting(name, above), rows.setting(name, below), None
        nudge = np.maximum(_NUDGE * np.clip(np.abs(own), self.least, self.sd), np.spacing(abs(own)))
        above, below = own + nudge, own - nudge
        return rows.setting(name, above), rows.setting(name, below), above - below

    def movable(self, rows: Population) -> Population:
        """A slope or a step is over the rows that have a value, as under `fillna` some may not."""
        if not (self.sd or self.step):
            return rows
        known = ~np.isnan(np.asarray(rows.data[self.variable]))
        return rows if known.all() else rows.where(np.flatnonzero(known))


def comparisons(rows: Population, name: str, step: float | str | None = None) -> list[Comparison]:
    """Levels against the reference; a step; a slope; or where there is none, two quantiles."""
    column = rows.data[name]
    if levels := levels_of(rows, name):
        if not isinstance(step, str | None):
            raise PressError(f"{name} has the values {listing(levels)}, and so takes no step.")
        return [Comparison(name, other, levels[0]) for other in levels[1:]]
    if not isinstance(column, np.ndarray):
        return _between_quantiles(rows, name)
    known, weight = column[~np.isnan(column)].astype(float), rows.weight[~np.isnan(column)]
    if not len(known):
        return []
    sd = spread_of(known[:, None], weight).sd.item()
    if step is not None:
        iqr = np.diff(rows.quantiles(name, [0.25, 0.75]))[0]
        if not (size := {"sd": sd, "iqr": iqr}[step] if isinstance(step, str) else step):
            raise PressError(f"The step of {name} is 0. Give one, as in step={{{name!r}: 1}}.")
        return [Comparison(name, known.max(), known.min(), float(size))]
    # A wild value must not set the size of the other rows' nudges.
    apart = abs(known - np.median(known))
    sd = min(sd, 10 * np.median(apart[apart > 0])) if apart.any() else float(abs(known[0])) or 1.0
    positive = known.min() >= 0 and known.any()
    least = float(np.clip(known[known > 0].min(), 1e-6 * sd, sd)) if positive else sd
    slope = Comparison(name, sd=sd, least=least)
    if _is_smooth(slope, rows) and not _is_heaped(rows, name, known, weight):
        return [slope]
    return _between_quantiles(rows, name)


def _is_heaped(rows: Population, name: str, values: Array, weight: Array) -> bool:
    """Whether many rows share one value under an `s()`. The data show no slope at that point."""
    if not any(rows.design.factors[i].expression.is_smooth for i in rows.design.factors_of[name]):
        return False
    return bool(np.bincount(np.unique(values, return_inverse=True)[1], weight).max() > _HEAP)


def grid(rows: Population, name: str) -> tuple[Sequence[Any], bool]:
    """Values that span a variable, and whether they lie on a continuum."""
    if levels := levels_of(rows, name):
        return levels, False
    values = as_series(rows.data[name]).dropna()
    if values.nunique() <= 6:
        return as_levels(clean(values, name)).levels, False
    # A few outliers would leave the bulk of the rows a corner of the picture.
    ends = rows.quantiles(name, [0.01, 0.99])
    low, high = ends if ends[0] < ends[1] else (values.min(), values.max())
    return [low + (high - low) * part for part in np.linspace(0, 1, 50)], True


def levels_of(rows: Population, name: str) -> tuple[Level, ...] | None:
    """A variable's values, the reference first, if it is categorical or has just two."""
    for factor in (rows.design.factors[i] for i in rows.design.factors_of[name]):
        if factor.expression.bare == name:
            return factor.compared
    column = rows.data[name]
    if isinstance(column, Coded):
        levels = column.observed().levels
        for factor in (rows.design.factors[i] for i in rows.design.factors_of[name]):
            if (
                factor.compared
                and factor.levels
                and set(factor.expression.columns.values()) == {name}
            ):
                each = replace(column.recoded(levels), codes=np.arange(len(levels)))
                leads = factor.values({name: each}) == factor.levels.index(factor.compared[0])
                return tuple(levels[i] for i in np.argsort(~leads, kind="stable"))
        return levels
    if not isinstance(column, np.ndarray) or not len(known := column[~np.isnan(column)]):
        return None
    low, high = float(known.min()), float(known.max())
    two = low < high and ((known == low) | (known == high)).all()
    return (low, high) if two and (len(known) > 5 or high - low == 1) else None


def _between_quantiles(rows: Population, name: str) -> list[Comparison]:
    """The quartiles; or where no step lies between those, the first wider pair that spans one."""
    for tail in (0.25, 0.1, 0.05, 0.01, 0):
        low, high = rows.quantiles(name, [tail, 1 - tail])
        above, below = rows.at(name, high).values, rows.at(name, low).values
        if any((above[i] != below[i]).any() for i in rows.design.factors_of[name]):
            break
    return [Comparison(name, high, low)] if low != high else []


def _is_smooth(slope: Comparison, rows: Population) -> bool:
    """Whether a small step changes some factor, and none by a jump."""
    factors = {i: rows.design.factors[i] for i in rows.design.factors_of[slope.variable]}
    if any(factor.levels for factor in factors.values()):
        return False
    if all(factor.expression.bare for factor in factors.values()):
        return True
    try:
        above, below, _ = slope.sides(rows)
    except PressError:  # The edge of a domain, as for sqrt at 0.
        return False
    changes = [(np.abs(above.values[i] - below.values[i]).max(axis=0), i) for i in factors]
    jumps = any((c > 0.01 * np.abs(above.values[i]).max(axis=0)).any() for c, i in changes)
    return not jumps and any(change.any() for change, _ in changes)
