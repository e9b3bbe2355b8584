"""What goes into a fit and what comes out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from pressglm.arrays import Array
from pressglm.model.families import Family
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows

INTERCEPT_SD = 3.0


@dataclass(frozen=True, eq=False)
class Columns:
    """What the prior knows about the p design columns.

    `group` numbers the terms, whose columns share a scale; the intercept has -1. A scale applies
    to a coefficient divided by its `unit`, which is 1 unless `standardize=False`.
    """

    group: Array
    unit: Array

    def precision(self, scale: Array | float) -> Array:
        """The prior precision of each column (..., p), from one scale or one for each column."""
        return np.where(self.group < 0, INTERCEPT_SD, scale * self.unit) ** -2.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows, a family, and the seed of whatever is random in fitting them."""

    rows: Rows
    family: Family
    columns: Columns
    seed: int

    def objective(self, n_states: int) -> Objective:
        return Objective(Mixture(self.family, n_states, self.rows.n_columns), self.rows)


@dataclass(frozen=True, eq=False)
class Search:
    """How the optimum was found.

    `agreeing` of `starts` reached it. `rival` is how far the next best optimum's objective lies
    above it. `path` is the tuning curve, as columns.
    """

    starts: int = 1
    agreeing: int = 1
    rival: float | None = None
    path: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Fit:
    """An optimum `theta`, and the prior `precision` of each column (p,) that it was found under.

    `scale` is the common prior scale, if there is one, and `loss` the negative log-likelihood.
    """

    mixture: Mixture
    theta: Array
    precision: Array
    scale: float | None
    loss: float
    converged: bool
    search: Search = Search()

    @property
    def coef(self) -> Array:
        """B', (J, p), on the fitted columns."""
        return self.mixture.coef(self.theta)

    @property
    def phi(self) -> Array:
        return self.mixture.phi(self.theta)

    @property
    def means(self) -> Array:
        """What each state predicts, (J, K)."""
        means: Array = self.mixture.family.means(self.phi[None])[0][0]
        return means

    @property
    def penalty(self) -> Array:
        """The prior precision, laid out like theta."""
        return self.mixture.spread(self.precision)

    def permuted(self, order: Array) -> Fit:
        return replace(self, theta=self.mixture.pack(self.coef[order], self.phi[order]))
