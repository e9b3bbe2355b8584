"""Transforms that learn from the data: centring, scaling, polynomials and splines.

Each comes as a pair. The learner sees the training rows and their weights, and returns keyword
arguments made of plain numbers. The function takes those and depends on no other row. So, as in
R's `makepredictcall`, a fitted formula is just text.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import patsy
from numpy.typing import ArrayLike

from pressglm.arrays import Array

_MOST_COLUMNS = 1000


def standardize(x: ArrayLike, *, mean: float, sd: float = 1.0) -> Array:
    return (np.asarray(x, dtype=float) - mean) / sd


def poly(
    x: ArrayLike, *, alpha: Sequence[float], norm: Sequence[float], raw: bool = False
) -> Array:
    """R's orthogonal polynomials, from their three-term recurrence."""
    values = np.asarray(x, dtype=float)
    if raw:
        return values[:, None] ** np.arange(1, len(alpha) + 1)
    columns = [np.zeros_like(values), np.ones_like(values)]
    for k, centre in enumerate(alpha):
        columns.append((values - centre) * columns[-1] - norm[k] / norm[k - 1] * columns[-2])
    return np.column_stack(columns[2:]) / np.sqrt(norm[1:])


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


def _b_splines(knots: Sequence[float], degree: int) -> Any:
    from scipy.interpolate import BSpline

    size = _count(len(knots) + _count(degree, "degree", 0) - 1, "df")
    return BSpline(np.pad(np.asarray(knots, float), degree, "edge"), np.eye(size), degree)


def _learn_center(weight: Array, x: ArrayLike) -> dict[str, Any]:
    return {"mean": np.average(np.asarray(x, dtype=float), weights=weight)}


def _learn_standardize(
    weight: Array, x: ArrayLike, center: bool = True, rescale: bool = True, ddof: int = 0
) -> dict[str, Any]:
    mean = _learn_center(weight, x)["mean"]
    sd = np.sqrt(weight @ (np.asarray(x, dtype=float) - mean) ** 2 / (weight.sum() - ddof))
    return {"mean": mean if center else 0.0, "sd": sd if rescale and sd > 0 else 1.0}


def _learn_scale(
    weight: Array, x: ArrayLike, center: bool = True, scale: bool = True
) -> dict[str, Any]:
    return _learn_standardize(weight, x, center, scale, ddof=1)


def _learn_poly(weight: Array, x: ArrayLike, degree: int = 1, raw: bool = False) -> dict[str, Any]:
    values = np.asarray(x, dtype=float)
    if _count(degree, "degree") >= len(np.unique(values)):
        raise ValueError("the degree must be less than the number of distinct values")
    before, last = np.zeros_like(values), np.ones_like(values)
    alpha, norm = [], [weight.sum()]
    for k in range(int(degree)):
        alpha.append((weight * values) @ last**2 / norm[k])
        before, last = last, (values - alpha[k]) * last - norm[k] / norm[k - 1] * before
        norm.append(weight @ last**2)
    return {"alpha": alpha, "norm": norm, "raw": bool(raw)}


def _learn_bs(
    weight: Array,
    x: ArrayLike,
    df: int | None = None,
    knots: ArrayLike | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> dict[str, Any]:
    least = _count(degree, "degree", 0) + include_intercept
    placed = _place_knots(weight, x, knots, df, least, (lower_bound, upper_bound))
    return {"knots": placed, "degree": int(degree), "include_intercept": bool(include_intercept)}


def _learn_ns(
    weight: Array,
    x: ArrayLike,
    df: int | None = None,
    knots: ArrayLike | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> dict[str, Any]:
    return {"knots": _place_knots(weight, x, knots, df, 1, (lower_bound, upper_bound))}


def _place_knots(
    weight: Array,
    x: ArrayLike,
    knots: ArrayLike | None,
    df: int | None,
    least_df: int,
    bounds: tuple[float | None, float | None],
) -> Array:
    """The outer knots around the inner ones, which default to quantiles of the repeated rows."""
    values = np.asarray(x, dtype=float)
    lower = values.min() if bounds[0] is None else bounds[0]
    upper = values.max() if bounds[1] is None else bounds[1]
    if knots is None:
        inner = 0 if df is None else _count(df, "df", least_df) - least_df
        order = np.argsort(values)
        filled = np.cumsum(weight[order] / min(1.0, weight.min()))
        rank = np.linspace(0, filled[-1] - 1, inner + 2)[1:-1]
        below, above = (
            values[order][np.searchsorted(filled[:-1], edge(rank), side="right")]
            for edge in (np.floor, np.ceil)
        )
        knots = below + rank % 1 * (above - below)
    knots = np.sort(np.atleast_1d(np.asarray(knots, dtype=float)))
    if not lower < upper or (knots <= lower).any() or (knots >= upper).any():
        raise ValueError(
            f"the knots {knots.tolist()} must lie strictly between {lower} and {upper}; "
            "lower df, or give knots="
        )
    return np.r_[lower, knots, upper]


def _learn_cubic(function: Any, weight: Array, x: ArrayLike, *args: Any, **kw: Any) -> Any:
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


def _count(value: Any, what: str, least: int = 1) -> int:
    if value != int(value) or not least <= value <= _MOST_COLUMNS:
        raise ValueError(f"{what} must be a whole number from {least} to {_MOST_COLUMNS}")
    return int(value)


# name: (learner, function)
TRANSFORMS: dict[str, tuple[Callable[..., dict[str, Any]], Callable[..., Any]]] = {
    "center": (_learn_center, standardize),
    "standardize": (_learn_standardize, standardize),
    "scale": (_learn_scale, standardize),
    "poly": (_learn_poly, poly),
    "bs": (_learn_bs, bs),
    "ns": (_learn_ns, ns),
    "cr": (partial(_learn_cubic, patsy.cr), patsy.cr),
    "cc": (partial(_learn_cubic, patsy.cc), patsy.cc),
}
