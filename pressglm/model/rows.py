"""The data of a fit, as blocks of rows.

Everything that the fit and the tests need from the data is a sum over rows. `Rows.total` adds
such sums block by block, on threads, so no temporary array grows with N.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from pressglm.arrays import CHUNK_CELLS, Array, diagonal, evenly, pairs
from pressglm.errors import PressError
from pressglm.matrix import MOST_PAIRED_COLUMNS, Matrix, times
from pressglm.parallel import map_threads, tick

T = TypeVar("T")
Sums: TypeAlias = tuple[Array, ...]

MOST_WHITENED_COLUMNS = 300

_SKETCH_ROWS = 50_000, 250_000
_PLAIN_LEVERAGE = 1.5  # Times the mean.
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 1024, 32_768
_MOST_CACHED_PRODUCTS = 4_000_000
_PROBE_ROWS = 4096
_FEWEST_SINGLE_ROWS = 2500


class Source(ABC):
    """Rows, wherever they are held."""

    n_jobs: int | None
    cluster: Array | None = None
    stratum: Array | None = None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        return self.shape[1]

    @property
    @abstractmethod
    def is_sparse(self) -> bool: ...

    @property
    @abstractmethod
    def nobs(self) -> float:
        """The sum of the weights."""

    @abstractmethod
    def each(self, function: Callable[[Rows], T]) -> Iterable[T]:
        """`function` of each block, in order."""

    @property
    def typical(self) -> Source:
        """These rows, or where a pass is slow, an even sample that is at hand."""
        return self

    def merged(self) -> Source:
        """The same likelihood with equal rows merged into weights, where that saves work."""
        return self

    def single(self) -> Source:
        """The same rows in float32, where that saves time. It is enough for a rough fit."""
        return self

    def in_memory(self, purpose: str) -> Rows:
        if not isinstance(self, Rows):
            raise PressError(
                f"{purpose} needs the rows in memory. Use a pandas sample of the data."
            )
        return self

    def total(self, sums: Callable[[Rows], Sums]) -> Sums:
        """Add up what `sums` returns for each block."""
        tick()
        return add_up(self.each(sums))

    def select(self, factor: Callable[[Rows], Array]) -> Rows:
        """The few rows for which `factor` is not zero, with their weights multiplied by it."""
        return stack(list(self.each(partial(_selected, factor))), self.n_jobs)

    def subsample(self, size: int, boost: Array | None = None) -> Rows:
        """About `size` rows that stand for all, in memory.

        Class k is drawn `boost[k]` times as often, and weighted down to match.
        """
        return self.select(partial(_drawn, size / self.n_rows, boost, None))

    def sample(self, size: int, boost: Array | None = None) -> Rows:
        """A subsample that favours rows of high leverage, and so keeps those of a rare level.

        If it would leave out few rows, it is all of them.
        """
        if size not in self._samples:
            if 1.5 * size >= self.n_rows:
                return self if isinstance(self, Rows) else self.subsample(self.n_rows)
            whitener = None
            if self.n_columns <= MOST_WHITENED_COLUMNS:
                whitener = self._whitener * np.sqrt(self.n_rows / self.n_columns)
            self._samples[size] = self.select(partial(_drawn, size / self.n_rows, boost, whitener))
        return self._samples[size]

    @property
    def sketch_size(self) -> int:
        """How many rows measure the information of all to within about one percent."""
        return int(np.clip(self.n_rows // 8, *_SKETCH_ROWS))

    @cached_property
    def column_squares(self) -> Array:
        return self.total(lambda block: (block.x.column_squares(block.weight),))[0]

    @cached_property
    def _whitener(self) -> Array:
        """A level that the typical rows lack gets a huge leverage, and so all its rows are kept."""
        some = self.typical
        gram = some.total(lambda block: (block.x.gram(block.weight),))[0] * (self.nobs / some.nobs)
        diagonal(gram)[:] += 1e-9 * gram.diagonal() + 1e-9
        return np.linalg.inv(np.linalg.cholesky(gram))

    @cached_property
    def _samples(self) -> dict[int, Rows]:
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(Source):
    """Rows in memory: the design `x`, and each one's y, weight, offset, cluster and stratum.

    Rows to predict have no `y`. `start` is the first one's number among all rows.
    """

    x: Matrix
    weight: Array
    y: Array = field(default_factory=lambda: np.empty(0))
    offset: Array | None = None
    cluster: Array | None = None
    stratum: Array | None = None
    start: int = 0
    n_jobs: int | None = None
    keeps_products: bool = False

    @classmethod
    def of(cls, x: Matrix, offset: Array | None = None) -> Rows:
        """Rows to predict."""
        return cls(x=x, weight=np.ones(len(x)), offset=offset)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.weight), self.x.width

    @property
    def is_sparse(self) -> bool:
        return self.x.is_sparse

    @cached_property
    def nobs(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def blocks(self) -> list[Rows]:
        (n, p), sparse = self.shape, self.is_sparse
        # A small problem is solved many times, and then one product with all pairs of columns
        # gives the Hessians of a whole batch.
        keep = n * p * (p + 1) // 2 <= _MOST_CACHED_PRODUCTS and p <= MOST_PAIRED_COLUMNS
        keep = keep and not sparse
        most = _MOST_BLOCK_ROWS if sparse else 8 * CHUNK_CELLS // max(p * self.x.values.itemsize, 1)
        count = -(-n // min(max(most, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS))
        if count <= 1:
            return [replace(self, keeps_products=keep)]
        ends = pairwise(n * i // count for i in range(count + 1))
        return [self.take(slice(a, b), start=self.start + a, keeps_products=keep) for a, b in ends]

    def each(self, function: Callable[[Rows], T]) -> Iterator[T]:
        return map_threads(function, self.blocks, self.n_jobs)

    def take(self, index: Array | slice, **changes: Any) -> Rows:
        """Some of the rows, with new values for some fields."""
        cut: dict[str, Any] = {name: values[index] for name, values in self._by_row.items()}
        return Rows(x=self.x.rows(index), n_jobs=self.n_jobs, **cut | changes)

    def gram(self, weights: Array) -> Array:
        """See `Matrix.gram`."""
        if self.keeps_products and weights.size > 2 * len(self.weight):
            return times(weights, self._products)[..., pairs(self.x.width)[2]]
        return self.x.gram(weights)

    def keys(self) -> Array:
        """A number for each row, which differs between rows that differ in `x` or `y`."""
        mix = np.sin(np.arange(1.0, self.n_columns + 1) ** 2)
        return np.concatenate([block.x.project(mix) + np.pi * block.y for block in self.blocks])

    def single(self) -> Rows:
        if type(self.x) is not Matrix or self.is_sparse or self.n_rows < _FEWEST_SINGLE_ROWS:
            return self
        values = np.empty(self.shape, np.float32, order="F")

        def copy(block: Rows) -> None:
            values[block.start - self.start :][: block.n_rows] = block.x.values

        list(self.each(copy))
        return replace(self, x=Matrix(values))

    def merged(self) -> Rows:
        return self._merged or self

    @cached_property
    def _merged(self) -> Rows | None:
        if type(self.x) is not Matrix or self.offset is not None:
            return None
        if self.n_rows > 2 * _PROBE_ROWS:
            some = self.take(np.arange(0, self.n_rows, self.n_rows // _PROBE_ROWS))
            if len(np.unique(some.keys())) > 0.98 * some.n_rows:
                return None
        # BLAS may round equal rows differently, by their place in the block.
        group, distinct = pd.factorize(self.keys().round(11), sort=True)
        if len(distinct) > 0.8 * self.n_rows:
            return None
        first = np.empty(len(distinct), dtype=np.intp)
        first[group] = np.arange(self.n_rows)
        merged = self.take(
            first, weight=np.bincount(group, self.weight), cluster=None, stratum=None
        )
        for block in self.blocks:
            twin = group[block.start - self.start :][: block.n_rows]
            if (merged.x.values[twin] != block.x.values).any() or (merged.y[twin] != block.y).any():
                return None
        return merged

    @cached_property
    def _products(self) -> Array:
        return self.x.products()

    @property
    def _by_row(self) -> dict[str, Array]:
        each = (
            (name, getattr(self, name)) for name in ("weight", "y", "offset", "cluster", "stratum")
        )
        return {name: v for name, v in each if v is not None and len(v) == len(self.weight)}

    def __getstate__(self) -> dict[str, object]:
        """Blocks are views, which a pickle would copy."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


def stack(parts: list[Rows], n_jobs: int | None) -> Rows:
    """Rows of one design, one above the other."""
    joined: Any = {n: np.concatenate([p._by_row[n] for p in parts]) for n in parts[0]._by_row}
    return Rows(x=parts[0].x.stacked([part.x for part in parts]), n_jobs=n_jobs, **joined)


def add_up(parts: Iterable[Sums]) -> Sums:
    """The elementwise total of tuples of arrays, in the order given."""
    each = iter(parts)
    total = next(each)
    for part in each:
        total = tuple(np.add(a, b, dtype=float) for a, b in zip(total, part, strict=True))
    return total


def _selected(factor: Callable[[Rows], Array], block: Rows) -> Rows:
    factors = factor(block)
    index = np.flatnonzero(factors)
    return block.take(index, weight=block.weight[index] * factors[index])


def _drawn(rate: float, boost: Array | None, whitener: Array | None, block: Rows) -> Array:
    chance = rate * (1.0 if boost is None else boost[block.y])
    if whitener is not None:
        white = block.x.project(whitener)
        leverage = np.einsum("pn,pn->n", white, white) * block.weight
        chance = chance * np.maximum(leverage / _PLAIN_LEVERAGE, 1)
    chance = np.minimum(chance, 1)
    return (evenly(block.start, block.n_rows) < chance) * (min(rate, 1) / chance)
