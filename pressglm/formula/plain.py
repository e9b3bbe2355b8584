"""A plain numeric array as a fitted design, scaled as the formula `y ~ .` would scale it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pressglm.arrays import Array
from pressglm.formula.aliasing import aliased, profile_of
from pressglm.formula.spread import restrained, spread_of, typical_rows
from pressglm.matrix import Matrix, Shifted

_MOST_COPIED_CELLS = 2_000_000
_MOST_OFFSET = 100.0  # In sds. Past it, shifting after the product would lose digits.


@dataclass(frozen=True, eq=False)
class Scaling:
    """A design is an intercept and the `kept` ones of `n_features`, times `scale` less `shift`."""

    kept: Array
    scale: Array
    shift: Array
    n_features: int

    @property
    def units(self) -> Array:
        return 1 / np.where(self.scale > 0, self.scale, 1)

    def apply(self, values: Any) -> Matrix:
        """New rows, in float64 so that rounding never depends on the other rows."""
        own = values if len(self.kept) == self.n_features else values[:, self.kept]
        return Shifted(own.astype(float, copy=False), self.scale, self.shift)

    def to_user(self, coef: Array) -> tuple[Array, Array]:
        """Intercepts (J,) and slopes (J, features) from B'."""
        slopes = np.zeros((len(coef), self.n_features))
        slopes[:, self.kept] = (coef * self.scale)[:, 1:]
        return -coef @ self.shift, slopes


def scaled_array(values: Any, weight: Array, n_jobs: int | None) -> tuple[Matrix, Scaling]:
    """A large array is never copied: its columns are scaled inside each product."""
    n, q = values.shape
    small = n * q <= _MOST_COPIED_CELLS
    if sparse.issparse(values):
        values = values.toarray() if small else sparse.csr_array(values)
    spread = spread_of(values.astype(float) if small else values, weight, n_jobs)
    if not sparse.issparse(values):
        some = typical_rows(0, n, n)
        spread = spread.tamed(values[some], weight[some], "A column of X")
    scale = np.r_[1.0, 1 / spread.scale]
    centre = spread.center + restrained((spread.mean - spread.center) * scale[1:]) * spread.width
    shift = np.r_[-1.0, centre * scale[1:]]
    x: Matrix = Shifted(values, scale, shift)
    if small or (np.abs(shift).max() > _MOST_OFFSET and not x.is_sparse):
        x = Matrix(np.vstack([np.ones(n), (values - centre).T * scale[1:, None]]).T)
    gone, _ = aliased(profile_of(x, weight, n), np.zeros(q + 1), np.arange(q + 1))
    if isinstance(x, Shifted) and q > 50:
        # Dropping a column would copy all the others. One of zeros gets no coefficient either.
        scale, shift = scale * ~gone, shift * ~gone
        return Shifted(values, scale, shift), Scaling(np.arange(q), scale, shift, q)
    kept = np.flatnonzero(~gone)
    return x.columns(kept) if gone.any() else x, Scaling(kept[1:] - 1, scale[kept], shift[kept], q)
