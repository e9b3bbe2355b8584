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
_LEAN, _HINGE_SHARE = 0.1, 0.15
_RIDGE = 10.0  # Times the prior's precision. It keeps a few rows from deciding the direction.


def splits(problem: Problem, fit: Fit, larger: Mixture, precision: Array) -> Iterator[Array]:
    """For each state, some ways to split it, each as a theta for every stride.

    Moving the halves' logits by +-v'x gains v' (sum of (r - w) x x') v / 2, which finds a bend.
    Also moving their parameters by +-e gains v' (sum of r x score') e, which finds an interaction.
    """
    columns, ridge = _promising(problem, fit, _RIDGE * precision), _RIDGE * precision
    linear, intercept = problem.family.linear, problem.columns.is_intercept

    def sums(block: Rows) -> Sums:
        weights, scores, squares = _pulls(fit, block)
        own = block if len(columns) == block.n_columns else Rows.of(block.x.columns(columns))
        return own.gram(weights).swapaxes(0, 1), own.x.gather(scores), squares, weights[1].sum(1)

    for j, (grams, pull, squares, size) in enumerate(zip(*problem.rows.total(sums), strict=True)):
        gram, size = grams[1], size + 1e-300
        metric = gram + np.diag(ridge[columns])

        def scaled(v: Array, gram: Array = gram, size: float = size) -> Array:
            direction = np.zeros(len(ridge))
            direction[columns] = v / np.sqrt(max(v @ gram @ v / size, 1e-12))
            return direction

        def split(logits: Array, e: Array, share: float = 0.5, j: int = j) -> Array:
            """The halves differ by `e`, and the first has this `share` of the state."""
            coef = np.tile(np.vstack([fit.coef, fit.coef[j]]), (len(STRIDES), 1, 1))
            phi = np.tile(np.vstack([fit.phi, fit.phi[j]]), (len(STRIDES), 1, 1))
            sizes = np.log([[share], [1 - share]]) * intercept
            coef[:, [j, -1]] += np.multiply.outer(STRIDES, [logits, -logits]) + sizes
            phi[:, [j, -1]] += np.multiply.outer(STRIDES, [(1 - share) * e, -share * e])
            return larger.pack(coef, phi, fit.slopes)

        # Beside a linear part a state may be of any width, so moves are in its own errors.
        unit = np.minimum(np.sqrt(size / (squares + 1e-300)), 1) if linear else 1 + 0 * squares
        axes = eigh(grams[0], metric)[1]
        moves, _, turns = np.linalg.svd(unit[:, None] * pull @ axes, full_matrices=False)
        # Halves that were alike in outcome would leave the sign of v to decide between them.
        lean = pull @ axes[:, -1]
        if fit.mixture.n_states > 1 or not linear:
            yield split(scaled(axes[:, -1]), unit * lean * _LEAN / (np.linalg.norm(lean) + 1e-300))
        yield split(scaled(axes @ turns[0]), unit * moves[:, 0])
        if linear:
            # The linear part leaves no pull on the mean. But where the residuals bend along some
            # direction, a small state at either end follows them; and one without slopes, a skew.
            bends, axes = eigh(grams[2], metric)
            most, first = abs(bends).argmax(), np.eye(len(unit))[0]
            for side in (1, -1):
                move = np.sign(bends[most]) * unit * first
                yield split(side * scaled(axes[:, most]), move, _HINGE_SHARE)
            yield split(0 * ridge, unit, _HINGE_SHARE)


def _pulls(fit: Fit, block: Rows) -> tuple[Array, Array, Array]:
    """Each row's weighted r - w, w and with a linear part its residual, (2 or 3, J, n).

    Then its weighted r times score, (J, d, n), and the sum of r times the squared score, (J, d).
    """
    mixture, weight = fit.mixture, block.weight
    w, r = (part[0] for part in mixture.posterior(fit.theta[None], block)[:2])
    each = mixture.family.scores(fit.phi[None], mixture.shifted(fit.theta, block))[0]
    scores, weights = each * (r * weight)[:, None], [(r - w) * weight, w * weight]
    if mixture.family.linear:
        weights.append(scores[:, 0])
    return np.array(weights), scores, np.einsum("jdn,jdn->jd", scores, each)


def _promising(problem: Problem, fit: Fit, ridge: Array) -> Array:
    """Of many columns, the few with the most bend, the most pull, or the most use so far."""
    rows = problem.rows
    if rows.n_columns <= _MOST_COLUMNS:
        return np.arange(rows.n_columns)

    def sums(block: Rows) -> Sums:
        weights, scores, _ = _pulls(fit, block)
        return block.x.column_squares(weights), block.x.gather(scores)

    (bend, gram, *more), pull = rows.total(sums)
    signs = [each / (gram + ridge) for each in (bend**2, (pull**2).sum(axis=1), *np.square(more))]
    signs.append(fit.coef**2 * gram)
    best = [np.argsort(-each.max(axis=0), kind="stable")[:_SCREENED_COLUMNS] for each in signs]
    return np.unique(np.concatenate([np.flatnonzero(problem.columns.is_intercept), *best]))
