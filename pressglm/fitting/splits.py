"""Starts for a fit with one more state: an old state, split where the data pull it apart.

The directions turn with the design, so the order and coding of the columns don't matter.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from pressglm.arrays import Array
from pressglm.fitting.problem import Fit, Problem
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, Sums

STRIDES = (0.5, 1.0, 2.0)  # How far a split goes, in sds of its logit.

_MOST_COLUMNS, _SCREENED_COLUMNS = 100, 16
_LEAN = 0.1
_RIDGE = 10.0  # Times the prior's precision. It keeps a few rows from deciding the direction.


def splits(problem: Problem, fit: Fit, larger: Mixture, precision: Array) -> Iterator[Array]:
    """For each state, two ways to split it, each as a theta for every stride.

    Moving the halves' logits by +-v'x gains v' (sum of (r - w) x x') v / 2, which finds a bend.
    Also moving their parameters by +-e gains v' (sum of r x score') e, which finds an interaction.
    """
    columns, ridge = _promising(problem, fit, _RIDGE * precision), _RIDGE * precision

    def sums(block: Rows) -> Sums:
        weights, scores = _pulls(fit, block)
        own = block if len(columns) == block.n_columns else Rows.of(block.x.columns(columns))
        return *own.gram(weights), own.x.gather(scores), weights[1].sum(axis=1)

    for j, (bend, gram, pull, size) in enumerate(zip(*problem.rows.total(sums), strict=True)):
        axes = eigh(bend, gram + np.diag(ridge[columns]))[1]
        moves, _, turns = np.linalg.svd(pull @ axes, full_matrices=False)
        # Halves that were alike in outcome would leave the sign of v to decide between them.
        lean = pull @ axes[:, -1]
        lean *= _LEAN / (np.linalg.norm(lean) + 1e-300)
        for v, e in ((axes[:, -1], lean), (axes @ turns[0], moves[:, 0])):
            coef = np.tile(np.vstack([fit.coef, fit.coef[j]]), (len(STRIDES), 1, 1))
            phi = np.tile(np.vstack([fit.phi, fit.phi[j]]), (len(STRIDES), 1, 1))
            apart, direction = np.multiply.outer(STRIDES, [[1], [-1]]), np.zeros(len(ridge))
            direction[columns] = v / np.sqrt(max(v @ gram @ v / (size + 1e-300), 1e-12))
            coef[:, [j, -1]] += apart * direction - np.log(2) * problem.columns.is_intercept
            phi[:, [j, -1]] += apart * e / 2
            yield larger.pack(coef, phi)


def _pulls(fit: Fit, block: Rows) -> tuple[Array, Array]:
    """Each row's weighted r - w and w, (2, J, n), and its weighted r times score, (J, d, n)."""
    w, r = (part[0] for part in fit.mixture.posterior(fit.theta[None], block)[:2])
    scores = fit.mixture.family.scores(fit.phi[None], block)[0] * (r * block.weight)[:, None]
    return np.array([r - w, w]) * block.weight, scores


def _promising(problem: Problem, fit: Fit, ridge: Array) -> Array:
    """Of many columns, the few with the most bend, the most pull, or the most use so far."""
    rows = problem.rows
    if rows.n_columns <= _MOST_COLUMNS:
        return np.arange(rows.n_columns)

    def sums(block: Rows) -> Sums:
        weights, scores = _pulls(fit, block)
        return *block.x.column_squares(weights), block.x.gather(scores)

    bend, gram, pull = rows.total(sums)
    signs = bend**2 / (gram + ridge), (pull**2).sum(axis=1) / (gram + ridge), fit.coef**2 * gram
    best = [np.argsort(-each.max(axis=0), kind="stable")[:_SCREENED_COLUMNS] for each in signs]
    return np.unique(np.concatenate([np.flatnonzero(problem.columns.is_intercept), *best]))
