"""Fits under a Gaussian prior on B: with a chosen scale, a given one, or no prior at all."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.evidence import EXACT, ROUGH, adapt_terms, climb
from pressglm.fitting.newton import Solution, newton
from pressglm.fitting.problem import Fit, Problem, Search
from pressglm.fitting.starts import starting_points
from pressglm.model.objective import Objective

_STARTS = 5
_SAME_OPTIMUM = 0.02
_FLAT = 1e-7


def fit_chosen_scale(problem: Problem, n_states: int) -> Fit:
    """The default fit. Starts at scale 1 find a basin, and fresh ones check it at the best scale."""
    objective, columns = problem.objective(n_states), problem.columns
    if not objective.mixture.n_coef or columns.group.max() < 0:
        return fit_given_scale(problem, n_states, 1.0)
    theta, scale = _from_starts(problem, objective, 1.0).best, 1.0
    for batch in (1, 2):
        path = climb(objective, columns, theta, scale)
        scale = path.scale
        found = _from_starts(problem, objective, scale, batch, path.theta)
        theta = found.best
        if found.value[0] < found.value.min() + _SAME_OPTIMUM:
            break
    solution = newton(
        objective, theta[None], objective.mixture.spread(columns.precision(scale)), EXACT
    )
    solution, precision = adapt_terms(objective, columns, solution, scale)
    curve = {"prior_scale": list(path.curve), "log_evidence": list(path.curve.values())}
    return finish(objective, solution.theta[0], precision, scale, _search(found, curve))


def fit_given_scale(problem: Problem, n_states: int, scale: float) -> Fit:
    """Every scaled coefficient has prior sd `scale`."""
    objective, precision = problem.objective(n_states), problem.columns.precision(scale)
    # A tight or loose prior has optima that cold starts miss, so one start comes from scale 1.
    found = _from_starts(problem, objective, scale, 1, _from_starts(problem, objective, 1.0).best)
    return finish(objective, found.best, precision, scale, _search(found, {}))


def fit_unpenalized(problem: Problem, n_states: int) -> Fit:
    """The plain MLE of eq. 21. It has not converged if it runs off to infinity or is not unique."""
    objective, none = problem.objective(n_states), np.zeros(problem.rows.n_columns)
    near = _from_starts(problem, objective, 1.0)
    found = newton(objective, near.theta, objective.mixture.spread(none), 1e-4, max_steps=200)
    fit = finish(objective, found.best, none, None, _search(found, {}))
    lowest = np.linalg.eigvalsh(objective.loss(fit.theta[None], 2)[2][0]).min(initial=np.inf)
    return (
        fit if lowest > _FLAT * max(1, 1e-3 * problem.rows.nobs) else replace(fit, converged=False)
    )


def finish(
    objective: Objective, theta: Array, precision: Array, scale: float | None, search: Search
) -> Fit:
    """Converge from near an optimum, and put the states in order."""
    mixture = objective.mixture
    solution = newton(objective, theta[None], mixture.spread(precision), 1e-11, max_steps=300)
    loss = float(objective.loss(solution.theta, 0)[0][0])
    fit = Fit(
        mixture, solution.theta[0], precision, scale, loss, bool(solution.converged[0]), search
    )
    return fit.permuted(mixture.family.order(fit.phi))


def _from_starts(
    problem: Problem, objective: Objective, scale: float, batch: int = 0, lead: Array | None = None
) -> Solution:
    """Optima from fresh starts, after that from `lead` if there is one."""
    starts = starting_points(problem, objective.mixture, _STARTS, batch)
    if lead is not None:
        starts[0] = lead
    penalty = objective.mixture.spread(problem.columns.precision(scale))
    return newton(objective, starts, penalty, ROUGH / 10)


def _search(found: Solution, path: dict[str, list[float]]) -> Search:
    gaps = found.value - found.value.min()
    others = gaps[gaps >= _SAME_OPTIMUM]
    rival = float(others.min()) if len(others) else None
    return Search(len(gaps), len(gaps) - len(others), rival, path)
