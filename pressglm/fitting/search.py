"""The one search for fits under a Gaussian prior: grown on a few rows, and finished on all.

Nothing in it is random, so the same rows always give the same fit.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pressglm import limits
from pressglm.arrays import matched
from pressglm.fitting.growth import Growth
from pressglm.fitting.newton import newton
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.states import (
    MOST_EXTRA_STATES,
    choose_states,
    preferred,
    retuned,
    simplest,
    with_rival,
)
from pressglm.model.categorical import PSEUDO_ROWS, Categorical
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Sums

_FIRST_ROWS, _GAUGE_ROWS, _ROWS_PER_PARAMETER = 20_000, 8000, 50
_FLAT = 1e-7
_WORSE_MEAN = 1.02


def fit_states(problem: Problem, n_states: int, scale: float | None) -> Fit:
    """The fit under a prior with sd `scale`, or with None the scales that the evidence favours."""
    if n_states == 1 or not problem.columns.is_slope.any():
        scale = scale or 1.0
    stages = Stages(problem, n_states, scale)
    fit = stages.plainest(n_states)
    for stage in stages.searched[1:]:
        fit = retuned(fit, stage.continued(fit))
    fit = stages.finished(fit)
    return fit if scale is None else replace(fit, search=replace(fit.search, path={}))


def fit_chosen_states(problem: Problem, scale: float | None, extra: int = 0) -> Fit:
    """The same, with the number of states that the evidence favours, and `extra` more."""
    fewest = problem.family.fewest_states
    if not problem.columns.is_slope.any():
        return choose_states(partial(fit_states, problem, scale=scale), range(fewest, fewest + 1))
    stages = Stages(problem, fewest, scale)
    first, *later = stages.searched
    candidates = range(fewest, stages.most_states + 1)
    fit = choose_states(stages.grown, candidates, first.resolution, stages.keeps_the_mean)
    for stage in later:
        # More rows may support further states.
        stages.fits.clear()
        stages.fits[fit.mixture.n_states] = stage.continued(fit)
        candidates = range(fit.mixture.n_states, stages.most_states + 1)
        grown = partial(stages.grown, stage=stage)
        fit = choose_states(grown, candidates, stage.resolution, stages.keeps_the_mean)
    if extra:
        richer = stages.grown(
            min(fit.mixture.n_states + extra, stages.most_states), stages.searched[-1]
        )
        fit = richer if stages.keeps_the_mean(richer) else fit
    return stages.finished(fit)


def finish(problem: Problem, rough: Fit) -> Fit:
    """The optimum near a `rough` fit that a search left behind."""
    n_states = rough.mixture.n_states
    return Stages(problem, n_states, rough.scale).converged(problem.objective(n_states), rough)


def fit_unpenalized(problem: Problem, n_states: int) -> Fit:
    """The plain MLE of eq. 21. It has not converged if it runs off to infinity or is not unique."""
    # Some of the rows may be separable where all are not, so priors lead the way.
    near = fit_states(replace(problem, family=problem.family.with_prior()), n_states, 1.0)
    objective, none = problem.objective(n_states), 0 * near.precision
    start, penalty = objective.free(near.theta)[None], objective.mixture.spread(none)
    found = newton(objective, start, penalty, 1e-11, 500)
    hessian = objective.penalized(found.theta, penalty[None], 2)[2][0]
    # Where the likelihood has no curvature left, it is still rising towards infinity, or level.
    least = np.linalg.eigvalsh(hessian).min(initial=np.inf)
    converged = bool(found.converged[0] and least >= _FLAT * max(1, 1e-3 * problem.rows.nobs))
    theta, loss = objective.full(found.theta[0]), float(found.value[0])
    return Fit(objective.full_mixture, theta, none, None, loss, converged)


@dataclass(frozen=True, eq=False)
class Stages:
    """The samples of rows that a search for at least `n_states` states goes through."""

    problem: Problem
    n_states: int
    scale: float | None
    fits: dict[int, Fit] = field(default_factory=dict)

    @cached_property
    def searched(self) -> list[Growth]:
        """A small sample, and where the rows are many more, a larger one."""
        problem = self.problem
        size = max(_FIRST_ROWS, _ROWS_PER_PARAMETER * self._typical_size)
        large = problem.sample(max(size, problem.rows.sketch_size)).tame()
        samples = [large] if large.rows.n_rows < 2 * size else [large.sample(size), large]
        samples = [replace(each, rows=each.rows.single()) for each in samples]
        gauge = samples[0].sample(max(_GAUGE_ROWS, 2 * _ROWS_PER_PARAMETER * self._typical_size))
        return [Growth(each, gauge.rows, self._dense, self.scale) for each in samples]

    @property
    def most_states(self) -> int:
        limit = limits.HESSIAN_PARAMETERS if self._dense else limits.PARAMETERS
        more = range(self.n_states, self.n_states + MOST_EXTRA_STATES + 1)
        return max(
            j for j in more if j == self.n_states or self.problem.mixture(j).n_params <= limit
        )

    def grown(self, n_states: int, stage: Growth | None = None) -> Fit:
        """The rough fit with this many states."""
        problem, stage = self.problem, stage or self.searched[0]
        if n_states not in self.fits:
            extra = n_states - problem.family.fewest_states
            if problem.kernel or not problem.family.n_params:
                self.fits[n_states] = self._from_free_states(stage, n_states)
            elif 0 < extra <= MOST_EXTRA_STATES and problem.columns.is_slope.any():
                self.fits[n_states] = stage.after(self.grown(n_states - 1, stage))
            else:
                self.fits[n_states] = stage.first(n_states)
        return self.fits[n_states]

    def plainest(self, n_states: int) -> Fit:
        """The same, but with spare states idle, if the evidence prefers that to chasing noise."""
        fit, stage = self.grown(n_states), self.searched[0]
        fewer = preferred([self.fits[j] for j in sorted(self.fits)], stage.resolution)
        if fewer is fit:
            return fit
        idle = stage.padded(fewer, n_states)
        is_sound = fewer.mixture.n_states > 1 and simplest([fit, idle], stage.resolution) is fit
        return fit if is_sound else with_rival(idle, fit)

    def keeps_the_mean(self, fit: Fit) -> bool:
        """Whether the mean is no worse than that of least squares, allowing for its overfit.

        The likelihood discounts the rows of a wide state, and with a skewed response those hold
        most of the squared error.
        """
        family = self.problem.family
        if not family.linear or family.linear.is_ridge or family.link != "identity":
            return True
        rows, glm = self.searched[0].problem.rows, self._least_squares

        def squares(block: Rows) -> Sums:
            each = np.vstack([own.mixture.predict(own.theta, block) for own in (fit, glm)])
            return (((block.y - each) / family.unit) ** 2 @ block.weight,)

        ours, theirs = rows.total(squares)[0]
        spent = family.linear.first + glm.mixture.linear_df
        return bool(ours * (1 - spent / rows.nobs) <= _WORSE_MEAN * theirs)

    @cached_property
    def _least_squares(self) -> Fit:
        return self.fits.get(1) or self.searched[0].first(1)

    def finished(self, fit: Fit) -> Fit:
        """From a rough fit of the last sample to the optimum on all rows."""
        objective = self.problem.objective(fit.mixture.n_states)
        if self.searched[-1].problem.rows.n_rows < self.problem.rows.n_rows and self.scale is None:
            start = objective.free(fit.theta)
            fit = retuned(fit, self._whole.tuned(objective, start, fit.precision, rounds=1))
        return self.converged(objective, fit)

    def converged(self, objective: Objective, fit: Fit) -> Fit:
        start, precision = objective.free(fit.theta)[None], fit.precision[None]
        found = self._whole.converged(objective, start, precision)
        prior = objective.priors(found.theta, objective.mixture.spread(precision), 0)[0]
        theta, loss = objective.full(found.theta[0]), float((found.value - prior)[0])
        return replace(fit, theta=theta, loss=loss, converged=bool(found.converged[0]))

    @cached_property
    def _whole(self) -> Growth:
        return replace(self.searched[0], problem=self.problem)

    @cached_property
    def _typical_size(self) -> int:
        return self.problem.mixture(self.problem.family.fewest_states + 1).n_params

    @property
    def _dense(self) -> bool:
        fits = self.problem.mixture(self.n_states).n_params <= limits.HESSIAN_PARAMETERS
        return fits and self._typical_size <= limits.DENSE_SEARCH_PARAMETERS

    def _from_free_states(self, stage: Growth, n_states: int) -> Fit:
        """States that are fixed, or tied to the weights, can't be split. Free ones lead the way."""
        problem, objective = stage.problem, stage.problem.objective(n_states)
        if objective.is_convex:
            return stage.first(n_states)
        family = problem.family
        assert isinstance(family, Categorical)
        own = Categorical(family.shares, PSEUDO_ROWS, family.classes, family.event)
        free = Stages(replace(problem, family=own, kernel=False), n_states, self.scale)
        lead = free.grown(n_states)
        if not problem.kernel:
            table = family.probs(np.empty((n_states, 0)))
            lead = lead.permuted(matched(-(np.sqrt(table) @ np.sqrt(lead.means).T)[None])[0])
        start = lead.theta[lead.mixture.membership.at]
        return stage.best_of(
            objective, np.array([start] + [0 * start] * (not problem.kernel)), lead.precision
        )
