"""The default penalty: each term's prior scale, chosen by the marginal likelihood.

The scales lie about a common centre, as a Student t prior on the coefficients would have them. The
bends of smooth terms have a centre of their own. A term's evidence at another scale is predicted as
if the term had some number of equally determined directions. That has the true slope at the present
scale, so the fixed point is MacKay's.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.curvature import Curvature
from pressglm.fitting.problem import Problem
from pressglm.model.rows import Source

STUDENT_DF = 2.0
TYPICAL_SCALE = 0.5

_FREE_CENTRES = np.array([[1.5], [0.05]])  # Of slopes and of bends: see `_log_hyperprior`.
_TYPICAL_LOGIT = 3.0
_REFINEMENTS = 1e-2, 1e-3
_WIDEST, _PER_DOUBLING = 64.0, 8


@dataclass(frozen=True, eq=False)
class Scales:
    """Each column's prior `precision`, from term scales that lie about `centre`.

    `curve` gives, for this and other centres, how far the whole hierarchy's evidence lies above
    that of the prior which was in force. `gain` is what the move to these scales promises, and
    `rise` the part of that in the evidence under given scales.
    """

    precision: Array
    centre: float
    curve: dict[float, float]
    gain: float
    rise: float


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The scales that a problem's terms may take. The `typical` rows stand for all."""

    problem: Problem
    typical: Source

    @cached_property
    def first_scale(self) -> float:
        """Small enough that all the columns together make logits of a typical size."""
        rows, columns = self.typical, self.problem.columns
        squares = rows.column_squares @ (columns.is_slope * columns.unit**2) / rows.nobs
        return float(min(TYPICAL_SCALE, _TYPICAL_LOGIT / np.sqrt(squares + 1e-300)))

    def log_scales(self, precision: Array) -> Array:
        """Each term's, (terms,)."""
        columns = self.problem.columns
        return np.log(columns.term_sums(1 / (precision * columns.unit**2)) / columns.term_sizes) / 2

    def rescaled(self, curvature: Curvature, theta: Array, reach: float) -> Scales:
        """The scales that an optimum `theta` and the curvature there call for.

        No log scale moves by more than `reach`.
        """
        columns, precision, grid = self.problem.columns, curvature.precision, self._grid
        size = (curvature.mixture.membership.of(theta) ** 2).sum(axis=0) * precision
        size, trace, square = (columns.term_sums(a)[:, None] for a in (size, *curvature.determined))
        now, trace = self.log_scales(precision)[:, None], np.maximum(trace, 1e-9)
        share = np.clip(square / trace, 1e-9, 1 - 1e-9)

        def predicted(log_scales: Array) -> Array:
            change = np.expm1(2 * (log_scales - now))
            spent = trace / share * np.log1p(share * change)
            return (size * change / (1 + share * change) - spent) / 2

        rise = predicted(grid)
        (centres, kernel), kinds = self._centres, columns.kinds
        marginal = np.exp(rise - rise.max(axis=1, keepdims=True)) @ kernel
        curves = kinds @ np.log(marginal + 1e-300) + _log_hyperprior(centres, len(kinds))
        found, tops, _ = _peaks(centres, curves)
        centre = (found @ kinds)[:, None]
        own = _peaks(grid, rise + _log_departure(grid - centre))[0]
        # The grid's error, summed over thousands of terms, would decide between values of J.
        for step in _REFINEMENTS:
            around = step * np.arange(-1, 2)
            near = own[:, None] + around
            move, height, bend = _peaks(around, predicted(near) + _log_departure(near - centre))
            own = own + move
        if (far := abs(own - now[:, 0]).max()) > reach:
            own = now[:, 0] + (own - now[:, 0]) * reach / far
            about = kinds @ _log_departure(own[:, None] - centres)
            found = centres[(about + _log_hyperprior(centres, len(kinds))).argmax(axis=1)]
            centre = (found @ kinds)[:, None]
            height = (predicted(own[:, None]) + _log_departure(own[:, None] - centre))[:, 0]
        level = (height - np.log(np.maximum(bend / (2 * STUDENT_DF), 1)) / 2).sum()
        level += _log_hyperprior(found[:, None], len(kinds)).sum()
        shown = np.exp(np.r_[centres[::-_PER_DOUBLING], found[0]])
        curve = np.r_[curves[0, ::-_PER_DOUBLING] - tops[0], 0] + level
        return Scales(
            columns.precision(np.exp(own)[columns.term]),
            float(shown[-1]),
            dict(sorted(zip(shown.tolist(), curve, strict=True))),
            float(height.sum() - _log_departure(now - centre).sum()),
            float(predicted(own[:, None]).sum()),
        )

    @cached_property
    def _grid(self) -> Array:
        """Log scales, from one that this many observations can't tell from zero."""
        least = self.first_scale * min(1 / 8, 2 / np.sqrt(self.problem.rows.nobs)) / 4
        steps = np.arange(-int(np.log2(_WIDEST / least) * _PER_DOUBLING), 1) / _PER_DOUBLING
        return np.log(_WIDEST) + np.log(2) * steps

    @cached_property
    def _centres(self) -> tuple[Array, Array]:
        """The log centres, and the prior chance of each scale under each of them."""
        centres = self._grid[2 * _PER_DOUBLING :]
        return centres, np.exp(_log_departure(self._grid[:, None] - centres))


def _log_hyperprior(log_centres: Array, kinds: int) -> Array:
    """A row for each kind of term. It is flat up to `_FREE_CENTRES`, and then has a heavy tail.

    A tiny state with a sharp edge fits noise about as well as no state does. So does a bend, where
    classes are all but separable. The evidence is then flat in large scales; this breaks the tie.
    """
    density: Array = -np.log1p((np.exp(log_centres) / _FREE_CENTRES[:kinds]) ** 2)
    return density


def _log_departure(log_ratio: Array) -> Array:
    """The log prior density of a term's log scale less the centre's, from its peak."""
    return -STUDENT_DF * (log_ratio + np.expm1(-2 * log_ratio) / 2)


def _peaks(grid: Array, curves: Array) -> tuple[Array, Array, Array]:
    """The place, height and curvature of each curve's maximum, from a parabola through it."""
    best, step = np.clip(curves.argmax(axis=1), 1, len(grid) - 2), grid[1] - grid[0]
    below, at, above = (curves[np.arange(len(curves)), best + k] for k in (-1, 0, 1))
    slope, bend = (above - below) / 2, np.maximum(2 * at - below - above, 1e-12)
    move = np.clip(slope / bend, -1, 1)
    return grid[best] + move * step, at + move * (slope - move * bend / 2), bend / step**2
