"""A family: the distribution P(y | s_j) in a state, and all else that depends on the kind of y.

A family gives each of J states d free parameters, `phi` (M, J, d). The leading axis holds M
models that are evaluated together. A row's offset is added to each state's linear predictor.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.model.links import Identity, Link, Log, Logit
from pressglm.model.rows import Rows, Source


@dataclass(frozen=True)
class Linear:
    """The linear part that the states share. Its slopes start at the column `first`.

    They have a Gaussian prior with this `precision`. That is all but zero, unless the rows are too
    few for a GLM, and it `is_ridge`. With smooth terms, `bends` adds a precision for each column.
    Under either penalty, the slopes have `absorbed` the variance of so many rows, which a spread
    gets back. It would otherwise run to zero where they can pass through every row.
    """

    first: int
    precision: float
    absorbed: float = 0.0
    bends: tuple[float, ...] = ()
    is_ridge: bool = False


class Family(ABC):
    """A state predicts K numbers: a probability for each of the `classes`, or one mean.

    Intervals for predictions are built on the scale of `link`.
    """

    name: ClassVar[str]
    link: ClassVar[Literal["identity", "log", "logit"]]
    shift_invariant: ClassVar[bool] = False  # Whether a state's location leaves its shape alone.
    has_scale: ClassVar[bool] = False  # Whether its second parameter is the log of a spread.
    linear: Linear | None = None
    classes: tuple[Any, ...] = ()
    event: int | None = None
    ordered: bool = False

    @property
    def origin(self) -> float:
        """What `means` is measured from, so that a response near 1e11 keeps its digits."""
        return 0.0

    @property
    def unit(self) -> float:
        """The size of one unit of a state's linear predictor, on the scale of `link`."""
        return 1.0

    @cached_property
    def glm(self) -> Link:
        if self.link == "identity":
            return Identity(self.origin, self.unit)
        return Log() if self.link == "log" else Logit(len(self.classes))

    @property
    def outputs(self) -> Array:
        """Which of the K numbers a prediction reports."""
        return np.arange(len(self.classes) or 1) if self.event is None else np.array([self.event])

    @property
    def fewest_states(self) -> int:
        """Where the choice of J begins."""
        return 1 if self.linear else max(len(self.classes), 2)

    @property
    @abstractmethod
    def n_params(self) -> int:
        """d, the free parameters of one state."""

    @property
    @abstractmethod
    def state_labels(self) -> list[str]:
        """The names of what `describe` gives."""

    @abstractmethod
    def output_labels(self, response: str) -> list[str]:
        """A name for each of `outputs`."""

    @abstractmethod
    def describe(self, phi: Array) -> tuple[Array, Array]:
        """The q numbers that describe a state, (M, J, q), and their gradient (M, J, q, d)."""

    @abstractmethod
    def means(self, phi: Array, offset: Array | None = None) -> tuple[Array, Array]:
        """What a state predicts less `origin`, (M, J, K, n), and its gradient (M, J, K, d, n).

        Without an offset all rows share these, and n is 1.
        """

    @abstractmethod
    def density(self, phi: Array, rows: Rows) -> tuple[Array, Array | None]:
        """P(y_i | s_j) as (M, J, n) times exp of a peak (M, n), which None makes zero."""

    @abstractmethod
    def scores(self, phi: Array, rows: Rows) -> Array:
        """The gradient of log P(y_i | s_j) in phi_j, (M, J, d, n)."""

    def score_sum(self, phi: Array, rows: Rows, mass: Array) -> Array:
        """The sum over rows of `mass` (M, J, n) times the score, (M, J, d)."""
        return np.einsum("mjdn,mjn->mjd", self.scores(phi, rows), mass)

    @abstractmethod
    def curvature_sum(self, phi: Array, rows: Rows, mass: Array) -> Array:
        """The sum over rows of `mass` times (the Hessian of P) / P, (M, J, d, d)."""

    def bends(self, phi: Array, rows: Rows, scores: Array) -> Array:
        """Each row's (Hessian of P) / P, (M, J, d, d, n). Only a linear part needs it."""
        raise NotImplementedError

    def own_information(self, phi: Array, offset: Array | None) -> list[Array] | None:
        """A lone state's information about each parameter, if it is known and diagonal."""
        return None

    @abstractmethod
    def nodes(self, phi: Array, offset: Array | None = None) -> tuple[Array, Array]:
        """G values of y to take expectations over, (M, G), and their masses (M, J, G).

        With an offset, `phi` holds one model and the leading axis is the rows.
        """

    @abstractmethod
    def outcomes(self, phi: Array) -> tuple[Array, Array]:
        """The masses of the `nodes` without an offset, and their scores (M, J, d, G)."""

    @abstractmethod
    def prior(self, phi: Array) -> tuple[Array, Array, Array]:
        """Minus the log prior density of phi (M,), its gradient and its Hessian (M, J, d, d)."""

    def prior_information(self, phi: Array) -> Array:
        """The prior's part of an expected Hessian, (M, J, d, d)."""
        return self.prior(phi)[2]

    @abstractmethod
    def with_prior(self) -> Self:
        """The same family under the default prior on its states."""

    @abstractmethod
    def null_loglik(self, rows: Source) -> float:
        """The log-likelihood of the best single state."""

    @abstractmethod
    def start(self, n_states: int) -> Array:
        """States (J, d) spread evenly over the response."""

    def sharp_start(self, n_states: int) -> Array:
        """States (J, d) far enough apart that a single start will do."""
        return self.start(n_states)

    @property
    def boost(self) -> Array | None:
        """How much more often a subsample should draw each class."""
        return None

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """Groups of rows that folds should share out evenly."""

    @abstractmethod
    def overlap(self, phi: Array, other: Array) -> Array:
        """Bhattacharyya's coefficient of each state in `phi` (J, d) with each in `other`."""

    @abstractmethod
    def simulate(
        self, phi: Array, weights: Array, rows: Rows, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """New responses for rows with state `weights` (J, n): row numbers, values and counts."""

    @abstractmethod
    def order(self, phi: Array) -> Array:
        """The permutation that puts one model's states (J, d) in their reporting order."""

    def traced_density(self, phi: Any, y: Any) -> Any:
        """log P(y_i | s_j) in JAX, (J, n), for `y` in `unit`s from `origin`."""
        raise PressError(f"The {self.name} family has no density in JAX, so it takes no hidden=.")

    def bounded(self, phi: Any) -> Any:
        """States (J, d), in NumPy or JAX, moved to where training without a prior is safe."""
        return phi
