"""Seeded, stratified folds, as weights, so that a weight of 3 splits like three rows."""

from __future__ import annotations

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.problem import Problem
from pressglm.model.rows import Rows


def fold_weights(problem: Problem, count: int, seed: int) -> Array:
    """Each row's weight in each of `count` held-out folds, (count, n)."""
    rows, rng = problem.in_memory("Cross-validation"), np.random.default_rng([seed, count])
    if problem.clusters is not None:
        return _by_cluster(rows, problem.clusters, count, rng)
    if max(rows.nobs, rows.n_rows) < count:
        raise PressError(f"{count} folds need at least {count} rows, and there are {rows.n_rows}.")
    # Shuffling by a function of a row's content keeps the folds the same in any row order.
    length = np.sqrt(np.concatenate([block.x.row_squares() for block in rows.blocks]))
    noise = np.sin(rng.uniform(500, 1000) * length + rng.random()).round(6)
    order = np.lexsort(
        (np.sin(rng.uniform(500, 1000) * rows.keys()), noise, problem.family.strata(rows.y))
    )
    # The rows are laid end to end, and dealt out a unit of weight at a time.
    unit = min(1.0, float(rows.weight.mean()))
    ends = np.concatenate([[0], np.cumsum(rows.weight[order] / unit)])
    laps, rest = np.divmod(ends, count)
    held = np.empty((count, rows.n_rows))
    held[:, order] = np.diff(laps + np.clip(rest - np.arange(count)[:, None], 0, 1)) * unit
    return np.where(held > 1e-9 * unit, np.minimum(held, rows.weight), 0)


def _by_cluster(rows: Rows, clusters: Array, count: int, rng: np.random.Generator) -> Array:
    """Clusters with a like response go to different folds."""
    _, member = np.unique(clusters, return_inverse=True)
    groups = member.max() + 1
    if groups < count:
        raise PressError(f"{count} folds need at least {count} clusters, and there are {groups}.")
    level = np.bincount(member, rows.y * rows.weight) / np.bincount(member, rows.weight)
    turns = rng.permuted(np.tile(np.arange(count), (-(-groups // count), 1)), axis=1).ravel()
    fold = np.empty(groups, dtype=int)
    fold[np.lexsort((rng.random(groups), level.round(9)))] = turns[:groups]
    return (fold[member] == np.arange(count)[:, None]) * rows.weight
