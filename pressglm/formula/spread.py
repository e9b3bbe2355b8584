"""The centre and scale of numeric columns, from sums that add up over blocks or partitions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from pressglm.arrays import Array, cuts, evenly
from pressglm.errors import PressError
from pressglm.parallel import map_threads

_CHUNK_CELLS, _TYPICAL_ROWS, _SCREENED_ROWS = 200_000, 20_000, 1000
_FAR, _LEAST_SHARE = 3.3, 1e-9  # In sds.
_MOST, _WIDEST = 0.9, 2 / 1.645  # Nine in ten normal values lie within 1.645 sds.


@dataclass(frozen=True, eq=False)
class Spread:
    """Of k columns with `total` weight. `two_valued` ones hold nothing between `low` and `high`.

    Those are scaled like a factor of two levels, so 0/1, bool and text give one fit. `bulk` holds
    a centre and a width (2, k) that outliers have not moved, where they differ from mean and sd.
    """

    total: float
    mean: Array
    sd: Array
    low: Array
    high: Array
    two_valued: Array
    bulk: Array | None = None

    def __add__(self, other: Spread) -> Spread:
        total, gap = self.total + other.total, other.mean - self.mean
        a, b = self.total / total, other.total / total
        sd = np.hypot(np.hypot(np.sqrt(a) * self.sd, np.sqrt(b) * other.sd), np.sqrt(a * b) * gap)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        ends = np.array([self.low, self.high, other.low, other.high])
        two = self.two_valued & other.two_valued & ((ends == low) | (ends == high)).all(axis=0)
        return Spread(total, self.mean + b * gap, sd, low, high, two)

    @cached_property
    def center(self) -> Array:
        return np.where(self.two_valued, (self.low + self.high) / 2, self.typical[0])

    @cached_property
    def scale(self) -> Array:
        """Infinite for a constant, which makes its column zero."""
        varies = self.high - self.low > 1e-14 * np.maximum(-self.low, self.high)
        return np.where(varies, self.width, np.inf)

    @property
    def size(self) -> Array:
        """The scale to use where a column can't be centred."""
        size = np.hypot(self.center, self.width)
        return np.where(size > 0, size, np.inf)

    @property
    def width(self) -> Array:
        return np.where(self.two_valued, (self.high - self.low) / np.sqrt(2), self.typical[1])

    @property
    def typical(self) -> Array:
        """The mean and the sd, or those of the `bulk`."""
        return np.array([self.mean, self.sd]) if self.bulk is None else self.bulk

    def tamed(self, values: Array, weight: Array, name: str) -> Spread:
        """With each sd held to twice what the distances of most `values` from their median imply.

        A wild value or a heavy tail would otherwise set the prior's scale for all rows, and erase
        the column. Values at the median don't count, so a column that is mostly zero keeps its sd.
        The values are those of the `typical_rows`.
        """
        far = np.maximum(self.high - self.mean, self.mean - self.low) > _FAR * self.sd
        columns, bulk = np.flatnonzero(far & ~self.two_valued), self.typical
        if len(columns) and len(weight) > 2 * _SCREENED_ROWS:
            some = slice(None, None, len(weight) // _SCREENED_ROWS)
            columns = columns[
                self.sd[columns] > _bulk(values[some, columns], weight[some])[1] * 0.7
            ]
        for k in columns:
            (median,), (most,) = _bulk(values[:, k, None], weight)
            if (share := most / self.sd[k]) < _LEAST_SHARE:
                wild = max(self.low[k], self.high[k], key=lambda end: abs(end - median))
                raise PressError(
                    f"{name} holds {wild:g}, while most of its values lie near {median:.3g}. If "
                    "that is a code for a missing value, make it NaN. If not, take a logarithm."
                )
            if share < 1:
                bulk[:, k] = median + (self.mean[k] - median) * share**2, share * self.sd[k]
        return replace(self, bulk=bulk)


def typical_rows(start: int, n: int, n_rows: int) -> Array | slice:
    """Of n rows from the `start`th of `n_rows`, those that show where a column's bulk lies."""
    if n_rows <= _TYPICAL_ROWS:
        return slice(None)
    return np.flatnonzero(evenly(start, n) < _TYPICAL_ROWS / n_rows)


def restrained(means: Array) -> Array:
    """What to subtract from scaled columns. A mean past 1 is the work of outliers."""
    return means / np.maximum(1, abs(means)) ** 2


def spread_of(values: Any, weight: Array, n_jobs: int | None = 1) -> Spread:
    """Measure numbers (n, k), dense or sparse, under frequency weights."""
    if sparse.issparse(values):
        return _of_sparse(values, weight)
    if values.size <= _CHUNK_CELLS:
        return _of_dense(values.astype(float, copy=False), weight)
    chunks = cuts(len(weight), max(500, _CHUNK_CELLS // values.shape[1]))
    return reduce(add, map_threads(lambda cut: _of_dense(values[cut], weight[cut]), chunks, n_jobs))


def _bulk(values: Array, weight: Array) -> tuple[Array, Array]:
    """Each column's median, and the largest sd that it may have; infinite for a constant."""
    median = _quantile(values, np.broadcast_to(weight[:, None], values.shape), 0.5)
    distance = abs(values - median)
    most = _WIDEST * _quantile(distance, weight[:, None] * (distance > 0), _MOST)
    return median, np.where(most > 0, most, np.inf)


def _quantile(values: Array, weights: Array, level: float) -> Array:
    """Of each column. Between two values it is their mean, so that a column's sign can't matter."""
    order, each = np.argsort(values, axis=0), np.arange(values.shape[1])
    filled = np.cumsum(weights[order, each], axis=0)
    ends = ((filled < (level + nudge) * filled[-1]).sum(axis=0) for nudge in (-1e-12, 1e-12))
    return np.mean([values[order[end, each], each] for end in ends], axis=0, dtype=float)


def _of_dense(values: Array, weight: Array) -> Spread:
    total, low, high = weight.sum(), values.min(axis=0), values.max(axis=0)
    share = (weight / total).astype(values.dtype)
    # On the range 0 to 1, neither a large offset nor the square of 1e200 loses anything.
    width = np.where(high > low, high - low, 1)
    unit = values - low
    unit /= width
    mean = share @ unit
    spare = 1 - unit
    spare *= unit
    between = share @ spare
    unit -= mean
    ends, sd = between == 0, np.sqrt(share @ np.square(unit, out=unit))
    mean, sd, low, high = (a.astype(float) for a in (low + width * mean, width * sd, low, high))
    return Spread(total, mean, sd, low, high, ends)


def _of_sparse(values: Any, weight: Array) -> Spread:
    share, column = weight / weight.sum(), values.indices
    low, high = (ends.toarray().ravel() for ends in (values.min(axis=0), values.max(axis=0)))
    mean = share @ values
    between = (values.data != low[column]) & (values.data != high[column])
    zeros = np.bincount(column, minlength=len(low)) < len(weight)
    two = (np.bincount(column, between, len(low)) == 0) & ~(zeros & (low != 0) & (high != 0))
    sd = np.sqrt(np.maximum(share @ values**2 - mean**2, 0))
    return Spread(weight.sum(), mean, sd, low.astype(float), high.astype(float), two)
