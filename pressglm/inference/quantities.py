"""The quantities that results report, each with its gradient in theta."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse

from pressglm.arrays import Array, contrasts
from pressglm.inference.uncertainty import Quantity
from pressglm.model.family import Family
from pressglm.model.mixture import Mixture, Slopes
from pressglm.model.numeric import NumericFamily
from pressglm.model.rows import Rows, Source, Sums


def coefficients(mixture: Mixture, to_user: sparse.csr_array, zeros: Array | None) -> Quantity:
    """Some or all of B in the user's units, state by state. `zeros` marks exact ones of B'."""

    def values(theta: Array) -> Array:
        coef = mixture.coef(theta) if zeros is None else np.where(zeros, 0, mixture.coef(theta))
        return (to_user @ coef.reshape(-1, mixture.n_columns).T).T.reshape(len(theta), -1)

    @cache
    def jacobian() -> sparse.csr_array:
        """The Kronecker product of the state contrasts and `to_user`, with zeros for phi."""
        basis, (height, width) = contrasts(mixture.n_states), to_user.shape
        state, contrast = basis.nonzero()
        own_rows = np.repeat(np.arange(height), np.diff(to_user.indptr))
        rows = (state[:, None] * height + own_rows).ravel()
        columns = (contrast[:, None] * width + to_user.indices).ravel()
        entries = np.outer(basis[state, contrast], to_user.data).ravel()
        shape = (mixture.n_states * height, mixture.n_params)
        return sparse.csr_array((entries, (rows, columns)), shape=shape)

    return Quantity(values, lambda _: jacobian(), tested=True)


def linear_coefficients(mixture: Mixture, to_user: sparse.csr_array, sizes: Array) -> Quantity:
    """The linear part in the user's units. Its intercept is the states' mean, by their `sizes`."""
    family, level = mixture.family, np.zeros(mixture.n_columns)
    assert isinstance(family, NumericFamily) and family.linear
    rows = np.arange(family.linear.first, mixture.n_columns)
    columns, entries = np.arange(mixture.n_params)[mixture.linear.at], np.ones(len(rows))
    if family.linear.first:
        level[0] = np.log(family.mean) if family.link == "log" else family.mean
        locations = mixture.phi(np.arange(mixture.n_params))[:, 0]
        rows, columns = np.r_[rows, 0 * locations], np.r_[columns, locations]
        entries = np.r_[entries, sizes]
    shape = mixture.n_columns, mixture.n_params
    slopes = to_user @ sparse.csr_array((family.unit * entries, (rows, columns)), shape=shape)
    return Quantity(
        lambda theta: (slopes @ theta.T).T + to_user @ level, lambda _: slopes, tested=True
    )


def joined(first: Quantity, second: Quantity) -> Quantity:
    """Two quantities with sparse gradients, one after the other."""
    return replace(
        first,
        values=lambda theta: np.hstack([first.values(theta), second.values(theta)]),
        jacobian=lambda theta: sparse.vstack(
            [first.jacobian(theta), second.jacobian(theta)], "csr"
        ),
    )


def state_outcomes(mixture: Mixture) -> Quantity:
    """What describes each state, state by state: its class probabilities, or its mean and more."""
    family, states = mixture.family, mixture.n_states

    def values(theta: Array) -> Array:
        return family.describe(mixture.phi(theta))[0].reshape(len(theta), -1)

    def jacobian(theta: Array) -> Array:
        slopes = family.describe(mixture.phi(theta[None]))[1][0]
        found = np.zeros((states * slopes.shape[1], mixture.n_params))
        in_phi = np.einsum("jl,jqd->jqld", np.eye(states), slopes)
        found[:, mixture.states.at] = in_phi.reshape(len(found), mixture.states.size)
        return found

    return Quantity(values, jacobian, "share" if family.classes else family.link)


def size_jacobian(mixture: Mixture, theta: Array, rows: Source) -> Array:
    """The gradient of P(s_j), the mean state weight: (J, n_params)."""
    states = mixture.n_states

    def sums(block: Rows) -> Sums:
        w = mixture.weights(theta, block)
        none = np.broadcast_to(0.0, (states, *mixture.states.shape, block.n_rows))
        return (mixture.summed(Slopes((np.eye(states)[:, :, None] - w[:, None]) * w, none), block),)

    return rows.total(sums)[0] / rows.nobs


def assignment(weights: Callable[[Rows], Array], family: Family, rows: Source) -> Array:
    """For each state, the observations whose likeliest state it is, then their mean or rate."""

    def sums(block: Rows) -> Sums:
        w = weights(block)
        own = (w.argmax(axis=0) == np.arange(len(w))[:, None]) * block.weight
        y, exposure = block.y[:, None], np.ones((block.n_rows, 1))
        y = y == family.outputs if family.classes else y - family.origin
        if block.offset is not None and family.link == "log":
            exposure = np.exp(block.offset)[:, None]
        elif block.offset is not None:
            y = y - block.offset[:, None]
        return own.sum(axis=1, keepdims=True), own @ y, own @ exposure

    count, total, exposure = rows.total(sums)
    return np.hstack([count, family.origin + total / np.where(count > 0, exposure, np.nan)])


def predictions(mixture: Mixture, block: Rows) -> Quantity:
    """Each row's prediction of the family's `outputs`, output by output."""
    outputs = mixture.family.outputs

    def values(theta: Array) -> Array:
        return mixture.predict(theta, block)[:, outputs].reshape(len(theta), -1)

    def jacobian(theta: Array) -> Array:
        each = mixture.by_row(mixture.linearized(theta, block, outputs)[1], block)
        return each.swapaxes(1, 2).reshape(len(outputs) * block.n_rows, mixture.n_params)

    return Quantity(values, jacobian, mixture.family.link)
