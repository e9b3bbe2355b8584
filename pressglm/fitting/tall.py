"""Many rows: from an optimum on a subsample to the one on all rows.

With that many rows the log-likelihood is as good as quadratic near its optimum, so the scale is
chosen on that quadratic, with no further pass over the data.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pressglm.arrays import Array, inverse
from pressglm.fitting.evidence import climb, log_evidence
from pressglm.fitting.newton import Solution, newton
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.quasi_newton import Descent, Preconditioner, lbfgs
from pressglm.fitting.search import settle
from pressglm.model.objective import Objective
from pressglm.model.rows import Source, Sums

FEW_ROWS = 3000  # Up to here, exact Hessians cost less than the gradient passes that they save.

_FEWEST_ROWS, _ROWS_PER_PARAMETER = 6000, 50
_WORTH_IT = 3
_PRIOR_SHARE = 0.5
_STEPS = 60
_ROUND_STEPS, _ROUNDS, _ROUGH = 30, 6, 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Quadratic(Objective):
    """The loss expanded to second order around `centre`."""

    centre: Array
    value: float
    gradient: Array
    hessian: Array

    def loss(self, theta: Array, order: int) -> Sums:
        step = theta - self.centre
        gradient = self.gradient + step @ self.hessian
        value = self.value + np.einsum("mi,mi->m", step, gradient + self.gradient) / 2
        return (value, gradient, self.information(theta))[: order + 1]

    def information(self, theta: Array) -> Array:
        return np.repeat(self.hessian[None], len(theta), axis=0)


def search_size(n_params: int) -> int:
    return max(_FEWEST_ROWS, _ROWS_PER_PARAMETER * n_params)


def is_tall(objective: Objective) -> bool:
    return objective.rows.n_rows > _WORTH_IT * search_size(objective.mixture.n_params)


def on_all_rows(problem: Problem, sample: Problem, near: Fit, tunes: bool) -> Fit:
    """Converge from `near`, a fit of the `sample`. If it `tunes` its prior, that is done again."""
    objective, fit = problem.objective(near.mixture.n_states), near
    penalty = objective.mixture.spread(fit.precision)
    found = descend(objective, sample.rows, objective.free(fit.theta), fit.precision)
    information = objective.information(found.theta[None])[0]
    theta = found.theta
    if tunes:
        quadratic = expanded(objective, theta, penalty, information, found)
        path = climb(quadratic, problem.columns, theta, fit.scale or 1.0)
        fit = settle(quadratic, problem.columns, path.theta, path, fit.search)
        theta, penalty = objective.free(fit.theta), objective.mixture.spread(fit.precision)
    prior = objective.prior_information(theta[None], penalty[None])[0]
    found = converge(objective, theta, penalty, information + prior, 1e-5 if tunes else 1e-9)
    if not tunes and fit.search.evidence is not None:
        solution = Solution(found.theta[None], np.array([found.value]), np.array([True]))
        evidence = float(log_evidence(objective, solution, penalty, information[None])[0])
        fit = replace(fit, search=replace(fit.search, evidence=evidence))
    loss = found.value - objective.priors(found.theta[None], penalty[None], 0)[0][0]
    fit = replace(fit, mixture=objective.full_mixture, theta=objective.full(found.theta))
    return replace(fit, loss=float(loss), converged=found.converged)


def is_pinned(objective: Objective, fit: Fit, information: Array) -> bool:
    """Whether the data, not the prior, determine every state."""
    penalty = objective.mixture.spread(fit.precision)
    prior = objective.prior_information(objective.free(fit.theta)[None], penalty[None])[0]
    covariance = inverse(information + prior)
    if covariance is None:
        return False
    return bool(
        (covariance * prior).sum(axis=1)[objective.mixture.states.at].max(initial=0) < _PRIOR_SHARE
    )


def expanded(
    objective: Objective,
    theta: Array,
    penalty: Array,
    information: Array,
    at: Descent | None = None,
) -> Quadratic:
    """The quadratic around `theta`, which is the exact optimum unless `at` says how near."""
    value, gradient = (part[0] for part in objective.priors(theta[None], penalty[None], 1))
    return Quadratic(
        objective.mixture,
        objective.rows,
        centre=theta,
        value=(at.value if at else 0.0) - value,
        gradient=(at.gradient if at else 0.0) - gradient,
        hessian=information,
    )


def descend(
    objective: Objective,
    few: Source,
    theta: Array,
    precision: Array,
    steps: int = _ROUND_STEPS,
    rounds: int = _ROUNDS,
) -> Descent:
    """To near an optimum, steered by the information of a `few` rows, renewed as the fit moves."""
    penalty, steering = objective.mixture.spread(precision), replace(objective, rows=few)
    for _ in range(rounds):
        guess = steering.information(theta[None]) * (objective.rows.nobs / few.nobs)
        guess += objective.prior_information(theta[None], penalty[None])
        found = lbfgs(objective, theta, penalty, Preconditioner.of(guess[0]), _ROUGH, 5, steps)
        theta = found.theta
        if found.converged:
            break
    return found


def converge(
    objective: Objective, theta: Array, penalty: Array, guess: Array, tol: float
) -> Descent:
    """Gradient passes, steered by a `guess` of the Hessian; exact ones if the guess is too poor."""
    found = lbfgs(objective, theta, penalty, Preconditioner.of(guess), tol, max_steps=_STEPS)
    if found.converged:
        return found
    solution = newton(objective, found.theta[None], penalty, tol)
    value, gradient = objective.penalized(solution.theta, penalty[None], 1)
    return Descent(solution.theta[0], value[0], gradient[0], bool(solution.converged[0]))
