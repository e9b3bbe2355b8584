"""The fit without a term, and there the term's score, freed of all other parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pressglm.arrays import Array, inverse
from pressglm.fitting.curvature import Dense
from pressglm.fitting.newton import Solution
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.solver import Solver, has_cheap_hessian
from pressglm.inference.implicit import Inverse
from pressglm.model.information import information_times
from pressglm.model.mixture import HELD_AT_ZERO
from pressglm.model.numeric import NumericFamily
from pressglm.model.objective import Objective

NUISANCE_PRIOR = 0.01
_SHORT_STEP = 0.15  # The length in theta over which the information hardly changes.


@dataclass(frozen=True, eq=False)
class Score:
    """A term's efficient score `u` = `projection` @ (the score of theta), at the null `theta`.

    `gain` is how far the term lowers the penalized objective. The score `is_near` the fit if the
    fit's own information and meat hold for it.
    """

    theta: Array
    projection: Array
    u: Array
    covariance: Array
    gain: float
    is_near: bool = False


@dataclass(frozen=True, eq=False)
class Nulls:
    """The null fits of a `fit`, with its `information` unless that is too large to form."""

    problem: Problem
    fit: Fit
    information: Array | None

    @classmethod
    def of(cls, problem: Problem, fit: Fit, information: Array | None) -> Nulls:
        """A GLM keeps its spread, as in an F test. Free, it would swallow a strong term."""
        family = problem.family
        if isinstance(family, NumericFamily) and fit.mixture.is_glm and family.has_scale:
            problem = replace(problem, family=replace(family, held=float(fit.phi[0, 1])))
            fit = replace(fit, mixture=problem.mixture(1))
        return cls(problem, fit, information)

    @cached_property
    def objective(self) -> Objective:
        return self.problem.objective(self.fit.mixture.n_states)

    def scores(self, terms: Sequence[Array]) -> list[Score | None]:
        """For sets of columns. None stands for a refit that failed."""
        places = [self.fit.mixture.positions(term) for term in terms]
        found = [self._nearby(place) for place in places]
        if far := [i for i, score in enumerate(found) if score is None]:
            null = self.refits([terms[i] for i in far])
            gradients = self.objective.loss(null.theta, 1)[1]
            informations = None if self.information is None else self._informations(null.theta)
            for k in np.flatnonzero(null.converged):
                theta, place = null.theta[k], places[far[k]]
                if informations is None:
                    projection, covariance = self._solved(theta, place)
                elif (freed := self._freed(theta, informations[k])) is not None:
                    projection = _projection(freed[place], place)
                    covariance = projection @ informations[k] @ projection.T
                else:
                    continue
                u, gain = -projection @ gradients[k], null.value[k] - self._value
                found[far[k]] = Score(theta, projection, u, covariance, gain)
        return found

    def refits(self, terms: Sequence[Array]) -> Solution:
        fit, guess = self.fit, None
        held = np.array([np.isin(np.arange(len(fit.precision)), term) for term in terms])
        starts = np.where(fit.mixture.spread(held * HELD_AT_ZERO), 0, fit.theta)
        if self.information is not None:
            states = self.objective.prior_information(fit.theta[None], 0 * fit.theta[None])[0]
            guess = Dense(fit.mixture, fit.precision, self.information + states)
        precisions = np.where(held, HELD_AT_ZERO, fit.precision)
        tol = 1e-7 if has_cheap_hessian(self.objective) else 1e-3
        return self._solver.converged(self.objective, starts, precisions, tol, guess)

    def _nearby(self, place: Array) -> Score | None:
        """Where a refit is costly and would hardly move, the fit's quadratic stands in for it."""
        if self.information is None or has_cheap_hessian(self.objective):
            return None
        theta, (covariance, freed) = self.fit.theta, self._inverses
        if covariance is None or freed is None:
            return None
        pull = np.linalg.solve(covariance[place[:, None], place], theta[place])
        if np.linalg.norm(step := -pull @ covariance[place]) > _SHORT_STEP:
            return None
        projection = _projection(freed[place], place)
        if (gauge := self._solver.gauge) is self.objective.rows:
            score = -self.objective.loss((theta + step)[None], 1)[1][0]
        else:
            prior = self.objective.priors(theta[None], self.fit.penalty[None], 1)[1][0]
            score = prior - self.information @ step
        # Freeing the others is a long step, and along it the information's change does count.
        freeing = freed @ score - projection @ score @ freed[place]
        times = partial(information_times, self.fit.mixture, theta + step, freeing[None])
        change = gauge.total(times)[0][0] * self.objective.rows.nobs / gauge.nobs
        u = projection @ (score - change + self.information @ freeing)
        covariance, gain = projection @ self.information @ projection.T, pull @ theta[place] / 2
        return Score(theta + step, projection, u, covariance, float(gain), is_near=True)

    def _freed(
        self, theta: Array, information: Array, share: float = NUISANCE_PRIOR
    ) -> Array | None:
        """The inverse of the information under a small `share` of the priors."""
        prior = self.objective.prior_information(theta[None], self.fit.penalty[None])[0]
        return inverse(information + share * prior)

    def _solved(self, theta: Array, place: Array) -> tuple[Array, Array]:
        """The projection and the covariance of the score, by conjugate gradients."""
        fit, own = replace(self.fit, theta=theta), np.zeros((len(place), len(theta)))
        own[np.arange(len(place)), place] = 1
        freed = Inverse(self.problem, fit, NUISANCE_PRIOR * fit.precision, False).solve(own)
        projection = _projection(freed, place)
        times = partial(information_times, fit.mixture, theta, projection)
        return projection, self.problem.rows.total(times)[0] @ projection.T

    def _informations(self, thetas: Array) -> Array:
        return self.objective.information(thetas, self._solver.gauge)

    @cached_property
    def _inverses(self) -> tuple[Array | None, Array | None]:
        assert self.information is not None
        freed = partial(self._freed, self.fit.theta, self.information)
        return freed(1.0), freed()

    @cached_property
    def _value(self) -> float:
        priors = self.objective.priors(self.fit.theta[None], self.fit.penalty[None], 0)[0]
        return self.fit.loss + float(priors[0])

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.problem, self.problem.gauge(self.fit), self.information is not None)


def _projection(rows: Array, place: Array) -> Array:
    """From a term's `rows` of the inverse information: its score less the others' share in it."""
    return np.linalg.solve(rows[:, place], rows)
