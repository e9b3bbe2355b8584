"""The expected information of a mixture, which unlike its Hessian is never indefinite.

It is the sum over the outcomes y of (gradient of P(y | x)) (gradient of P(y | x))' / P(y | x). Rows
whose states are alike share one table of outcomes. An offset or a linear part moves the states of
each row, so rows that it moves about equally are bundled, and each bundle gets a table.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pressglm.arrays import Array, contrasts, mixed, pairs
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, Sums

_BUNDLES, _BUNDLE_WIDTH, _FARTHEST = 128, 0.1, 30.0


@dataclass(frozen=True, eq=False)
class _Bundles:
    """B bundles of s rows, with state weights `w` (B, J, s) and row weights (B, 1, s).

    The G outcomes have `masses` (B, J, G), with gradients `slopes` (B, J, d, G). `place` is where
    each row stands among the B s. Without it, a bundle is a model with all the rows.
    """

    w: Array
    weight: Array
    masses: Array
    slopes: Array
    place: Array | None = None

    @classmethod
    def of(cls, mixture: Mixture, theta: Array, block: Rows) -> _Bundles:
        """For M models, of which there is one if the rows need bundling."""
        w, phi, family = mixture.weights(theta, block), mixture.phi(theta), mixture.family
        weight, place = block.weight.astype(w.dtype, copy=False)[None, None], None
        if _varies(mixture, block):
            shift = np.ravel(np.asarray(mixture.shifted(theta, block).offset)) / family.unit
            place, shifts, size = _bundled(np.clip(shift, -_FARTHEST, _FARTHEST))
            phi = phi + shifts[:, None, None] * np.eye(family.n_params)[0]
            w = _spread_out(w[0].astype(float), place, len(phi), size, 1.0)
            weight = _spread_out(weight[0], place, len(phi), size, 0.0)
        masses, scores = (a.astype(w.dtype) for a in family.outcomes(phi))
        return cls(w, weight, masses, masses[:, :, None] * scores, place)

    @property
    def precision(self) -> Array:
        """Each row's weight over its chance of each outcome, (B, G, s)."""
        tiny = np.finfo(self.w.dtype).tiny ** 0.5
        found: Array = self.weight / (self.masses.swapaxes(1, 2) @ self.w + tiny)
        return found

    def spread_out(self, values: Array) -> Array:
        """From (..., n) to (B, ..., s)."""
        if self.place is None:
            return values[None]
        return _spread_out(values, self.place, len(self.w), self.w.shape[-1], 0.0)

    def by_row(self, values: Array) -> Array:
        """From (B, ..., s) to (M, ..., n)."""
        if self.place is None:
            return values
        bundle, seat = np.divmod(self.place, values.shape[-1])
        return np.moveaxis(values[bundle, ..., seat], 0, -1)[None]


def information(mixture: Mixture, theta: Array, block: Rows) -> Sums:
    """For M models, (M, n_params, n_params)."""
    if mixture.n_states == 1 and (exact := _of_glm(mixture, theta, block)) is not None:
        return (exact,)
    if len(theta) > 1 and _varies(mixture, block):
        return (np.concatenate([information(mixture, one[None], block)[0] for one in theta]),)
    each = _Bundles.of(mixture, theta, block)
    w, masses, slopes, precision = each.w, each.masses, each.slopes, each.precision
    (m, states, d, outcomes), n = slopes.shape, w.shape[-1]
    basis, (a, b, _) = contrasts(states).astype(w.dtype), pairs(states - 1)
    both = (w[:, :, None] * w[:, None]).reshape(m, states**2, n)
    shared = (masses[:, :, None] * masses[:, None]).reshape(m, states**2, outcomes) @ precision
    wq = basis.T @ w
    logit_logit = (basis[:, None, a] * basis[:, b]).reshape(states**2, len(a)).T @ (both * shared)
    logit_logit -= (wq * each.weight)[:, a] * wq[:, b]
    cross = (masses[:, :, None, None] * slopes[:, None]).reshape(m, states**2 * d, outcomes)
    cross = (cross @ precision).reshape(m, states**2, d, n) * both[:, :, None]
    logit_phi = (basis.T @ cross.reshape(m, states, states * d * n)).reshape(
        m, states - 1, states, d, n
    )
    overlap = (precision @ both.swapaxes(1, 2)).reshape(m, outcomes, states, states)
    phi_phi = np.einsum("mjdg,mleg,mgjl->mjdle", slopes, slopes, overlap)
    phi_phi = phi_phi.reshape(m, states * d, states * d)
    if each.place is not None:
        phi_phi = phi_phi.sum(axis=0, keepdims=True)
    shift_phi = None
    if mixture.family.linear:
        pull = (slopes[:, :, 0].swapaxes(1, 2) @ w) * precision
        shift_phi = (slopes.reshape(m, states * d, outcomes) @ pull).reshape(m, states, d, n)
        shift_phi = each.by_row(shift_phi * w[:, :, None])
    rows = each.by_row(logit_logit), each.by_row(logit_phi)
    return (mixture.assemble(block, *rows, phi_phi, shift_phi),)


def separate_information(mixture: Mixture, theta: Array, block: Rows) -> Sums:
    """One model's, about the logit contrasts (c, c), each state's phi (J, d, d), and a shift."""
    each, basis = _Bundles.of(mixture, theta[None], block), contrasts(mixture.n_states)
    w, precision, slopes = each.w.astype(float), each.precision.astype(float), each.slopes
    logits = -((w * each.weight) @ w.swapaxes(1, 2)).sum(axis=0)
    for mass, own in zip(each.masses.transpose(2, 0, 1), precision.swapaxes(0, 1), strict=True):
        overlap = (w * own[:, None]) @ w.swapaxes(1, 2)
        logits += (mass[:, :, None] * mass[:, None] * overlap).sum(axis=0)
    states = (slopes * (w**2 @ precision.swapaxes(1, 2))[:, :, None]) @ slopes.swapaxes(2, 3)
    shift = np.zeros(())
    if mixture.family.linear:
        shift = ((slopes[:, :, 0].swapaxes(1, 2) @ w) ** 2 * precision).sum()
    return basis.T @ logits @ basis, states.sum(axis=0), shift


def information_times(mixture: Mixture, theta: Array, vectors: Array, block: Rows) -> Sums:
    """`vectors` (m, n_params) times one model's information, which is never formed."""
    each = _Bundles.of(mixture, theta[None], block)
    w, masses = each.w.astype(float)[:, None], each.masses[:, None]
    logits = each.spread_out(block.x.project(mixture.coef(vectors)))
    change = masses.swapaxes(2, 3) @ (w * (logits - (w * logits).sum(axis=2, keepdims=True)))
    change += np.einsum("mjd,bjdg->bmgj", mixture.phi(vectors), each.slopes) @ w
    in_shift = None
    if mixture.family.linear:
        moved = (each.slopes[:, :, 0].swapaxes(1, 2) @ w[:, 0])[:, None]
        change += moved * each.spread_out(block.x.project(mixture.slopes(vectors)))[:, :, None]
    change *= each.precision[:, None]
    if mixture.family.linear:
        in_shift = block.x.gather(each.by_row((change * moved).sum(axis=2))[0])
    back = masses @ change
    in_logits = each.by_row(w * (back - (w * back).sum(axis=2, keepdims=True)))[0]
    in_phi = np.einsum("bmgj,bjdg->mjd", change @ w.swapaxes(2, 3), each.slopes)
    return (mixture.pack(block.x.gather(in_logits), in_phi, in_shift),)


def possible_scores(mixture: Mixture, theta: Array, block: Rows) -> Iterator[tuple[Array, Array]]:
    """For each value that the rows' responses could take: its chance (n,), and their scores."""
    nodes, masses = mixture.family.nodes(
        mixture.phi(theta[None]), mixture.shifted(theta, block).offset
    )
    chances = mixed(masses.transpose(1, 2, 0), mixture.weights(theta, block))
    for y, chance in zip(nodes.T, chances, strict=True):
        yield chance, mixture.scores(theta, replace(block, y=np.resize(y, block.n_rows)))


def _varies(mixture: Mixture, block: Rows) -> bool:
    """Whether the information in a state differs between the rows."""
    family = mixture.family
    return not family.shift_invariant and bool(family.linear or block.offset is not None)


def _of_glm(mixture: Mixture, theta: Array, block: Rows) -> Array | None:
    """One state needs no table of outcomes, if its family knows its information."""
    family, m, n = mixture.family, len(theta), block.n_rows
    own = family.own_information(mixture.phi(theta), mixture.shifted(theta, block).offset)
    if own is None:
        return None
    each = np.stack([np.broadcast_to(part, (m, 1, n)) for part in own], axis=2) * block.weight
    blank: Any = np.empty((m, 0, n)), np.empty((m, 0, 1, len(own), n))
    phi_phi, first = each.sum(axis=3) * np.eye(len(own)), np.eye(len(own))[0, :, None]
    return mixture.assemble(block, blank[0], blank[1], phi_phi, each * first)


def _bundled(shift: Array) -> tuple[Array, Array, int]:
    """Each row's place, each bundle's mean shift, and the size of a bundle."""
    order, size = np.argsort(shift, kind="stable"), max(1, len(shift) // _BUNDLES)
    step = np.floor(shift[order] / _BUNDLE_WIDTH)
    seat = (np.arange(len(shift)) - np.searchsorted(step, step)) % size
    bundle, place = np.cumsum(seat == 0) - 1, np.empty(len(shift), dtype=np.intp)
    place[order] = bundle * size + seat
    return place, np.bincount(bundle, shift[order]) / np.bincount(bundle), size


def _spread_out(values: Array, place: Array, count: int, size: int, blank: float) -> Array:
    out = np.full((*values.shape[:-1], count * size), blank)
    out[..., place] = values
    return np.moveaxis(out.reshape(*values.shape[:-1], count, size), -2, 0)
