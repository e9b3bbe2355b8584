"""The covariance of theta, and the wider one that intervals also draw on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh

from pressglm.arrays import Array, contrasts, diagonal, inverse
from pressglm.fitting.problem import Columns, Fit, Problem
from pressglm.fitting.sampling import Sampling
from pressglm.model.family import Family
from pressglm.model.information import information as expected_information
from pressglm.model.kernel import KernelObjective
from pressglm.model.objective import Objective

_WIDE_SD, _WIDE_FACTOR = 1.0, 2.0
_WIDE_BEND_SD, _WIDE_LINEAR_BEND_SD = 0.15, 0.04
_WIDE_STATES = 0.001
_HELD_AT_ZERO = 1e7  # Per observation.


@dataclass(frozen=True, eq=False)
class Covariance:
    """`matrix` is the inverse penalized Hessian, or a sandwich around it.

    Shrinkage biases a large coefficient towards zero, which that matrix does not show. One scoring
    step towards the fit under a wide prior moves theta by `wide_shift`, with covariance
    `wide_matrix`. The lasso and the kernel estimator have neither, and so no intervals.

    Where there is no valid covariance, `failure` says why. After the lasso, the matrix covers only
    the `selected` entries of theta, and holds given that selection. Tests and intervals use
    Student's t on `df` degrees of freedom, or under a sandwich on fewer: see `degrees`.
    """

    edf: float
    matrix: Any = None
    wide_matrix: Any = None
    wide_shift: Array | None = None
    failure: str | None = None
    selected: Array | None = None
    df: float = np.inf
    param_df: Array | None = None

    def covered(self, jacobian: Any) -> Any:
        """The columns of a Jacobian that the matrix covers."""
        return jacobian if self.selected is None else jacobian[:, self.selected]


def covariance_times(rows: Any, matrix: Any) -> Array:
    """`rows @ matrix`, where a large model's matrix is an object that solves for the product."""
    return rows @ matrix if isinstance(matrix, np.ndarray) else matrix.solve(rows)


def widened(precision: Array, columns: Columns) -> Array:
    """The wide prior's precision for each column: twice the sd, and for a slope at least 1."""
    wide = np.minimum(
        precision / _WIDE_FACTOR**2, np.where(columns.is_bend, _WIDE_BEND_SD, _WIDE_SD) ** -2.0
    )
    return np.where(columns.is_intercept, precision, wide)


def residual_df(family: Family, size: float, edf: float) -> tuple[float, float]:
    """What is left to estimate a spread from, and how far the likelihood understates a variance.

    For one Gaussian state, these give the errors and the t tests of least squares.
    """
    if not (family.linear and family.has_scale):
        return np.inf, 1.0
    df = max(size - edf + 1, 1.0)
    return df, 1.0 if family.linear.absorbed else size / df


def covariance(problem: Problem, fit: Fit, information: Array) -> Covariance:
    """The covariance at an optimum, where the free parameters have this expected `information`."""
    merged, sampling = problem.merged(), problem.sampling
    objective = merged.objective(fit.mixture.n_states)
    theta = objective.free(fit.theta)
    prior, wide_prior = _priors(objective, fit, problem.columns)
    smoother = inverse(information + prior) if fit.converged or prior.any() else None
    if smoother is None:
        rank = np.linalg.matrix_rank(information, tol=1e-7, hermitian=True)
        return Covariance(float(rank), failure=_why(fit))
    edf = float((smoother * information).sum())
    bread: Array | None = smoother
    # A sample's observed Hessian would be mostly noise in the directions where it matters.
    if merged.gauge(fit) is merged.rows:
        bread = _cautious_inverse(_observed(objective, theta) + prior, information + prior)
    if bread is None or not fit.converged:
        return Covariance(edf, failure=_why(fit))
    if isinstance(objective, KernelObjective):
        return _through_kernel(objective, theta, bread, prior, sampling, edf)
    if (wide_bread := inverse(information + wide_prior) if fit.is_penalized else bread) is None:
        return Covariance(edf, failure=_why(fit))
    slopes = theta * (np.arange(len(theta)) < objective.mixture.states.start)
    shift = wide_bread @ ((prior - wide_prior) @ slopes)
    df, factor = residual_df(problem.family, sampling.size, edf)
    if not sampling.uses_sandwich:
        return Covariance(edf, factor * bread, factor * wide_bread, shift, df=df)
    # The prior stays in the meat. Without it, a dummy with no events gets an error near zero.
    mixture, param_df = fit.mixture, None
    if fit.is_penalized and sampling.is_few(len(theta)):
        each = partial(expected_information, mixture, theta[None])
        meat = sampling.restored_meat(partial(mixture.scores, theta), each, prior)
    else:
        meat = sampling.meat(partial(mixture.scores, theta), edf)
    df = np.inf if sampling.study.sampled else df
    if not fit.is_penalized:
        df = min(df, sampling.plain_df(edf - mixture.family.has_scale))
    elif sampling.column_df is not None:
        param_df = mixture.laid_out(sampling.column_df)
    robust, wide = bread @ (meat + prior) @ bread, wide_bread @ (meat + wide_prior) @ wide_bread
    return Covariance(edf, robust, wide, shift, df=df, param_df=param_df)


def _priors(objective: Objective, fit: Fit, columns: Columns) -> tuple[Array, Array]:
    """The Hessians of the fit's penalty and of the wide prior."""
    mixture, elastic, nobs = objective.mixture, fit.elastic, objective.rows.nobs
    theta, slopes = objective.free(fit.theta)[None], columns.is_slope
    prior = objective.prior_information(theta, mixture.spread(fit.precision)[None])[0]
    wide, precision = prior.copy(), fit.precision
    # A probability that is pressed against 0 would otherwise seem known, and B's trade-off with
    # it lost.
    if not mixture.family.linear:
        wide[mixture.states.at, mixture.states.at] *= _WIDE_STATES
    if elastic is not None:
        ridge = np.outer(2 * nobs * elastic.l2 * elastic.sizes, slopes / columns.unit**2)
        each = ridge + _HELD_AT_ZERO * nobs * (elastic.zeros & slopes & fit.is_lasso)
        basis = contrasts(mixture.n_states)
        index = mixture.positions(np.arange(mixture.n_columns)).reshape(-1, mixture.n_columns)
        prior[index[:, None], index] += np.einsum("ja,jb,jk->abk", basis, basis, each)
        precision = precision + ridge.mean(axis=0)
    diagonal(wide)[:] += mixture.spread(widened(precision, columns) - fit.precision)
    bends = mixture.bend_penalty
    diagonal(wide)[:] += np.minimum(bends / _WIDE_FACTOR**2, _WIDE_LINEAR_BEND_SD**-2) - bends
    return prior, prior if fit.is_lasso else wide


def _observed(objective: Objective, theta: Array) -> Array:
    """The loss's Hessian, with what the states' prior adds beyond its expected curvature."""
    mixture, hessian = objective.mixture, objective.loss(theta[None], 2)[2]
    family, phi = mixture.family, mixture.phi(theta[None])
    mixture.add_to_states(hessian, family.prior(phi)[2] - family.prior_information(phi))
    return hessian[0]


def _cautious_inverse(observed: Array, expected: Array) -> Array | None:
    """The inverse of whichever Hessian is flatter, direction by direction.

    The search favours optima where noise has sharpened the observed one, most of all in a state
    that the data don't need. In logistic regression the two are equal.
    """
    if not observed.size:
        return observed
    ratios, axes = eigh(observed, expected, check_finite=False)
    return (axes / np.minimum(ratios, 1)) @ axes.T if ratios[0] > 1e-10 else None


def _through_kernel(
    objective: KernelObjective,
    theta: Array,
    bread: Array,
    prior: Array,
    sampling: Sampling,
    edf: float,
) -> Covariance:
    """Eq. 16 makes phi depend on y directly, not only through B. Each row's influence has both."""
    tied, hessian = objective.solved(theta)
    tangent, k = objective.tangent(tied), len(theta)
    own = np.eye(len(tangent))[:, k:]
    edf += len(own.T) / max(objective.mixture.n_states, 1)  # The overall rates are estimated too.
    meat = sampling.meat(partial(objective.row_influence, tied), edf)
    through = tangent @ bread
    influence = np.hstack([through @ tangent.T, own - through @ tangent.T @ hessian @ own])
    return Covariance(edf, influence @ meat @ influence.T + through @ prior @ through.T)


def _why(fit: Fit) -> str:
    if not fit.is_penalized:
        return (
            "the plain MLE does not exist or is not unique here, so the Hessian is singular. A "
            "coefficient may be infinite, or a state probability 0 or 1. Use the default penalty."
        )
    if not fit.converged:
        return "the fit did not converge. Try a smaller J or a stronger penalty."
    return "the Hessian is not positive definite at this fit. Try a smaller J."
