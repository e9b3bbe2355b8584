"""What goes into a fit and what comes out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.model.families import Categorical, Family, FixedCategorical
from pressglm.model.kernel import KernelObjective
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Source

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
    """Rows, a family, and the seed of whatever is random in fitting them.

    `kernel` ties the states to eq. 16. `clusters` stay together in folds.
    """

    rows: Source
    family: Family
    columns: Columns
    seed: int
    kernel: bool = False
    clusters: Array | None = None

    def mixture(self, n_states: int) -> Mixture:
        return Mixture(self.family, n_states, self.rows.n_columns)

    def objective(self, n_states: int) -> Objective:
        mixture, family = self.mixture(n_states), self.family
        if not self.kernel:
            return Objective(mixture, self.rows)
        assert isinstance(family, Categorical)
        unused = FixedCategorical(family.shares, 0.0, table=np.tile(family.shares, (n_states, 1)))
        return KernelObjective(replace(mixture, family=unused), self.rows, family=family)

    def in_memory(self, purpose: str) -> Rows:
        if not isinstance(self.rows, Rows):
            raise PressError(
                f"{purpose} needs the rows in memory. Use a pandas sample of the data."
            )
        return self.rows

    def on(self, columns: Array) -> Problem:
        """The problem with some of its columns, in their order."""
        rows, own = self.in_memory("The elastic net"), self.columns
        kept = Columns(own.group[columns], own.unit[columns])
        return replace(self, rows=replace(rows, x=rows.x.columns(columns)), columns=kept)

    def reweighted(self, weight: Array) -> Problem:
        """The problem on the rows that keep some weight."""
        kept = np.flatnonzero(weight > 1e-12 * weight.max())
        clusters = None if self.clusters is None else self.clusters[kept]
        rows = self.in_memory("Resampling").taking(kept, weight[kept])
        return replace(self, rows=rows, clusters=clusters)

    def subsample(self, size: int) -> Problem:
        """About `size` rows, with more than their share of a rare class."""
        boost = None
        if isinstance(self.family, Categorical):
            boost = np.maximum(1, 0.2 / (len(self.family.shares) * self.family.shares))
        return replace(self, rows=self.rows.subsample(size, boost), clusters=None)


@dataclass(frozen=True, eq=False)
class Search:
    """How the optimum was found.

    `agreeing` of `starts` reached it. `rival` is how far the next best optimum's objective lies
    above it. `path` is the tuning curve, as columns, and `evidence` the log marginal likelihood.
    """

    starts: int = 1
    agreeing: int = 1
    rival: float | None = None
    path: dict[str, list[float]] = field(default_factory=dict)
    evidence: float | None = None
    most_states: int | None = None  # The largest J tried, if J was chosen.
    richer: Fit | None = None  # The fit with one more state, if the data can't rule it out.
    edf: float | None = None  # An approximation, from a fit too large for its Hessian.


@dataclass(frozen=True, eq=False)
class Elastic:
    """Eq. 23 at a fit: its strengths and state `sizes`, the exact `zeros` of B' (J, p), and the
    largest `violation` of the conditions for an optimum.
    """

    l1: float
    l2: float
    sizes: Array
    zeros: Array
    violation: float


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
    elastic: Elastic | None = None

    @property
    def is_lasso(self) -> bool:
        return self.elastic is not None and self.elastic.l1 > 0

    @property
    def is_penalized(self) -> bool:
        return self.elastic is not None or bool(self.precision.any())

    @property
    def coef(self) -> Array:
        """B', (J, p), on the fitted columns."""
        coef = self.mixture.coef(self.theta)
        return coef if self.elastic is None else np.where(self.elastic.zeros, 0.0, coef)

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
        elastic = self.elastic
        if elastic is not None:
            elastic = replace(elastic, sizes=elastic.sizes[order], zeros=elastic.zeros[order])
        return replace(self, theta=self.mixture.permuted(self.theta, order), elastic=elastic)

    def ordered(self) -> Fit:
        return self.permuted(self.mixture.family.order(self.phi))
