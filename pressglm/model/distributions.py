"""The numeric families that come with the package: Gaussian, Poisson and negative binomial."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.model.links import Link, Log
from pressglm.model.numeric import NumericFamily, State

_PSEUDO_SD = 0.3  # Each Gaussian state holds one residual of this size, so that it can't collapse.
_LEAST_LOG_SD = np.log(0.02)  # The same, in a network, which has no prior.
_LOG_SD_PRIOR = 0.5  # The prior sd of a log sd, beside a linear part.
_LEAST_RESIDUAL, _LEAST_UNIT = 1e-8, 1e-3  # These keep a perfect fit finite.
_COUNT_SDS = np.linspace(-4, 4.5, 20)
_SDS = np.linspace(-4.5, 4.5, 11)
_LATTICE = np.arange(20.0)


class Gaussian(NumericFamily):
    """A state's mean and the log of its sd, in the family's sds."""

    name, link, n_params, state_labels = "gaussian", "identity", 2, ["mean", "sd"]
    shift_invariant = has_scale = True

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
        if self.linear:
            # The unit is then the residual sd, which a state keeps unless its rows say otherwise.
            own, pull = gap[..., 1], _LOG_SD_PRIOR**-2
            value[..., 1] = (pull * own**2 + square - _PSEUDO_SD**2 + np.log(2 * np.pi / pull)) / 2
            gradient[..., 1], bend[..., 1] = pull * own - square, pull + 2 * square
        return value, gradient, bend

    def priors(self, phi: Array) -> Array:
        parts = super().priors(phi)
        if self.linear:
            rest = max(self.linear.absorbed, _LEAST_RESIDUAL) / phi.shape[1]
            parts[..., 1] += np.multiply.outer([0.5, -1, 2], rest * np.exp(-2 * phi[..., 1]))
        return parts

    def recentred(self, phi: Array, size: float, spent: float) -> Self:
        squares = size * np.exp(2 * phi[1]) - (self.linear.absorbed if self.linear else 0)
        ratio = np.sqrt(max(squares / max(size - spent, 0.5), _LEAST_UNIT**2))
        return replace(super().recentred(phi, size, spent), sd=float(self.sd * ratio))

    def uncertain(self, df: float) -> NumericFamily:
        return Student(self.mean, self.sd, self.has_prior, max(df, 3), linear=self.linear)

    def own_information(self, phi: Array, offset: Array | None) -> list[Array]:
        return [np.exp(-2 * phi[..., 1:]), np.array(2.0)]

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


@dataclass(frozen=True, eq=False)
class Student(Gaussian):
    """What Gaussian states with estimated sds predict for a new row. It is never fitted."""

    df: float

    def log_density(self, state: State, y: Array) -> Array:
        height = -special.betaln(self.df / 2, 0.5) - np.log(self.sd * np.sqrt(self.df))
        return height - state[1] - (self.df + 1) / 2 * np.log1p(self._z(state, y) ** 2 / self.df)

    def variance(self, state: State) -> Array:
        return super().variance(state) * self.df / (self.df - 2)

    def cdf(self, state: State, y: Array) -> Array:
        return special.stdtr(self.df, self._z(state, y))


class Counts(NumericFamily):
    """A state's location is the log of its mean over the family's."""

    link, discrete = "log", True

    @classmethod
    def check(cls, y: Array, response: str) -> None:
        if (bad := (y < 0) | (y % 1 != 0)).any():
            raise PressError(
                f"A {cls.name.title()} response must hold counts, but {response} is negative or "
                f"fractional in {bad.sum():,} rows, such as {y[bad][0]:g}. Correct them, or use "
                "family='gaussian'. For a rate, give the count and add offset(log(exposure))."
            )


class Poisson(Counts):
    name, advice = "poisson", "Leave J out, or use family='negbin'."

    def own_information(self, phi: Array, offset: Array | None) -> list[Array]:
        return [self.expected(self.state(phi, offset))]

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


class NegativeBinomial(Counts):
    """Poisson counts whose rate varies, with the variance `mean + dispersion * mean^2`.

    The second parameter is the log of the rate's coefficient of variation, over `sd / mean`.
    """

    name, n_params, state_labels, has_scale = "negbin", 2, ["mean", "dispersion"], True

    @cached_property
    def glm(self) -> Link:
        return Log((self.sd / self.mean) ** 2 if self.linear else 0.0)

    def log_density(self, state: State, y: Array) -> Array:
        mean, size = self.expected(state), self._size(state)
        ways = _at_counts(lambda k: -special.betaln(size, k + 1) - np.log(size + k), y)
        return ways + special.xlogy(y, mean / size) - (size + y) * np.log1p(mean / size)

    def score(self, state: State, y: Array) -> list[Array]:
        mean, size = self.expected(state), self._size(state)
        rise = _at_counts(lambda k: special.digamma(size + k) - special.digamma(size), y)
        gap = (y - mean) / (size + mean)
        return [size * gap, -2 * size * (rise - np.log1p(mean / size) - gap)]

    def curvature(self, state: State, y: Array) -> list[list[Array]]:
        mean, size = self.expected(state), self._size(state)
        rise = _at_counts(lambda k: special.zeta(2, size + k) - special.zeta(2, size), y)
        share, gap = size / (size + mean), (y - mean) / (size + mean)
        both = -2 * share * mean * gap
        own = 4 * size * (size * rise + 1 - share + share * gap) - 2 * self.score(state, y)[1]
        return [[-share * mean * (1 + gap), both], [both, own]]

    def variance(self, state: State) -> Array:
        mean = self.expected(state)
        return mean + mean**2 / self._size(state)

    def cdf(self, state: State, y: Array) -> Array:
        mean, size = self.expected(state), self._size(state)
        below = special.betainc(size, np.floor(np.maximum(y, 0)) + 1, size / (size + mean))
        return np.where(y < 0, 0, below)

    def draw(self, state: State, rng: np.random.Generator) -> Array:
        size = self._size(state)
        return rng.poisson(rng.gamma(size, self.expected(state) / size)).astype(float)

    def describe(self, phi: Array) -> tuple[Array, Array]:
        state = self.state(phi)
        values = np.concatenate([self.expected(state), 1 / self._size(state)], axis=-1)
        return values, values[..., None] * np.diag([1, 2])

    def quadrature(self, state: State) -> tuple[Array, Array]:
        """The trapezoid rule on each state's quantiles, in Wilson and Hilferty's approximation."""
        mean = self.expected(state)
        spread, steps = np.minimum(1 / mean + 1 / self._size(state), 9), _LATTICE
        own = mean * np.maximum(1 - spread / 9 + _COUNT_SDS * np.sqrt(spread) / 3, 0) ** 3
        own = np.maximum.accumulate(own.round() - steps, axis=2) + steps
        nodes = np.sort(own.reshape(len(own), 1, -1))
        widths = np.gradient(np.concatenate([nodes[..., :1] - 1, nodes], axis=2), axis=2)[..., 1:]
        return nodes, np.exp(self.log_density(state, nodes)) * widths + 1e-300

    def recentred(self, phi: Array, size: float, spent: float) -> Self:
        return replace(super().recentred(phi, size, spent), sd=float(self.sd * np.exp(phi.sum())))

    def _size(self, state: State) -> Array:
        return (self.mean / self.sd) ** 2 * np.exp(-2 * state[1])


def _at_counts(function: Callable[[Array], Array], y: Array) -> Array:
    """A costly function of the counts, which mostly repeat, for each distinct one."""
    if y.ndim != 1 or not len(y) or not y.max() < len(y) / 2:
        return function(y)
    return function(np.arange(y.max() + 1)).take(y.astype(np.intp), axis=-1)


BY_NAME: dict[str, type[NumericFamily]] = {
    "gaussian": Gaussian,
    "poisson": Poisson,
    "negbin": NegativeBinomial,
}
