"""The distinct modes of the penalized likelihood, for the chains to start from.

Random coefficients would tie the starts to the order and coding of the columns. The directions here
are random functions of the rows instead, and turn with the design.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.curvature import Dense
from pressglm.fitting.newton import newton
from pressglm.fitting.problem import Fit, Problem
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, Sums

_STARTS = 16
_SAME, _HOPELESS = 0.02, 10.0  # In the objective, and in log evidence.


def distinct_optima(problem: Problem, fit: Fit) -> list[Array]:
    """A fit's theta, then the other optima near enough in evidence to matter, best first."""
    objective = problem.objective(fit.mixture.n_states)
    starts = np.vstack([fit.theta, _random_starts(problem, fit.mixture)])
    found = newton(objective, starts, fit.penalty, 1e-3)
    distinct = np.unique((np.abs(found.value[:, None] - found.value) < _SAME).argmax(axis=1))
    thetas, values = found.theta[distinct], found.value[distinct]
    curvatures = (Dense.at(objective, theta, fit.precision, problem.rows) for theta in thetas)
    levels = np.array([c.log_evidence(value) for c, value in zip(curvatures, values, strict=True)])
    rivals = [i for i in np.argsort(-levels) if i and levels[i] > levels[0] - _HOPELESS]
    return [fit.theta, *thetas[rivals]]


def _random_starts(problem: Problem, mixture: Mixture) -> Array:
    rng, states = np.random.default_rng(problem.seed), mixture.n_states
    coef = _directions(problem, _STARTS * states, rng).reshape(_STARTS, states, -1)
    # Every other start is bolder, and has states of unequal size.
    sizes = problem.columns.is_intercept * rng.normal(size=(_STARTS // 2, states, 1))
    coef[1::2] = 2 * coef[1::2] + sizes
    phi = mixture.family.start(states)
    return mixture.pack(coef, phi + rng.normal(0, 0.5, (_STARTS, *phi.shape)))


def _directions(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Random slopes (count, p) whose logits have unit size."""
    rows = problem.rows
    (coef,) = rows.total(partial(_noise, rng.uniform(3, 30, (count, 2))))
    # In a balanced design all rows look alike, and the noise can cancel.
    coef += 1e-9 * rows.nobs * rng.normal(size=coef.shape)
    coef[:, problem.columns.is_intercept] = 0
    (squares,) = rows.total(lambda block: (block.x.project(coef) ** 2 @ block.weight,))
    scaled: Array = coef / np.sqrt(np.where(squares > 0, squares / rows.nobs, 1))[:, None]
    return scaled


def _noise(waves: Array, block: Rows) -> Sums:
    """Random frequencies turn a row's length, which no recoding changes, into noise."""
    length = np.sqrt(np.abs(block.x.row_squares()))
    return (block.x.gather(np.sin(waves[:, :1] * length + waves[:, 1:]) * block.weight),)
