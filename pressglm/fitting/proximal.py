"""The lasso under the sum-to-zero constraint: its proximal step, and a quadratic's exact minimum.

The constraint couples a column's J coefficients, so everything here works column by column on
B' (J, p). `bound` (J, p) holds each coefficient's l1 weight.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from pressglm.arrays import Array

_MOST_PATTERNS = 50


def shrink(target: Array, bound: Array) -> Array:
    """argmin |b - target|^2 / 2 + bound . |b|, with each column of b summing to zero.

    That is soft thresholding of `target - level`. A column's sum falls piecewise linearly in the
    level, so it is found between two of the 2 J kinks.
    """
    low, high = target - bound, target + bound
    out = np.zeros_like(target)
    live = np.flatnonzero(low.max(axis=0) > high.min(axis=0))
    low, high = low[:, live], high[:, live]
    kinks = np.sort(np.vstack([low, high]), axis=0)
    sums = _soft(low, high, kinks[:, None]).sum(axis=1)
    column = np.arange(len(live))
    left = np.clip((sums > 0).sum(axis=0) - 1, 0, len(kinks) - 2)
    before, after = sums[left, column], sums[left + 1, column]
    part = before / np.maximum(before - after, 1e-300)
    level = kinks[left, column] + part * (kinks[left + 1, column] - kinks[left, column])
    out[:, live] = _soft(low, high, level)
    return _without_strays(out)


def minimize_quadratic(hessian: Array, gradient: Array, start: Array, bound: Array) -> Array | None:
    """Minimize a quadratic around `start` plus the l1 term; None if it is not convex enough.

    The vectors hold B' row by row, then free parameters. A proximal step opens new coefficients;
    Newton steps on the fixed signs follow, each stopping where a coefficient would cross zero.
    """
    k = bound.size
    stiffness = np.maximum(hessian.diagonal()[:k].reshape(bound.shape).max(axis=0), 1e-9)
    point, signs = start.copy(), None
    for _ in range(_MOST_PATTERNS):
        slope = gradient + hessian @ (point - start)
        coef = point[:k].reshape(bound.shape)
        opened = shrink(coef - slope[:k].reshape(bound.shape) / stiffness, bound / stiffness)
        wanted = np.sign(np.where(coef != 0, coef, opened)) * (bound > 0)
        if signs is not None and (wanted == signs).all():
            break
        move = (opened - coef).ravel()
        gain = -slope[:k] @ move - (bound * (np.abs(opened) - np.abs(coef))).sum()
        bend = move @ hessian[:k, :k] @ move
        if signs is not None and gain < 1e-14:
            break
        point[:k] += move * (min(1.0, max(gain, 0) / bend) if bend > 0 else 1.0)
        if not _follow_signs(hessian, gradient - hessian @ start, point, bound):
            return None
        signs = np.sign(coef) * (bound > 0)
    return point


def support_basis(free: Array) -> tuple[Array, Array]:
    """Moves within a pattern (J, p) that keep the sums: each raises one entry and lowers one."""
    lowered = free.argmax(axis=0)
    state, column = (free & (np.arange(len(free))[:, None] != lowered)).nonzero()
    return state * free.shape[1] + column, lowered[column] * free.shape[1] + column


def _follow_signs(hessian: Array, linear: Array, point: Array, bound: Array) -> bool:
    k = bound.size
    flat, penalized = point[:k], bound.ravel() > 0
    coef = flat.reshape(bound.shape)
    while True:
        up, down = support_basis((coef != 0) | (bound == 0))
        up, m = np.concatenate([up, np.arange(k, len(point))]), len(down)
        if not len(up):
            return True
        rows = hessian[up]
        rows[:m] -= hessian[down]
        reduced = rows[:, up]
        reduced[:, :m] -= rows[:, down]
        slope = linear + hessian @ point
        slope[:k] += bound.ravel() * np.sign(flat)
        pull = slope[up]
        pull[:m] -= slope[down]
        _, step, failed = lapack.dposv(reduced, pull)
        if failed:
            return False
        move = np.bincount(down, step[:m], len(point)).astype(float)
        move[up] -= step
        crossing = np.flatnonzero(penalized & (flat * (flat + move[:k]) < 0))
        if not len(crossing):
            point += move
            return True
        reach = -flat[crossing] / move[crossing]
        point += reach.min() * move
        flat[crossing[reach <= reach.min() * (1 + 1e-9)]] = 0
        _without_strays(coef)


def _soft(low: Array, high: Array, level: Array) -> Array:
    return np.maximum(low - level, 0) + np.minimum(high - level, 0)


def _without_strays(coef: Array) -> Array:
    """Rounding can leave a column one tiny entry, which the constraint rules out."""
    coef[:, (coef != 0).sum(axis=0) == 1] = 0
    return coef
