"""A plain numeric array as a fitted design, as the formula `y ~ .` or `y ~ s(.)` would make it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pressglm import limits
from pressglm.arrays import Array
from pressglm.formula.aliasing import aliased, profile_of
from pressglm.formula.smooths import FEWEST_VALUES, learn_smooth, smooth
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
        """Intercepts (J,) and slopes (J, features) from B', whose bends are left out."""
        coef, slopes = coef[:, : len(self.scale)], np.zeros((len(coef), self.n_features))
        slopes[:, self.kept] = (coef * self.scale)[:, 1:]
        return -coef @ self.shift, slopes


@dataclass(frozen=True, eq=False)
class Bends:
    """What `learn_smooth` found for some features, by their numbers."""

    learned: dict[int, dict[str, Any]]

    @classmethod
    def of(cls, values: Any, weight: Array, features: Array) -> Bends:
        """For those of the `features` that have enough values."""
        each = ((i, _feature(values, i)) for i in features.tolist())
        varied = ((i, x) for i, x in each if len(np.unique(x)) >= FEWEST_VALUES)
        return cls({i: learn_smooth(weight, x) for i, x in varied})

    @property
    def features(self) -> Array:
        """The feature of each bend."""
        counts = [own["heights"].shape[1] for own in self.learned.values()]
        return np.repeat(np.array(list(self.learned), int), counts)

    def beside(self, x: Matrix, values: Any) -> Matrix:
        """The design `x` of these values, with their bends after it."""
        what, size = "The number of cells in the smooths' bases", len(x) * len(self.features)
        limits.check(size, limits.DENSE_CELLS, what, "Use fewer rows or columns.")
        each = [smooth(_feature(values, i), **own)[:, 1:] for i, own in self.learned.items()]
        return x.beside(np.hstack(each)) if each else x


def _feature(values: Any, i: int) -> Array:
    return values[:, [i]].toarray()[:, 0] if sparse.issparse(values) else values[:, i]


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
