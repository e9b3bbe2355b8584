"""The quantities that results report, each with its gradient in theta."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import sparse

from pressglm.arrays import Array, contrasts
from pressglm.inference.uncertainty import Quantity, Scale
from pressglm.model.mixture import Mixture
from pressglm.model.numeric import Gaussian, Numeric
from pressglm.model.rows import Block, Source, Sums


def coefficients(mixture: Mixture, to_user: sparse.csr_array, zeros: Array | None) -> Quantity:
    """Some or all of B in the user's units, state by state. `zeros` marks exact ones of B'."""
    jacobian = cache(lambda: coefficient_jacobian(mixture, to_user))

    def values(theta: Array) -> Array:
        coef = mixture.coef(theta) if zeros is None else np.where(zeros, 0, mixture.coef(theta))
        return (to_user @ coef.reshape(-1, mixture.n_columns).T).T.reshape(len(theta), -1)

    return Quantity(values, lambda _: jacobian(), tested=True)


def coefficient_jacobian(mixture: Mixture, to_user: sparse.csr_array) -> sparse.csr_array:
    """The Kronecker product of the state contrasts and `to_user`, with zeros for phi."""
    basis, (height, width) = contrasts(mixture.n_states), to_user.shape
    state, contrast = basis.nonzero()
    own_rows = np.repeat(np.arange(height), np.diff(to_user.indptr))
    rows = (state[:, None] * height + own_rows).ravel()
    columns = (contrast[:, None] * width + to_user.indices).ravel()
    entries = np.outer(basis[state, contrast], to_user.data).ravel()
    shape = (mixture.n_states * height, mixture.n_params)
    return sparse.csr_array((entries, (rows, columns)), shape=shape)


def state_means(mixture: Mixture, scale: Scale) -> Quantity:
    """What each state predicts, state by state."""

    def values(theta: Array) -> Array:
        return mixture.family.means(mixture.phi(theta))[0].reshape(len(theta), -1)

    def jacobian(theta: Array) -> Array:
        slopes = mixture.family.means(mixture.phi(theta[None]))[1][0]
        states, k, _ = slopes.shape
        in_phi = np.einsum("jl,jkd->jkld", np.eye(states), slopes)
        in_coef = np.zeros((states, k, states, mixture.n_columns))
        return mixture.pack(in_coef, in_phi).reshape(states * k, -1)

    return Quantity(values, jacobian, scale)


def state_outcomes(mixture: Mixture) -> Quantity:
    """What describes each state: its class probabilities, its mean, or its mean and sd."""
    family = mixture.family
    if not isinstance(family, Gaussian):
        return state_means(mixture, "log" if isinstance(family, Numeric) else "share")

    def values(theta: Array) -> Array:
        phi = mixture.phi(theta)
        both = family.means(phi)[0][..., 0], np.sqrt(family.variances(phi))
        return np.stack(both, axis=-1).reshape(len(theta), -1)

    def jacobian(theta: Array) -> Array:
        slopes = np.where(np.arange(2 * mixture.n_states) % 2, values(theta[None])[0], family.sd)
        return np.hstack([np.zeros((len(slopes), mixture.n_coef)), np.diag(slopes)])

    return Quantity(values, jacobian)


def state_sizes(mixture: Mixture, rows: Source) -> Quantity:
    """P(s_j), the mean state weight."""

    def values(theta: Array) -> Array:
        return mixture.state_totals(theta, rows) / rows.nobs

    def jacobian(theta: Array) -> Array:
        each = np.eye(mixture.n_states)
        in_coef, _ = rows.total(lambda block: mixed_slopes(mixture, theta, each, block))
        in_phi = np.zeros((mixture.n_states, *mixture.phi(theta).shape))
        return mixture.pack(in_coef, in_phi) / rows.nobs

    return Quantity(values, jacobian, "share")


def remembered(value: Array, jacobian: Array, scale: Scale) -> Quantity:
    """A quantity at the fit, as a saved model knows it."""
    return Quantity(lambda _: value[None].copy(), lambda _: jacobian, scale)


def mixed_slopes(mixture: Mixture, theta: Array, table: Array, block: Block) -> Sums:
    """Over a block, the gradient of the sum of `w' table` in B', (K, J, p), and the sum of w."""
    w = mixture.weights(theta, block)
    pull = (table.T[:, :, None] - (table.T @ w)[:, None]) * (w * block.weight)
    return block.x.gather(pull), w @ block.weight


def predictions(mixture: Mixture, block: Block, outputs: Array, scale: Scale) -> Quantity:
    """Each row's predicted mean for some of the K `outputs`, output by output."""

    def values(theta: Array) -> Array:
        means = mixture.family.means(mixture.phi(theta))[0][:, :, outputs]
        return (means.swapaxes(1, 2) @ mixture.weights(theta, block)).reshape(len(theta), -1)

    def jacobian(theta: Array) -> Array:
        means, slopes = (a[0][:, outputs] for a in mixture.family.means(mixture.phi(theta[None])))
        w = mixture.weights(theta, block)
        pull = (means.T[:, None] - (means.T @ w)[:, :, None]) * w.T
        in_coef = pull[..., None] * block.x.dense()[:, None]
        in_phi = w.T[:, :, None] * slopes.swapaxes(0, 1)[:, None]
        return mixture.pack(in_coef, in_phi).reshape(len(outputs) * len(block.x), mixture.n_params)

    return Quantity(values, jacobian, scale)
