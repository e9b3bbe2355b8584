"""Transforms that learn from the data: centring, scaling, polynomials, splines and intervals.

Each comes as a pair. The learner sees the training rows and their weights, and returns keyword
arguments made of plain numbers. The function takes those and depends on no other row. So, as in
R's `makepredictcall`, a fitted formula is just text.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import patsy
from numpy.typing import ArrayLike

from pressglm.arrays import Array
from pressglm.formula.smooths import learn_smooth, smooth
from pressglm.formula.splines import (
    bs,
    checked_count,
    learn_bs,
    learn_cubic,
    learn_ns,
    learn_rcs,
    ns,
    rcs,
)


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


def cut(x: ArrayLike, *, breaks: Sequence[float], labels: Any, closed: bool, right: bool) -> Any:
    """R's `cut`. `closed` takes in the one break that no interval would hold."""
    values = np.asarray(x, dtype=float)
    place = np.searchsorted(breaks, values, "left" if right else "right")
    if closed:
        place[values == breaks[0 if right else -1]] += 1 if right else -1
    inside = (place > 0) & (place < len(breaks))
    if labels is False:
        return np.where(inside, place, np.nan)
    names = pd.Categorical(labels, list(dict.fromkeys(labels)), ordered=True)
    return names.take(np.where(inside, place - 1, -1), allow_fill=True)


def _learn_center(weight: Array, x: ArrayLike) -> dict[str, Any]:
    return {"mean": np.average(np.asarray(x, dtype=float), weights=weight)}


def _learn_standardize(
    weight: Array, x: ArrayLike, center: bool = True, rescale: bool = True, ddof: int = 0
) -> dict[str, Any]:
    if not {type(center), type(rescale)} <= {bool}:
        raise ValueError("center and rescale are True or False here. For numbers, use scale()")
    mean = _learn_center(weight, x)["mean"]
    sd = np.sqrt(weight @ (np.asarray(x, dtype=float) - mean) ** 2 / (weight.sum() - ddof))
    return {"mean": mean if center else 0.0, "sd": sd if rescale and sd > 0 else 1.0}


def _learn_scale(
    weight: Array, x: ArrayLike, center: bool | float = True, scale: bool | float = True
) -> dict[str, Any]:
    """As in R, each is a number or a flag, and the scale is a root mean square about the centre."""
    mean = _learn_center(weight, x)["mean"] if center is True else float(center)
    if not isinstance(scale, bool):
        return {"mean": mean, "sd": float(scale)}
    sd = np.sqrt(weight @ (np.asarray(x, dtype=float) - mean) ** 2 / (weight.sum() - 1))
    return {"mean": mean, "sd": sd if scale and sd > 0 else 1.0}


def _learn_poly(weight: Array, x: ArrayLike, degree: int = 1, raw: bool = False) -> dict[str, Any]:
    values = np.asarray(x, dtype=float)
    if checked_count(degree, "degree") >= len(np.unique(values)):
        raise ValueError("the degree must be less than the number of distinct values")
    before, last = np.zeros_like(values), np.ones_like(values)
    alpha, norm = [], [weight.sum()]
    for k in range(int(degree)):
        alpha.append((weight * values) @ last**2 / norm[k])
        before, last = last, (values - alpha[k]) * last - norm[k] / norm[k - 1] * before
        norm.append(weight @ last**2)
    return {"alpha": alpha, "norm": norm, "raw": bool(raw)}


def _learn_cut(
    weight: Array,
    x: ArrayLike,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
) -> dict[str, Any]:
    if np.size(breaks) == 1:
        low, high = np.min(x), np.max(x)
        edges = np.linspace(low, high, checked_count(np.ravel(breaks)[0], "breaks", 2) + 1)
        edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    else:
        edges = np.sort(np.asarray(breaks, dtype=float))
    if (np.diff(edges) <= 0).any():
        raise ValueError(f"the breaks {edges.tolist()} must differ")
    if labels is None:
        each = ([f"{v + 0:.{k}g}".replace("inf", "Inf") for v in edges] for k in range(dig_lab, 18))
        shown = next(texts for texts in each if len(set(texts)) == len(edges))
        labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(shown)]
        if include_lowest:
            end = 0 if right else -1
            labels[end] = f"[{labels[end][1:-1]}]"
    elif labels is not False and len(labels) != len(edges) - 1:
        raise ValueError(f"the breaks make {len(edges) - 1} intervals, and each needs a label")
    return {"breaks": edges, "labels": labels, "closed": bool(include_lowest), "right": bool(right)}


# name: (learner, function)
TRANSFORMS: dict[str, tuple[Callable[..., dict[str, Any]], Callable[..., Any]]] = {
    "center": (_learn_center, standardize),
    "standardize": (_learn_standardize, standardize),
    "scale": (_learn_scale, standardize),
    "poly": (_learn_poly, poly),
    "bs": (learn_bs, bs),
    "ns": (learn_ns, ns),
    "rcs": (learn_rcs, rcs),
    "s": (learn_smooth, smooth),
    "cut": (_learn_cut, cut),
    "cr": (partial(learn_cubic, patsy.cr), patsy.cr),
    "cc": (partial(learn_cubic, patsy.cc), patsy.cc),
}
