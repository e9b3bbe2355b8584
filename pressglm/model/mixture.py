"""The PRESS likelihood (eq. 7 and 20) and its derivatives, for any family and any K.

Shapes: n rows, p columns, J states, c = J - 1 contrasts, d family parameters a state, and M
models evaluated together. A parameter vector `theta` holds two blocks, both row by row:

- `membership`, A (c, p), under a Gaussian prior. The coefficients are B' = Q A with
  Q = `contrasts(J)`, so they sum to zero over the states.
- `states`, phi (J, d), under the family's prior.

With state weights w = softmax(x B) and posterior weights r_j = w_j P(y | s_j) / P(y | x), a row's
loss -log P(y | x) has gradient w - r in the logits and Hessian (diag w - ww') - (diag r - rr').
Each method that takes a block returns sums over its rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from pressglm.arrays import Array, contrasts, mixed, pairs, softmax
from pressglm.model.family import Family
from pressglm.model.rows import Rows, Source, Sums

_SIGNS = np.array(
    [[1], [-1]], np.float32
)  # Two states' logits are opposite, so one product will do.


@dataclass(frozen=True)
class Parameters:
    """A block of theta: where it starts, and its shape."""

    start: int
    shape: tuple[int, ...]

    @cached_property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def at(self) -> slice:
        return slice(self.start, self.start + self.size)

    def of(self, theta: Array) -> Array:
        """This block of anything that is laid out like theta, as a view in its own shape."""
        return theta[..., self.at].reshape(theta.shape[:-1] + self.shape)


@dataclass(frozen=True, eq=False)
class Slopes:
    """The derivatives of q numbers a row, in its logits (q, J, n) and in phi (q, J, d, n)."""

    logits: Array
    states: Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """A model's structure: its family, J states and p columns."""

    family: Family
    n_states: int
    n_columns: int

    @cached_property
    def membership(self) -> Parameters:
        return Parameters(0, (self.n_states - 1, self.n_columns))

    @cached_property
    def states(self) -> Parameters:
        return Parameters(self.membership.size, (self.n_states, self.family.n_params))

    @cached_property
    def n_params(self) -> int:
        return self.states.at.stop

    def coef(self, theta: Array) -> Array:
        """B', (..., J, p)."""
        return contrasts(self.n_states) @ self.membership.of(theta)

    def phi(self, theta: Array) -> Array:
        """The family's parameters, (..., J, d)."""
        return self.states.of(theta)

    def pack(self, coef: Array, phi: Array) -> Array:
        """The inverse of `coef` and `phi`. It also turns gradients in them into one in theta."""
        lead = coef.shape[:-2]
        free = (contrasts(self.n_states).T @ coef).reshape(*lead, self.membership.size)
        return np.concatenate([free, phi.reshape(*lead, self.states.size)], axis=-1)

    def permuted(self, theta: Array, order: Array) -> Array:
        """One model with its states in another order."""
        return self.pack(self.coef(theta)[order], self.phi(theta)[order])

    def state_totals(self, theta: Array, rows: Source) -> Array:
        """Each state's weight, summed over the rows: (..., J)."""
        return rows.total(lambda block: (self.weights(theta, block) @ block.weight,))[0]

    def positions(self, columns: Array) -> Array:
        """Where the coefficients of some design columns stand in theta."""
        return (np.arange(self.n_states - 1)[:, None] * self.n_columns + columns).ravel()

    def spread(self, per_column: Array) -> Array:
        """One value for each column (..., p), laid out like theta, with zeros for phi."""
        blank = np.zeros((*per_column.shape[:-1], self.states.size))
        return np.concatenate([per_column] * (self.n_states - 1) + [blank], axis=-1)

    def weights(self, theta: Array, block: Rows) -> Array:
        """The state weights of eq. 9, (..., J, n)."""
        coef = self.coef(theta)
        if self.n_states > 2:
            return softmax(block.x.project(coef), axis=-2)
        return softmax(block.x.project(coef[..., :1, :]) * _SIGNS[: self.n_states], axis=-2)

    def predict(self, theta: Array, block: Rows) -> Array:
        """Eq. 7: each row's class probabilities or mean, (..., K, n)."""
        means = self.family.means(self.phi(theta), block.offset)[0]
        return mixed(means + self.family.origin, self.weights(theta, block))

    def linearized(self, theta: Array, block: Rows, outputs: Array) -> tuple[Array, Slopes]:
        """Some `outputs` of one model's `predict` less the family's origin, and their slopes."""
        w = self.weights(theta, block)
        means, slopes = (a[:, outputs] for a in self.family.means(self.phi(theta), block.offset))
        mean = mixed(means, w)
        logits = (means.swapaxes(0, 1) - mean[:, None]) * w
        return mean, Slopes(logits, slopes.swapaxes(0, 1) * w[:, None])

    def by_row(self, slopes: Slopes, block: Rows) -> Array:
        """Each row's Jacobian in theta, (q, n_params, n)."""
        free = (contrasts(self.n_states).T @ slopes.logits)[:, :, None] * block.x.dense().T
        blocks = (free, self.membership), (slopes.states, self.states)
        return np.hstack([part.reshape(len(free), b.size, block.n_rows) for part, b in blocks])

    def summed(self, slopes: Slopes, block: Rows) -> Array:
        """The Jacobian of the weighted sum over the rows, (q, n_params)."""
        return self.pack(block.x.gather(slopes.logits * block.weight), slopes.states @ block.weight)

    def posterior(self, theta: Array, block: Rows) -> tuple[Array, Array, Array]:
        """w and r (M, J, n), and each row's log-likelihood (M, n)."""
        w = self.weights(theta, block)
        r, peak = self.family.density(self.phi(theta), block)
        r = np.multiply(r, w, dtype=w.dtype)
        # A trial step can make a row impossible. Its loss is then huge, and the step is refused.
        total = r.sum(axis=1) + np.finfo(r.dtype).tiny
        r /= total[:, None]
        log_p = np.log(total)
        return w, r, log_p if peak is None else log_p + peak

    def loss(self, theta: Array, block: Rows, order: int) -> Sums:
        """The negative log-likelihood (M,), then its derivatives up to `order` (0, 1 or 2)."""
        w, r, log_p = self.posterior(theta, block)
        value = -(log_p @ block.weight)
        if order == 0:
            return (value,)
        phi, weight = self.phi(theta), block.weight.astype(w.dtype, copy=False)
        mass = r * weight
        residual = w * weight - mass
        # The residuals sum to zero over the states, so the last one's pull follows from the rest.
        pull = block.x.gather(residual[:, :-1])
        pull = np.concatenate([pull, -pull.sum(axis=1, keepdims=True)], axis=1)
        gradient = self.pack(pull, -self.family.score_sum(phi, block, mass))
        if order == 1:
            return value, gradient

        basis = contrasts(self.n_states)
        a, b, _ = pairs(self.n_states - 1)
        wq, rq = basis.T @ w, basis.T @ r
        logit_logit = (basis[:, a] * basis[:, b]).T @ residual
        logit_logit += (rq * weight)[:, a] * rq[:, b] - (wq * weight)[:, a] * wq[:, b]
        score = self.family.scores(phi, block)
        weighted = mass[:, :, None] * score
        logit_phi = (rq[:, :, None] - basis.T[:, :, None])[:, :, :, None] * weighted[:, None]
        phi_phi = _outer_sum(weighted, r[:, :, None] * score)
        hessian = self.assemble(block, logit_logit, logit_phi, phi_phi)
        self.add_to_states(hessian, -self.family.curvature_sum(phi, block, mass))
        return value, gradient, hessian

    def information(self, theta: Array, block: Rows) -> Sums:
        """The expected information (M, n_params, n_params), which is never indefinite."""
        if block.offset is not None:
            each = (self.possible_scores(one, block) for one in theta)
            return (np.array([sum((s * (c * block.weight)) @ s.T for c, s in e) for e in each]),)
        w = self.weights(theta, block)
        masses, scores = (a.astype(w.dtype) for a in self.family.outcomes(self.phi(theta)))
        (m, states, d, outcomes), n = scores.shape, block.n_rows
        basis, (a, b, _) = contrasts(self.n_states).astype(w.dtype), pairs(states - 1)
        weight = block.weight.astype(w.dtype, copy=False)
        # It is the sum over outcomes of (gradient of P)(gradient of P)' / P.
        precision = weight / (masses.swapaxes(1, 2) @ w + np.finfo(w.dtype).tiny ** 0.5)
        slopes = masses[:, :, None] * scores
        both = (w[:, :, None] * w[:, None]).reshape(m, states**2, n)
        shared = (masses[:, :, None] * masses[:, None]).reshape(m, states**2, outcomes) @ precision
        wq = basis.T @ w
        logit_logit = (basis[:, None, a] * basis[:, b]).reshape(states**2, len(a)).T @ (
            both * shared
        )
        logit_logit -= (wq * weight)[:, a] * wq[:, b]
        cross = (masses[:, :, None, None] * slopes[:, None]).reshape(m, states**2 * d, outcomes)
        cross = (cross @ precision).reshape(m, states**2, d, n) * both[:, :, None]
        logit_phi = basis.T @ cross.reshape(m, states, states * d * n)
        logit_phi = logit_phi.reshape(m, states - 1, states, d, n)
        overlap = (precision @ both.swapaxes(1, 2)).reshape(m, outcomes, states, states)
        phi_phi = np.einsum("mjdg,mleg,mgjl->mjdle", slopes, slopes, overlap)
        phi_phi = phi_phi.reshape(m, states * d, states * d)
        return (self.assemble(block, logit_logit, logit_phi, phi_phi),)

    def separate_information(self, theta: Array, block: Rows) -> Sums:
        """One model's information about the logit contrasts (c, c), and each state's phi (J, d, d).

        It only approximates a curvature, so it leaves offsets out.
        """
        w, basis = self.weights(theta, block).astype(float), contrasts(self.n_states)
        masses, scores = (a[0] for a in self.family.outcomes(self.phi(theta[None])))
        precision = block.weight / (masses.T @ w + 1e-300)
        logits = -(w * block.weight) @ w.T
        for mass, own in zip(masses.T, precision, strict=True):
            logits += np.outer(mass, mass) * ((w * own) @ w.T)
        states = (scores * (masses**2 * (w**2 @ precision.T))[:, None]) @ scores.swapaxes(1, 2)
        return basis.T @ logits @ basis, states

    def information_times(self, theta: Array, vectors: Array, block: Rows) -> Sums:
        """`vectors` (m, n_params) times one model's information, which is never formed."""
        if block.offset is not None:
            each = self.possible_scores(theta, block)
            return (np.sum([(vectors @ s * (c * block.weight)) @ s.T for c, s in each], axis=0),)
        w = self.weights(theta, block).astype(float)
        masses, scores = (a[0] for a in self.family.outcomes(self.phi(theta[None])))
        logits, slopes = block.x.project(self.coef(vectors)), masses[:, None] * scores
        change = masses.T @ (w * (logits - (w * logits).sum(axis=1, keepdims=True)))
        change += np.einsum("mjd,jdg->mgj", self.phi(vectors), slopes) @ w
        change *= block.weight / (masses.T @ w + 1e-300)
        back = masses @ change
        in_coef = block.x.gather(w * (back - (w * back).sum(axis=1, keepdims=True)))
        return (self.pack(in_coef, np.einsum("mgj,jdg->mjd", change @ w.T, slopes)),)

    def scores(self, theta: Array, block: Rows) -> Array:
        """Each row's gradient of the log-likelihood for one model, (n_params, n), unweighted."""
        w, r, _ = self.posterior(theta[None], block)
        states = r[:, :, None] * self.family.scores(self.phi(theta[None]), block)
        return self.by_row(Slopes(r - w, states), block)[0]

    def possible_scores(self, theta: Array, block: Rows) -> Iterator[tuple[Array, Array]]:
        """For each value that the rows' responses could take: its chance (n,), and `scores`."""
        nodes, masses = self.family.nodes(self.phi(theta[None]), block.offset)
        chances = mixed(masses.transpose(1, 2, 0), self.weights(theta, block))
        for y, chance in zip(nodes.T, chances, strict=True):
            yield chance, self.scores(theta, replace(block, y=np.resize(y, block.n_rows)))

    def add_to_states(self, hessian: Array, blocks: Array) -> None:
        """Add `blocks` (M, J, d, d) where each state's phi meets itself in a Hessian."""
        rows, columns = self._state_blocks
        hessian[:, rows, columns] += blocks

    @cached_property
    def _state_blocks(self) -> tuple[Array, Array]:
        index = self.phi(np.arange(self.n_params))
        return index[:, :, None], index[:, None, :]

    def assemble(self, block: Rows, logit_logit: Array, logit_phi: Array, phi_phi: Array) -> Array:
        """A matrix over theta from second derivatives in each row's logits and in phi."""
        m, c, k = len(phi_phi), self.n_states - 1, self.membership.size
        matrix = np.empty((m, self.n_params, self.n_params))
        grams = block.gram(logit_logit)[:, pairs(c)[2]]
        matrix[:, :k, :k] = grams.swapaxes(2, 3).reshape(m, k, k)
        cross = block.x.gather(logit_phi).transpose(0, 1, 4, 2, 3).reshape(m, k, self.states.size)
        matrix[:, :k, k:] = cross
        matrix[:, k:, :k] = cross.swapaxes(1, 2)
        matrix[:, k:, k:] = phi_phi
        return matrix


def _outer_sum(left: Array, right: Array) -> Array:
    """The sum over rows of outer products: two (M, J, d, n) to (M, J d, J d)."""
    m, states, d, n = left.shape
    total: Array = left.reshape(m, states * d, n) @ right.reshape(m, states * d, n).swapaxes(1, 2)
    return total
