"""The calibrated test of a term: a score test at the fit without it.

The Wald test looks at a coefficient that the prior has shrunk, in states that the term itself
helped to form. Here the model is refitted without the term, its score u is freed of all other
parameters, and u' (C + prior)^-1 u is referred to its weighted chi-square law, C being the
covariance of u. The prior's place in the statistic favours the directions that the data can see.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pressglm.arrays import Array, inverse
from pressglm.fitting.newton import newton
from pressglm.fitting.problem import Columns, Fit
from pressglm.inference.covariance import Sandwich
from pressglm.inference.quadratic import upper_tail
from pressglm.model.objective import Objective

_HELD_AT_ZERO = 1e14
_NUISANCE_PRIOR = 0.01
_BATCH_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Score:
    """A term's efficient score `u` = `projection` @ (the score of theta), at the null `theta`."""

    theta: Array
    projection: Array
    u: Array
    covariance: Array


def score_tests(
    objective: Objective,
    fit: Fit,
    columns: Columns,
    terms: Sequence[Array],
    sandwich: Sandwich | None,
) -> Array:
    """Rows of (statistic, df, p-value) for sets of fitted columns.

    The statistic is scaled to the chi-square with the same mean and variance, whose df is
    fractional.
    """
    mixture = objective.mixture
    table = np.full((len(terms), 3), np.nan)
    if not mixture.n_coef:
        return table
    # A term's own scale has seen its effect, so the test uses the common one.
    common = fit.penalty if fit.scale is None else mixture.spread(columns.precision(fit.scale))
    step = max(1, _BATCH_CELLS // (mixture.n_params**2 + len(objective.rows.blocks[0].y) * 20))
    for start in range(0, len(terms), step):
        places = [mixture.positions(term) for term in terms[start : start + step]]
        for i, score in enumerate(_scores(objective, fit, places)):
            if score is not None:
                table[start + i] = _test(score, common[places[i]], objective, sandwich)
    return table


def _scores(objective: Objective, fit: Fit, places: list[Array]) -> list[Score | None]:
    held = np.zeros((len(places), len(fit.theta)), dtype=bool)
    for row, place in zip(held, places, strict=True):
        row[place] = True
    penalty = np.where(held, _HELD_AT_ZERO, fit.penalty)
    null = newton(objective, np.where(held, 0, fit.theta), penalty, 1e-7, max_steps=200)
    gradients = objective.loss(null.theta, 1)[1]
    informations = objective.information(null.theta)
    priors = objective.prior_hessian(null.theta, fit.penalty[None])
    scores: list[Score | None] = []
    for i, own in enumerate(places):
        information, rest = informations[i], np.flatnonzero(~held[i])
        nuisance = inverse((information + _NUISANCE_PRIOR * priors[i])[rest[:, None], rest])
        if nuisance is None or not null.converged[i]:
            scores.append(None)
            continue
        projection = np.zeros((len(own), len(fit.theta)))
        projection[np.arange(len(own)), own] = 1
        projection[:, rest] = -information[own[:, None], rest] @ nuisance
        covariance = projection @ information @ projection.T
        scores.append(Score(null.theta[i], projection, -projection @ gradients[i], covariance))
    return scores


def _test(
    score: Score, prior: Array, objective: Objective, sandwich: Sandwich | None
) -> tuple[float, float, float]:
    metric = inverse(score.covariance + np.diag(prior))
    if metric is None:
        return np.nan, np.nan, np.nan
    root = np.linalg.cholesky(metric).T
    statistic = float(((root @ score.u) ** 2).sum())
    covariance = score.covariance
    if sandwich is not None:
        meat = sandwich.meat(objective.mixture, score.theta)
        covariance = score.projection @ meat @ score.projection.T
    weights = np.maximum(np.linalg.eigvalsh(root @ covariance @ root.T), 0)
    if not weights.max() > 1e-14:
        return 0.0, 0.0, 1.0
    total, squares = weights.sum(), weights @ weights
    return statistic * total / squares, total**2 / squares, upper_tail(statistic, weights)
