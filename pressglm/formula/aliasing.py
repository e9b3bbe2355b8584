"""Finding columns that repeat earlier ones. Under a ridge, twins would silently share an effect."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import lapack

from pressglm.arrays import Array, cuts
from pressglm.matrix import Matrix

_TOLERANCE = 1e-11
_MOST_COLUMNS = 500
_SKETCH, _CHUNK_ROWS = 6, 8192


@dataclass(frozen=True, eq=False)
class Profile:
    """Sums over rows that centre a design and show its redundant columns.

    `sums` are weighted. `cross` is the Gram matrix, or where that costs too much or must be
    singular, a sketch: a few random combinations of the rows.
    """

    sums: Array
    cross: Array
    is_gram: bool

    def __add__(self, other: Profile) -> Profile:
        return Profile(self.sums + other.sums, self.cross + other.cross, self.is_gram)


def profile_of(x: Matrix, weight: Array, n_rows: int, seed: int = 0) -> Profile:
    """The profile of `x`, which holds some or all of `n_rows` rows."""
    chunks = cuts(len(x), _CHUNK_ROWS)
    if x.width < n_rows and x.width <= _MOST_COLUMNS:
        if type(x) is Matrix and not x.is_sparse:
            return Profile(x.gather(weight), x.values.T @ x.values, True)
        gram = reduce(add, (part.gram(np.ones(len(part))) for part in map(x.rows, chunks)))
        return Profile(x.gather(weight), gram, True)
    mix = np.vstack([weight, np.random.default_rng(seed).normal(size=(_SKETCH, len(x)))])
    both = reduce(add, (x.rows(cut).gather(mix[:, cut]) for cut in chunks))
    return Profile(both[0], both[1:], False)


def aliased(profile: Profile, shift: Array, groups: Array) -> tuple[Array, Array]:
    """Which columns to leave out, and which of the others still depend on earlier ones.

    As in R, the later column goes. A group (a factor's contrasts) goes whole or not at all,
    because dropping a part of it would favour some levels. Where `shift` is not zero, the first
    column is the intercept.
    """
    cross = profile.cross
    if profile.is_gram:
        dependent = _dependent(cross.copy())
    else:
        dependent = _repeated(cross - cross[:, :1] * shift)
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


def _repeated(sketch: Array) -> Array:
    """Zero columns and multiples of one earlier column: all that can be told when p >= n."""
    size = np.linalg.norm(sketch, axis=0)
    zero = size <= 1e-10 * size.max(initial=0)
    direction = sketch / np.where(zero, 1, np.copysign(size, sketch[0]))
    _, first = np.unique(direction.round(7) + 0.0, axis=1, return_index=True)
    repeated = np.ones(len(size), dtype=bool)
    repeated[first] = False
    repeated |= zero
    return repeated
