"""Keeping a score test honest when a handful of rows carry the term.

Two deaths in the only two patients with some condition, at a risk of 5%, give z = 6 and p = 1e-9,
though the chance is 1 in 400. The score is far from normal there. Its signed root deviance is not,
and is computed from the exact distribution of those rows' outcomes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pressglm.arrays import Array
from pressglm.model.information import possible_scores
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, Source

_FEW_ROWS = 50  # A row is singled out if it carries more than one part in this many of a column.
_MOST_RISE = 1.1
_MOST_CELLS = 20_000_000


def tempered(mixture: Mixture, theta: Array, few: Rows, directions: Array, z: Array) -> Array:
    """Standardized scores `z` = `directions` @ score, as signed root deviances."""
    nodes = mixture.family.nodes(mixture.phi(theta[None]))[0]
    if not 0 < few.n_rows * nodes.size * mixture.n_params < _MOST_CELLS:
        return z
    each = [(chance, directions @ own) for chance, own in possible_scores(mixture, theta, few)]
    chance = np.array([chance for chance, _ in each]) + 1e-300
    scores = np.stack([own for _, own in each], axis=1)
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
    # A number's nodes end a few sds out, and past them the deviance would seem infinite.
    most = np.inf if mixture.family.classes else _MOST_RISE * abs(z)
    return np.sign(z) * np.minimum(np.sqrt(deviance), most)


@dataclass(frozen=True, eq=False)
class Influence:
    """Finds the rows that carry each of some terms. The `gauge` rows tell which have any."""

    rows: Source
    gauge: Source
    terms: Sequence[Array]

    def few(self, i: int) -> Rows | None:
        term, (totals, peaks) = self.terms[i], self._screen
        least = totals[i] / (_FEW_ROWS * len(term))
        if peaks[i] <= least:
            return None
        return self.rows.select(lambda block: block.x.columns(term).row_squares() > least)

    @cached_property
    def _screen(self) -> tuple[Array, Array]:
        terms = self.terms

        def sizes(block: Rows) -> Array:
            each = (block.x.columns(term).row_squares() for term in terms)
            return np.array([(squares @ block.weight, squares.max()) for squares in each])

        found = np.array(list(self.gauge.each(sizes)))
        share = self.gauge.nobs / self.rows.nobs
        return found[:, :, 0].sum(axis=0) / share, found[:, :, 1].max(axis=0)
