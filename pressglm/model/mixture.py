"""The PRESS likelihood (eq. 7 and 20) and its derivatives, for any family and any K.

Shapes: n rows, p columns, J states, c = J - 1 contrasts, d family parameters a state, and M
models evaluated together. A parameter vector `theta` holds up to three blocks, row by row:

- `membership`, A (c, p), under a Gaussian prior. The coefficients are B' = Q A with
  Q = `contrasts(J)`, so they sum to zero over the states.
- `linear`, the slopes of x'gamma, which a numeric family adds to every state's location.
- `states`, phi (J, d), under the family's prior.

With state weights w = softmax(x B) and posterior weights r_j = w_j P(y | s_j) / P(y | x), a row's
loss -log P(y | x) has gradient w - r in the logits and Hessian (diag w - ww') - (diag r - rr').
Each method that takes a block returns sums over its rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from pressglm.arrays import Array, contrasts, mixed, pairs, softmax
from pressglm.model.family import Family
from pressglm.model.rows import Rows, Source, Sums

HELD_AT_ZERO = 2.0**47  # As a column's prior precision, it takes the column out of both parts.

_SIGNS = np.array([[1], [-1]], np.float32)  # Two states' logits are opposite.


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

    @property
    def shift(self) -> Array:
        """Their derivative in the linear part, which moves all the states' locations: (q, n)."""
        total: Array = self.states[:, :, 0].sum(axis=1)
        return total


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
    def linear(self) -> Parameters:
        """The intercept has no slope here, since each state has a location."""
        part = self.family.linear
        return Parameters(self.membership.size, (self.n_columns - part.first if part else 0,))

    @cached_property
    def states(self) -> Parameters:
        return Parameters(self.linear.at.stop, (self.n_states, self.family.n_params))

    @cached_property
    def n_params(self) -> int:
        return self.states.at.stop

    @property
    def n_fits(self) -> int:
        """How many fits the model is the mean of."""
        return 1

    @property
    def has_slopes(self) -> bool:
        """Whether the columns bear on the response at all."""
        return self.states.start > 0

    @property
    def is_glm(self) -> bool:
        return self.n_states == 1 and self.family.linear is not None

    def coef(self, theta: Array) -> Array:
        """B', (..., J, p)."""
        return contrasts(self.n_states) @ self.membership.of(theta)

    def phi(self, theta: Array) -> Array:
        """The family's parameters, (..., J, d)."""
        return self.states.of(theta)

    def slopes(self, theta: Array) -> Array:
        """gamma, (..., p), with a zero for each column that has none."""
        blank = np.zeros((*theta.shape[:-1], self._unsloped))
        return np.concatenate([blank, self.linear.of(theta)], axis=-1)

    def pack(self, coef: Array, phi: Array, slopes: Array | None = None) -> Array:
        """The inverse of `coef`, `phi` and `slopes`. It also packs gradients in them."""
        lead = coef.shape[:-2]
        free = (contrasts(self.n_states).T @ coef).reshape(*lead, self.membership.size)
        shared = np.zeros((*lead, self.linear.size))
        if slopes is not None:
            shared += slopes[..., self._unsloped :]
        return np.concatenate([free, shared, phi.reshape(*lead, self.states.size)], axis=-1)

    def permuted(self, theta: Array, order: Array) -> Array:
        """One model with its states in another order."""
        return self.pack(self.coef(theta)[order], self.phi(theta)[order], self.slopes(theta))

    def state_totals(self, theta: Array, rows: Source) -> Array:
        """Each state's weight, summed over the rows: (..., J)."""
        return rows.total(lambda block: (self.weights(theta, block) @ block.weight,))[0]

    def positions(self, columns: Array) -> Array:
        """Where the coefficients of some design columns stand in theta."""
        own = (np.arange(self.n_states - 1)[:, None] * self.n_columns + columns).ravel()
        sloped = columns[columns >= self._unsloped] - self._unsloped
        return np.concatenate([own, self.linear.start + sloped])

    def spread(self, per_column: Array) -> Array:
        """The columns' prior precision (..., p), laid out like theta.

        The other blocks have the family's prior, and get zeros unless a column is held.
        """
        held = (per_column == HELD_AT_ZERO)[..., self._unsloped :] * HELD_AT_ZERO
        blank = np.zeros((*per_column.shape[:-1], self.states.size))
        return np.concatenate([per_column] * (self.n_states - 1) + [held, blank], axis=-1)

    def laid_out(self, per_column: Array) -> Array:
        """One value for each column, laid out like theta. phi gets that of the first column."""
        rest = per_column[self._unsloped :], np.full(self.states.size, per_column[0])
        return np.concatenate([*[per_column] * (self.n_states - 1), *rest])

    @cached_property
    def linear_penalty(self) -> Array:
        """The prior precision of the linear part, laid out like theta."""
        penalty = np.zeros(self.n_params)
        penalty[self.linear.at] = self.family.linear.precision if self.family.linear else 0
        return penalty + self.bend_penalty

    @cached_property
    def bend_penalty(self) -> Array:
        """The share of that which holds the bends of smooth terms."""
        penalty, part = np.zeros(self.n_params), self.family.linear
        bends = part.bends[part.first :] if part else ()
        penalty[self.linear.start : self.linear.start + len(bends)] = bends
        return penalty

    @property
    def linear_df(self) -> float:
        """The degrees of freedom that a linear part takes."""
        part = self.family.linear
        return (part.absorbed or self.n_columns - part.first) if part else 0.0

    def shifted(self, theta: Array, block: Rows) -> Rows:
        """The rows as the states see them, with the linear part in their offset.

        That is then (n,) for one model, and (M, 1, n) for several.
        """
        if not self.family.linear:
            return block
        shift = np.multiply(block.x.project(self.slopes(theta)), self.family.unit, dtype=float)
        if block.offset is not None:
            shift += block.offset
        offset = shift if theta.ndim == 1 else shift[:, None]
        return Rows(x=block.x, y=block.y, weight=block.weight, offset=offset)

    def weights(self, theta: Array, block: Rows) -> Array:
        """The state weights of eq. 9, (..., J, n)."""
        coef = self.coef(theta)
        if self.n_states > 2:
            return softmax(block.x.project(coef), axis=-2)
        return softmax(block.x.project(coef[..., :1, :]) * _SIGNS[: self.n_states], axis=-2)

    def predict(self, theta: Array, block: Rows) -> Array:
        """Eq. 7: each row's class probabilities or mean, (..., K, n)."""
        means = self.family.means(self.phi(theta), self.shifted(theta, block).offset)[0]
        return mixed(means + self.family.origin, self.weights(theta, block))

    def linearized(self, theta: Array, block: Rows, outputs: Array) -> tuple[Array, Slopes]:
        """Some `outputs` of one model's `predict` less the family's origin, and their slopes."""
        w, offset = self.weights(theta, block), self.shifted(theta, block).offset
        means, slopes = (a[:, outputs] for a in self.family.means(self.phi(theta), offset))
        mean = mixed(means, w)
        logits = (means.swapaxes(0, 1) - mean[:, None]) * w
        return mean, Slopes(logits, slopes.swapaxes(0, 1) * w[:, None])

    def by_row(self, slopes: Slopes, block: Rows) -> Array:
        """Each row's Jacobian in theta, (q, n_params, n)."""
        x = block.x.dense().T
        free = (contrasts(self.n_states).T @ slopes.logits)[:, :, None] * x
        blocks = [(free, self.membership), (slopes.states, self.states)]
        if self.family.linear:
            blocks.insert(1, (slopes.shift[:, None] * x[self._unsloped :], self.linear))
        return np.hstack([part.reshape(len(free), b.size, block.n_rows) for part, b in blocks])

    def summed(self, slopes: Slopes, block: Rows) -> Array:
        """The Jacobian of the weighted sum over the rows, (q, n_params)."""
        in_coef = block.x.gather(slopes.logits * block.weight)
        in_slopes = block.x.gather(slopes.shift * block.weight) if self.family.linear else None
        return self.pack(in_coef, slopes.states @ block.weight, in_slopes)

    def posterior(self, theta: Array, block: Rows) -> tuple[Array, Array, Array]:
        """w and r (M, J, n), and each row's log-likelihood (M, n)."""
        return self._posterior(theta, self.shifted(theta, block))

    def _posterior(self, theta: Array, block: Rows) -> tuple[Array, Array, Array]:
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
        moved = self.shifted(theta, block)
        w, r, log_p = self._posterior(theta, moved)
        value = -(log_p @ block.weight)
        if order == 0:
            return (value,)
        phi, weight = self.phi(theta), block.weight.astype(w.dtype, copy=False)
        mass = r * weight
        residual = w * weight - mass
        # The residuals sum to zero over the states, so the last one's pull follows from the rest.
        pull = block.x.gather(residual[:, :-1])
        pull = np.concatenate([pull, -pull.sum(axis=1, keepdims=True)], axis=1)
        if self.family.linear or order == 2:
            score = self.family.scores(phi, moved)
            weighted = mass[:, :, None] * score
        if self.family.linear:
            in_shift = weighted[:, :, 0].sum(axis=1)
            in_slopes = block.x.gather(in_shift.astype(w.dtype, copy=False))
            gradient = self.pack(pull, -weighted.sum(axis=3), -in_slopes)
        else:
            gradient = self.pack(pull, -self.family.score_sum(phi, moved, mass))
        if order == 1:
            return value, gradient

        basis = contrasts(self.n_states)
        a, b, _ = pairs(self.n_states - 1)
        wq, rq = basis.T @ w, basis.T @ r
        logit_logit = (basis[:, a] * basis[:, b]).T @ residual
        logit_logit += (rq * weight)[:, a] * rq[:, b] - (wq * weight)[:, a] * wq[:, b]
        logit_phi = (rq[:, :, None] - basis.T[:, :, None])[:, :, :, None] * weighted[:, None]
        phi_phi = _outer_sum(weighted, r[:, :, None] * score)
        shift_phi = None
        if self.family.linear:
            bends = self.family.bends(phi, moved, score) * mass[:, :, None, None]
            shift_phi = in_shift[:, None, None] * r[:, :, None] * score - bends[:, :, 0]
            own = bends.sum(axis=4)
        else:
            own = self.family.curvature_sum(phi, moved, mass)
        hessian = self.assemble(block, logit_logit, logit_phi, phi_phi, shift_phi)
        self.add_to_states(hessian, -own)
        return value, gradient, hessian

    def scores(self, theta: Array, block: Rows) -> Array:
        """Each row's gradient of the log-likelihood for one model, (n_params, n), unweighted."""
        return self.by_row(self.score_slopes(theta, block), block)[0]

    def score_slopes(self, theta: Array, block: Rows) -> Slopes:
        """The same, in the row's logits and in phi."""
        moved = self.shifted(theta, block)
        w, r, _ = self._posterior(theta[None], moved)
        return Slopes(r - w, r[:, :, None] * self.family.scores(self.phi(theta[None]), moved))

    def add_to_states(self, hessian: Array, blocks: Array) -> None:
        """Add `blocks` (M, J, d, d) where each state's phi meets itself in a Hessian."""
        rows, columns = self._state_blocks
        hessian[:, rows, columns] += blocks

    @cached_property
    def _state_blocks(self) -> tuple[Array, Array]:
        index = self.phi(np.arange(self.n_params))
        return index[:, :, None], index[:, None, :]

    @cached_property
    def _unsloped(self) -> int:
        return self.n_columns - self.linear.size

    def assemble(
        self,
        block: Rows,
        logit_logit: Array,
        logit_phi: Array,
        phi_phi: Array,
        shift_phi: Array | None = None,
    ) -> Array:
        """A matrix over theta from second derivatives in each row's logits and in phi.

        The linear part counts as one more logit. `shift_phi` (M, J, d, n) holds its row.
        """
        m, c, k = len(phi_phi), self.n_states - 1, self.membership.size
        table = pairs(c)[2]
        if self.family.linear and shift_phi is not None:
            logit_phi = np.concatenate([logit_phi, shift_phi[:, None]], axis=1)
            table = np.pad(table, (0, 1))
            table[-1] = table[:, -1] = logit_logit.shape[1] + np.arange(c + 1)
            logit_logit = np.concatenate([logit_logit, logit_phi[:, :, :, 0].sum(axis=2)], axis=1)
            k += self.n_columns
        matrix = np.empty((m, k + self.states.size, k + self.states.size))
        matrix[:, :k, :k] = block.gram(logit_logit)[:, table].swapaxes(2, 3).reshape(m, k, k)
        cross = block.x.gather(logit_phi).transpose(0, 1, 4, 2, 3).reshape(m, k, self.states.size)
        matrix[:, :k, k:] = cross
        matrix[:, k:, :k] = cross.swapaxes(1, 2)
        matrix[:, k:, k:] = phi_phi
        if matrix.shape[1] > self.n_params:
            matrix = np.delete(np.delete(matrix, self.linear.start, 1), self.linear.start, 2)
        return matrix


def _outer_sum(left: Array, right: Array) -> Array:
    """The sum over rows of outer products: two (M, J, d, n) to (M, J d, J d)."""
    m, states, d, n = left.shape
    total: Array = left.reshape(m, states * d, n) @ right.reshape(m, states * d, n).swapaxes(1, 2)
    return total
