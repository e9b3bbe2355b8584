"""The kernel smoother of eq. 18, S = W D W', held as its N x J factor."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.linalg import LinearOperator

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.options import check_whole


class Smoother(LinearOperator):  # type: ignore[misc]
    """`S @ v` averages v over the rows that share a row's states. No N x N array is formed.

    `weights` is W (N, J). A row of frequency f counts f times in each average, and S is symmetric
    when all frequencies are equal.
    """

    def __init__(self, weights: Array, frequency: Array, index: pd.Index[Any]) -> None:
        super().__init__(np.float64, (len(weights), len(weights)))
        self.weights, self.index, self._frequency = weights, index, frequency
        self._inverse_sizes = 1 / np.maximum(frequency @ weights, 1e-300)

    def leverages(self) -> pd.Series[float]:
        """The diagonal: the weight of each row's own response in its smoothed value."""
        own = np.einsum("nj,nj,j->n", self.weights, self.weights, self._inverse_sizes)
        return pd.Series(own * self._frequency, self.index, name="leverage")

    def trace(self) -> float:
        """The smoother's degrees of freedom, from 1 to J."""
        return float(self.leverages().sum())

    def neighbors(self, row: Hashable, count: int = 10) -> pd.DataFrame:
        """The rows nearest to one row, in the learned metric.

        `distance` is the one that S induces, sqrt(S_aa - 2 S_ab + S_bb), and `weight` is S_ab.

        Parameters
        ----------
        row, count
            That row's label in the index, and how many neighbours to give.
        """
        check_whole("count", count, 1)
        position = self.index.get_loc(row) if row in self.index else None
        if not isinstance(position, int | np.integer):
            raise PressError(f"{row!r} must label exactly one row of the fit. See its .index.")
        own = self.weights[position]
        distance = np.sqrt((self.weights - own) ** 2 @ self._inverse_sizes)
        order = np.argsort(distance, kind="stable")[: count + 1]
        order = order[order != position][:count]
        weight = self.weights[order] @ (own * self._inverse_sizes) * self._frequency[order]
        return pd.DataFrame({"distance": distance[order], "weight": weight}, self.index[order])

    def toarray(self, rows: Array | None = None) -> Array:
        """S itself, as a dense array.

        Parameters
        ----------
        rows
            Positions of rows, to get only their block of S.
        """
        weights, frequency = (
            a if rows is None else a[rows] for a in (self.weights, self._frequency)
        )
        limits.check(len(weights) ** 2, limits.DENSE_CELLS, "The size of S", "Pass some rows.")
        return (weights * self._inverse_sizes) @ (weights.T * frequency)

    def _matmat(self, vectors: Array) -> Array:
        totals = self.weights.T @ (self._frequency[:, None] * vectors)
        return self.weights @ (self._inverse_sizes[:, None] * totals)

    def _rmatmat(self, vectors: Array) -> Array:
        totals = self._inverse_sizes[:, None] * (self.weights.T @ vectors)
        return self._frequency[:, None] * (self.weights @ totals)

    def _rmatvec(self, vector: Array) -> Array:
        return self._rmatmat(vector.reshape(-1, 1))
