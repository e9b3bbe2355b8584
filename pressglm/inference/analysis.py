"""What the rows say about a fit: which covariance and which test hold, and what they give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.estimate import default_of, estimate, prepared
from pressglm.fitting.glm import with_dispersion
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.search import finish
from pressglm.formula.cohort import MOST_AVERAGED, Cohort
from pressglm.formula.design import Design
from pressglm.inference import importance, quantities
from pressglm.inference.correction import Correction
from pressglm.inference.covariance import Covariance, covariance, residual_df
from pressglm.inference.drop import score_tests
from pressglm.inference.effects import Line, lines
from pressglm.inference.findings import Findings, Plan, Richer
from pressglm.inference.implicit import implicit_covariance
from pressglm.inference.nulls import NUISANCE_PRIOR, Nulls
from pressglm.inference.population import Population
from pressglm.inference.unshrunk import Unshrunk, one_step
from pressglm.model.information import information
from pressglm.model.numeric import NumericFamily
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Source, Sums
from pressglm.parallel import counting_passes, map_threads, one_blas_thread

_MOST_HESSIAN_WORK = 3e11  # Rows times parameters squared: some seconds.
_MOST_DROP_WORK = 3e7  # Terms times parameters squared.
_MOST_SOLVED_WORK = 1e7  # Terms times states times rows.
_ROWS_PER_COLUMN = 5
_LEADING_TERMS, _MOST_SOLVED_TERMS = 30, 200


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fit and the problem that it solves. All else is computed on first use.

    Terms and effects need the `design` and `cohort` of a formula. `bootstrap` is `Correction`'s.
    """

    problem: Problem
    fit: Fit
    options: Options
    design: Design | None = None
    cohort: Cohort | None = None
    bootstrap: tuple[int, int] = (0, 0)

    @cached_property
    def terms(self) -> list[Array]:
        return list(self.design.tested_terms.values()) if self.design else []

    def kept(self) -> Findings:
        """All that a summary needs, for a file."""
        tests = self.term_tests if self.plan.quick else None
        names = (each.name for each in fields(Findings) if each.name != "term_tests")
        return Findings(**{name: getattr(self, name) for name in names}, term_tests=tests)

    def __getstate__(self) -> dict[str, Any]:
        """What can be computed again stays out of a pickle."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def plan(self) -> Plan:
        if not self.options.has_coefficients:
            return Plan(large=False, solves=False, splits=False, quick=False)
        fit, problem, n = self.fit, self.problem, self.fit.mixture.n_params
        m, rows, sampling = self._selected[0].fit.mixture.n_params, problem.rows, problem.sampling
        slow = problem.gauge(fit).n_rows * m**2 > _MOST_HESSIAN_WORK and not rows.is_sparse
        large = m > limits.HESSIAN_PARAMETERS or (m > limits.NEWTON_PARAMETERS and slow)
        plain = fit.converged and not (sampling.uses_sandwich or fit.elastic or problem.kernel)
        crowded = _ROWS_PER_COLUMN * rows.n_columns > sampling.size or n > limits.NEWTON_PARAMETERS
        splits = fit.is_lasso and crowded
        quick = not large and (splits or len(self.terms) * n**2 <= _MOST_DROP_WORK)
        if large and plain and rows.is_sparse:
            quick = len(self.terms) * fit.mixture.n_states * rows.n_rows <= _MOST_SOLVED_WORK
            quick &= len(self.terms) <= _LEADING_TERMS
        return Plan(large, large and plain, splits, quick)

    @cached_property
    def default(self) -> Analysis:
        """The same model by the default estimator, which sees every term and selects none.

        A variable's test and effect do not depend on the estimator, so eq. 16 and 23 defer to it.
        """
        return self._default(self.problem) if self.fit.elastic or self.problem.kernel else self

    @cached_property
    def correction(self) -> Correction:
        return Correction(self.default.problem, self.default.fit, self.bootstrap)

    def serving(self, own: Array) -> Unshrunk:
        """The unshrunk model for a variable whose terms have the columns `own`."""
        if self.correction.is_affordable:
            return self.correction.serving(own)
        return one_step(self.default.fit, self.default.on_demand)

    @property
    def unshrunk(self) -> Unshrunk | None:
        """The one that serves every variable, if there is one that a file can hold."""
        if not self.options.has_coefficients:
            return None
        if self.plan.large or self.plan.splits or self.default.plan.large:
            return None
        correction = self.correction
        return (
            None
            if correction.is_affordable and correction.is_crowded
            else self.serving(np.empty(0))
        )

    @cached_property
    def effects(self) -> tuple[Line, ...]:
        """The summary's effects, of the leading terms' variables, if they are quick to find."""
        if not (self.design and self.terms and self.fit.mixture.has_slopes):
            return ()
        if self.unshrunk is None and (self.plan.splits or not self.plan.quick):
            return ()
        names, order = (
            list(self.design.tested_terms),
            np.argsort(-self.importances[0], kind="stable"),
        )
        return self.effects_of([names[i] for i in order[:_LEADING_TERMS]])

    @one_blas_thread()
    def effects_of(self, terms: Sequence[str]) -> tuple[Line, ...]:
        assert self.design and self.cohort
        design, some = self.design, self.cohort.thinned(MOST_AVERAGED)
        rows = Population.of(design, some, self.problem.family.link)
        own = {name: design.columns_of(name) for name in design.variables_in(terms)}
        models = {name: self.serving(columns) for name, columns in own.items()}
        n_jobs = self.options.n_jobs if len(rows.weight) > MOST_AVERAGED / 2 else 1
        found = map_threads(
            lambda name: lines(rows, name, models[name].freeing(own[name])), list(own), n_jobs
        )
        return tuple(line for each in found for line in each)

    @cached_property
    def assigned(self) -> Array:
        weights = partial(self.fit.mixture.weights, self.fit.theta)
        return quantities.assignment(weights, self.problem.family, self.objective.rows)

    @cached_property
    def objective(self) -> Objective:
        return self.problem.merged().objective(self.fit.mixture.n_states)

    @property
    def own_options(self) -> Options:
        """Options that refit this model, quietly, with the J that it has."""
        return replace(self.options, J=self.fit.mixture.n_states, progress=False)

    @cached_property
    def llnull(self) -> float:
        return self.problem.family.null_loglik(self.objective.rows)

    @cached_property
    def sizes(self) -> Array:
        rows = self.objective.rows
        return self.fit.mixture.state_totals(self.fit.theta, rows) / rows.nobs

    @cached_property
    def size_jacobian(self) -> Array | None:
        if self.covariance.failure:
            return None
        return quantities.size_jacobian(self.fit.mixture, self.fit.theta, self.objective.rows)

    @cached_property
    def importances(self) -> Array:
        measure = importance.by_coefficients
        if not self.options.has_coefficients:
            measure = importance.by_permutation
        elif self.problem.family.linear:
            measure = importance.by_both_parts
        return measure(self.fit, self._gauge, self.terms)

    @cached_property
    def dispersion(self) -> float | None:
        """The mean squared Pearson residual, if the family fixes the variance: ideally 1."""
        fit, family, rows = self.fit, self.problem.family, self.objective.rows
        if not (isinstance(family, NumericFamily) and family.advice):
            return None

        def squares(block: Rows) -> Sums:
            weights = fit.mixture.weights(fit.theta, block)
            residual = block.y - fit.mixture.predict(fit.theta, block)
            offset = fit.mixture.shifted(fit.theta, block).offset
            variance = family.variances(fit.phi, weights, offset)
            return (residual**2 / (variance + 1e-300) @ block.weight,)

        return float(rows.total(squares)[0][0] / rows.nobs)

    @cached_property
    @one_blas_thread()
    def covariance(self) -> Covariance:
        fit = self.fit
        if not self.options.has_coefficients:
            # Prediction intervals allow for what a linear part takes, with a mean and an sd.
            return Covariance(fit.mixture.linear_df + 2, failure="the model has no coefficients.")
        if self.plan.large:
            why = f"the Hessian of {fit.mixture.n_params:,} parameters is too large to form."
            free = np.maximum(np.count_nonzero(fit.coef, axis=0) - 1, 0).sum() + fit.phi.size
            edf = free if fit.is_lasso else fit.search.edf
            spent = np.nan if edf is None else float(edf)
            df = residual_df(self.problem.family, self.problem.sampling.size, spent)[0]
            return Covariance(spent, failure=why, df=df)
        small, index = self._selected
        with counting_passes("standard errors", self.options.progress):
            found = covariance(small.problem, small.fit, small._information)
        failure = self.problem.sampling.failure
        if not found.failure and _states_have_merged(fit):
            failure = "all states predict the same, so the fit has found no effect to measure."
        if failure:
            return Covariance(found.edf, failure=failure)
        return (
            found
            if index is None
            else replace(found, selected=index, wide_matrix=None, wide_shift=None)
        )

    @cached_property
    def on_demand(self) -> Covariance:
        """The covariance; for a large model, one that solves for each quantity that is asked."""
        if not self.plan.solves:
            return self.covariance
        return implicit_covariance(self.problem.merged(), self.fit, self.options.progress)

    @cached_property
    @one_blas_thread()
    def richer(self) -> Richer | None:
        """The fit with one more state, if the data can't rule that out."""
        if (rough := self.fit.search.richer) is None or self.plan.large:
            return None
        fit = finish(self.problem.merged(), rough)
        return Richer(fit, replace(self, fit=fit).covariance)

    @cached_property
    def term_tests(self) -> Array:
        return self._quick_tests[:-1] if self._is_tested_at_once else self.tests(self.terms)

    @cached_property
    def overall_test(self) -> Array | None:
        """The test of all terms together, where there can be one."""
        if self._is_tested_at_once:
            return self._quick_tests[-1]
        if (
            self.plan.large
            or self.plan.splits
            or not (self.options.has_coefficients and self.terms)
        ):
            return None
        return self.tests([np.concatenate(self.terms)])[0]

    @property
    def _is_tested_at_once(self) -> bool:
        return self.plan.quick and not self.plan.splits and bool(self.terms)

    @cached_property
    def _quick_tests(self) -> Array:
        """Each term and then all of them, whose refits advance together."""
        return self.tests([*self.terms, np.concatenate(self.terms)])

    @one_blas_thread()
    def tests(self, terms: Sequence[Array]) -> Array:
        """Rows of (statistic, df, p-value) for sets of columns."""
        if self.plan.splits:
            return self._split_tests(terms)
        if self._tested is not self:
            return self._tested.tests(terms)
        if not self.fit.converged or self.problem.sampling.failure:
            return np.full((len(terms), 3), np.nan)
        if self.plan.large and not (self.plan.solves and len(terms) <= _MOST_SOLVED_TERMS):
            raise PressError(
                f"With {self.fit.mixture.n_params:,} parameters, drop1 tests up to "
                f"{_MOST_SOLVED_TERMS} terms at a time, without robust errors. Name them, as in "
                "drop1(['age']), or use l1='cv'."
            )
        meat = self._meat if self.problem.sampling.uses_sandwich else None
        few = self.fit.is_penalized and self.problem.sampling.is_few(len(self.fit.theta))
        known = None if self.plan.large else self._information
        with counting_passes("drop1", self.options.progress):
            nulls = Nulls.of(self.problem.merged(), self.fit, known)
            return score_tests(nulls, terms, meat, self.covariance, few)

    def _split_tests(self, terms: Sequence[Array]) -> Array:
        """The lasso chooses on one half, and the other half tests the terms that it chose."""
        assert self.fit.elastic is not None
        halves = self.problem.sampling.folds(2, self.problem.seed)
        first, second = map(self.problem.reweighted, halves)
        # The noise in a mean over half the rows is sqrt(2) times as large.
        strengths = {"l1": np.sqrt(2) * self.fit.elastic.l1, "l2": self.fit.elastic.l2}
        size = np.abs(estimate(first, replace(self.own_options, **strengths)).coef).sum(axis=0)
        room = min(
            second.rows.nobs / _ROWS_PER_COLUMN, limits.NEWTON_PARAMETERS / len(self.fit.coef)
        )
        ranked = np.argsort([-size[term].sum() for term in terms], kind="stable")
        fits = np.cumsum([len(terms[i]) for i in ranked]) <= room
        chosen = [i for i in ranked[fits] if size[terms[i]].any()]
        table = np.full((len(terms), 3), np.nan)
        if chosen:
            intercept = np.flatnonzero(self.problem.columns.is_intercept)
            columns = np.sort(np.concatenate([intercept, *(terms[i] for i in chosen)]))
            places = [np.searchsorted(columns, terms[i]) for i in chosen]
            table[chosen] = self._default(second.on(columns)).tests(places)
        return table

    def _default(self, problem: Problem) -> Analysis:
        problem, options = default_of(problem, self.own_options)
        problem = prepared(problem, options)
        return Analysis(problem, estimate(problem, options), options)

    @cached_property
    def _tested(self) -> Analysis:
        """The default fit. A test needs the right variance, which a few Poisson states may lack."""
        default = self.default
        if (problem := with_dispersion(default.problem)) is default.problem:
            return default
        return Analysis(problem, estimate(problem, default.own_options), default.options)

    @cached_property
    def _selected(self) -> tuple[Analysis, Array | None]:
        """After the lasso: the fit on the columns that it kept, and their places in theta."""
        fit, mixture = self.fit, self.fit.mixture
        if fit.elastic is None or not fit.is_lasso:
            return self, None
        columns = fit.kept_columns(self.problem.columns)
        index = np.r_[mixture.positions(columns), mixture.states.at]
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
        return self.objective.information(self.objective.free(self.fit.theta)[None], self._gauge)[0]

    @cached_property
    def _gauge(self) -> Source:
        return self.problem.merged().gauge(self.fit)

    def _meat(self, theta: Array) -> Array:
        """With few clusters it is that of the efficient score's own linear model."""
        sampling, mixture = self.problem.sampling, self.fit.mixture
        if not (self.fit.is_penalized and sampling.is_few(len(theta))):
            return sampling.meat(partial(mixture.scores, theta))
        prior = (
            NUISANCE_PRIOR
            * self.objective.prior_information(theta[None], self.fit.penalty[None])[0]
        )
        each = partial(information, mixture, theta[None])
        return sampling.restored_meat(partial(mixture.scores, theta), each, prior, refit=True)


def _states_have_merged(fit: Fit) -> bool:
    overlap = fit.mixture.family.overlap(fit.phi, fit.phi)
    return len(overlap) > 1 and bool(overlap.min() > 1 - 1e-8)
