"""The basis of `s(x)`: x itself, and bends that hold no straight line. See also `transforms`.

A priori the curve is a random walk along the ranks of x: a sum of soft steps at even quantiles,
each with an independent height. Ranks serve a skewed column as well as any, and steps can follow a
threshold. The bends are the main directions of that walk, each as large as its share in it. So one
prior scale for them all shrinks the finest the most.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pressglm.arrays import Array

FEWEST_VALUES = 5  # Of a column that `s(.)` bends.

_MOST_K = 50
_DEGREE = 3
_MOST_POINTS = 5000
_SLIGHTEST = 1e-4  # A bend's share of the variance.
_USAGE = "s() takes one numeric column, and k for the size of its basis, as in s(age, k=20)"


def smooth(x: ArrayLike, *, knots: Sequence[float], heights: ArrayLike) -> Array:
    """x, then the splines with these coefficients (knots + 2, bends), level beyond the knots."""
    values = np.asarray(x, dtype=float)
    return np.column_stack([values, _splines(values, knots, heights)])


def learn_smooth(weight: Array, x: Any, *others: Any, k: int = 10, **more: Any) -> dict[str, Any]:
    """As in mgcv, `k` counts the constant and the line. So there are at most k - 2 bends."""
    if others or more:
        raise ValueError(f"{_USAGE}. For a curve in each group, write s(x) * group")
    if np.ndim(x) != 1 or np.asarray(x).dtype.kind not in "biuf":
        raise ValueError(_USAGE)
    if k not in range(3, _MOST_K + 1):
        raise ValueError(f"k must be a whole number from 3 to {_MOST_K}")
    values = np.asarray(x, dtype=float)
    known = np.isfinite(values)  # The others are counted and refused once the factor is computed.
    points, which = np.unique(values[known], return_inverse=True)
    if len(points) < 3:
        return {"knots": [], "heights": []}
    mass = np.bincount(which, weight[known])
    # A value that most rows share, as zero may, would leave few knots to all the others.
    held = np.minimum(mass, (mass.sum() - mass.max()) / 2)
    ranks = np.cumsum(held) - held / 2
    knots = np.unique(np.interp(np.linspace(ranks[0], ranks[-1], 2 * int(k) - 3), ranks, points))
    if len(points) > _MOST_POINTS:
        # Runs of neighbours stand at their mean.
        run = np.arange(len(points)) * _MOST_POINTS // len(points)
        total = np.bincount(run, mass)
        points, mass = np.bincount(run, mass * points) / total, total
    return {"knots": knots, "heights": _bends(points, mass / mass.sum(), knots, int(k) - 2)}


def _bends(points: Array, share: Array, knots: Array, count: int) -> Array:
    """Their heights. Over the points they are uncorrelated, and their variances sum to 1."""
    size, root = len(knots) + _DEGREE - 1, np.sqrt(share)[:, None]
    basis, steps = _splines(points, knots, np.eye(size)), np.tril(np.ones((size, size)), -1)
    # These heights give the constant and the line exactly: they are Greville's abscissae.
    padded = np.pad(_unit(knots, knots), _DEGREE - 1, "edge")
    line = np.column_stack(
        [np.ones(size), np.convolve(padded, np.ones(_DEGREE) / _DEGREE, "valid")]
    )
    steps -= line @ np.linalg.lstsq(root * (basis @ line), root * (basis @ steps))[0]
    _, sds, axes = np.linalg.svd(root * (basis @ steps), full_matrices=False)
    count = min(count, int((sds**2 > _SLIGHTEST * (sds @ sds)).sum()))
    heights = steps @ axes[:count].T / np.linalg.norm(sds[:count])
    signed: Array = heights * np.where(heights[0] < 0, -1, 1)
    return signed


def _splines(values: Array, knots: Sequence[float] | Array, heights: ArrayLike) -> Array:
    from scipy.interpolate import BSpline

    if not len(knots):
        return np.empty((len(values), 0))
    padded = np.pad(_unit(np.asarray(knots), knots), _DEGREE, "edge")
    found: Array = BSpline(padded, heights, _DEGREE)(_unit(values, knots))
    return found


def _unit(values: Array, knots: Sequence[float] | Array) -> Array:
    return np.clip((values - knots[0]) / (knots[-1] - knots[0]), 0, 1)
