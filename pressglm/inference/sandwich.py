"""The covariance of the scores as the rows show it, for robust and clustered errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pressglm import limits
from pressglm.arrays import Array
from pressglm.model.rows import Block, Source, Sums


@dataclass(frozen=True, eq=False)
class Sandwich:
    """Independent `rows`, or independent `clusters` of them."""

    rows: Source
    clusters: Array | None

    def meat(self, scores: Callable[[Block], Array]) -> Array:
        """The sum of the outer products of the rows' `scores` (k, n), or of their
        cluster totals.
        """
        clusters = self.clusters

        def outer(block: Block) -> Sums:
            each = scores(block)
            return ((each * block.weight) @ each.T,)

        def by_cluster(block: Block) -> tuple[Array, Array]:
            assert clusters is not None
            n = len(block.y)
            present, row = np.unique(clusters[block.start : block.start + n], return_inverse=True)
            return present, sparse.csr_array((block.weight, (row, np.arange(n)))) @ scores(block).T

        if clusters is None:
            return self.rows.total(outer)[0]
        totals = np.empty(0)
        for present, part in self.rows.each(by_cluster):
            if not totals.size:
                shape = int(clusters.max()) + 1, part.shape[1]
                what = "Clusters times parameters"
                limits.check(shape[0] * shape[1], limits.DENSE_CELLS, what, "Use fewer terms.")
                totals = np.zeros(shape)
            totals[present] += part
        return totals.T @ totals

    def correction(self, edf: float) -> float:
        """The small-sample factor of Stata and statsmodels for clusters; none (HC0) for rows."""
        if self.clusters is None:
            return 1.0
        groups, n = int(self.clusters.max()) + 1, self.rows.nobs
        return groups / (groups - 1) * (n - 1) / max(n - edf, 1)
