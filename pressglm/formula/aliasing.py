"""Finding columns that repeat earlier ones. Under a ridge, twins would silently share one effect."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from pressglm.arrays import Array

_TOLERANCE = 1e-11
_MOST_COLUMNS = 500


def aliased(x: Array, groups: Array) -> tuple[Array, Array]:
    """Which columns to leave out, and which of the others still depend on earlier ones.

    As in R, the later column goes. A group (a factor's contrasts) goes whole or not at all,
    because dropping a part of it would favour some levels.
    """
    n, p = x.shape
    dependent = _dependent(x.T @ x) if p < n and p <= _MOST_COLUMNS else _repeated(x)
    gone = (np.bincount(groups, ~dependent) == 0)[groups]
    return gone, dependent & ~gone


def _dependent(gram: Array) -> Array:
    size = gram.diagonal().copy()
    dependent = size <= 1e-20 * size.max(initial=0)
    factor, failed = lapack.dpotrf(gram)
    if not (failed or dependent.any()) and (factor.diagonal() ** 2 > _TOLERANCE * size).all():
        return dependent
    for k in range(len(gram)):
        dependent[k] |= gram[k, k] <= _TOLERANCE * size[k]
        if not dependent[k]:
            gram[k + 1 :, k + 1 :] -= np.outer(gram[k + 1 :, k], gram[k, k + 1 :] / gram[k, k])
    return dependent


def _repeated(x: Array) -> Array:
    """Zero columns and multiples of one earlier column: all that can be told when p >= n."""
    sketch = np.random.default_rng(0).normal(size=(6, len(x))).astype(x.dtype) @ x
    size = np.linalg.norm(sketch, axis=0)
    zero = size <= 1e-10 * size.max(initial=0)
    direction = sketch / np.where(zero, 1, np.copysign(size, sketch[0]))
    _, first = np.unique(direction.round(7) + 0.0, axis=1, return_index=True)
    repeated = np.ones(x.shape[1], dtype=bool)
    repeated[first] = False
    repeated |= zero
    return repeated
