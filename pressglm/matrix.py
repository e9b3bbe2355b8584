"""A design matrix Z (n, p), behind the few products that the fit needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from pressglm.arrays import CHUNK_CELLS, Array, cuts, pairs

MOST_PAIRED_COLUMNS = 64  # Up to here, many Gram matrices are quicker from the columns' products.

_LONG, _LOCKED_ENTRIES, _PIECES = 8000, 200, 32


@dataclass(frozen=True, eq=False)
class Matrix:
    """Z, stored as it is."""

    values: Any

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def rows(self, index: Array | slice) -> Matrix:
        return replace(self, values=self.values[index])

    def columns(self, index: Array) -> Matrix:
        return Matrix(self.values.T[index].T)

    def dense(self) -> Array:
        return self.values

    def single(self, unit: Array) -> Array:
        """`Z * unit` in float32."""
        return np.multiply(self.values, unit, dtype=np.float32, order="C")

    def project(self, coef: Array) -> Array:
        """`coef @ Z'`: (..., p) to (..., n)."""
        return times(coef.astype(self.values.dtype, copy=False), self.values.T)

    def gather(self, weights: Array) -> Array:
        """`weights @ Z`: (..., n) to (..., p)."""
        x, m = self.values, prod(weights.shape[:-1])
        if self.is_sparse or len(x) < _LONG or not 0 < m * x.shape[1] < _LOCKED_ENTRIES:
            return times(weights, x)
        # NumPy keeps other threads waiting during a product with few entries, but not a stack.
        k, size = _PIECES, len(x) // _PIECES
        each, end = weights.reshape(m, len(x)), k * size
        pieces = each[:, :end].reshape(m, k, 1, size).swapaxes(0, 1) @ x[:end].reshape(
            k, 1, size, -1
        )
        total = pieces.sum(axis=0, dtype=float)[:, 0] + each[:, end:] @ x[end:]
        return total.reshape(*weights.shape[:-1], x.shape[1])

    def gram(self, weights: Array) -> Array:
        """`Z' diag(v) Z` for each v in `weights`: (..., n) to (..., p, p)."""
        x, q = self.values, self.values.shape[1]
        each = weights.reshape(prod(weights.shape[:-1]), len(self))
        if self.is_sparse:
            grams: Any = [(x.T @ (sparse.diags_array(v) @ x)).toarray() for v in each]
        elif len(each) > 3 and q <= MOST_PAIRED_COLUMNS:
            chunks = cuts(len(x), CHUNK_CELLS // (1 + q * q // 2))
            paired = (each[:, cut] @ self.rows(cut).products() for cut in chunks)
            grams = sum(paired, np.zeros(q * (q + 1) // 2))[..., pairs(q)[2]]
        else:
            grams = [(x.T * v) @ x for v in each]
        return np.reshape(grams, (*weights.shape[:-1], q, q))

    def products(self) -> Array:
        """The product of each of the `pairs` of columns, (n, pairs)."""
        x, q = np.ascontiguousarray(self.dense().T), self.width
        out, at = np.empty((q * (q + 1) // 2, len(self)), x.dtype), pairs(q)[2]
        for k in range(q):
            np.multiply(x[k], x[k:], out=out[at[k, k] : at[k, -1] + 1])
        return out.T

    def column_squares(self, weights: Array) -> Array:
        """The diagonals of `gram`."""
        return times(weights, self.values**2)

    def row_squares(self) -> Array:
        """Each row's squared length."""
        return np.einsum("np,np->n", self.values, self.values)

    def beside(self, more: Array) -> Matrix:
        """This matrix with `more` columns."""
        return Matrix(np.hstack([self.dense(), more]))

    def stacked(self, parts: Sequence[Matrix]) -> Matrix:
        """Matrices of this one's kind, one above the other."""
        values = [part.values for part in parts]
        return replace(
            self, values=sparse.vstack(values, "csr") if self.is_sparse else _stacked(values)
        )


@dataclass(frozen=True, eq=False)
class Shifted(Matrix):
    """Z = `values * scale - shift`, never formed, so that `values` can be sparse or the user's own.

    `scale` and `shift` have p entries. If that is one more than `values` has columns, the first
    stands for a column of zeros, and a shift of -1 makes it the intercept.
    """

    scale: Array
    shift: Array

    @property
    def width(self) -> int:
        return len(self.shift)

    @property
    def _lead(self) -> int:
        return self.width - int(self.values.shape[1])

    def columns(self, index: Array) -> Matrix:
        lead = int(self._lead and len(index) and index[0] == 0)
        return Shifted(
            self.values[:, index[lead:] - self._lead], self.scale[index], self.shift[index]
        )

    def dense(self) -> Array:
        return self._padded(self.values.toarray() if self.is_sparse else self.values) - self.shift

    def single(self, unit: Array) -> Array:
        out = np.zeros((len(self), self.width), np.float32)
        raw = self.values.toarray() if self.is_sparse else self.values
        np.multiply(
            raw, (self.scale * unit)[self._lead :], out=out[:, self._lead :], dtype=np.float32
        )
        out -= (self.shift * unit).astype(np.float32)
        return out

    def project(self, coef: Array) -> Array:
        own = (coef * self.scale)[..., self._lead :].astype(self.values.dtype)
        m = prod(coef.shape[:-1])
        # With the long side first, BLAS is quicker on row-major values.
        flat = self.values @ own.reshape(m, own.shape[-1]).T
        offset = (coef @ self.shift).astype(own.dtype).reshape(m, 1)
        return np.subtract(flat.T, offset, order="C").reshape(*coef.shape[:-1], len(self))

    def gather(self, weights: Array) -> Array:
        raw = super().gather(weights.astype(self.values.dtype, copy=False))
        return self._padded(raw) - weights.sum(axis=-1, dtype=float)[..., None] * self.shift

    def gram(self, weights: Array) -> Array:
        if not self.is_sparse:
            return Matrix(self.dense()).gram(weights)
        raw = self._padded(self._padded(super().gram(weights)).swapaxes(-1, -2))
        half = self.gather(weights) + weights.sum(axis=-1)[..., None] * self.shift / 2
        cross = half[..., None] * self.shift
        return raw - cross - cross.swapaxes(-1, -2)

    def column_squares(self, weights: Array) -> Array:
        raw = self._padded(super().column_squares(weights.astype(self.values.dtype))) * self.scale
        total = weights.sum(axis=-1)[..., None]
        return raw - self.shift * (2 * self.gather(weights) + self.shift * total)

    def row_squares(self) -> Array:
        scale, shift = self.scale[self._lead :], self.shift[self._lead :]
        return (
            self.values**2 @ scale**2 - 2 * self.values @ (scale * shift) + self.shift @ self.shift
        )

    def beside(self, more: Array) -> Matrix:
        if not self.is_sparse:
            return super().beside(more)
        ones = np.ones(more.shape[1])
        values = sparse.hstack([self.values, sparse.csr_array(more)], "csr")
        return Shifted(values, np.r_[self.scale, ones], np.r_[self.shift, 0 * ones])

    def _padded(self, raw: Array) -> Array:
        """From the columns of `values` to p scaled ones."""
        out = np.zeros((*raw.shape[:-1], self.width))
        np.multiply(raw, self.scale[self._lead :], out=out[..., self._lead :])
        return out


def _stacked(values: Sequence[Array]) -> Array:
    """With each column contiguous in memory, where products are quickest."""
    out = np.empty((sum(map(len, values)), values[0].shape[1]), values[0].dtype, order="F")
    return np.concatenate(values, out=out)


def times(stack: Array, matrix: Any) -> Array:
    """`stack @ matrix` as one product; NumPy would make one for each leading index."""
    *lead, inner = stack.shape
    return (stack.reshape(prod(lead), inner) @ matrix).reshape(*lead, matrix.shape[1])
