"""The function that a fit minimizes: loss, the states' prior and a Gaussian prior on B."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pressglm.arrays import Array, diagonal
from pressglm.model.information import information
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Source, Sums


@dataclass(frozen=True, eq=False)
class Objective:
    """A model and its rows. `theta` and the prior precision `penalty` are both (M, n_params)."""

    mixture: Mixture
    rows: Source

    @property
    def is_convex(self) -> bool:
        """Whether one start is enough: with one state, or with states that are the classes."""
        mixture = self.mixture
        if mixture.family.n_params or mixture.n_states == 1:
            return mixture.n_states == 1
        table = mixture.family.describe(np.zeros((1, mixture.n_states, 0)))[0][0]
        return bool((np.count_nonzero(table, axis=0) == 1).all())

    @property
    def full_mixture(self) -> Mixture:
        """The model that predicts. It may have parameters that follow from the free ones."""
        return self.mixture

    def full(self, theta: Array) -> Array:
        """One theta of `mixture` as one of `full_mixture`."""
        return theta

    def free(self, theta: Array) -> Array:
        """The inverse of `full`."""
        return theta

    def loss(self, theta: Array, order: int) -> Sums:
        """The negative log-likelihood and its derivatives up to `order`."""
        if order != 1:
            return self.rows.total(partial(self.mixture.loss, theta, order=order))
        # A descent under a new prior starts where the last one ended, and so saves a pass.
        if (key := theta.tobytes()) not in self._last:
            self._last.clear()
            self._last[key] = self.rows.total(partial(self.mixture.loss, theta, order=1))
        return tuple(part.copy() for part in self._last[key])

    @cached_property
    def _last(self) -> dict[bytes, Sums]:
        return {}

    def information(self, theta: Array, some: Source | None = None) -> Array:
        """The data's expected information, from all rows or from `some` that stand for them."""
        some = some or self.rows
        return replace(self, rows=some)._information(theta) * (self.rows.nobs / some.nobs)

    def _information(self, theta: Array) -> Array:
        return self.rows.total(partial(information, self.mixture, theta))[0]

    def penalized(self, theta: Array, penalty: Array, order: int) -> Sums:
        """The objective and its derivatives up to `order`."""
        return self._add_priors(self.loss(theta, order), theta, penalty)

    def priors(self, theta: Array, penalty: Array, order: int) -> Sums:
        """What both priors add to the loss, with derivatives up to `order`."""
        shape = (*theta.shape, self.mixture.n_params)
        return self._add_priors(
            tuple(np.zeros(shape[: k + 1]) for k in range(order + 1)), theta, penalty
        )

    def prior_information(self, theta: Array, penalty: Array) -> Array:
        """What both priors add to `information`."""
        mixture, total = self.mixture, np.zeros((*theta.shape, self.mixture.n_params))
        diagonal(total)[:] = penalty + mixture.linear_penalty
        mixture.add_to_states(total, mixture.family.prior_information(mixture.phi(theta)))
        return total

    def _add_priors(self, sums: Sums, theta: Array, penalty: Array) -> Sums:
        mixture, penalty = self.mixture, penalty + self.mixture.linear_penalty
        value, gradient, hessian = mixture.family.prior(mixture.phi(theta))
        pull = penalty * theta
        sums[0][:] += value + np.einsum("mi,mi->m", pull, theta) / 2
        if len(sums) > 1:
            pull[:, mixture.states.at] += gradient.reshape(len(theta), -1)
            sums[1][:] += pull
        if len(sums) > 2:
            diagonal(sums[2])[:] += penalty
            mixture.add_to_states(sums[2], hessian)
        return sums
