"""The curvature of the objective at a fit, which steers the descent and gives the evidence.

It is the expected information, which unlike the Hessian is never indefinite. With many columns, its
part in B is taken to be the mean information in the logits times the columns' Gram matrix.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from pressglm.arrays import Array, diagonal
from pressglm.model.information import separate_information
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Source

_GRAM_ROWS, _LEADING_DENSE, _LEADING_SPARSE = 3000, 800, 64
_LEAST_STATE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Curvature(ABC):
    """H, the data's information plus that of the priors, with `precision` for each column.

    R is a matrix with R R' the inverse of H. The shrinkage matrix is S = I - P^(1/2) R R' P^(1/2),
    P being the prior precision of B. Its trace counts the coefficients that the data determine.
    """

    mixture: Mixture
    precision: Array

    def under(self, precision: Array) -> Curvature:
        return replace(self, precision=precision)

    @abstractmethod
    def forward(self, vector: Array) -> Array:
        """R times a vector."""

    @abstractmethod
    def backward(self, vector: Array) -> Array:
        """R' times a vector."""

    @property
    @abstractmethod
    def log_det(self) -> float:
        """log det H - log det P."""

    @property
    @abstractmethod
    def determined(self) -> Array:
        """Each column's part in the traces of S and of its square, (2, p)."""

    @property
    @abstractmethod
    def linear_variances(self) -> Array:
        """The diagonal of the linear part's block in the inverse of H."""

    @property
    def linear_edf(self) -> Array:
        """How far the data determine each of the linear part's slopes."""
        return 1 - self.mixture.linear.of(self.mixture.linear_penalty) * self.linear_variances

    @property
    def edf(self) -> float:
        return float(self.determined[0].sum() + self.linear_edf.sum() + self.mixture.states.size)

    def log_evidence(self, value: float) -> float:
        """Laplace's approximation, at an optimum where the objective has this `value`."""
        return float((self.mixture.states.size * np.log(2 * np.pi) - self.log_det) / 2 - value)


@dataclass(frozen=True, eq=False)
class Dense(Curvature):
    """`information` is that of the data and of the states' prior."""

    information: Array

    @classmethod
    def at(cls, objective: Objective, theta: Array, precision: Array, some: Source) -> Dense:
        """With `some` rows standing for all."""
        information = objective.information(theta[None], some)
        information += objective.prior_information(theta[None], 0 * theta[None])
        return cls(objective.mixture, precision, information[0])

    def forward(self, vector: Array) -> Array:
        return self._root @ vector

    def backward(self, vector: Array) -> Array:
        return vector @ self._root

    @property
    def log_det(self) -> float:
        prior = (self.mixture.n_states - 1) * np.log(self.precision).sum()
        return float(-2 * np.log(self._root.diagonal()).sum() - prior)

    @cached_property
    def determined(self) -> Array:
        block = self.mixture.membership
        half = (self._root * np.sqrt(self.mixture.spread(self.precision))[:, None])[block.at]
        shrinkage = np.eye(block.size) - half @ half.T
        each = np.array([shrinkage.diagonal(), np.einsum("ij,ij->i", shrinkage, shrinkage)])
        return each.reshape(2, *block.shape).sum(axis=1)

    @property
    def linear_variances(self) -> Array:
        return (self._root[self.mixture.linear.at] ** 2).sum(axis=1)

    @cached_property
    def _root(self) -> Array:
        total = self.information.copy()
        # The small ridge covers rounding, and states that have neither rows nor a prior.
        diagonal(total)[:] += self.mixture.spread(self.precision) + 1e-10 * (1 + total.diagonal())
        return lapack.dtrtri(lapack.dpotrf(total)[0])[0]


@dataclass(frozen=True, eq=False)
class Gram:
    """The Gram matrix of some `rows`: in full for the leading columns, else its diagonal."""

    rows: Source
    _last: dict[bytes, tuple[Array, Array]] = field(default_factory=dict)

    @cached_property
    def sample(self) -> Rows:
        return self.rows.subsample(max(_GRAM_ROWS, 4 * len(self.leading)))

    @cached_property
    def leading(self) -> Array:
        most = _LEADING_SPARSE if self.rows.is_sparse else _LEADING_DENSE
        return np.sort(np.argsort(-self.rows.column_squares.round(3), kind="stable")[:most])

    def spectrum(self, sd: Array) -> tuple[Array, Array]:
        """With the columns multiplied by `sd`: all eigenvalues, and the leading columns' axes."""
        if sd.tobytes() not in self._last:
            values, own = self.rows.column_squares * sd**2, sd[self.leading]
            scaled = (self.block * own * own[:, None]).astype(self.block.dtype)
            values[self.leading], axes = np.linalg.eigh(scaled)
            self._last.clear()
            self._last[sd.tobytes()] = np.maximum(values, 0), axes
        return self._last[sd.tobytes()]

    @cached_property
    def block(self) -> Array:
        sample, rows = self.sample, self.rows
        x = sample.x.columns(self.leading).dense().T * np.sqrt(sample.weight / sample.nobs)
        x = x.astype(sample.x.values.dtype)
        block = x @ x.T * rows.nobs
        # A rare column may be all but absent from the sample; its true size is known.
        np.fill_diagonal(block, np.maximum(block.diagonal(), rows.column_squares[self.leading]))
        return block


@dataclass(frozen=True, eq=False)
class Kronecker(Curvature):
    """A row's mean information about its logits has the eigenvalues `strengths` on `axes`.

    Each state's phi stands alone, with the information `states` (J, d, d). So does the linear
    part, about which a row has the information `shift`.
    """

    gram: Gram
    strengths: Array
    axes: Array
    states: Array
    shift: float

    @classmethod
    def at(cls, objective: Objective, theta: Array, precision: Array, gram: Gram) -> Kronecker:
        mixture, full, sample = objective.mixture, objective.full_mixture, gram.sample
        sums = sample.total(partial(separate_information, full, objective.full(theta)))
        logits, states, shift = (total / sample.nobs for total in sums)
        strengths, axes = np.linalg.eigh(logits)
        d = mixture.family.n_params
        states = objective.rows.nobs * states[:, :d, :d] + 1e-6 * np.eye(d)
        states += mixture.family.prior_information(mixture.phi(theta[None]))[0]
        return cls(mixture, precision, gram, np.maximum(strengths, 0), axes, states, float(shift))

    def forward(self, vector: Array) -> Array:
        coef = self._turned(self.mixture.membership.of(vector) * self._stride, self._spectrum[1].T)
        phi = self._roots @ self.mixture.phi(vector)[..., None]
        slopes = self._linear_root @ self.mixture.linear.of(vector)
        return np.concatenate([(self.axes @ coef * self._sd).ravel(), slopes, phi.ravel()])

    def backward(self, vector: Array) -> Array:
        coef = self.axes.T @ self.mixture.membership.of(vector) * self._sd
        coef = self._turned(coef, self._spectrum[1]) * self._stride
        phi = self.mixture.phi(vector)[:, None] @ self._roots
        slopes = self._linear_root.T @ self.mixture.linear.of(vector)
        return np.concatenate([coef.ravel(), slopes, phi.ravel()])

    @property
    def log_det(self) -> float:
        roots = np.log(self._damping).sum() + np.log(self._linear_root.diagonal()).sum()
        return float(np.linalg.slogdet(self.states)[1].sum() - 2 * roots)

    @property
    def linear_variances(self) -> Array:
        return (self._linear_root**2).sum(axis=1)

    @cached_property
    def determined(self) -> Array:
        shrinkage = 1 - self._damping**2
        each = np.array([shrinkage.sum(axis=0), (shrinkage**2).sum(axis=0)])
        return self._turned(each, self._spectrum[1].T ** 2)

    @cached_property
    def _linear_root(self) -> Any:
        """The linear part's block of R, as a sparse matrix."""
        mixture, gram = self.mixture, self.gram
        if not (size := mixture.linear.size):
            return np.empty((0, 0))
        first, prior = mixture.n_columns - size, mixture.spread(self.precision)
        prior = (prior + mixture.linear_penalty)[mixture.linear.at]
        kept = np.flatnonzero(gram.leading >= first)
        own, block = gram.leading[kept] - first, self.shift * gram.block[np.ix_(kept, kept)]
        # The sample's Gram matrix may be singular, and in float32.
        block = block + np.diag(prior[own] + 1e-4 * block.diagonal())
        rest = (self.shift * gram.rows.column_squares[first:] + prior + 1e-10) ** -0.5
        rest[own] = 0
        root = sparse.coo_array(lapack.dtrtri(lapack.dpotrf(block)[0])[0])
        placed = sparse.csr_array((root.data, (own[root.row], own[root.col])), shape=(size, size))
        return placed + sparse.diags_array(rest)

    @cached_property
    def _roots(self) -> Array:
        """The states' part of R. A probability near 0 has no information, yet must move slowly."""
        floor = _LEAST_STATE_SHARE * self.gram.rows.nobs * self.strengths.sum() / len(self.states)
        steady = self.states + floor * np.eye(self.states.shape[1])
        return np.linalg.inv(np.linalg.cholesky(steady)).swapaxes(1, 2)

    @cached_property
    def _sd(self) -> Array:
        return self.precision**-0.5

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return self.gram.spectrum(self._sd)

    @cached_property
    def _damping(self) -> Array:
        return (1 + np.outer(self.strengths, self._spectrum[0])) ** -0.5

    @cached_property
    def _stride(self) -> Array:
        """`_damping` for R. Twin states have no information, and a full step would merge them."""
        strengths = np.maximum(self.strengths, self.strengths.sum() / len(self.states))
        return (1 + np.outer(strengths, self._spectrum[0])) ** -0.5

    def _turned(self, coef: Array, axes: Array) -> Array:
        """`coef`, whose leading columns this overwrites with their product with `axes`."""
        coef[:, self.gram.leading] = coef[:, self.gram.leading].astype(axes.dtype) @ axes
        return coef
