"""The sampling design: which rows are independent, and so the folds, resamples and sandwich."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.model.family import Family
from pressglm.model.rows import Rows, Source, Sums

_FEWEST_CLUSTERS = 5
_MOST_JACKKNIFED, _MOST_JACKKNIFE_WORK = 200, 1e11


@dataclass(frozen=True, eq=False)
class Sampling:
    """The units are the rows' clusters, or else single observations, a weight of 3 being three.

    Errors come from a sandwich if there are clusters, or if `robust` asks for one.
    """

    rows: Source
    family: Family
    robust: bool = False

    @cached_property
    def n_clusters(self) -> int:
        """0 if the rows have none."""
        return 0 if self.rows.cluster is None else int(self.rows.cluster.max()) + 1

    @property
    def size(self) -> float:
        """How many observations the rows are worth."""
        return self.rows.nobs

    @property
    def uses_sandwich(self) -> bool:
        return self.robust or bool(self.n_clusters)

    @property
    def failure(self) -> str | None:
        """Why this design allows no standard errors, if it does not."""
        if not 0 < (count := self.n_clusters) < _FEWEST_CLUSTERS:
            return None
        return f"{count} clusters are too few to estimate them from. Make the cluster a term."

    def meat(self, scores: Callable[[Rows], Array]) -> Array:
        """The sum over the units of the outer product of their total `scores` (k, n)."""

        def outer(block: Rows) -> Sums:
            each = scores(block)
            return ((each * block.weight) @ each.T,)

        def by_cluster(block: Rows) -> tuple[Array, Array]:
            present, row = np.unique(np.asarray(block.cluster), return_inverse=True)
            adding = sparse.csr_array((block.weight, (row, np.arange(block.n_rows))))
            return present, adding @ scores(block).T

        if not self.n_clusters:
            return self.rows.merged().total(outer)[0]
        totals = np.empty(0)
        for present, part in self.rows.each(by_cluster):
            if not totals.size:
                cells, what = self.n_clusters * part.shape[1], "Clusters times parameters"
                limits.check(cells, limits.DENSE_CELLS, what, "Use fewer terms.")
                totals = np.zeros((self.n_clusters, part.shape[1]))
            totals[present] += part
        return totals.T @ totals

    def allows_jackknife(self, n_params: int) -> bool:
        """With many clusters the sandwich is as good, and much quicker."""
        return 0 < self.n_clusters <= min(_MOST_JACKKNIFED, _MOST_JACKKNIFE_WORK / n_params**3)

    def jackknife(self, sums: Callable[[Rows], Sums], hessian: Array) -> Array:
        """The covariance from leaving out each cluster in turn, by one Newton step (CR3).

        `sums` gives some rows' gradient, and their part of the `hessian`.
        """
        rows = self.rows.in_memory("cluster=")
        each = (
            rows.take(np.flatnonzero(rows.cluster == g))
            for g in np.unique(np.asarray(rows.cluster))
        )
        steps = np.array(
            [np.linalg.solve(hessian - h, g) for g, h in (part.total(sums) for part in each)]
        )
        steps -= steps.mean(axis=0)
        return steps.T @ steps * (1 - 1 / len(steps))

    def correction(self, edf: float) -> float:
        """The small-sample factor of Stata and statsmodels for clusters; none (HC0) for rows."""
        groups, n = self.n_clusters, self.size
        return groups / (groups - 1) * (n - 1) / max(n - edf, 1) if groups else 1.0

    def resample(self, rng: np.random.Generator) -> Array:
        """A bootstrap sample of the units, as a new weight for each row."""
        rows, groups = self.rows.in_memory("The bootstrap"), self.n_clusters
        if groups:
            drawn = np.bincount(rng.integers(groups, size=groups), minlength=groups)
            return rows.weight * drawn[rows.cluster]
        draws = max(round(rows.nobs), rows.n_rows)
        return rng.multinomial(draws, rows.weight / rows.nobs) * (rows.nobs / draws)

    def folds(self, count: int, seed: int) -> Array:
        """Each row's weight in each of `count` stratified, held-out folds, (count, n)."""
        rows, rng = self.rows.in_memory("Cross-validation"), np.random.default_rng([seed, count])
        if rows.cluster is not None:
            return _cluster_folds(rows, rows.cluster, count, rng)
        if max(rows.nobs, n := rows.n_rows) < count:
            raise PressError(f"{count} folds need at least {count} rows, and there are {n}.")
        # Shuffling by a function of a row's content keeps the folds the same in any row order.
        length = np.sqrt(np.concatenate([block.x.row_squares() for block in rows.blocks]))
        noise = np.sin(rng.uniform(500, 1000) * length + rng.random()).round(6)
        ties = np.sin(rng.uniform(500, 1000) * rows.keys())
        order = np.lexsort((ties, noise, self.family.strata(rows.y)))
        # The rows are laid end to end, and dealt out a unit of weight at a time.
        unit = min(1.0, float(rows.weight.mean()))
        ends = np.concatenate([[0], np.cumsum(rows.weight[order] / unit)])
        laps, rest = np.divmod(ends, count)
        held = np.empty((count, n))
        held[:, order] = np.diff(laps + np.clip(rest - np.arange(count)[:, None], 0, 1)) * unit
        return np.where(held > 1e-9 * unit, np.minimum(held, rows.weight), 0)


def _cluster_folds(rows: Rows, clusters: Array, count: int, rng: np.random.Generator) -> Array:
    """Clusters with a like response go to different folds."""
    _, member = np.unique(clusters, return_inverse=True)
    groups = member.max() + 1
    if groups < count:
        raise PressError(f"{count} folds need at least {count} clusters, and there are {groups}.")
    level = np.bincount(member, rows.y * rows.weight) / np.bincount(member, rows.weight)
    turns = rng.permuted(np.tile(np.arange(count), (-(-groups // count), 1)), axis=1).ravel()
    fold = np.empty(groups, dtype=int)
    fold[np.lexsort((rng.random(groups), level.round(9)))] = turns[:groups]
    return (fold[member] == np.arange(count)[:, None]) * rows.weight
