"""The numeric families that come with the package: Gaussian, and Poisson for counts."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.model.numeric import NumericFamily, State

_PSEUDO_SD = 0.3  # Each Gaussian state holds one residual of this size, so that it can't collapse.
_LEAST_LOG_SD = np.log(0.02)  # The same, in a network, which has no prior.
_SDS = np.linspace(-4.5, 4.5, 11)
_LATTICE = np.arange(20.0)


class Gaussian(NumericFamily):
    """A state's mean and the log of its sd, in sds of the response."""

    name, link, n_params, state_labels = "gaussian", "identity", 2, ["mean", "sd"]

    def log_density(self, state: State, y: Array) -> Array:
        return -(self._z(state, y) ** 2) / 2 - state[1] - np.log(self.sd * np.sqrt(2 * np.pi))

    def score(self, state: State, y: Array) -> list[Array]:
        z = self._z(state, y)
        return [z * np.exp(-state[1]), z**2 - 1]

    def curvature(self, state: State, y: Array) -> list[list[Array]]:
        z, precision = self._z(state, y), np.exp(-state[1])
        both = -2 * z * precision
        return [[-(precision**2), both], [both, -2 * z**2]]

    def variance(self, state: State) -> Array:
        return self.sd**2 * np.exp(2 * state[1])

    def cdf(self, state: State, y: Array) -> Array:
        return special.ndtr(self._z(state, y))

    def draw(self, state: State, rng: np.random.Generator) -> Array:
        return self.mean + self.sd * rng.normal(state[0], np.exp(state[1]))

    def describe(self, phi: Array) -> tuple[Array, Array]:
        sd = self.sd * np.exp(phi[..., 1])
        slopes = np.stack([np.full_like(sd, self.sd), sd], axis=-1)[..., None] * np.eye(2)
        return np.stack([self.mean + self.sd * phi[..., 0], sd], axis=-1), slopes

    def parameter_prior(self, gap: Array) -> tuple[Array, Array, Array]:
        value, gradient, bend = super().parameter_prior(gap)
        log_sd = gap[..., 1] - np.log(_PSEUDO_SD)
        square = np.exp(-2 * log_sd)
        value[..., 1] = log_sd + (square - 1) / 2 + np.log(np.pi) / 2
        gradient[..., 1], bend[..., 1] = 1 - square, 2 * square
        return value, gradient, bend

    def quadrature(self, state: State) -> tuple[Array, Array]:
        """The trapezoid rule on the union of each state's own grid."""
        own = self.mean + self.sd * (state[0] + np.exp(state[1]) * _SDS)
        nodes = np.sort(own.reshape(len(own), 1, -1))
        return nodes, np.exp(self.log_density(state, nodes)) * np.gradient(nodes, axis=2)

    def traced_density(self, phi: Any, y: Any) -> Any:
        from pressglm.jax import gaussian_log_density

        return gaussian_log_density(phi[:, :1], phi[:, 1:], y)

    def bounded(self, phi: Any) -> Any:
        return phi.clip(np.array([-np.inf, _LEAST_LOG_SD]))

    def _z(self, state: State, y: Array) -> Array:
        return ((y - self.mean) / self.sd - state[0]) * np.exp(-state[1])


class Poisson(NumericFamily):
    """The log of a state's mean over the response's."""

    name, link, discrete = "poisson", "log", True
    advice = "Use a larger J, or for large counts family='gaussian'."

    @classmethod
    def check(cls, y: Array, response: str) -> None:
        if (bad := (y < 0) | (y % 1 != 0)).any():
            raise PressError(
                f"A Poisson response must hold counts, but {response} is negative or fractional "
                f"in {bad.sum():,} rows, such as {y[bad][0]:g}. Correct them, or use "
                "family='gaussian'."
            )

    def log_density(self, state: State, y: Array) -> Array:
        return y * (state[0] + np.log(self.mean)) - self.expected(state) - special.gammaln(y + 1)

    def score(self, state: State, y: Array) -> list[Array]:
        return [y - self.expected(state)]

    def curvature(self, state: State, y: Array) -> list[list[Array]]:
        return [[-self.expected(state)]]

    def variance(self, state: State) -> Array:
        return self.expected(state)

    def cdf(self, state: State, y: Array) -> Array:
        return np.where(y < 0, 0, special.pdtr(np.floor(np.maximum(y, 0)), self.expected(state)))

    def draw(self, state: State, rng: np.random.Generator) -> Array:
        return rng.poisson(self.expected(state)).astype(float)

    def grid(self, state: State) -> tuple[Array, Array]:
        """Every count for a small mean; for a large one, counts half an sd apart."""
        rate = self.expected(state)
        step = np.ceil(np.sqrt(rate) / 2)
        own = np.maximum(np.floor(rate - 9 * step), 0) + step * _LATTICE
        return own, special.softmax(self.log_density(state, own), axis=2)

    def traced_density(self, phi: Any, y: Any) -> Any:
        from pressglm.jax import poisson_log_density

        return poisson_log_density(phi + np.log(self.mean), y)


BY_NAME: dict[str, type[NumericFamily]] = {"gaussian": Gaussian, "poisson": Poisson}
