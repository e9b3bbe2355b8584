"""What goes into a fit and what comes out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.sampling import Sampling, Study
from pressglm.model.family import Family
from pressglm.model.kernel import KernelObjective
from pressglm.model.mixture import Mixture
from pressglm.model.numeric import NumericFamily
from pressglm.model.objective import Objective
from pressglm.model.rows import MOST_WHITENED_COLUMNS, Source

_INTERCEPT_SD = 6.0
_COSTLY_INFORMATION = 1e8  # Rows times parameters squared.
_CLEAR_EVIDENCE = 5.0
_WILD_COLUMN, _WILD_VALUE = 10.0, 30.0


@dataclass(frozen=True, eq=False)
class Columns:
    """What the prior knows about the p design columns.

    `group` numbers the terms, whose columns share a scale; the intercept has -1. A scale applies
    to a coefficient divided by its `unit`, which is 1 unless `standardize=False`. The groups in
    `bends` are the curved parts of smooth terms, whose lines are groups of their own.
    """

    group: Array
    unit: Array
    bends: tuple[int, ...] = ()

    @classmethod
    def of(cls, term: Array, unit: Array, is_bend: Array) -> Columns:
        """From each column's `term`, which is -1 for the intercept."""
        group = term + is_bend * (term.max() + 1)
        return cls(group, unit, tuple(np.unique(group[is_bend]).tolist()))

    @cached_property
    def is_bend(self) -> Array:
        return np.isin(self.group, self.bends)

    @cached_property
    def is_intercept(self) -> Array:
        return self.group < 0

    @cached_property
    def is_slope(self) -> Array:
        return self.group >= 0

    @cached_property
    def term(self) -> Array:
        """Each slope's place among the terms that have one; 0 for the intercept."""
        return np.searchsorted(np.unique(self.group[self.is_slope]), self.group)

    @cached_property
    def term_sizes(self) -> Array:
        return self.term_sums(np.ones(len(self.group)))

    @cached_property
    def kinds(self) -> Array:
        """Which terms are slopes and, if there are any, which are bends: (1 or 2, terms)."""
        bent = self.term_sums(self.is_bend) > 0
        return np.array([~bent, bent][: 1 + bent.any()], float)

    def term_sums(self, per_column: Array) -> Array:
        return np.bincount(self.term, per_column * self.is_slope)

    def precision(self, scale: Array | float) -> Array:
        """The prior precision of each column (..., p), from one scale or one for each column."""
        return np.where(self.is_intercept, _INTERCEPT_SD, scale * self.unit) ** -2.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows, a family, and the seed of whatever is random in fitting them.

    `kernel` ties the states to eq. 16. With a linear part,
    `glm` holds the slopes (p,) that a search starts from.
    """

    rows: Source
    family: Family
    columns: Columns
    seed: int
    kernel: bool = False
    study: Study = field(default_factory=Study)
    glm: Array | None = None

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.rows, self.family, self.study)

    def mixture(self, n_states: int) -> Mixture:
        return Mixture(self.family, n_states, self.rows.n_columns)

    def objective(self, n_states: int) -> Objective:
        mixture = self.mixture(n_states)
        return (KernelObjective.of if self.kernel else Objective)(mixture, self.rows)

    def merged(self) -> Problem:
        """The same likelihood on fewer rows. Their clusters are lost."""
        return replace(self, rows=self.rows.merged())

    def on(self, columns: Array) -> Problem:
        """The problem with some of its columns, in their order."""
        rows, own = self.rows.in_memory("The elastic net"), self.columns
        kept = replace(own, group=own.group[columns], unit=own.unit[columns])
        return replace(self, rows=replace(rows, x=rows.x.columns(columns)), columns=kept)

    def reweighted(self, weight: Array) -> Problem:
        """The problem on the rows that keep some weight."""
        kept = np.flatnonzero(weight > 1e-12 * weight.max())
        return replace(self, rows=self.rows.in_memory("Resampling").take(kept, weight=weight[kept]))

    def subsample(self, size: int) -> Problem:
        """About `size` rows, with more than their share of a rare class."""
        return replace(self, rows=self.rows.subsample(size, self.family.boost))

    def sample(self, size: int) -> Problem:
        """The problem on `Source.sample`."""
        return replace(self, rows=self.rows.sample(size, self.family.boost))

    def gauge(self, fit: Fit) -> Source:
        """The rows that measure a fit's information: all, or where that costs much, a sample."""
        rows = self.rows
        costly = rows.n_rows * fit.mixture.n_params**2 > _COSTLY_INFORMATION and fit.is_penalized
        if (
            costly
            and rows.n_columns <= MOST_WHITENED_COLUMNS
            and rows.n_rows > 1.5 * rows.sketch_size
        ):
            return self.sample(rows.sketch_size).rows
        return rows

    def tame(self) -> Problem:
        """Without the rows that hold a wild value, which would keep a search from leaving B = 0.

        Only a column whose scale ignores its outliers has a mean square far above 1. A linear
        part needs such rows from the start, since it extrapolates to them.
        """
        columns = np.flatnonzero(self.rows.column_squares > _WILD_COLUMN * self.rows.nobs)
        if not len(columns) or self.family.linear:
            return self
        rows = self.rows.select(
            lambda b: abs(b.x.columns(columns).dense()).max(axis=1) < _WILD_VALUE
        )
        return replace(self, rows=rows) if rows.nobs > self.rows.nobs / 2 else self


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
    richer: Fit | None = None  # A rough fit with one more state, if the data can't rule it out.
    edf: float | None = None  # An approximation, from a fit too large for its Hessian.
    aic: float = np.inf  # Of a rough fit of classes.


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
        return self.elastic is not None or self.scale is not None

    @property
    def coef(self) -> Array:
        """B', (J, p), on the fitted columns."""
        coef = self.mixture.coef(self.theta)
        return coef if self.elastic is None else np.where(self.elastic.zeros, 0.0, coef)

    def kept_columns(self, columns: Columns) -> Array:
        """The intercept, and the columns that the lasso did not set to zero."""
        return np.flatnonzero(self.coef.any(axis=0) | columns.is_intercept)

    @property
    def phi(self) -> Array:
        return self.mixture.phi(self.theta)

    @property
    def slopes(self) -> Array:
        """The linear part's, (p,), in the family's units."""
        return self.mixture.slopes(self.theta)

    @property
    def means(self) -> Array:
        """What each state predicts where the linear part and the offset are zero, (J, K)."""
        return self.mixture.family.means(self.phi)[0][..., 0] + self.mixture.family.origin

    @property
    def penalty(self) -> Array:
        """The prior precision, laid out like theta."""
        return self.mixture.spread(self.precision)

    @property
    def glm_is_enough(self) -> bool:
        """Whether the evidence was free to prefer further states to the GLM, and did not."""
        if not self.mixture.is_glm or self.search.most_states in (None, 1):
            return False
        evidence = self.search.path["log_evidence"]
        return evidence[0] > max(evidence) - _CLEAR_EVIDENCE

    def for_new_rows(self, nobs: float) -> Fit:
        """The fit as it predicts the response of rows that it has not seen."""
        mixture = self.mixture
        if not isinstance(mixture.family, NumericFamily):
            return self
        spent, sharing = mixture.linear_df + 1, mixture.n_states / mixture.n_fits
        family, phi = mixture.family.for_new_rows(self.phi, nobs, spent, sharing)
        theta = np.concatenate([self.theta[: mixture.states.start], phi.ravel()])
        return replace(self, mixture=replace(mixture, family=family), theta=theta)

    def permuted(self, order: Array) -> Fit:
        elastic = self.elastic
        if elastic is not None:
            elastic = replace(elastic, sizes=elastic.sizes[order], zeros=elastic.zeros[order])
        return replace(self, theta=self.mixture.permuted(self.theta, order), elastic=elastic)

    def ordered(self) -> Fit:
        return self.permuted(self.mixture.family.order(self.phi))
