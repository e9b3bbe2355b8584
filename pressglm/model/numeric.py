"""State-conditional distributions for numbers: Gaussian, and Poisson for counts.

Parameters are relative to the response's own mean and sd, so its units don't matter. The first is
the state's location. Its prior leans low for one state and high for another, which keeps the states
apart when the signal is weak.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from pressglm.arrays import Array
from pressglm.model.families import Family

_LOCATION_SD = 2.0
_PSEUDO_SD = 0.3  # Each Gaussian state holds one residual of this size, so that it can't collapse.
_SDS = np.linspace(-4.5, 4.5, 11)
_LATTICE = np.arange(20.0)


@dataclass(frozen=True, eq=False)
class Numeric(Family):
    """`mean` and `sd` are the response's. Without `has_prior`, the states get none."""

    mean: float
    sd: float
    has_prior: bool

    @abstractmethod
    def log_density(self, phi: Array, y: Array) -> Array:
        """(M, J, n), for `y` (n,) or (M, 1, n)."""

    @abstractmethod
    def variances(self, phi: Array) -> Array:
        """(..., J)."""

    @abstractmethod
    def cdf(self, phi: Array, y: Array) -> Array:
        """(J, n) for one model."""

    @abstractmethod
    def _second(self, phi: Array, y: Array) -> Array:
        """The Hessian of the log density, (M, J, d, d, n)."""

    @abstractmethod
    def _quadrature(self, phi: Array) -> tuple[Array, Array]:
        """Nodes (M, 1, G) that cover all states, and each state's mass at them (M, J, G)."""

    @abstractmethod
    def _draw(self, phi: Array, rng: np.random.Generator) -> Array:
        """One value for each row of `phi` (n, d)."""

    @property
    def fewest_states(self) -> int:
        return 2

    def density(self, phi: Array, y: Array) -> tuple[Array, Array]:
        logs = self.log_density(phi, y)
        peak = logs.max(axis=1)
        return np.exp(logs - peak[:, None]), peak

    def score_sum(self, phi: Array, y: Array, mass: Array) -> Array:
        return np.einsum("mjdn,mjn->mjd", self.score(phi, y), mass)

    def curvature_sum(self, phi: Array, y: Array, mass: Array) -> Array:
        score = self.score(phi, y)
        outer = (score * mass[:, :, None]) @ score.swapaxes(2, 3)
        return outer + np.einsum("mjden,mjn->mjde", self._second(phi, y), mass)

    def nodes(self, phi: Array) -> Array:
        return self._quadrature(phi)[0].ravel()

    def outcomes(self, phi: Array) -> tuple[Array, Array]:
        nodes, masses = self._quadrature(phi)
        masses /= masses.sum(axis=2, keepdims=True)
        scores = self.score(phi, nodes)
        return masses, scores - np.einsum("mjdg,mjg->mjd", scores, masses)[..., None]

    def prior(self, phi: Array) -> tuple[Array, Array, Array]:
        m, states, d = phi.shape
        value, gradient, hessian = np.zeros(m), np.zeros_like(phi), np.zeros((m, states, d, d))
        if self.has_prior:
            gap, each = phi[..., 0].copy(), np.arange(m)
            gap[each, phi[..., 0].argmin(axis=1)] += 1
            gap[each, states - 1 - phi[:, ::-1, 0].argmax(axis=1)] -= 1
            value += ((gap / _LOCATION_SD) ** 2 / 2 + np.log(2 * np.pi * _LOCATION_SD**2) / 2).sum(
                axis=1
            )
            gradient[..., 0], hessian[..., 0, 0] = gap / _LOCATION_SD**2, _LOCATION_SD**-2
        return value, gradient, hessian

    def start(self, n_states: int, rng: np.random.Generator | None) -> Array:
        phi = np.zeros((n_states, self.n_params))
        if n_states > 1:
            phi[:, 0] = special.ndtri((np.arange(n_states) + 0.5) / n_states) * 1.2
            phi[:, 0] += 0 if rng is None else rng.normal(0, 0.3, n_states)
            phi[:, 1:] = np.log(0.6)
        return phi

    def strata(self, y: Array) -> Array:
        return np.searchsorted(np.quantile(y, [0.2, 0.4, 0.6, 0.8]), y)

    def order(self, phi: Array) -> Array:
        return np.argsort(phi[:, 0], kind="stable")

    def simulate(
        self, phi: Array, weights: Array, trials: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        rows = np.repeat(np.arange(len(trials)), trials.astype(np.intp))
        state = (rng.random(len(rows)) > weights.cumsum(axis=0)[:-1, rows]).sum(axis=0)
        return rows, self._draw(phi[state], rng), np.ones(len(rows))

    def moments(self, phi: Array, weights: Array) -> tuple[Array, Array]:
        """The mean and variance of y, for rows with state `weights` (J, n)."""
        means = self.means(phi[None])[0][0]
        mean = means[:, 0] @ weights
        return mean, (weights * (self.variances(phi)[:, None] + (means - mean) ** 2)).sum(axis=0)

    def quantile(self, phi: Array, weights: Array, level: float) -> Array:
        """The least y whose cdf reaches `level`, for rows with state `weights` (J, n)."""
        means, sds = self.means(phi[None])[0][0, :, 0], np.sqrt(self.variances(phi))
        low, high = (
            np.full(weights.shape[1], end)
            for end in ((means - 10 * sds).min() - 1e-9, (means + 10 * sds).max() + 20 * self._step)
        )
        for _ in range(55):
            middle = (low + high) / 2
            reached = (weights * self.cdf(phi, middle)).sum(axis=0) >= level
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.round(high) + 0.0 if self._step else high

    @property
    def _step(self) -> int:
        """1 if the values are whole numbers, else 0."""
        return 0


@dataclass(frozen=True, eq=False)
class Gaussian(Numeric):
    """A state's mean and the log of its sd, in sds of the response."""

    @property
    def n_params(self) -> int:
        return 2

    def log_density(self, phi: Array, y: Array) -> Array:
        return -(self._z(phi, y) ** 2) / 2 - phi[..., 1:] - np.log(self.sd * np.sqrt(2 * np.pi))

    def score(self, phi: Array, y: Array) -> Array:
        z = self._z(phi, y)
        return np.stack([z * np.exp(-phi[..., 1:]), z**2 - 1], axis=2)

    def prior(self, phi: Array) -> tuple[Array, Array, Array]:
        value, gradient, hessian = super().prior(phi)
        if self.has_prior:
            log_sd = phi[..., 1] - np.log(_PSEUDO_SD)
            square = np.exp(-2 * log_sd)
            value += (log_sd + (square - 1) / 2 + np.log(np.pi) / 2).sum(axis=1)
            gradient[..., 1], hessian[..., 1, 1] = 1 - square, 2 * square
        return value, gradient, hessian

    def means(self, phi: Array) -> tuple[Array, Array]:
        return self.mean + self.sd * phi[..., :1], np.tile([self.sd, 0.0], (*phi.shape[:2], 1, 1))

    def variances(self, phi: Array) -> Array:
        return self.sd**2 * np.exp(2 * phi[..., 1])

    def cdf(self, phi: Array, y: Array) -> Array:
        return special.ndtr(self._z(phi, y))

    def overlap(self, phi: Array, other: Array) -> Array:
        a, b = np.exp(phi[:, 1:]), np.exp(other[:, 1])
        total = a**2 + b**2
        return np.sqrt(2 * a * b / total) * np.exp(-((phi[:, :1] - other[:, 0]) ** 2) / (4 * total))

    def _z(self, phi: Array, y: Array) -> Array:
        return ((y - self.mean) / self.sd - phi[..., :1]) * np.exp(-phi[..., 1:])

    def _second(self, phi: Array, y: Array) -> Array:
        z, precision = self._z(phi, y), np.exp(-phi[..., 1:])
        rows = (
            [np.broadcast_to(precision**2, z.shape), 2 * z * precision],
            [2 * z * precision, 2 * z**2],
        )
        return -np.moveaxis(np.array(rows), (0, 1), (2, 3))

    def _quadrature(self, phi: Array) -> tuple[Array, Array]:
        """The trapezoid rule on the union of each state's own grid."""
        own = self.mean + self.sd * (phi[..., :1] + np.exp(phi[..., 1:]) * _SDS)
        nodes = np.sort(own.reshape(len(phi), 1, -1))
        return nodes, np.exp(self.log_density(phi, nodes)) * np.gradient(nodes, axis=2)

    def _draw(self, phi: Array, rng: np.random.Generator) -> Array:
        return self.mean + self.sd * rng.normal(phi[:, 0], np.exp(phi[:, 1]))


@dataclass(frozen=True, eq=False)
class Poisson(Numeric):
    """The log of a state's mean over the response's."""

    @property
    def n_params(self) -> int:
        return 1

    def log_density(self, phi: Array, y: Array) -> Array:
        return y * (phi + np.log(self.mean)) - self._rate(phi) - special.gammaln(y + 1)

    def score(self, phi: Array, y: Array) -> Array:
        return (y - self._rate(phi))[:, :, None]

    def start(self, n_states: int, rng: np.random.Generator | None) -> Array:
        return super().start(n_states, rng) * np.sqrt(np.log1p((self.sd / self.mean) ** 2)) * 0.8

    def means(self, phi: Array) -> tuple[Array, Array]:
        return self._rate(phi), self._rate(phi)[..., None]

    def variances(self, phi: Array) -> Array:
        return self._rate(phi)[..., 0]

    def cdf(self, phi: Array, y: Array) -> Array:
        return np.where(y < 0, 0, special.pdtr(np.floor(np.maximum(y, 0)), self._rate(phi)))

    def overlap(self, phi: Array, other: Array) -> Array:
        return np.exp(-((np.sqrt(self._rate(phi)) - np.sqrt(self._rate(other)).T) ** 2) / 2)

    @property
    def _step(self) -> int:
        return 1

    def _rate(self, phi: Array) -> Array:
        return self.mean * np.exp(phi)

    def _second(self, phi: Array, y: Array) -> Array:
        return np.broadcast_to(-self._rate(phi)[..., None, None], (*phi.shape, 1, len(y)))

    def _quadrature(self, phi: Array) -> tuple[Array, Array]:
        """Every count for a small mean; for a large one, counts half an sd apart."""
        rate = self._rate(phi)
        step = np.ceil(np.sqrt(rate) / 2)
        own = np.maximum(np.floor(rate - 9 * step), 0) + step * _LATTICE
        nodes, mass = (
            own.reshape(len(phi), 1, -1),
            special.softmax(self.log_density(phi, own), axis=2),
        )
        # Each node's mass is shared out by the states' densities there.
        return nodes, special.softmax(self.log_density(phi, nodes), axis=1) * mass.reshape(
            nodes.shape
        )

    def _draw(self, phi: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(self._rate(phi)[:, 0]).astype(float)


NUMERIC: dict[str, type[Gaussian] | type[Poisson]] = {"gaussian": Gaussian, "poisson": Poisson}
