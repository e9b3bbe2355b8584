"""What all families for a numeric response share. A subclass only states its distribution.

A state's parameters are relative to the family's mean and sd, so the response's units don't matter.
The first is the state's location. Its prior leans low for one state and high for another, which
keeps the states apart when the signal is weak.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from scipy import special

from pressglm.arrays import Array, mixed
from pressglm.model.family import Family, Linear
from pressglm.model.rows import Rows, Source, Sums

State: TypeAlias = list[Array]

_LOCATION_SD, _PINNED = 2.0, 1e12
_AMPLE_ROWS = 20  # For each coefficient. The fit's own law then serves new rows as well.
_SDS = np.linspace(-4, 4, 21)


@dataclass(frozen=True, eq=False)
class NumericFamily(Family):
    """Subclass this to add a family, and pass the class as `press(..., family=)`.

    Set `name` and `link` ("identity" or "log"), and write the six abstract methods. Each takes a
    `state`: a list with one array for each of the `n_params` parameters, which broadcasts against
    `y`. The first parameter is the location, and `expected(state)` turns it into the mean.

    `mean` and `sd` are the response's, at an offset of zero. With a `linear` part, the mean is the
    GLM's at the mean of the columns. Without `has_prior`, the states get no prior. A lone state's
    second parameter can be `held` at a value.
    """

    discrete: ClassVar[bool] = False  # Whether the values are whole numbers.
    advice: ClassVar[str] = ""  # What to do if y varies more than the family allows.

    mean: float
    sd: float
    has_prior: bool
    linear: Linear | None = field(default=None, kw_only=True)
    held: float | None = field(default=None, kw_only=True)

    @classmethod
    def check(cls, y: Array, response: str) -> None:
        """Raise a `PressError` if `y` holds a value that this family can't give."""

    @abstractmethod
    def log_density(self, state: State, y: Array) -> Array:
        """log P(y | state)."""

    @abstractmethod
    def score(self, state: State, y: Array) -> list[Array]:
        """The derivative of `log_density` in each parameter."""

    @abstractmethod
    def curvature(self, state: State, y: Array) -> list[list[Array]]:
        """The second derivatives of `log_density`."""

    @abstractmethod
    def variance(self, state: State) -> Array:
        """The variance of y."""

    @abstractmethod
    def cdf(self, state: State, y: Array) -> Array:
        """The chance of a value at or below `y`."""

    @abstractmethod
    def draw(self, state: State, rng: np.random.Generator) -> Array:
        """A random value for each entry of the state's arrays."""

    def expected(self, state: State) -> Array:
        """The mean of y, less `origin`."""
        return self.sd * state[0] if self.link == "identity" else self.mean * np.exp(state[0])

    def state(self, phi: Array, offset: Array | None = None) -> State:
        """The parameters (..., J, 1), with the location (..., J, n) if there is an offset."""
        location, *rest = (phi[..., k : k + 1] for k in range(phi.shape[-1]))
        return [location if offset is None else location + offset / self.unit, *rest]

    @property
    def n_params(self) -> int:
        return 1

    @property
    def origin(self) -> float:
        return self.mean if self.link == "identity" else 0.0

    @property
    def unit(self) -> float:
        return self.sd if self.link == "identity" else 1.0

    @property
    def state_labels(self) -> list[str]:
        return ["mean"]

    def output_labels(self, response: str) -> list[str]:
        return [f"mean {response}"]

    def describe(self, phi: Array) -> tuple[Array, Array]:
        means, slopes = self.means(phi)
        return self.origin + means[..., 0], slopes[..., 0]

    def means(self, phi: Array, offset: Array | None = None) -> tuple[Array, Array]:
        means = self.expected(self.state(phi, offset))[..., None, :]
        slopes = np.zeros((*means.shape[:-1], self.n_params, means.shape[-1]))
        slopes[..., 0, :] = self.sd if self.link == "identity" else means
        return means, slopes

    def variances(self, phi: Array, weights: Array, offset: Array | None = None) -> Array:
        """The variance of y, (1, n), for one model and rows with state `weights` (J, n)."""
        state, means = self.state(phi, offset), self.means(phi, offset)[0]
        each = self.variance(state)[:, None] + (means - mixed(means, weights)) ** 2
        return mixed(each, weights)

    def density(self, phi: Array, rows: Rows) -> tuple[Array, Array]:
        logs = self.log_density(self.state(phi, rows.offset), rows.y)
        peak = logs.max(axis=1)
        return np.exp(logs - peak[:, None]), peak

    def scores(self, phi: Array, rows: Rows) -> Array:
        return np.stack(self.score(self.state(phi, rows.offset), rows.y), axis=2)

    def curvature_sum(self, phi: Array, rows: Rows, mass: Array) -> Array:
        return np.einsum("mjden,mjn->mjde", self.bends(phi, rows, self.scores(phi, rows)), mass)

    def bends(self, phi: Array, rows: Rows, scores: Array) -> Array:
        total = scores[:, :, :, None] * scores[:, :, None]
        for a, row in enumerate(self.curvature(self.state(phi, rows.offset), rows.y)):
            for b, entry in enumerate(row):
                total[:, :, a, b] += entry
        return total

    def nodes(self, phi: Array, offset: Array | None = None) -> tuple[Array, Array]:
        if offset is not None:
            phi = phi + offset[:, None, None] / self.unit * np.eye(self.n_params)[0]
        nodes, masses = self.quadrature(self.state(phi))
        return nodes[:, 0], masses / masses.sum(axis=2, keepdims=True)

    def outcomes(self, phi: Array) -> tuple[Array, Array]:
        nodes, masses = self.nodes(phi)
        scores = np.stack(self.score(self.state(phi), nodes[:, None]), axis=2)
        return masses, scores - np.einsum("mjdg,mjg->mjd", scores, masses)[..., None]

    def quadrature(self, state: State) -> tuple[Array, Array]:
        """Nodes (M, 1, G) that cover all states, and each state's mass at them (M, J, G)."""
        own, mass = self.grid(state)
        nodes = own.reshape(len(own), 1, -1)
        # Each node's mass is shared out by the states' densities there.
        shares = special.softmax(self.log_density(state, nodes), axis=1)
        return nodes, shares * np.broadcast_to(mass, own.shape).reshape(nodes.shape)

    def grid(self, state: State) -> tuple[Array, Array]:
        """Each state's own nodes (M, J, g) and their masses: quantiles at even normal scores."""
        alone = [values[..., None, :] for values in state]
        nodes = self.quantile(alone, np.ones((1, 1)), special.ndtr(_SDS))
        return nodes, special.softmax(-(_SDS**2) / 2)

    def quantile(self, state: State, weights: Array, level: Any) -> Array:
        """The least y whose cdf reaches `level`, for rows with state `weights` (J, n)."""
        means, reach = self.origin + self.expected(state), 10 * np.sqrt(self.variance(state))
        low = (means - reach).min(axis=-2) - 1e-9
        high = (means + reach).max(axis=-2) + 20 * self.discrete
        for _ in range(55):
            middle = (low + high) / 2
            reached = (weights * self.cdf(state, middle[..., None, :])).sum(axis=-2) >= level
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.round(high) + 0.0 if self.discrete else high

    def prior(self, phi: Array) -> tuple[Array, Array, Array]:
        parts = self.priors(phi) if self.has_prior else np.zeros((3, *phi.shape))
        if self.linear and not self.linear.first:
            # A formula without an intercept pins one state's location.
            own = np.arange(len(phi)), abs(phi[..., 0]).argmin(axis=1), 0
            parts[(slice(None), *own)] += _pinned(phi[own])
        if self.held is not None:
            parts[..., 1] += _pinned(phi[..., 1] - self.held)
        return parts[0].sum(axis=(1, 2)), parts[1], parts[2][..., None] * np.eye(phi.shape[2])

    def priors(self, phi: Array) -> Array:
        """`parameter_prior` about each state's own centre, as one array."""
        (m, states, _), gap = phi.shape, phi.copy()
        gap[np.arange(m), phi[..., 0].argmin(axis=1), 0] += 1
        gap[np.arange(m), states - 1 - phi[:, ::-1, 0].argmax(axis=1), 0] -= 1
        parts = np.array(self.parameter_prior(gap))
        if self.linear and states == 1:
            # This is the GLM. Its evidence keeps the prior's height, to compare with more states.
            flat = slice(2 if self.shift_invariant else 1)
            parts[0, ..., flat], parts[1:, ..., flat] = (
                self.parameter_prior(0 * gap)[0][..., flat],
                0,
            )
        return parts

    def parameter_prior(self, gap: Array) -> tuple[Array, Array, Array]:
        """Minus each parameter's log prior, with two derivatives, all (M, J, d): Gaussian, sd 2."""
        value = (gap / _LOCATION_SD) ** 2 / 2 + np.log(2 * np.pi * _LOCATION_SD**2) / 2
        return value, gap / _LOCATION_SD**2, np.full_like(gap, _LOCATION_SD**-2)

    def with_prior(self) -> Self:
        return replace(self, has_prior=True)

    def centred(self, rows: Source) -> Self:
        """The family about the rows' mean and sd, once their offsets are taken out."""

        def sums(block: Rows) -> Sums:
            offset = 0 * block.weight if block.offset is None else block.offset
            if self.link == "log":
                return block.y @ block.weight, np.exp(offset) @ block.weight
            rest = (block.y - self.mean - offset) / self.sd
            return rest @ block.weight, rest**2 @ block.weight

        first, second = (float(total / rows.nobs) for total in rows.total(sums))
        if self.link == "log":
            return replace(self, mean=first / second, sd=self.sd / self.mean * first / second)
        spread = np.sqrt(max(second - first**2, 1e-12 * second)) or 1.0
        return replace(self, mean=self.mean + self.sd * first, sd=self.sd * spread)

    def recentred(self, phi: Array, size: float, spent: float) -> Self:
        """The family about one state (d,), whose mean took `spent` of `size` degrees of freedom."""
        return replace(self, mean=self.origin + float(self.expected(list(phi))))

    def for_new_rows(
        self, phi: Array, size: float, spent: float, sharing: float
    ) -> tuple[NumericFamily, Array]:
        """The law and states of new rows, which lie further from a fitted mean than its own do.

        So many states are `sharing` the degrees of freedom that are left.
        """
        part = self.linear
        estimated = self.has_scale and self.has_prior and part and not part.is_ridge
        if not (part and estimated) or size >= _AMPLE_ROWS * spent:
            return self, phi
        left = max(size - spent, 1)
        wider = np.eye(2)[1] * np.log((size + spent) / (left + part.absorbed)) / 2
        return self.uncertain(left / sharing), phi + wider

    def uncertain(self, df: float) -> NumericFamily:
        """The family whose spreads are known only to `df` degrees of freedom."""
        return self

    def null_loglik(self, rows: Source) -> float:
        from scipy.optimize import minimize

        own = self.centred(rows) if self.has_scale or self.link == "log" else self

        def loss(phi: Array) -> tuple[Array, ...]:
            def sums(block: Rows) -> tuple[Array, Array]:
                share, state = block.weight / -rows.nobs, own.state(phi, block.offset)
                both = own.log_density(state, block.y), np.array(own.score(state, block.y))
                return both[0] @ share, both[1] @ share

            return rows.total(sums)

        return float(-rows.nobs * minimize(loss, np.zeros(self.n_params), jac=True).fun)

    def start(self, n_states: int) -> Array:
        phi = np.zeros((n_states, self.n_params))
        if n_states > 1:
            phi[:, 0] = special.ndtri((np.arange(n_states) + 0.5) / n_states) * 1.2
            phi[:, 1:] = np.log(0.6)
        if self.link == "log":
            phi[:, 0] *= np.sqrt(np.log1p((self.sd / self.mean) ** 2)) * 0.8
        return phi

    def strata(self, y: Array) -> Array:
        return np.searchsorted(np.quantile(y, [0.2, 0.4, 0.6, 0.8]), y)

    def order(self, phi: Array) -> Array:
        return np.lexsort(phi.round(7).T[::-1])  # Rounding must not order states of equal mean.

    def overlap(self, phi: Array, other: Array) -> Array:
        roots = np.sqrt(self.nodes(np.vstack([phi, other])[None])[1][0])
        return roots[: len(phi)] @ roots[len(phi) :].T

    def simulate(
        self, phi: Array, weights: Array, rows: Rows, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        source = np.repeat(np.arange(rows.n_rows), rows.weight.astype(np.intp))
        chosen = (rng.random(len(source)) > weights.cumsum(axis=0)[:-1, source]).sum(axis=0)
        each = (np.broadcast_to(values, weights.shape) for values in self.state(phi, rows.offset))
        return source, self.draw([v[chosen, source] for v in each], rng), np.ones(len(source))


def _pinned(gap: Array) -> Array:
    """A prior that allows no gap, with its two derivatives."""
    return _PINNED * np.array([gap**2 / 2, gap, np.ones_like(gap)])
