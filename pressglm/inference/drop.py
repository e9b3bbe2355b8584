"""The calibrated test of a term: a score test at the fit without it.

The Wald test looks at a coefficient that the prior has shrunk, in states that the term itself
helped to form. Here the model is refitted without the term, its score u is freed of all other
parameters, and u' (C + prior)^-1 u is referred to its weighted chi-square law, C being the
covariance of u. The prior's place in the statistic favours the directions that the data can see.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np
from scipy import special

from pressglm.arrays import Array, cuts, inverse
from pressglm.fitting.problem import Fit
from pressglm.fitting.solver import has_cheap_hessian
from pressglm.inference.covariance import Covariance
from pressglm.inference.flipping import flip_test
from pressglm.inference.nulls import Nulls, Score
from pressglm.inference.quadratic import upper_tail
from pressglm.inference.rare import Influence, tempered
from pressglm.inference.uncertainty import degrees, joint_tail
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows

Meat: TypeAlias = Callable[[Array], Array]

_METRIC_SCALE = 0.5  # Weak directions, where noise shapes the states, count for less.
_METRIC_BEND_SD = 0.1
_BACKUP_SHARE = 0.01
_MOST_DEVIANCE_DF = 10
SETTLED = 1e-12  # No refit would change what a reader concludes, so a costly one is skipped.
_MOST_SOLVED = 100  # The coefficients of a term whose covariance is worth conjugate gradients.
_BATCH_CELLS = 4_000_000


def score_tests(
    nulls: Nulls, terms: Sequence[Array], meat: Meat | None, covariance: Covariance, restored: bool
) -> Array:
    """Rows of (statistic, df, p-value) for sets of fitted columns.

    The p-value is the smaller of the score test's and `_backup`'s, and the statistic is the
    chi-square with that tail. The score test's df is fractional: that of the nearest plain
    chi-square. `covariance` is the fit's, and `meat` gives a robust covariance of the scores. If
    that is `restored` for leverage, it comes from residuals, and the test takes the F law.
    """
    fit, objective, mixture = nulls.fit, nulls.objective, nulls.fit.mixture
    table = np.full((len(terms), 3), np.nan)
    if not mixture.has_slopes:
        return table
    places = [mixture.positions(term) for term in terms]
    # A term's own scale has seen its effect, so the test uses the common one.
    common = fit.precision
    if fit.scale is not None:
        common = nulls.problem.columns.precision(_METRIC_SCALE * fit.scale)
    metric = mixture.spread(common) + mixture.linear_penalty
    metric[mixture.bend_penalty > 0] = _METRIC_BEND_SD**-2
    # Spare states and a sandwich's residuals both fit some noise, which understates the variance.
    overfit = covariance.edf / objective.rows.nobs if fit.precision.any() and not restored else 0.0
    if meat is None:
        overfit = max(overfit - mixture.linear_df / objective.rows.nobs, 0)
        overfit *= max(0, 1 - mixture.family.fewest_states / mixture.n_states)
    free_states = mixture.family.n_params > 0 and mixture.n_states > 1
    deflation = np.sqrt(max(1 - overfit, 0.0))
    backups = np.array([_wald(fit, covariance, place) for place in places]).reshape(-1, 3)
    influence = Influence(objective.rows, nulls.problem.gauge(fit), terms)
    settled = (backups[:, 2] < SETTLED) & (not has_cheap_hessian(objective))
    huge = np.array(
        [nulls.information is None and len(place) > _MOST_SOLVED for place in places], bool
    )
    for i in np.flatnonzero(huge).tolist():
        null = nulls.refits([terms[i]]).theta[0]
        table[i] = flip_test(mixture, null, objective.rows, terms[i], common[terms[i]])
    pending, at_fit = np.flatnonzero(~(settled | huge)), cache(lambda: meat and meat(fit.theta))
    step = max(1, _BATCH_CELLS // (mixture.n_params**2 + min(objective.rows.n_rows, 16_384) * 20))
    for batch in (pending[cut] for cut in cuts(len(pending), step)):
        for i, score in zip(batch, nulls.scores([terms[i] for i in batch]), strict=True):
            if score is not None:
                score = replace(score, u=deflation * score.u)
                robust = at_fit() if score.is_near else meat and meat(score.theta)
                prior = metric[places[i]]
                table[i] = _test(score, prior, mixture, partial(influence.few, i), robust)
                if not free_states:
                    backups[i] = np.nan
                elif meat is None:
                    backups[i] = _backup(2 * deflation**2 * score.gain, len(places[i]))
                if table[i, 1] > 0 and (meat is None or restored):
                    df = _term_df(covariance, places[i]) * table[i, 1] if restored else None
                    table[i] = _small_sample(table[i], score, nulls, covariance.df, df)
    if free_states:
        table[:, 2] = np.minimum(table[:, 2] / (1 - _BACKUP_SHARE), 1)
    table = np.where((backups[:, 2] < np.fmin(table[:, 2], 1))[:, None], backups, table)
    table[[np.isnan(_term_df(covariance, place)) for place in places]] = np.nan
    statistic, df, pvalue = table.T
    table[:, 0] = np.where((pvalue > 1e-300) & (df > 0), special.chdtri(df, pvalue), statistic)
    return table


def _small_sample(
    test: Array, score: Score, nulls: Nulls, df: float, cluster_df: float | None
) -> tuple[float, float, float]:
    """A score `test` under the law that few clusters, or a spread on `df`, call for.

    A GLM gets the test of its deviance. Other fits refit their spreads, and the statistic over N
    then has about a beta law, which they take where it is the more cautious.
    """
    statistic, count, pvalue = test
    mixture, size = nulls.fit.mixture, nulls.objective.rows.nobs
    plain, part = special.chdtri(count, max(pvalue, 1e-300)), mixture.family.linear
    if cluster_df is not None:
        return statistic, count, joint_tail(plain, count, cluster_df)
    if not part or part.is_ridge:
        return statistic, count, pvalue
    # The deviance of many small counts is far from a chi-square.
    counts = nulls.fit.is_penalized and count <= _MOST_DEVIANCE_DF
    if mixture.is_glm and (mixture.family.has_scale or counts):
        # Under the tuned penalty of a smooth, the deviance has no known law.
        statistic = plain if part.bends else max(2 * score.gain, 0) * min(df / size, 1)
        return statistic, count, joint_tail(statistic, count, df)
    if df < np.inf:
        pvalue = max(special.betaincc(count / 2, df / 2, min(plain / size, 1)), pvalue)
    return statistic, count, pvalue


def _backup(statistic: float, df: int) -> tuple[float, float, float]:
    """A strong term can bring a state into being, which the score test then has no way to see.

    So the likelihood ratio gets a small share of the significance level, as in a weighted
    Bonferroni test. The Wald statistic stands in for it under a sandwich, or without a refit.
    """
    return statistic, df, special.chdtrc(df, max(statistic, 0)) / _BACKUP_SHARE


def _wald(fit: Fit, covariance: Covariance, place: Array) -> tuple[float, float, float]:
    """Under a sandwich with few degrees of freedom, it has Hotelling's law."""
    matrix, count, df = covariance.matrix, len(place), _term_df(covariance, place)
    precision = None if matrix is None else inverse(matrix[place[:, None], place])
    if precision is None or not fit.mixture.family.n_params or not df >= count:
        return np.nan, np.nan, np.nan
    statistic = fit.theta[place] @ precision @ fit.theta[place]
    tail = joint_tail(statistic * (1 - (count - 1) / df), count, df - count + 1)
    return statistic, count, tail / _BACKUP_SHARE


def _term_df(covariance: Covariance, place: Array) -> float:
    each = covariance.param_df
    return float(degrees(np.ones(len(place)), np.inf, None if each is None else each[place]))


def _test(
    score: Score, prior: Array, mixture: Mixture, few: Callable[[], Rows | None], meat: Array | None
) -> tuple[float, float, float]:
    metric = inverse(score.covariance + np.diag(prior))
    if metric is None:
        return np.nan, np.nan, np.nan
    root = np.linalg.cholesky(metric).T
    # With K classes, the K - 1 strongest directions are logistic regression's, and count alike.
    strength, turn = np.linalg.eigh(root @ score.covariance @ root.T)
    level = strength[-min(len(strength), max(mixture.family.fewest_states - 1, 1))]
    if level > 1e-9 * strength[-1]:
        # All but alike: equal weights would leave their axes, which `tempered` uses, to chance.
        root = (level / np.maximum(strength, level))[:, None] ** 0.49 * (turn.T @ root)
    covariance = score.covariance
    if meat is not None:
        covariance = score.projection @ meat @ score.projection.T
    weights, axes = np.linalg.eigh(root @ covariance @ root.T)
    seen = weights > 1e-14 + 1e-12 * weights[-1]
    if not seen.any():
        return 0.0, 0.0, 1.0
    weights, axes = weights[seen], axes[:, seen].T @ root
    parts = axes @ score.u
    total, squares = weights.sum(), weights @ weights
    skewed = meat is None and prior.any() and not (mixture.is_glm and mixture.family.has_scale)
    if skewed and parts @ parts > total / 2 and (rows := few()):
        unit = axes / np.sqrt(weights)[:, None]
        z = tempered(mixture, score.theta, rows, unit @ score.projection, unit @ score.u)
        parts = z * np.sqrt(weights)
    statistic = float(parts @ parts)
    return statistic * total / squares, total**2 / squares, upper_tail(statistic, weights)
