"""The centre and scale of numeric columns, from sums that add up over blocks or partitions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from pressglm.arrays import Array, cuts
from pressglm.parallel import map_threads

_CHUNK_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Spread:
    """Of k columns with `total` weight. `two_valued` ones hold nothing between `low` and `high`.

    Those are scaled like a factor of two levels, so 0/1, bool and text give one fit.
    """

    total: float
    mean: Array
    sd: Array
    low: Array
    high: Array
    two_valued: Array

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
        return np.where(self.two_valued, (self.low + self.high) / 2, self.mean)

    @cached_property
    def scale(self) -> Array:
        """Infinite for a constant, which makes its column zero."""
        varies = self.high - self.low > 1e-14 * np.maximum(-self.low, self.high)
        return np.where(varies, self._width, np.inf)

    @property
    def size(self) -> Array:
        """The scale to use where a column can't be centred."""
        size = np.hypot(self.center, self._width)
        return np.where(size > 0, size, np.inf)

    @property
    def _width(self) -> Array:
        return np.where(self.two_valued, (self.high - self.low) / np.sqrt(2), self.sd)


def spread_of(values: Any, weight: Array, n_jobs: int | None = 1) -> Spread:
    """Measure numbers (n, k), dense or sparse, under frequency weights."""
    if sparse.issparse(values):
        return _of_sparse(values, weight)
    if values.size <= _CHUNK_CELLS:
        return _of_dense(values.astype(float, copy=False), weight)
    chunks = cuts(len(weight), max(500, _CHUNK_CELLS // values.shape[1]))
    return reduce(add, map_threads(lambda cut: _of_dense(values[cut], weight[cut]), chunks, n_jobs))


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
