"""The function that a fit minimizes: loss, the states' prior and a Gaussian prior on B."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from pressglm.arrays import Array, diagonal
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, Sums


@dataclass(frozen=True, eq=False)
class Objective:
    """A model and its rows. `theta` and the prior `precision` are both (M, n_params)."""

    mixture: Mixture
    rows: Rows

    def loss(self, theta: Array, order: int) -> Sums:
        """The negative log-likelihood and its derivatives up to `order`."""
        return self.rows.total(partial(self.mixture.loss, theta, order=order))

    def information(self, theta: Array) -> Array:
        """The expected information of the data alone."""
        return self.rows.total(partial(self.mixture.information, theta))[0]

    def penalized(self, theta: Array, precision: Array, order: int) -> Sums:
        """The objective and its derivatives up to `order`."""
        mixture = self.mixture
        sums = self.loss(theta, order)
        value, gradient, hessian = mixture.family.prior(mixture.phi(theta))
        pull = precision * theta
        sums[0][:] += value + np.einsum("mi,mi->m", pull, theta) / 2
        if order >= 1:
            pull[:, mixture.n_coef :] += gradient.reshape(len(theta), -1)
            sums[1][:] += pull
        if order == 2:
            diagonal(sums[2])[:] += precision
            mixture.add_to_states(sums[2], hessian)
        return sums

    def prior_hessian(self, theta: Array, precision: Array) -> Array:
        """The Hessian of both priors."""
        mixture = self.mixture
        hessian = np.zeros((*theta.shape, mixture.n_params))
        diagonal(hessian)[:] = precision
        mixture.add_to_states(hessian, mixture.family.prior(mixture.phi(theta))[2])
        return hessian
