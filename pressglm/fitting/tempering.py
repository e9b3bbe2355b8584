"""Tuning on clustered rows, which hold less evidence than their number says."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pressglm import limits
from pressglm.arrays import Array
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.search import finish, fit_states

_SMOOTH = 0.3  # A prior scale. A sharper fit would absorb the luck that is to be measured.


def design_effects(problem: Problem) -> Array:
    """For each term, how many rows are worth one independent row. It is at least 1."""
    mixture, columns = problem.mixture(problem.family.fewest_states), problem.columns
    affordable = mixture.n_params <= limits.HESSIAN_PARAMETERS and columns.is_slope.any()
    if not (problem.sampling.n_clusters and affordable):
        return np.ones(1)
    fit = fit_states(problem.merged(), mixture.n_states, _SMOOTH)
    slopes = np.flatnonzero(columns.is_slope)
    place, term = mixture.positions(slopes), columns.term[slopes]
    together, apart = (
        np.bincount(np.resize(term, len(place)), variance[place])[np.unique(term)]
        for variance in problem.sampling.inflation(partial(mixture.scores, fit.theta))
    )
    return np.maximum(together / (apart + 1e-300), 1)


def tempered(problem: Problem, effect: float) -> Problem:
    """The problem with `effect` rows counted as one."""
    if effect == 1:
        return problem.merged()
    return problem.reweighted(problem.rows.in_memory("cluster=").weight / effect).merged()


def fit_tempered(
    problem: Problem, n_states: int, scale: float | None, effects: Array | None
) -> Fit:
    """`fit_states`, with the prior tuned under the design effect that all terms share.

    A loose prior would otherwise let sharp states follow the luck of single clusters. `effects`
    are the `design_effects`, if they are known already.
    """
    effect = 1.0
    if not scale and n_states > 1:
        effect = float((design_effects(problem) if effects is None else effects).min())
    fit = fit_states(tempered(problem, effect), n_states, scale)
    if effect == 1:
        return fit
    precision = np.where(problem.columns.is_slope, effect, 1) * fit.precision
    return finish(problem.merged(), replace(fit, precision=precision))
