"""The covariance of theta, and the wider one that intervals also draw on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from pressglm.arrays import Array, diagonal, inverse
from pressglm.fitting.problem import Columns, Fit
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective
from pressglm.model.rows import Block, Rows, Sums
from pressglm.parallel import one_blas_thread

WIDE_SD = 1.0
WIDE_FACTOR = 2.0


@dataclass(frozen=True, eq=False)
class Covariance:
    """`matrix` is the inverse penalized Hessian, or a sandwich around it.

    Shrinkage biases a large coefficient towards zero, which that matrix does not show. One scoring
    step towards the fit under a wide prior moves theta by `wide_shift`, with covariance
    `wide_matrix`. Where there is no valid covariance, the matrices hold NaN and `failure` says why.
    """

    matrix: Array
    wide_matrix: Array
    wide_shift: Array
    edf: float
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Sandwich:
    """How to estimate the scores' covariance from `rows`: row by row, or within `clusters`."""

    rows: Rows
    clusters: Array | None

    def meat(self, mixture: Mixture, theta: Array) -> Array:
        """The sum of the outer products of the rows' or clusters' scores."""
        if self.clusters is not None:
            totals = self.cluster_scores(mixture, theta)
            meat: Array = totals.T @ totals
            return meat

        def outer(block: Block) -> Sums:
            scores = mixture.row_scores(theta, block)
            return ((scores * block.weight) @ scores.T,)

        return self.rows.total(outer)[0]

    def cluster_scores(self, mixture: Mixture, theta: Array) -> Array:
        """(clusters, n_params)."""
        assert self.clusters is not None
        totals = np.zeros((self.clusters.max() + 1, mixture.n_params))
        start = 0
        for block in self.rows.blocks:
            n = len(block.y)
            present, row = np.unique(self.clusters[start : start + n], return_inverse=True)
            member = sparse.csr_array((block.weight, (row, np.arange(n))))
            totals[present] += member @ mixture.row_scores(theta, block).T
            start += n
        return totals

    def correction(self, edf: float) -> float:
        """The small-sample factor of Stata and statsmodels for clusters; none (HC0) for rows."""
        if self.clusters is None:
            return 1.0
        groups, n = int(self.clusters.max()) + 1, self.rows.nobs
        return groups / (groups - 1) * (n - 1) / max(n - edf, 1)


@one_blas_thread()
def covariance(
    objective: Objective, fit: Fit, columns: Columns, sandwich: Sandwich | None
) -> Covariance:
    """The covariance at an optimum."""
    theta, penalty = fit.theta[None], fit.penalty[None]
    information = objective.information(theta)[0]
    prior = objective.prior_hessian(theta, penalty)[0]
    smoother = inverse(information + prior) if fit.converged or prior.any() else None
    if smoother is None:
        edf = float(np.linalg.matrix_rank(information, tol=1e-7, hermitian=True))
    else:
        edf = float((smoother * information).sum())
    hessian = objective.penalized(theta, penalty, 2)[2][0]
    bread = _cautious_inverse(hessian, information + prior) if smoother is not None else None
    if bread is None or not fit.converged:
        return _failed(fit, edf)

    loosened = np.zeros_like(fit.precision)
    if fit.precision.any():
        wide = np.minimum(fit.precision / WIDE_FACTOR**2, WIDE_SD**-2)
        loosened = np.where(columns.group < 0, 0, fit.precision - wide)
    wide_prior = prior.copy()
    diagonal(wide_prior)[:] -= fit.mixture.spread(loosened)
    wide_bread = inverse(information + wide_prior) if loosened.any() else bread
    if wide_bread is None:
        return _failed(fit, edf)
    shift = wide_bread @ (fit.mixture.spread(loosened) * fit.theta)
    if sandwich is None:
        return Covariance(bread, wide_bread, shift, edf)
    # The prior stays in the meat. Without it, a dummy with no events gets an error near zero.
    meat = sandwich.meat(fit.mixture, fit.theta) * sandwich.correction(edf)
    robust = bread @ (meat + prior) @ bread
    return Covariance(robust, wide_bread @ (meat + wide_prior) @ wide_bread, shift, edf)


def _cautious_inverse(observed: Array, expected: Array) -> Array | None:
    """The inverse of whichever Hessian is flatter, direction by direction.

    The search favours optima where noise has sharpened the observed one, most of all in a state
    that the data don't need. In logistic regression the two are equal.
    """
    if not observed.size:
        return observed
    ratios, axes = eigh(observed, expected, check_finite=False)
    if ratios[0] <= 1e-10:
        return None
    matrix: Array = (axes / np.minimum(ratios, 1)) @ axes.T
    return matrix


def _failed(fit: Fit, edf: float) -> Covariance:
    if not fit.precision.any():
        why = (
            "the plain MLE does not exist or is not unique here, so the Hessian is singular. A "
            "coefficient may be infinite, or a state probability 0 or 1. Use the default penalty."
        )
    elif not fit.converged:
        why = "the fit did not converge. Try a smaller J or prior_scale."
    else:
        why = "the Hessian is not positive definite at this fit. Try a smaller J or another seed."
    blank = np.full((len(fit.theta),) * 2, np.nan)
    return Covariance(blank, blank, np.zeros(len(blank)), edf, why)
