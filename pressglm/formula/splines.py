"""Spline bases and their knots, as pairs of a learner and a function: see `transforms`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pressglm.arrays import Array

_MOST_COLUMNS = 1000
_TIED = 0.05


def bs(x: ArrayLike, *, knots: Sequence[float], degree: int, include_intercept: bool) -> Array:
    """B-splines. Past the outer knots the end polynomials continue, as in R."""
    basis: Array = _b_splines(knots, degree)(np.asarray(x, dtype=float))
    return basis if include_intercept else basis[:, 1:]


def ns(x: ArrayLike, *, knots: Sequence[float]) -> Array:
    """R's natural cubic splines, which are linear past the outer knots."""
    values = np.asarray(x, dtype=float)
    splines = _b_splines(knots, 3)
    inside = np.clip(values, knots[0], knots[-1])
    basis = splines(inside) + (values - inside)[:, None] * splines(inside, 1)
    curvature = splines([knots[0], knots[-1]], 2)[:, 1:]
    natural: Array = basis[:, 1:] @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    return natural


def rcs(x: ArrayLike, *, knots: Sequence[float]) -> Array:
    """Harrell's restricted cubic splines: x, and then truncated cubes that are linear far out."""
    values, at = np.asarray(x, dtype=float)[:, None], np.asarray(knots)
    cubes, share = np.maximum(values - at, 0) ** 3, (at[-1] - at[:-2]) / (at[-1] - at[-2])
    bends = cubes[:, :-2] - cubes[:, -2:-1] * share + cubes[:, -1:] * (share - 1)
    return np.hstack([values, bends / (at[-1] - at[0]) ** 2])


def _b_splines(knots: Sequence[float], degree: int) -> Any:
    from scipy.interpolate import BSpline

    size = checked_count(len(knots) + checked_count(degree, "degree", 0) - 1, "df")
    return BSpline(np.pad(np.asarray(knots, float), degree, "edge"), np.eye(size), degree)


def learn_bs(
    weight: Array,
    x: ArrayLike,
    df: int | None = None,
    knots: ArrayLike | None = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> dict[str, Any]:
    whole, bounds = (
        bool(intercept or include_intercept),
        (lower_bound, upper_bound) if Boundary_knots is None else sorted(Boundary_knots),
    )
    placed = _place_knots(weight, x, knots, df, checked_count(degree, "degree", 0) + whole, bounds)
    return {"knots": placed, "degree": int(degree), "include_intercept": whole}


def learn_ns(
    weight: Array,
    x: ArrayLike,
    df: int | None = None,
    knots: ArrayLike | None = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> dict[str, Any]:
    if intercept is not False:
        raise ValueError("ns takes no intercept, since the model has one")
    bounds = (lower_bound, upper_bound) if Boundary_knots is None else sorted(Boundary_knots)
    return {"knots": _place_knots(weight, x, knots, df, 1, bounds)}


def learn_rcs(weight: Array, x: ArrayLike, parms: Any = 5) -> dict[str, Any]:
    """The knots, or so many of them where rms places them."""
    if np.size(parms) > 1:
        knots = np.unique(np.asarray(parms, dtype=float))
    else:
        knots = np.unique(
            _harrell_knots(weight, np.asarray(x, float), checked_count(parms, "parms", 3))
        )
    if len(knots) < 3:
        raise ValueError(f"it needs three different knots, and has {knots.tolist()}; list them")
    return {"knots": knots}


def _harrell_knots(weight: Array, values: Array, count: int) -> Array:
    """Even quantiles. An end value that many rows share, as zero may, takes a knot beside it."""
    distinct, which = np.unique(values, return_inverse=True)
    if len(distinct) <= count + 2:
        return distinct[1:-1]
    common = np.bincount(which, weight) >= _TIED * weight.sum()
    low, high = common[[0, -1]] & ~common[1:-1].any()
    kept = (which > 1 if low else which >= 0) & (which < len(distinct) - 2 * high)
    tail, left = 0.1 if count == 3 else 0.05 if count < 7 else 0.025, count - low - high
    levels = np.linspace(tail if left > 2 else 0.5, 1 - tail, left)
    if (size := weight[kept].sum()) < 100 and left > 1:  # Then the fifth value from each end.
        ends = np.clip([4 / (size - 1), 1 - 4 / (size - 1)], 0, 1)
        levels[[0, -1]] = np.where([low, high], levels[[0, -1]], ends)
    return np.r_[
        weighted_quantiles(weight[kept], values[kept], levels), distinct[[1, -2]][[low, high]]
    ]


def _place_knots(
    weight: Array, x: ArrayLike, knots: ArrayLike | None, df: int | None, least_df: int, bounds: Any
) -> Array:
    """The outer knots around the inner ones, which default to quantiles of the rows within."""
    values, (lower, upper) = np.asarray(x, dtype=float), bounds
    lower, upper = (
        values.min() if lower is None else lower,
        values.max() if upper is None else upper,
    )
    if knots is None:
        inner = 0 if df is None else checked_count(df, "df", least_df) - least_df
        inside = (values >= lower) & (values <= upper)
        knots = weighted_quantiles(
            weight[inside], values[inside], np.linspace(0, 1, inner + 2)[1:-1]
        )
    knots = np.sort(np.atleast_1d(np.asarray(knots, dtype=float)))
    if not lower < upper or (knots <= lower).any() or (knots >= upper).any():
        raise ValueError(
            f"the knots {knots.tolist()} must lie strictly between {lower} and {upper}; "
            "lower df, or give knots="
        )
    return np.r_[lower, knots, upper]


def weighted_quantiles(weight: Array, values: Array, levels: Array) -> Array:
    """R's default quantiles, with each row repeated by its weight."""
    order = np.argsort(values)
    filled = np.cumsum(weight[order] / min(1.0, weight.min()))
    rank = levels * (filled[-1] - 1)
    below, above = (
        values[order][np.searchsorted(filled[:-1], edge(rank), side="right")]
        for edge in (np.floor, np.ceil)
    )
    found: Array = below + rank % 1 * (above - below)
    return found


def learn_cubic(function: Any, weight: Array, x: ArrayLike, *args: Any, **kw: Any) -> Any:
    """patsy's `cr` and `cc`. It offers no public way to read what they learned."""
    learner = function.__patsy_stateful_transform__()
    learner.memorize_chunk(x, *args, **kw)
    learner.memorize_finish()
    lower, *inner, upper = learner._all_knots
    found = {"knots": inner, "lower_bound": lower, "upper_bound": upper}
    if not isinstance(kw.get("constraints"), str):
        return found | {"constraints": learner._constraints}
    # patsy's "center" gives every row the same weight.
    return found | {"constraints": np.average(function(x, **found), 0, weight)[None]}


def checked_count(value: Any, what: str, least: int = 1) -> int:
    if value != int(value) or not least <= value <= _MOST_COLUMNS:
        raise ValueError(f"{what} must be a whole number from {least} to {_MOST_COLUMNS}")
    return int(value)
