"""Keeping a score test honest when a handful of rows carry the term.

Two deaths in the only two patients with some condition, at a risk of 5%, give z = 6 and p = 1e-9,
though the chance is 1 in 400. The score is far from normal there. Its signed root deviance is not,
and is computed from the exact distribution of those rows' outcomes.
"""

from __future__ import annotations

import numpy as np

from pressglm.arrays import Array
from pressglm.model.objective import Objective
from pressglm.model.rows import Block, Sums

_FEW_ROWS = 50  # A row is singled out if it carries more than one part in this many of a column.
_MOST_CELLS = 20_000_000


def tempered(objective: Objective, theta: Array, term: Array, directions: Array, z: Array) -> Array:
    """Standardized scores `z` = `directions` @ score, shrunk to their root deviances if smaller."""
    mixture, few = objective.mixture, _influential(objective, term)
    nodes = mixture.family.nodes(mixture.phi(theta[None]))
    if not 0 < len(few.x) * len(nodes) * mixture.n_params < _MOST_CELLS:
        return z
    masses = mixture.family.outcomes(mixture.phi(theta[None]))[0][0]
    chance = masses.T @ mixture.weights(theta, few) + 1e-300
    each = (Block(few.x, np.full(len(few.x), y), few.weight) for y in nodes)
    scores = np.stack([directions @ mixture.row_scores(theta, block) for block in each], axis=1)
    scores -= (scores * chance).sum(axis=1, keepdims=True)
    # All the other rows together are as good as normal.
    rest = np.maximum(1 - (scores**2 * chance).sum(axis=1) @ few.weight, 1e-3)

    # The deviance is the maximum of the concave t z - K(t), which has z's sign: bisect on log |t|.
    low, high = np.full(len(z), -12.0), np.full(len(z), 12.0)
    for _ in range(20):
        middle = (low + high) / 2
        t = np.sign(z) * np.exp(middle)
        exponent = np.log(chance) + t[:, None, None] * scores
        peak = exponent.max(axis=1, keepdims=True)
        tilted = np.exp(exponent - peak)
        slope = ((tilted * scores).sum(axis=1) / tilted.sum(axis=1)) @ few.weight + rest * t
        short = np.abs(slope) < np.abs(z)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    cumulant = (np.log(tilted.sum(axis=1)) + peak[:, 0]) @ few.weight + rest * t**2 / 2
    deviance = 2 * np.maximum(t * z - cumulant, 0)
    shrunk: Array = np.sign(z) * np.minimum(np.abs(z), np.sqrt(deviance))
    return shrunk


def _influential(objective: Objective, term: Array) -> Block:
    def leverage(block: Block) -> Array:
        return block.x.columns(term).row_squares()

    def total(block: Block) -> Sums:
        return (leverage(block) @ block.weight,)

    least = objective.rows.total(total)[0] / (_FEW_ROWS * len(term))
    few = objective.rows.select(lambda block: leverage(block) > least)
    return Block(few.x, few.y, few.weight)
