"""Standard errors, p-values and intervals for any smooth function of the parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse, special

from pressglm.arrays import Array, cuts
from pressglm.fitting.options import check_alpha
from pressglm.inference.covariance import Covariance, covariance_times
from pressglm.model.rows import Rows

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
    quantity has a p-value for being zero.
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
    df: Any = np.inf

    def part(self, cut: slice) -> Estimates:
        return Estimates(*(np.broadcast_to(v, self.value.shape)[cut] for v in vars(self).values()))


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
        none = np.full(len(value), np.nan)
        if covariance.failure:
            return Estimates(value, none, none, none, none)
        jacobian = covariance.covered(quantity.jacobian(self.theta))
        se = _standard_errors(jacobian, covariance.matrix)
        if covariance.selected is not None:
            return Estimates(value, np.where(value == 0, np.nan, se), none, none, none)
        df = degrees(jacobian, covariance.df, covariance.param_df)
        se = np.where(np.isnan(df), np.nan, se)
        z, pvalue = critical(alpha, df), two_sided(value / se, df) if quantity.tested else none
        if covariance.wide_matrix is None:
            return Estimates(value, se, none, none, pvalue)
        if quantity.scale == "share":
            # A state's risk is often near 0, where an interval on its flat logit would reach 1.
            # So it gets Wilson's, for as many trials as would give this standard error.
            pull = (z * se) ** 2 / (value * (1 - value) + (z * se) ** 2)
            return Estimates(value, se, *wilson(value, pull), pvalue)
        # A risk near a state's 0 is more gamma than logit-normal, and its cube root more normal.
        scale = (
            "root"
            if quantity.scale == "logit" and np.any(covariance.wide_shift)
            else quantity.scale
        )
        shift, wide = (
            jacobian @ covariance.wide_shift,
            z * _standard_errors(jacobian, covariance.wide_matrix),
        )
        low = on_link(scale, value, np.maximum(z * se, wide - shift))[0]
        high = on_link(scale, value, np.maximum(z * se, wide + shift))[1]
        if quantity.tested:
            low = np.where(value - z * se > 0, value - z * se, low)
            high = np.where(value + z * se < 0, value + z * se, high)
        return Estimates(value, se, np.minimum(low, value), np.maximum(high, value), pvalue, df)


def critical(alpha: float, df: Any) -> Any:
    """How many errors an interval reaches to each side. With infinite `df` the law is normal."""
    return -(special.ndtri(alpha / 2) if np.all(df == np.inf) else special.stdtrit(df, alpha / 2))


def two_sided(statistic: Any, df: Any) -> Any:
    """The p-value that goes with `critical`."""
    size = -np.abs(statistic)
    return 2 * (special.ndtr(size) if np.all(df == np.inf) else special.stdtr(df, size))


def degrees(jacobian: Any, df: float, param_df: Array | None) -> Array:
    """Each row's degrees of freedom: at most `df`, and a harmonic mean of its parameters'.

    Parameters with infinite ones don't count. A row that rests on those with none gets NaN.
    """
    if param_df is None:
        return np.full(jacobian.shape[:-1], df)
    squares, counts = jacobian**2, (param_df > 0) & (param_df < np.inf)
    known = squares @ (1.0 * counts) + 1e-300
    found = known / (squares @ (counts / np.maximum(param_df, 1)) + 1e-300)
    return np.where(squares @ (1.0 * (param_df == 0)) > known, np.nan, np.minimum(found, df))


def joint_tail(statistic: Any, count: Any, df: float) -> Any:
    """The same for Wald's statistic of `count` restrictions: the tail of F, or of chi-square."""
    if df == np.inf:
        return special.chdtrc(count, statistic)
    return special.fdtrc(count, df, statistic / np.maximum(count, 1e-300))


def over_draws(quantity: Quantity, thetas: Array, cost: int) -> Array:
    """A quantity at each of M `thetas`, (M, q). One of them takes about `cost` array cells."""
    batches = cuts(len(thetas), max(1, _BATCH_CELLS // cost))
    return np.concatenate([quantity.values(thetas[batch]) for batch in batches])


def averaged(function: Callable[[Array, Rows], Array], thetas: Array, block: Rows) -> Array:
    """The mean over `thetas` of a function of some rows."""
    if len(thetas) == 1:
        return function(thetas[0], block)
    batches = cuts(len(thetas), max(1, _BATCH_CELLS // (8 * block.n_rows)))
    return reduce(np.add, (function(thetas[b], block).sum(axis=0) for b in batches)) / len(thetas)


def on_link(scale: str, value: Array, reach: Array) -> tuple[Array, Array]:
    """An interval that is symmetric on a scale, where `reach` is z errors of `value`."""
    link, slope, unlink = _LINKS[scale]
    if scale != "identity":
        value = np.clip(value, _TINY, None if scale == "log" else 1 - _TINY)
    with np.errstate(over="ignore"):
        return unlink(link(value) - slope(value) * reach), unlink(
            link(value) + slope(value) * reach
        )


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
