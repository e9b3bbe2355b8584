"""Standard errors, p-values and intervals for any smooth function of the parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse, special

from pressglm.arrays import Array, cuts
from pressglm.fitting.options import check_alpha
from pressglm.inference.covariance import Covariance, covariance_times

Scale: TypeAlias = Literal["identity", "log", "logit", "share"]

_TINY = 1e-15
_BATCH_CELLS = 4_000_000


def _unfold(folded: Array) -> Array:
    """The p with cbrt(p) - cbrt(1 - p) = `folded`, by Cardano's formula."""
    folded = np.clip(folded, -1, 1)
    root = np.sqrt(1 / 16 + folded**6 / 64)
    return np.clip((np.cbrt(0.25 + root) + np.cbrt(0.25 - root) + folded / 2) ** 3, 0, 1)


# scale: (link, its derivative, its inverse)
_LINKS: dict[str, tuple[Callable[[Array], Array], ...]] = {
    "identity": (np.asarray, np.ones_like, np.asarray),
    "log": (np.log, np.reciprocal, np.exp),
    "logit": (special.logit, lambda p: 1 / (p * (1 - p)), special.expit),
    "root": (
        lambda p: np.cbrt(p) - np.cbrt(1 - p),
        lambda p: (p ** (-2 / 3) + (1 - p) ** (-2 / 3)) / 3,
        _unfold,
    ),
}


@dataclass(frozen=True, eq=False)
class Quantity:
    """q numbers that depend on theta.

    `values` maps M thetas to (M, q), and `jacobian` maps one to (q, n_params), dense or sparse.
    Intervals are built on `scale`, which keeps them in range; a "share" gets Wilson's. A `tested`
    quantity has a p-value for being zero on that scale.
    """

    values: Callable[[Array], Array]
    jacobian: Callable[[Array], Any]
    scale: Scale = "identity"
    tested: bool = False


@dataclass(frozen=True, eq=False)
class Estimates:
    """A quantity's estimates and what is known of their errors, each (q,)."""

    value: Array
    se: Array
    low: Array
    high: Array
    pvalue: Array


@dataclass(frozen=True, eq=False)
class Delta:
    """The delta method around an optimum.

    An interval is the hull of the usual one and the one under the wide prior, which undoes the
    shrinkage. A true zero is not shrunk, so the p-value needs no such help, and the interval
    excludes zero exactly when the p-value is below alpha.
    """

    theta: Array
    covariance: Covariance

    def estimates(self, quantity: Quantity, alpha: float) -> Estimates:
        check_alpha(alpha)
        covariance, value = self.covariance, quantity.values(self.theta[None])[0]
        z, pvalue = -special.ndtri(alpha / 2), np.full(len(value), np.nan)
        if covariance.failure:
            return Estimates(value, pvalue, pvalue, pvalue, pvalue)
        jacobian = covariance.covered(quantity.jacobian(self.theta))
        se = _standard_errors(jacobian, covariance.matrix)
        if quantity.scale == "share":
            # A state's risk is often near 0, where an interval on its flat logit would reach 1.
            # So it gets Wilson's, for as many trials as would give this standard error.
            pull = (z * se) ** 2 / (value * (1 - value) + (z * se) ** 2)
            return Estimates(value, se, *wilson(value, pull), pvalue)
        if covariance.selected is not None:
            return Estimates(value, np.where(value == 0, np.nan, se), pvalue, pvalue, pvalue)
        # A risk near a state's 0 is more gamma than logit-normal, and its cube root more normal.
        rooted = quantity.scale == "logit" and np.any(covariance.wide_shift)
        link, slope, unlink = _LINKS["root" if rooted else quantity.scale]
        wide_se = _standard_errors(jacobian, covariance.wide_matrix)
        inside = value
        if quantity.scale != "identity":
            inside = np.clip(value, _TINY, 1 - _TINY if quantity.scale == "logit" else None)
        centre, stretch = link(inside), slope(inside)
        wide_centre = centre + stretch * (jacobian @ covariance.wide_shift)
        near_low, near_high = centre - z * stretch * se, centre + z * stretch * se
        low = np.minimum(near_low, wide_centre - z * stretch * wide_se)
        high = np.maximum(near_high, wide_centre + z * stretch * wide_se)
        with np.errstate(all="ignore"):
            if quantity.tested:
                pvalue = 2 * special.ndtr(-np.abs(centre / (stretch * se)))
                low = np.where(near_low > 0, near_low, low)
                high = np.where(near_high < 0, near_high, high)
            low, high = np.minimum(unlink(low), value), np.maximum(unlink(high), value)
        return Estimates(value, se, low, high, pvalue)


def over_draws(quantity: Quantity, thetas: Array, cost: int) -> Array:
    """A quantity at each of M `thetas`, (M, q). One of them takes about `cost` array cells."""
    batches = cuts(len(thetas), max(1, _BATCH_CELLS // cost))
    return np.concatenate([quantity.values(thetas[batch]) for batch in batches])


def percentiles(draws: Array, alpha: float) -> Estimates:
    """The mean, sd and central interval of `draws` (M, q); no error for what never varies."""
    check_alpha(alpha)
    low, high = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0)
    fixed, se = np.where(np.ptp(draws, axis=0) > 0, 0, np.nan), draws.std(axis=0, ddof=1)
    return Estimates(draws.mean(axis=0), se + fixed, low + fixed, high + fixed, np.nan * se)


def wilson(share: Array, pull: Array) -> tuple[Array, Array]:
    """Wilson's interval, where `pull` is z^2 / (trials + z^2)."""
    spread = share * (1 - share)
    centre = share + pull * (0.5 - share)
    half = np.sqrt(pull * (1 - pull) * spread + pull**2 / 4)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def _standard_errors(jacobian: Any, matrix: Any) -> Array:
    """NaN for a quantity that does not depend on theta: it was fixed, not estimated."""
    product = covariance_times(jacobian, matrix)
    if sparse.issparse(jacobian):
        rows = np.repeat(np.arange(len(product)), np.diff(jacobian.indptr))
        variance = np.bincount(rows, jacobian.data * product[rows, jacobian.indices], len(product))
    else:
        variance = np.einsum("qn,qn->q", product, jacobian)
    return np.sqrt(np.where(variance > 0, variance, np.nan))
