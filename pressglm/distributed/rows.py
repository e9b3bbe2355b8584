"""Rows that stay on Dask's workers. Only sums and subsamples come back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from dask import base
from dask.delayed import delayed

from pressglm.model.rows import Rows, Source, Sums, add_up
from pressglm.parallel import one_blas_thread, tick

T = TypeVar("T")


def compute(function: Callable[..., T], parts: Sequence[Any], *more: Sequence[Any]) -> list[T]:
    """`function` of each delayed part, and of its items in `more`."""
    task = delayed(partial(_on_one_thread, function))
    return list(base.compute(*(task(*items) for items in zip(parts, *more, strict=True))))


@dataclass(frozen=True, eq=False)
class PartitionedRows(Source):
    """`parts` are delayed `Rows`. Dask keeps their recipes, so a lost one is built again."""

    parts: Sequence[Any]
    size: tuple[int, int]
    weight: float
    sparse: bool
    n_jobs: int | None
    some: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    @property
    def is_sparse(self) -> bool:
        return self.sparse

    @property
    def nobs(self) -> float:
        return self.weight

    @property
    def typical(self) -> Rows:
        return self.some

    def each(self, function: Callable[[Rows], T]) -> list[T]:
        return [item for items in compute(partial(_each, function), self.parts) for item in items]

    def total(self, sums: Callable[[Rows], Sums]) -> Sums:
        tick()
        return add_up(compute(partial(_total, sums), self.parts))


def _on_one_thread(function: Callable[..., T], *arguments: Any) -> T:
    with one_blas_thread():
        return function(*arguments)


def _each(function: Callable[[Rows], T], rows: Rows) -> list[T]:
    return list(rows.each(function))


def _total(sums: Callable[[Rows], Sums], rows: Rows) -> Sums:
    return rows.total(sums)
