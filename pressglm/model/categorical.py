"""The family of a response that is one of K classes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pressglm.arrays import Array, contrasts, matched, softmax
from pressglm.model.family import Family
from pressglm.model.rows import Rows, Source

PSEUDO_ROWS = 0.5

_LEAN, _SHARP = 0.5, 0.99


@dataclass(frozen=True, eq=False)
class Categorical(Family):
    """K classes. A state's probabilities are the softmax of K - 1 orthonormal contrasts.

    `shares` (K,) are the classes' shares of the rows, and `event` is the class that orders the
    states when K = 2. Each state holds `pseudo_rows` pseudo-observations, which keep its
    probabilities off 0 and 1. For each class, one state's lean towards that class; any further
    states' follow the shares. Were they all alike, a weak signal would merge the states, and every
    effect would be exactly zero with no error. Without evidence for more, this fit stays close to
    logistic regression instead.
    """

    name, link = "categorical", "logit"

    shares: Array
    pseudo_rows: float
    classes: tuple[Any, ...] = ()
    event: int | None = None
    ordered: bool = field(default=False, kw_only=True)

    @property
    def state_labels(self) -> list[str]:
        return [f"P({label})" for label in self.classes]

    def output_labels(self, response: str) -> list[str]:
        if self.event is None:
            return self.state_labels
        return [f"P({response} = {self.classes[self.event]})"]

    @property
    def n_params(self) -> int:
        return len(self.shares) - 1

    @cached_property
    def _basis(self) -> Array:
        return contrasts(len(self.shares))[:, : self.n_params]

    def probs(self, phi: Array) -> Array:
        """The class probabilities of each state, (..., J, K)."""
        return softmax(phi @ self._basis.T, axis=-1)

    def phi_of(self, probs: Array) -> Array:
        """The inverse of `probs`."""
        phi: Array = np.log(probs) @ self._basis
        return phi

    def density(self, phi: Array, rows: Rows) -> tuple[Array, None]:
        assert rows.offset is None, "Classes have no linear predictor for an offset to move."
        return self.probs(phi).take(rows.y, axis=-1), None

    def scores(self, phi: Array, rows: Rows) -> Array:
        return self.outcomes(phi)[1].take(rows.y, axis=-1)

    def score_sum(self, phi: Array, rows: Rows, mass: Array) -> Array:
        return self._excess(self.probs(phi), rows.y, mass) @ self._basis

    def curvature_sum(self, phi: Array, rows: Rows, mass: Array) -> Array:
        probs, scores = self.outcomes(phi)
        return (scores * self._excess(probs, rows.y, mass)[..., None, :]) @ scores.swapaxes(-1, -2)

    def outcomes(self, phi: Array) -> tuple[Array, Array]:
        probs = self.probs(phi)
        return probs, self._basis.T - (probs @ self._basis)[..., None]

    def nodes(self, phi: Array, offset: Array | None = None) -> tuple[Array, Array]:
        return np.arange(len(self.shares))[None], self.probs(phi)

    def anchors(self, n_states: int) -> Array:
        """How each state's pseudo-observations are split over the classes, (J, K)."""
        leaning = np.eye(len(self.shares))[np.argsort(-self.shares, kind="stable")[:n_states]]
        anchors = np.tile(self.shares, (n_states, 1))
        if n_states > 1:
            anchors[: len(leaning)] = _LEAN * leaning + (1 - _LEAN) * self.shares
        return anchors

    def prior(self, phi: Array) -> tuple[Array, Array, Array]:
        m, states, d = phi.shape
        if not self.pseudo_rows:
            return np.zeros(m), np.zeros_like(phi), np.zeros((m, states, d, d))
        probs, scores = self.outcomes(phi)
        cost = -np.log(probs + 1e-300)
        pseudo, normalizer = self._matched_pseudo(cost), self._dirichlet(states)[1]
        hessian = (scores * (self.pseudo_rows * probs)[..., None, :]) @ scores.swapaxes(-1, -2)
        gradient = (self.pseudo_rows * probs - pseudo) @ self._basis
        return normalizer + np.einsum("mjk,mjk->m", cost, pseudo), gradient, hessian

    def prior_information(self, phi: Array) -> Array:
        """Where the data press a probability against 0, its pseudo-count sets the curvature.

        The prior's own Hessian vanishes there, as the expected information does.
        """
        if not self.pseudo_rows:
            return np.zeros((*phi.shape, phi.shape[-1]))
        probs = self.probs(phi)
        mass = np.maximum(self.pseudo_rows * probs, self._matched_pseudo(-np.log(probs + 1e-300)))
        centred = self._basis.T - (mass @ self._basis / mass.sum(axis=-1, keepdims=True))[..., None]
        return (centred * mass[..., None, :]) @ centred.swapaxes(-1, -2)

    def with_prior(self) -> Self:
        return replace(self, pseudo_rows=PSEUDO_ROWS) if self.n_params else self

    def null_loglik(self, rows: Source) -> float:
        return float(rows.nobs * self.shares @ np.log(self.shares))

    def describe(self, phi: Array) -> tuple[Array, Array]:
        probs, scores = self.outcomes(phi)
        return probs, probs[..., None] * scores.swapaxes(-1, -2)

    def means(self, phi: Array, offset: Array | None = None) -> tuple[Array, Array]:
        probs, slopes = self.describe(phi)
        return probs[..., None], slopes[..., None]

    def start(self, n_states: int) -> Array:
        return self.phi_of(self.anchors(n_states))

    def sharp_start(self, n_states: int) -> Array:
        favoured = np.resize(np.argsort(-self.shares, kind="stable"), n_states)
        return self.phi_of(_SHARP * np.eye(len(self.shares))[favoured] + (1 - _SHARP) * self.shares)

    @property
    def boost(self) -> Array:
        return np.maximum(1, 0.2 / (len(self.shares) * self.shares))

    def strata(self, y: Array) -> Array:
        # By size, not by label, so that recoding the response changes no fold.
        return np.argsort(np.argsort(self.shares, kind="stable"))[y]

    def overlap(self, phi: Array, other: Array) -> Array:
        overlap: Array = np.sqrt(self.probs(phi)) @ np.sqrt(self.probs(other)).T
        return overlap

    def simulate(
        self, phi: Array, weights: Array, rows: Rows, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        probs = np.minimum(weights.T @ self.probs(phi), 1)
        counts = rng.multinomial(rows.weight.astype(np.int64), probs)
        source, y = counts.nonzero()
        return source, y, counts[source, y].astype(float)

    def order(self, phi: Array) -> Array:
        probs = self.probs(phi)
        if self.event is not None:
            return np.argsort(probs[:, self.event], kind="stable")
        if self.ordered:
            return np.argsort(probs @ np.arange(probs.shape[1]), kind="stable")
        return np.lexsort((probs.max(axis=1), probs.argmax(axis=1)))

    def traced_density(self, phi: Any, y: Any) -> Any:
        from jax import nn

        free = nn.log_softmax(phi @ self._basis.T)
        logs = free if self.n_params else np.log(self.probs(np.empty(phi.shape)) + 1e-30)
        return logs @ nn.one_hot(y.astype("int32"), len(self.shares)).T

    def _matched_pseudo(self, cost: Array) -> Array:
        """Each state takes the pseudo-observations that suit it, whatever the states' order."""
        pseudo = self._dirichlet(cost.shape[1])[0]
        return pseudo[matched(cost @ pseudo.T)]

    def _dirichlet(self, n_states: int) -> tuple[Array, float]:
        """The pseudo-observations, and the log normalizer of the prior that they make.

        That too is Laplace's approximation, so that a state without rows costs no evidence.
        """
        if n_states not in self._priors:
            anchors = self.anchors(n_states)
            pseudo, k = self.pseudo_rows * anchors, len(self.shares)
            log_det = np.log(pseudo).sum() + n_states * np.log(k / self.pseudo_rows)
            volume = (n_states * self.n_params * np.log(2 * np.pi) - log_det) / 2
            self._priors[n_states] = pseudo, float((pseudo * np.log(anchors)).sum() + volume)
        return self._priors[n_states]

    @cached_property
    def _priors(self) -> dict[int, tuple[Array, float]]:
        return {}

    def _excess(self, probs: Array, y: Array, mass: Array) -> Array:
        """Each state's mass in each class, less what its probabilities expect, (M, J, K)."""
        counts = mass @ np.eye(len(self.shares), dtype=mass.dtype).take(y, axis=0)
        excess: Array = counts - probs * counts.sum(axis=-1, keepdims=True)
        return excess


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedCategorical(Categorical):
    """Class probabilities that the user gave as a `table` (J, K): nothing to estimate."""

    table: Array

    @property
    def n_params(self) -> int:
        return 0

    def probs(self, phi: Array) -> Array:
        return np.broadcast_to(self.table, (*phi.shape[:-2], *self.table.shape))

    def order(self, phi: Array) -> Array:
        return np.arange(len(self.table))
