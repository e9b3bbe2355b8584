"""Array types and the small pieces of linear algebra that several layers share."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert, lapack

Array: TypeAlias = NDArray[Any]

CHUNK_CELLS = 400_000  # How much of a design to work on at a time, to stay near the cache.


@lru_cache(maxsize=64)
def contrasts(n: int) -> Array:
    """An orthonormal basis, n x (n - 1), of the vectors that sum to zero."""
    basis = np.ascontiguousarray(helmert(n).T)
    basis.flags.writeable = False
    return basis


@lru_cache(maxsize=64)
def pairs(n: int) -> tuple[Array, Array, Array]:
    """The index pairs a <= b, and the n x n table that gives each pair's position."""
    first, second = np.triu_indices(n)
    position = np.empty((n, n), dtype=np.intp)
    position[first, second] = position[second, first] = np.arange(len(first))
    return first, second, position


def softmax(logits: Array, axis: int) -> Array:
    """Softmax in place. SciPy's costs several times as much on the small arrays of a fit."""
    logits -= logits.max(axis=axis, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=axis, keepdims=True)
    return logits


def mixed(table: Array, weights: Array) -> Array:
    """Eq. 7: the mean (..., K, n) of each state's `table` (..., J, K, n) under `weights`.

    A table that all rows share has n = 1.
    """
    if table.shape[-1] == 1:
        return table[..., 0].swapaxes(-1, -2) @ weights
    return np.einsum("...jkn,...jn->...kn", table, weights)


def cuts(n: int, step: int) -> list[slice]:
    """Slices that cover n rows, `step` at a time."""
    return [slice(start, start + step) for start in range(0, n, step)]


def evenly(start: int, n: int) -> Array:
    """A number in [0, 1) for each of n rows from the `start`th, to draw a subsample with.

    Multiples of the golden ratio fill that range evenly, and follow no period that data may have.
    """
    position = (start + np.arange(n)) * ((np.sqrt(5) - 1) / 2)
    return position - np.floor(position)


def diagonal(matrices: Array) -> Array:
    """A writable view of the diagonals of a stack of square matrices."""
    view: Array = np.einsum("...ii->...i", matrices)
    return view


def inverse(matrix: Array) -> Array | None:
    """The inverse of a symmetric matrix, or None if it is not positive definite."""
    if not matrix.size:
        return matrix
    factor, failed = lapack.dpotrf(matrix)
    if failed:
        return None
    upper = lapack.dpotri(factor)[0]
    full: Array = upper + upper.T
    diagonal(full)[:] /= 2
    return full


def matched(cost: Array) -> Array:
    """For each cost matrix (M, J, J), the column of each row in the cheapest one-to-one match."""
    from scipy.optimize import linear_sum_assignment

    finite = np.where(np.isfinite(cost), cost, 1e300)
    return np.array([linear_sum_assignment(each)[1] for each in finite])
