"""Which unshrunk model serves a variable: the common one, its own, or one with subgroups."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, orth

from pressglm import limits
from pressglm.arrays import Array
from pressglm.fitting.problem import Fit, Problem
from pressglm.inference.unshrunk import HELD, Groups, Unshrunk, unshrink
from pressglm.model.categorical import Categorical

_ROWS_PER_COLUMN = 5
_MOST_WORK = 3e11  # Rows times parameters squared: some seconds.


@dataclass(frozen=True, eq=False)
class Correction:
    """A `fit` by the default estimator, and its problem.

    With `bootstrap`, a seed and a number of draws, errors come from that many resamples.
    """

    problem: Problem
    fit: Fit
    bootstrap: tuple[int, int] = (0, 0)

    @property
    def n_params(self) -> int:
        return len(self.fit.theta) + self._n_linear

    @property
    def is_affordable(self) -> bool:
        rows, n = self.problem.rows, self.n_params
        quick = rows.is_sparse or n <= limits.NEWTON_PARAMETERS or rows.n_rows * n**2 <= _MOST_WORK
        return n <= limits.HESSIAN_PARAMETERS and quick

    @cached_property
    def is_crowded(self) -> bool:
        """Whether the rows are too few for a weak prior on every column."""
        size, p = self.problem.sampling.size, np.count_nonzero(~self.problem.columns.is_bend)
        if not self.fit.is_penalized:
            return False
        if not isinstance(family := self.problem.family, Categorical):
            return family.linear.is_ridge if family.linear else bool(size < 2 * p)
        rarer = size * (1 - family.shares.max())
        return bool(size < _ROWS_PER_COLUMN * p or rarer < (len(family.classes) - 1) * p)

    @cached_property
    def common(self) -> Unshrunk:
        return self._fitted(self.problem, self.fit, None)

    def serving(self, own: Array) -> Unshrunk:
        """The model for a variable whose terms have the columns `own`."""
        return (
            self._fitted(self.problem, self.fit, self._linear(own))
            if self.is_crowded
            else self.common
        )

    def grouped(self, own: Array, varying: Array, member: Array, count: int) -> Unshrunk:
        """The same, where the intercept and the `varying` columns differ between `count` groups."""
        varying = self._lines(varying)
        problem, fit, groups = self.problem, self.fit, Groups(varying, count)
        extra, mixture = count * (1 + len(varying)), self.fit.mixture
        size = self.n_params + extra * (self.n_params - mixture.states.size) // mixture.n_columns
        limits.check(
            size,
            2 * limits.HESSIAN_PARAMETERS,
            "The number of parameters with by=",
            "Use fewer groups.",
        )
        # The states take no part in the new columns.
        wider = replace(mixture, n_columns=mixture.n_columns + extra)
        coef = np.pad(mixture.coef(fit.theta), ((0, 0), (0, extra)))
        theta = wider.pack(coef, fit.phi, np.pad(fit.slopes, (0, extra)))
        precision = np.r_[fit.precision, np.full(extra, HELD)]
        fit = replace(fit, mixture=wider, theta=theta, precision=precision)
        rows = groups.widened(problem.rows.in_memory("by="), member)
        linear = block_diag(self._linear(own), np.eye(extra)) if self.is_crowded else None
        found = replace(self._fitted(replace(problem, rows=rows), fit, linear), groups=groups)
        if found.param_df is None:
            return found
        # The groups' columns repeat the common ones, which would mix the groups' few clusters.
        common = np.r_[np.flatnonzero(problem.columns.is_intercept), varying]
        kept, df = np.delete(np.arange(rows.n_columns), common), np.full(rows.n_columns, np.inf)
        df[kept] = replace(problem.sampling, rows=replace(rows, x=rows.x.columns(kept))).column_df
        return replace(found, param_df=found.laid_out(df))

    @property
    def _n_linear(self) -> int:
        family = self.problem.family
        return 0 if family.linear else max(len(family.classes) - 1, 1) * self.problem.rows.n_columns

    def _linear(self, own: Array) -> Array:
        """In a crowded fit, the directions with a linear term, as a basis (p, r).

        They are the intercept, the columns `own`, and the regression of those on all the others.
        What is left of the variable then has nothing in common with the columns that stay shrunk.
        """
        own = self._lines(own)
        plain = np.eye(len(self._decorrelating))[
            :, np.r_[np.flatnonzero(self.problem.columns.is_intercept), own]
        ]
        others = self._decorrelating[:, own].copy()
        others[own] = others[self.problem.columns.is_bend] = 0
        return orth(np.hstack([plain, others / (np.linalg.norm(others, axis=0) + 1e-300)]), 1e-6)

    def _lines(self, columns: Array) -> Array:
        return columns[~self.problem.columns.is_bend[columns]]

    @cached_property
    def _decorrelating(self) -> Array:
        """The inverse Gram matrix, under a ridge that leaves half the degrees of freedom."""
        rows, room = self.problem.rows, self.problem.sampling.size / 2
        values, axes = np.linalg.eigh(rows.total(lambda block: (block.x.gram(block.weight),))[0])
        ridges = np.geomspace(1e-2, 1e7, 100)
        ridge = ridges[np.argmax((values / (values + ridges[:, None])).sum(axis=1) <= room)]
        return (axes / (values + ridge)) @ axes.T

    def _fitted(self, problem: Problem, fit: Fit, linear: Array | None) -> Unshrunk:
        if not fit.converged:
            return Unshrunk(fit)
        seed, draws = self.bootstrap
        each = (problem.sampling.resample(np.random.default_rng([seed, i])) for i in range(draws))
        return unshrink(problem, fit, linear, each)
