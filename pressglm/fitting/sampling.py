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
from pressglm.fitting import leverage
from pressglm.model.family import Family
from pressglm.model.rows import Rows, Source, Sums

_FEWEST_CLUSTERS = 5
_MOST_RESTORED, _MOST_RESTORING_WORK = 200, 5e9


@dataclass(frozen=True)
class Study:
    """How the rows were sampled.

    With sampling weights a study is `sampled`, and has `strata` with so many units each. `robust`
    asks for a sandwich. The clusters are `implied` if they are just the rows of a table of counts.
    """

    robust: bool = False
    sampled: bool = False
    strata: tuple[int, ...] = ()
    implied: bool = False


@dataclass(frozen=True, eq=False)
class Sampling:
    """The units are the rows' clusters, or else the rows. A frequency weight of 3 makes three.

    Errors come from a sandwich if there are clusters or sampling weights, or if one is asked for.
    """

    rows: Source
    family: Family
    study: Study = Study()

    @cached_property
    def n_clusters(self) -> int:
        """0 if the rows have none."""
        return 0 if self.rows.cluster is None else int(self.rows.cluster.max()) + 1

    @property
    def size(self) -> float:
        """How many observations the rows are worth."""
        return self.rows.nobs

    @property
    def has_units(self) -> bool:
        """Whether equal rows must stay apart, and a row's weight stay whole."""
        return self.study.sampled or bool(self.n_clusters)

    @property
    def uses_sandwich(self) -> bool:
        return self.study.robust or self.has_units

    @property
    def failure(self) -> str | None:
        """Why this design allows no standard errors, if it does not."""
        if not 0 < (count := self.n_clusters) < _FEWEST_CLUSTERS:
            return None
        if self.study.implied:
            return f"{count} rows of counts are too few for a sandwich. Drop cov_type."
        return f"{count} clusters are too few to estimate them from. Use a term, not cluster=."

    def meat(self, scores: Callable[[Rows], Array], edf: float | None = None) -> Array:
        """The covariance of the sum of the rows' `scores` (k, n), from how the units' totals vary.

        With `edf`, named clusters get the small-sample factor of Stata and statsmodels.
        """
        study, groups = self.study, self.n_clusters
        if groups:
            totals = self._totals(scores)
            if study.sampled:
                return self._within_strata(totals)
            factor = groups / (groups - 1) * (self.size - 1) / max(self.size - (edf or 0), 1)
            return totals.T @ totals * (1 if edf is None or study.implied else factor)
        sizes = np.array(study.strata or (self.rows.n_rows,))

        def outer(block: Rows) -> Sums:
            each = scores(block)
            weighted = each * block.weight
            if not study.sampled:
                return (weighted @ each.T,)
            stratum = np.zeros(block.n_rows, int) if block.stratum is None else block.stratum
            squares = (weighted * (sizes / (sizes - 1))[stratum]) @ weighted.T
            return squares, _adding(stratum, len(sizes)) @ weighted.T

        if not study.sampled:
            return self.rows.merged().total(outer)[0]
        squares, means = self.rows.total(outer)
        return squares - (means.T / (sizes - 1)) @ means

    def inflation(self, scores: Callable[[Rows], Array]) -> tuple[Array, Array]:
        """The variance of each score's sum over the clusters, and that if rows were independent."""
        power = 1 + self.study.sampled
        (apart,) = self.rows.total(lambda block: (scores(block) ** 2 @ block.weight**power,))
        return (self._totals(scores) ** 2).sum(axis=0), apart

    def is_few(self, n_params: int) -> bool:
        """Whether the clusters' leverage is worth its cost."""
        return 0 < self.n_clusters <= min(_MOST_RESTORED, _MOST_RESTORING_WORK / n_params**3)

    def restored_meat(
        self,
        scores: Callable[[Rows], Array],
        information: Callable[[Rows], Sums],
        prior: Array,
        refit: bool = False,
    ) -> Array:
        """`meat`, with what a fit under this `prior` absorbed put back (CR2).

        With `refit`, the scores are first moved to that fit, by one Newton step.
        """
        totals = self._totals(scores)
        each = np.array([cluster.total(information)[0] for cluster in self._clusters])
        each = each.reshape(len(totals), *prior.shape)
        hessian = each.sum(axis=0) + prior
        if refit:
            totals = totals - each @ np.linalg.lstsq(hessian, totals.sum(axis=0))[0]
        totals = np.einsum("gab,gb->ga", leverage.restoring(each, hessian), totals)
        return self._within_strata(totals) * (1 - 1 / self._sizes.sum())

    @cached_property
    def column_df(self) -> Array | None:
        """The degrees of freedom of each column's sandwich error, unless it is taken as known.

        They are 0 where the clusters can't show that error at all.
        """
        if not self.has_units:
            return None
        if self.is_few(self.rows.n_columns):
            found = leverage.exact_df(self._clusters, self.study.sampled)
        else:
            found = leverage.rough_df(self.rows, self.study.sampled)
        units = self._sizes.sum()
        found = np.maximum(found * (units - len(self._sizes)) / (units - 1), 1)
        return (
            found * ~leverage.is_unseen(self.rows.in_memory("cluster="))
            if self.n_clusters
            else found
        )

    def plain_df(self, edf: float) -> float:
        """The degrees of freedom of a survey's plain estimate, as in R's `svyglm`."""
        if not self.study.sampled:
            return np.inf
        return max((self.n_clusters or self.rows.n_rows) - len(self._sizes) + 1 - edf, 1.0)

    def resample(self, rng: np.random.Generator) -> Array:
        """A bootstrap sample of the units, as a new weight for each row.

        A survey's draws one unit fewer than each stratum has, as Rao and Wu do.
        """
        rows = self.rows.in_memory("The bootstrap")
        if not self.has_units:
            draws = max(round(rows.nobs), rows.n_rows)
            return rng.multinomial(draws, rows.weight / rows.nobs) * (rows.nobs / draws)
        factors = np.empty(len(self._strata))
        for h, size in enumerate(self._sizes.tolist()):
            own, draws = self._strata == h, size - self.study.sampled
            drawn = np.bincount(rng.integers(size, size=draws), minlength=size)
            factors[own] = drawn[: own.sum()] * size / draws
        return rows.weight * factors[self._members]

    @cached_property
    def _members(self) -> Array:
        """Each row's unit, among those that have rows."""
        cluster = self.rows.cluster
        if cluster is None:
            return np.arange(self.rows.n_rows)
        return np.unique(cluster, return_inverse=True)[1]

    @cached_property
    def _strata(self) -> Array:
        """Each of those units' stratum."""
        found, own = np.zeros(self._members.max() + 1, int), self.rows.stratum
        found[self._members] = 0 if own is None else own
        return found

    @cached_property
    def _sizes(self) -> Array:
        if self.study.strata:
            return np.array(self.study.strata)
        return np.array([len(self._strata) if self.n_clusters else self.rows.n_rows])

    @cached_property
    def _clusters(self) -> list[Rows]:
        order = np.argsort(self._members, kind="stable")
        each = np.split(order, np.flatnonzero(np.diff(self._members[order])) + 1)
        return [self.rows.in_memory("cluster=").take(index) for index in each]

    def _totals(self, scores: Callable[[Rows], Array]) -> Array:
        """Each cluster's weighted sum of `scores`, (G, k)."""

        def by_cluster(block: Rows) -> tuple[Array, Array]:
            own = self._members[block.start : block.start + block.n_rows]
            present, member = np.unique(own, return_inverse=True)
            return present, _adding(member, len(present)) @ (scores(block) * block.weight).T

        totals, count = np.empty(0), len(self._strata)
        for present, part in self.rows.each(by_cluster):
            if not totals.size:
                what = "Clusters times parameters"
                limits.check(count * part.shape[1], limits.DENSE_CELLS, what, "Use fewer terms.")
                totals = np.zeros((count, part.shape[1]))
            totals[present] += part
        return totals

    def _within_strata(self, totals: Array) -> Array:
        sizes, means = self._sizes, _adding(self._strata, len(self._sizes)) @ totals
        squares = (totals.T * (sizes / (sizes - 1))[self._strata]) @ totals
        found: Array = squares - (means.T / (sizes - 1)) @ means
        return found

    def folds(self, count: int, seed: int) -> Array:
        """Each row's weight in each of `count` stratified, held-out folds, (count, n)."""
        rows, rng = self.rows.in_memory("Cross-validation"), np.random.default_rng([seed, count])
        if self.has_units:
            return _unit_folds(rows, self._members, self._strata, count, rng)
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


def _adding(group: Array, count: int) -> sparse.csr_array:
    """The matrix that sums rows by their `group`."""
    n = len(group)
    return sparse.csr_array((np.ones(n), (group, np.arange(n))), shape=(count, n))


def _unit_folds(
    rows: Rows, member: Array, strata: Array, count: int, rng: np.random.Generator
) -> Array:
    """Units of one stratum with a like response go to different folds."""
    groups = member.max() + 1
    if groups < count:
        raise PressError(
            f"{count} folds need at least {count} clusters or rows, and there are {groups}."
        )
    level = np.bincount(member, rows.y * rows.weight) / np.bincount(member, rows.weight)
    turns = rng.permuted(np.tile(np.arange(count), (-(-groups // count), 1)), axis=1).ravel()
    fold = np.empty(groups, dtype=int)
    fold[np.lexsort((rng.random(groups), level.round(9), strata))] = turns[:groups]
    return (fold[member] == np.arange(count)[:, None]) * rows.weight
