"""Which covariance and which test of a term hold for a fit. Each is computed on first use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.estimate import MOST_NEWTON_PARAMETERS, default_of, estimate
from pressglm.fitting.folds import fold_weights
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.tall import expanded, is_pinned, is_tall
from pressglm.inference.covariance import Covariance, covariance
from pressglm.inference.drop import Meat, score_tests
from pressglm.inference.implicit import implicit_covariance
from pressglm.inference.sandwich import Sandwich
from pressglm.model.numeric import Poisson
from pressglm.model.objective import Objective
from pressglm.model.rows import Block, Sums
from pressglm.parallel import counting_passes, one_blas_thread

_MOST_HESSIAN_WORK = 3e11  # Rows times parameters squared: some seconds.
_MOST_DROP_WORK = 3e7  # Terms times parameters squared.
_ROWS_PER_COLUMN = 5
_FEWEST_CLUSTERS = 5


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fit with the problem that it solves, whose rows are not yet merged."""

    problem: Problem
    fit: Fit
    options: Options

    @cached_property
    def merged(self) -> Problem:
        return replace(self.problem, rows=self.problem.rows.merged(), clusters=None)

    @property
    def objective(self) -> Objective:
        return self.merged.objective(self.fit.mixture.n_states)

    @cached_property
    def is_large(self) -> bool:
        """Whether a dense Hessian is out of the question."""
        n, rows = self._selected[0].fit.mixture.n_params, self.problem.rows
        slow = rows.n_rows * n**2 > _MOST_HESSIAN_WORK and not rows.is_sparse
        return n > limits.HESSIAN_PARAMETERS or (n > MOST_NEWTON_PARAMETERS and slow)

    @cached_property
    @one_blas_thread()
    def covariance(self) -> Covariance:
        fit = self.fit
        if self.is_large:
            why = f"the Hessian of {fit.mixture.n_params:,} parameters is too large to form."
            zeros = None if fit.elastic is None else (~fit.elastic.zeros).sum(axis=0)
            edf = np.maximum(zeros - 1, 0).sum() + fit.phi.size if fit.is_lasso else fit.search.edf  # type: ignore[operator]
            return Covariance(np.nan if edf is None else float(edf), failure=why)
        small, index = self._selected
        with counting_passes("standard errors", self.options.progress):
            columns, sandwich = small.problem.columns, small._sandwich
            found = covariance(small.objective, small.fit, columns, sandwich, small._information)
        if not found.failure and _states_have_merged(fit):
            why = "all states predict the same, so the fit has found no effect to measure."
            return Covariance(found.edf, failure=why)
        clusters = self.problem.clusters
        if clusters is not None and (count := len(np.unique(clusters))) < _FEWEST_CLUSTERS:
            why = f"{count} clusters are too few to estimate them from. Make the cluster a term."
            return Covariance(found.edf, failure=why)
        return replace(found, selected=index)

    @cached_property
    def on_demand(self) -> Covariance:
        """The covariance; for a large model, one that solves for each quantity that is asked."""
        if not (self.is_large and self.can_solve):
            return self.covariance
        return implicit_covariance(self.merged, self.fit, self.options.progress)

    @property
    def can_solve(self) -> bool:
        """Whether errors can be had without the Hessian."""
        return self.fit.converged and not (
            self._sandwich or self.fit.elastic or self.problem.kernel
        )

    @property
    def own_options(self) -> Options:
        """Options that refit this model, quietly, with the J that it has."""
        return replace(self.options, J=self.fit.mixture.n_states, progress=False)

    def dispersion(self) -> float | None:
        """For counts, the mean squared Pearson residual, which is 1 if the states suffice."""
        fit, family = self.fit, self.fit.mixture.family
        if not isinstance(family, Poisson):
            return None

        def squares(block: Block) -> Sums:
            mean, variance = family.moments(fit.phi, fit.mixture.weights(fit.theta, block))
            return (((block.y - mean) ** 2 / variance) @ block.weight,)

        return float(self.merged.rows.total(squares)[0] / self.merged.rows.nobs)

    def drop1_is_quick(self, n_terms: int) -> bool:
        n = self.fit.mixture.n_params
        return not self.is_large and (self.splits or n_terms * n**2 <= _MOST_DROP_WORK)

    @property
    def splits(self) -> bool:
        """Whether terms are tested by sample splitting, being too many to test all at once."""
        p, n = self.fit.mixture.n_columns, self.fit.mixture.n_params
        crowded = _ROWS_PER_COLUMN * p > self.problem.rows.nobs or n > MOST_NEWTON_PARAMETERS
        return self.fit.is_lasso and crowded

    @one_blas_thread()
    def drop1(self, terms: Sequence[Array]) -> Array:
        """Rows of (statistic, df, p-value).

        Whether a term matters does not depend on the estimator, so a fit by eq. 16 or eq. 23 hands
        the question to the default one. That sees every term, and no selection can bias it.
        """
        if self.splits:
            return self._split_tests(terms)
        if self.fit.elastic or self.problem.kernel:
            return self._default(self.problem).drop1(terms)
        if self.is_large:
            raise PressError(
                f"drop1 refits the model for each term, and {self.fit.mixture.n_params:,} "
                "parameters are too many for that. Use summary(terms=[...]), or l1='cv'."
            )
        if not self.fit.converged:
            return np.full((len(terms), 3), np.nan)
        objective, fit = self.objective, self.fit
        meat: Meat | None = None if self._sandwich is None else self._meat
        if is_tall(objective) and is_pinned(objective, fit, self._information):
            # With this many rows and every state pinned down, the refits need no pass over them.
            objective = expanded(objective, fit.theta, fit.penalty, self._information)
            if meat is not None:
                at_fit = meat(fit.theta)
                meat = lambda _: at_fit  # noqa: E731
        with counting_passes("drop1", self.options.progress):
            return score_tests(objective, fit, self.problem.columns, terms, meat, self.covariance)

    def _split_tests(self, terms: Sequence[Array]) -> Array:
        """The lasso chooses on one half, and the other half tests the terms that it chose."""
        assert self.fit.elastic is not None
        first, second = map(
            self.problem.reweighted, fold_weights(self.problem, 2, self.problem.seed)
        )
        # The noise in a mean over half the rows is sqrt(2) times as large.
        strengths = {"l1": np.sqrt(2) * self.fit.elastic.l1, "l2": self.fit.elastic.l2}
        size = np.abs(estimate(first, replace(self.own_options, **strengths)).coef).sum(axis=0)
        room = min(second.rows.nobs / _ROWS_PER_COLUMN, MOST_NEWTON_PARAMETERS / len(self.fit.coef))
        ranked = np.argsort([-size[term].sum() for term in terms], kind="stable")
        fits = np.cumsum([len(terms[i]) for i in ranked]) <= room
        chosen = [i for i in ranked[fits] if size[terms[i]].any()]
        table = np.full((len(terms), 3), np.nan)
        if chosen:
            intercept = np.flatnonzero(self.problem.columns.group < 0)
            columns = np.sort(np.concatenate([intercept, *(terms[i] for i in chosen)]))
            places = [np.searchsorted(columns, terms[i]) for i in chosen]
            table[chosen] = self._default(second.on(columns)).drop1(places)
        return table

    def _default(self, problem: Problem) -> Analysis:
        problem, options = default_of(problem, self.own_options)
        return Analysis(problem, estimate(problem, options), options)

    @cached_property
    def _selected(self) -> tuple[Analysis, Array | None]:
        """After the lasso: the fit on the columns that it kept, and their places in theta."""
        fit, mixture = self.fit, self.fit.mixture
        if fit.elastic is None or not fit.is_lasso:
            return self, None
        columns = np.flatnonzero(fit.coef.any(axis=0) | (self.problem.columns.group < 0))
        index = np.r_[mixture.positions(columns), mixture.n_coef : mixture.n_params]
        small = replace(
            fit,
            mixture=replace(mixture, n_columns=len(columns)),
            theta=fit.theta[index],
            precision=fit.precision[columns],
            elastic=replace(fit.elastic, zeros=fit.elastic.zeros[:, columns]),
        )
        return Analysis(self.problem.on(columns), small, self.options), index

    @cached_property
    def _information(self) -> Array:
        return self.objective.information(self.objective.free(self.fit.theta)[None])[0]

    @property
    def _sandwich(self) -> Sandwich | None:
        if self.problem.clusters is not None:
            return Sandwich(self.problem.rows, self.problem.clusters)
        return Sandwich(self.merged.rows, None) if self.options.cov_type == "robust" else None

    def _meat(self, theta: Array) -> Array:
        assert self._sandwich is not None
        return self._sandwich.meat(lambda block: self.fit.mixture.row_scores(theta, block))


def _states_have_merged(fit: Fit) -> bool:
    overlap = fit.mixture.family.overlap(fit.phi, fit.phi)
    return len(overlap) > 1 and bool(overlap.min() > 1 - 1e-8)
