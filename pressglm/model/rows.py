"""The data of a fit, as blocks of rows.

Everything that the fit and the tests need from the data is a sum over rows. `Rows.total` adds
such sums block by block, on threads, so no temporary array grows with N.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from pressglm.arrays import CHUNK_CELLS, Array, pairs
from pressglm.matrix import Matrix, times
from pressglm.parallel import map_threads, tick

T = TypeVar("T")
Sums: TypeAlias = tuple[Array, ...]

_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 1024, 16_384
_MOST_CACHED_PRODUCTS = 4_000_000
_PROBE_ROWS = 4096
_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of the design, with responses `y` and frequency weights.

    `start` is the first's number.
    """

    x: Matrix
    y: Array
    weight: Array
    start: int = 0
    keeps_products: bool = False

    @classmethod
    def of(cls, x: Matrix) -> Block:
        """Rows to predict, which have no response."""
        return cls(x, np.empty(0), np.ones(len(x)))

    def gram(self, weights: Array) -> Array:
        """See `Matrix.gram`."""
        if self.keeps_products and weights.size > 2 * len(self.y):
            return times(weights, self._products)[..., pairs(self.x.width)[2]]
        return self.x.gram(weights)

    @cached_property
    def _products(self) -> Array:
        first, second, _ = pairs(self.x.width)
        columns = np.ascontiguousarray(self.x.dense().T)
        return (columns[first] * columns[second]).T


class Source(ABC):
    """Rows, wherever they are held."""

    n_jobs: int | None

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @property
    @abstractmethod
    def n_columns(self) -> int: ...

    @property
    @abstractmethod
    def is_sparse(self) -> bool: ...

    @property
    @abstractmethod
    def nobs(self) -> float:
        """The sum of the weights."""

    @abstractmethod
    def each(self, function: Callable[[Block], T]) -> Iterable[T]:
        """`function` of each block, in order."""

    @abstractmethod
    def merged(self) -> Source:
        """The same likelihood with equal rows merged into weights, where that saves work."""

    def total(self, sums: Callable[[Block], Sums]) -> Sums:
        """Add up what `sums` returns for each block."""
        tick()
        return add_up(self.each(sums))

    def select(self, factor: Callable[[Block], Array]) -> Rows:
        """The few rows for which `factor` is not zero, with their weights multiplied by it."""
        return stack(list(self.each(partial(_selected, factor))), self.n_jobs)

    def subsample(self, size: int, boost: Array | None = None) -> Rows:
        """About `size` rows that stand for all, in memory.

        Class k is drawn `boost[k]` times as often, and weighted down to match.
        """
        return self.select(partial(_drawn, size / self.n_rows, boost))


@dataclass(frozen=True, eq=False)
class Rows(Source):
    """Rows in memory, with the same fields as a `Block`."""

    x: Matrix
    y: Array
    weight: Array
    n_jobs: int | None = None
    start: int = 0

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_columns(self) -> int:
        return self.x.width

    @property
    def is_sparse(self) -> bool:
        return self.x.is_sparse

    @cached_property
    def nobs(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def blocks(self) -> list[Block]:
        x, n, p = self.x, self.n_rows, self.n_columns
        # A small problem is solved many times, and then one product with all pairs of columns
        # gives the Hessians of a whole batch.
        keep = n * p * (p + 1) // 2 <= _MOST_CACHED_PRODUCTS and p <= 64 and not x.is_sparse
        most = _MOST_BLOCK_ROWS if x.is_sparse else CHUNK_CELLS // max(p, 1)
        count = -(-n // min(max(most, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS))
        if count <= 1:
            return [Block(x, self.y, self.weight, self.start, keep)]
        cuts = [slice(n * i // count, n * (i + 1) // count) for i in range(count)]
        return [
            Block(x.rows(c), self.y[c], self.weight[c], self.start + c.start, keep) for c in cuts
        ]

    def each(self, function: Callable[[Block], T]) -> Iterator[T]:
        return map_threads(function, self.blocks, self.n_jobs)

    def taking(self, index: Array, weight: Array) -> Rows:
        """Some of the rows, with new weights."""
        return Rows(self.x.rows(index), self.y[index], weight, self.n_jobs)

    def keys(self) -> Array:
        """A number for each row, which differs between rows that differ."""
        mix = np.sin(np.arange(1.0, self.n_columns + 1) ** 2)
        return np.concatenate([block.x.project(mix) + np.pi * block.y for block in self.blocks])

    def merged(self) -> Rows:
        if type(self.x) is not Matrix:
            return self
        if self.n_rows > 2 * _PROBE_ROWS:
            some = np.arange(0, self.n_rows, self.n_rows // _PROBE_ROWS)
            if len(np.unique(self.taking(some, some).keys())) > 0.98 * len(some):
                return self
        # BLAS may round equal rows differently, by their place in the block.
        group, distinct = pd.factorize(self.keys().round(11), sort=True)
        if len(distinct) > 0.8 * self.n_rows:
            return self
        first = np.empty(len(distinct), dtype=np.intp)
        first[group] = np.arange(self.n_rows)
        merged = self.taking(first, np.bincount(group, self.weight))
        for block in self.blocks:
            twin = group[block.start - self.start :][: len(block.y)]
            if (merged.x.values[twin] != block.x.values).any() or (merged.y[twin] != block.y).any():
                return self
        return merged

    def __getstate__(self) -> dict[str, object]:
        """Blocks are views, which a pickle would copy."""
        return {name: value for name, value in vars(self).items() if name != "blocks"}


def stack(parts: list[Rows], n_jobs: int | None) -> Rows:
    y, weight = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("y", "weight")
    )
    return Rows(parts[0].x.stacked([part.x for part in parts]), y, weight, n_jobs)


def add_up(parts: Iterable[Sums]) -> Sums:
    """The elementwise total of tuples of arrays, in the order given."""
    each = iter(parts)
    total = next(each)
    for part in each:
        total = tuple(np.add(a, b, dtype=float) for a, b in zip(total, part, strict=True))
    return total


def _selected(factor: Callable[[Block], Array], block: Block) -> Rows:
    factors = factor(block)
    index = np.flatnonzero(factors)
    return Rows(block.x.rows(index), block.y[index], block.weight[index] * factors[index])


def _drawn(rate: float, boost: Array | None, block: Block) -> Array:
    """Multiples of the golden ratio fill [0, 1) evenly, and follow no period that data may have."""
    position = (block.start + np.arange(len(block.y))) * _GOLDEN
    chance = np.minimum(rate * (1.0 if boost is None else boost[block.y]), 1)
    return (position - np.floor(position) < chance) * (min(rate, 1) / chance)
