"""Combining fits to several imputations of one data set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from pressglm.arrays import Array


@dataclass(frozen=True, eq=False)
class Joint:
    """Estimates (g, q) for g groups, their covariance over the groups (q, g, g), and their `df`.

    The rows have `left` degrees of freedom. `missing` is the fraction of missing information.
    """

    value: Array
    joint: Array
    df: Array
    left: float
    missing: Array | None = None


def rubin(each: Sequence[Joint]) -> Joint:
    """Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    if (m := len(each)) == 1:
        return each[0]
    values, left = np.array([own.value for own in each]), max(each[0].left, 1)
    gaps = values - values.mean(axis=0)
    between = np.einsum("mgq,mhq->qgh", gaps, gaps) * (1 + 1 / m) / (m - 1)
    total = np.mean([own.joint for own in each], axis=0) + between
    share = np.einsum("qgg->gq", between) / (np.einsum("qgg->gq", total) + 1e-300)
    complete = np.minimum(np.mean([own.df for own in each], axis=0), left)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    df = observed / (1 + observed * share**2 / (m - 1))
    return Joint(values.mean(axis=0), total, df, left, share + (1 - share) * 2 / (df + 3))


def pooled_tests(tests: Array) -> Array:
    """From rows of (statistic, df, p-value) for each fit, (m, terms, 3), to one such table.

    It is the D2 rule of Li, Meng, Raghunathan and Rubin (1991), which needs no common parameters.
    Each p-value first becomes a chi-square on the fits' mean df.
    """
    m, df = len(tests), tests[..., 1].mean(axis=0)
    each = special.chdtri(df, np.maximum(tests[..., 2], 1e-300))
    rise = (1 + 1 / m) * np.sqrt(each).var(axis=0, ddof=1) + 1e-9
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.maximum(each.mean(axis=0) / df - (m + 1) / (m - 1) * rise, 0) / (1 + rise)
        below = np.minimum(df ** (-3 / m) * (m - 1) * (1 + 1 / rise) ** 2, 1e9)
    pvalue = np.where(df == 0, 1.0, special.fdtrc(df, below, ratio))
    return np.column_stack([special.chdtri(df, np.maximum(pvalue, 1e-300)), df, pvalue])
