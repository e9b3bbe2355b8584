"""The data of a fit, as blocks of rows.

Everything that the fit and the tests need from the data is a sum over rows. `Rows.total` adds
such sums block by block, so no temporary array grows with N.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TypeAlias

import numpy as np

from pressglm.arrays import Array, pairs

Sums: TypeAlias = tuple[Array, ...]

_BLOCK_ROWS = 8192
_MOST_CACHED_PRODUCTS = 4_000_000
_MOST_MERGED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of the scaled design `x` (n, p), with responses `y` and frequency weights (n,)."""

    x: Array
    y: Array
    weight: Array
    keeps_products: bool = False

    @classmethod
    def of(cls, x: Array) -> Block:
        """Rows to predict, which have no response."""
        return cls(x, np.empty(0), np.ones(len(x)))

    def project(self, coef: Array) -> Array:
        """`coef @ x'`: (..., p) to (..., n)."""
        return _times(coef, self.x.T)

    def gather(self, values: Array) -> Array:
        """`values @ x`: (..., n) to (..., p)."""
        return _times(values, self.x)

    def gram(self, values: Array) -> Array:
        """`x' diag(v) x` for each v in `values`: (..., n) to (..., p, p)."""
        n, p = self.x.shape
        if self.keeps_products:
            return _times(values, self._products)[..., pairs(p)[2]]
        grams = [(self.x.T * v) @ self.x for v in values.reshape(-1, n)]
        return np.reshape(grams, (*values.shape[:-1], p, p))

    @cached_property
    def _products(self) -> Array:
        first, second, _ = pairs(self.x.shape[1])
        products: Array = (self.x.T[first] * self.x.T[second]).T
        return products


@dataclass(frozen=True, eq=False)
class Rows:
    """A whole sample, with the same fields as a `Block`."""

    x: Array
    y: Array
    weight: Array

    @property
    def n_columns(self) -> int:
        return int(self.x.shape[1])

    @cached_property
    def nobs(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def blocks(self) -> list[Block]:
        n, p = self.x.shape
        # A small problem is solved many times, and then one product with all pairs of columns
        # gives the Hessians of a whole batch.
        keep = n * p * (p + 1) // 2 <= _MOST_CACHED_PRODUCTS
        cuts = [slice(i, i + _BLOCK_ROWS) for i in range(0, n, _BLOCK_ROWS)]
        return [Block(self.x[cut], self.y[cut], self.weight[cut], keep) for cut in cuts]

    def total(self, sums: Callable[[Block], Sums]) -> Sums:
        """Add up what `sums` returns for each block."""
        return add_up(map(sums, self.blocks))

    def select(self, wanted: Callable[[Block], Array]) -> Block:
        """The few rows that `wanted` marks in each block."""
        marks = [(block, wanted(block)) for block in self.blocks]
        parts = [(block.x[mark], block.y[mark], block.weight[mark]) for block, mark in marks]
        x, y, weight = (np.concatenate(field) for field in zip(*parts, strict=True))
        return Block(x, y, weight)

    def subsample(self, size: int) -> Rows:
        """About `size` rows, evenly spaced."""
        step = slice(None, None, max(1, len(self.y) // size))
        return Rows(self.x[step], self.y[step], self.weight[step])

    def merged(self) -> Rows:
        """The same likelihood with equal rows merged into weights, where that saves work."""
        n, p = self.x.shape
        if n > _MOST_MERGED_ROWS:
            return self
        key = self.x @ np.sin(np.arange(1.0, p + 1) ** 2) + np.pi * self.y
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        twin = first[group]
        if len(first) > 0.8 * n or (self.x[twin] != self.x).any() or (self.y[twin] != self.y).any():
            return self
        return Rows(self.x[first], self.y[first], np.bincount(group, self.weight))


def add_up(parts: Iterable[Sums]) -> Sums:
    """The elementwise total of tuples of arrays, in the order given."""
    each = iter(parts)
    total = next(each)
    for part in each:
        total = tuple(a + b for a, b in zip(total, part, strict=True))
    return total


def _times(stack: Array, matrix: Array) -> Array:
    """`stack @ matrix` as one product; NumPy would make one for each leading index."""
    *lead, inner = stack.shape
    product: Array = stack.reshape(prod(lead), inner) @ matrix
    return product.reshape(*lead, matrix.shape[1])
