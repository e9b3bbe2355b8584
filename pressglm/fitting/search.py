"""Fits under a Gaussian prior on B: with a chosen scale, a given one, or no prior at all."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.evidence import (
    EXACT,
    ROUGH,
    ScalePath,
    adapt_terms,
    climb,
    log_evidence,
    log_hyperprior,
)
from pressglm.fitting.newton import Solution, newton
from pressglm.fitting.problem import Columns, Fit, Problem, Search
from pressglm.fitting.starts import cold_starts, split_starts
from pressglm.model.objective import Objective

_COLD_STARTS, _LATER_STARTS, _ROUNDS = 4, 4, 3
_TIGHT = 0.25
_NEAR, _HOPELESS = 0.1, 10.0  # In log evidence.
_SAME_OPTIMUM = 0.02
_FLAT = 1e-7


def fit_chosen_scale(problem: Problem, n_states: int) -> Fit:
    """The default fit. Of several optima, it takes the one with the most evidence.

    The path up from a tight prior holds the plainest fit. Cold starts at scale 1 look for others,
    and at the best scale, new starts challenge the leader.
    """
    objective, columns = problem.objective(n_states), problem.columns
    mixture = objective.mixture
    if not mixture.membership.size or not columns.is_slope.any():
        return fit_given_scale(problem, n_states, 1.0)
    starts = _cold(problem, objective)
    path, search = climb(objective, columns, starts[0], _TIGHT), Search()
    if len(starts) > 1:
        found = _ranked(objective, columns, starts[1:], 1.0, by_evidence=True)
        levels, known = log_hyperprior(1.0) - found.value, path.curve.get(1.0, -np.inf)
        search = Search(len(starts), 1 + int((np.abs(levels - known) < _NEAR).sum()))
        if levels.max() > max(known + _NEAR, path.height - _HOPELESS):
            other = climb(objective, columns, found.best, 1.0)
            if other.height > path.height + _NEAR:
                path, search = other, replace(_search(found), starts=len(starts))
    for batch in range(1, _ROUNDS + 1):
        found, search, held = _challenge(
            problem, objective, path.theta, path.scale, search, batch, True
        )
        if held:
            break
        path = climb(objective, columns, found.best, path.scale)
    return settle(objective, columns, found.theta[0] if held else path.theta, path, search)


def settle(
    objective: Objective, columns: Columns, theta: Array, path: ScalePath, search: Search
) -> Fit:
    """From near the optimum at the best common scale, to the fit with a scale for each term."""
    penalty = objective.mixture.spread(columns.precision(path.scale))
    solution = newton(objective, theta[None], penalty, EXACT)
    evidence = float(log_evidence(objective, solution, penalty)[0] + log_hyperprior(path.scale))
    solution, precision = adapt_terms(objective, columns, solution, path.scale)
    points = sorted((path.curve | {path.scale: evidence}).items())
    curve: dict[str, list[float]] = {
        "J": [objective.mixture.n_states] * len(points),
        "prior_scale": [scale for scale, _ in points],
        "log_evidence": [value for _, value in points],
        "chosen": [scale == path.scale for scale, _ in points],
    }
    search = replace(search, path=curve, evidence=evidence)
    return finish(objective, solution.theta[0], precision, path.scale, search)


def fit_given_scale(problem: Problem, n_states: int, scale: float) -> Fit:
    """Every scaled coefficient has prior sd `scale`."""
    objective, precision = problem.objective(n_states), problem.columns.precision(scale)
    # Cold starts at a tight or loose prior miss optima that the way from scale 1 leads to.
    found = _ranked(objective, problem.columns, _cold(problem, objective), 1.0)
    search = _search(found)
    for batch in range(1, _ROUNDS + 1):
        found, search, settled = _challenge(problem, objective, found.best, scale, search, batch)
        if settled:
            break
    evidence = log_evidence(objective, found, objective.mixture.spread(precision))
    search = replace(search, evidence=float(evidence[found.value.argmin()]))
    return finish(objective, found.best, precision, scale, search)


def fit_unpenalized(problem: Problem, n_states: int) -> Fit:
    """The plain MLE of eq. 21. It has not converged if it runs off to infinity or is not unique."""
    objective, none = problem.objective(n_states), np.zeros(problem.rows.n_columns)
    near = _ranked(objective, problem.columns, _cold(problem, objective), 1.0)
    found = newton(objective, near.theta, objective.mixture.spread(none), 1e-4, max_steps=200)
    fit = finish(objective, found.best, none, None, _search(found))
    return checked_for_flatness(objective, fit)


def distinct_optima(problem: Problem, fit: Fit) -> list[Array]:
    """A fit's theta, then the other optima near enough in evidence to matter, best first."""
    objective, scale = problem.objective(fit.mixture.n_states), fit.scale or 1.0
    starts = np.vstack([fit.theta, cold_starts(problem, objective.mixture, 4 * _COLD_STARTS)])
    found = _ranked(objective, problem.columns, starts, scale, by_evidence=True)
    levels, first = np.unique(found.value, return_index=True)
    rivals = first[(levels < found.value[0] + _HOPELESS) & (first > 0)]
    return [fit.theta, *found.theta[rivals]]


def checked_for_flatness(objective: Objective, fit: Fit) -> Fit:
    """Where the likelihood has no curvature left, it is still rising towards infinity, or level."""
    hessian = objective.loss(objective.free(fit.theta)[None], 2)[2][0]
    flat = np.linalg.eigvalsh(hessian).min(initial=np.inf) < _FLAT * max(
        1, 1e-3 * objective.rows.nobs
    )
    return replace(fit, converged=fit.converged and not flat)


def finish(
    objective: Objective, theta: Array, precision: Array, scale: float | None, search: Search
) -> Fit:
    """Converge from near an optimum."""
    mixture = objective.mixture
    solution = newton(objective, theta[None], mixture.spread(precision), 1e-11, max_steps=300)
    loss = float(objective.loss(solution.theta, 0)[0][0])
    theta, converged = objective.full(solution.theta[0]), bool(solution.converged[0])
    return Fit(objective.full_mixture, theta, precision, scale, loss, converged, search)


def _cold(problem: Problem, objective: Objective) -> Array:
    return cold_starts(problem, objective.mixture, 1 if objective.is_convex else _COLD_STARTS)


def _ranked(
    objective: Objective, columns: Columns, starts: Array, scale: float, by_evidence: bool = False
) -> Solution:
    """The optima from some starts. `by_evidence` makes their value minus the log evidence."""
    penalty = objective.mixture.spread(columns.precision(scale))
    found = newton(objective, starts, penalty, ROUGH / 10)
    if not by_evidence:
        return found
    # One evidence for each distinct optimum, so that rounding can't tell equal ones apart.
    first = (np.abs(found.value[:, None] - found.value) < _SAME_OPTIMUM).argmax(axis=1)
    distinct, member = np.unique(first, return_inverse=True)
    each = Solution(found.theta[distinct], found.value[distinct], found.converged[distinct])
    return replace(found, value=-log_evidence(objective, each, penalty)[member])


def _challenge(
    problem: Problem,
    objective: Objective,
    lead: Array,
    scale: float,
    search: Search,
    batch: int,
    by_evidence: bool = False,
) -> tuple[Solution, Search, bool]:
    """Optima from `lead` and from new starts, the tally so far, and whether `lead` held."""
    mixture, starts = objective.mixture, lead[None]
    if mixture.n_states > 2 and objective.full_mixture.family.n_params:
        starts = np.vstack([lead, split_starts(problem, mixture, lead, _LATER_STARTS, batch)])
    elif not objective.is_convex:
        starts = np.vstack([lead, cold_starts(problem, mixture, _LATER_STARTS // 2, batch)])
    found = _ranked(objective, problem.columns, starts, scale, by_evidence)
    new, held = _search(found), found.value[0] < found.value.min() + _SAME_OPTIMUM
    agreeing = new.agreeing + (search.agreeing - 1) * held
    return found, Search(search.starts + new.starts - 1, int(agreeing), new.rival), bool(held)


def _search(found: Solution) -> Search:
    gaps = found.value - found.value.min()
    others = gaps[gaps >= _SAME_OPTIMUM]
    return Search(len(gaps), len(gaps) - len(others), float(others.min()) if len(others) else None)
