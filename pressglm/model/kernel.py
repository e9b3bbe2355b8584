"""The kernel estimator: state probabilities tied to the state weights by eq. 16.

Only B is free, and the likelihood is differentiated through P(B). Eq. 16 is the constraint
sum_i w_ij (y_ik - P_jk) = 0. With its multipliers, the Hessian of the Lagrangian, taken along the
constraint, is the exact Hessian in B; each row's part in it gives the row's influence.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pressglm.arrays import Array, contrasts, pairs
from pressglm.model.categorical import Categorical, FixedCategorical
from pressglm.model.information import information
from pressglm.model.mixture import Mixture, Slopes
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Source, Sums


@dataclass(frozen=True, eq=False)
class Tied:
    """One model at its constraint: the full `theta`, P (J, K), state totals and multipliers."""

    theta: Array
    probs: Array
    totals: Array
    multipliers: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelObjective(Objective):
    """`mixture` has the coefficients alone; `family` is the one that they imply parameters for."""

    family: Categorical

    @classmethod
    def of(cls, full: Mixture, rows: Source) -> KernelObjective:
        family = full.family
        assert isinstance(family, Categorical)
        table = np.tile(family.shares, (full.n_states, 1))
        unused = FixedCategorical(family.shares, 0.0, family.classes, table=table)
        return cls(replace(full, family=unused), rows, family=family)

    @property
    def is_convex(self) -> bool:
        return self.mixture.n_states == 1

    @cached_property
    def full_mixture(self) -> Mixture:
        return replace(self.mixture, family=self.family)

    def free(self, theta: Array) -> Array:
        return theta[self.mixture.membership.at]

    def full(self, theta: Array) -> Array:
        return self._tie(theta).theta

    def loss(self, theta: Array, order: int) -> Sums:
        each = [self._loss(one, order) for one in theta]
        return tuple(np.array(part) for part in zip(*each, strict=True))

    def _information(self, theta: Array) -> Array:
        found = []
        for tied in map(self._tie, theta):
            tangent = self.tangent(tied)
            (whole,) = self.rows.total(partial(information, self.full_mixture, tied.theta[None]))
            found.append(tangent.T @ whole[0] @ tangent)
        return np.array(found)

    def solved(self, theta: Array) -> tuple[Tied, Array]:
        """The model with its multipliers, and the Hessian of the Lagrangian in the full theta."""
        tied, (_, _, hessian) = self._lagrangian(theta, 2)
        return tied, hessian

    def tangent(self, tied: Tied) -> Array:
        """The derivative of the full theta in the free one, (n_params, free parameters)."""
        mixture, basis = self.mixture, contrasts(self.mixture.n_states)

        def sums(block: Rows) -> Sums:
            w = mixture.weights(tied.theta, block)
            slopes = basis.T[:, :, None] - (basis.T @ w)[:, None]
            pull = self._pull(tied, block, w) * block.weight
            return (block.x.gather(pull[:, :, None] * slopes.swapaxes(0, 1)[:, None]),)

        in_phi = self.rows.total(sums)[0].reshape(self.full_mixture.states.size, -1)
        return np.vstack([np.eye(mixture.n_params), in_phi])

    def row_influence(self, tied: Tied, block: Rows) -> Array:
        """Each row's part in the Lagrangian's score, then its pull on phi: (n_params + J d, n)."""
        full, n = self.full_mixture, len(block.y)
        w = full.weights(tied.theta, block)
        in_phi = -self._multiplier_slopes(tied)[:, :, None] * w[:, None]
        own = Slopes(self._in_logits(tied, block, w)[None], in_phi[None])
        scores = full.scores(tied.theta, block) - full.by_row(own, block)[0]
        return np.vstack([scores, self._pull(tied, block, w).reshape(-1, n)])

    def _loss(self, theta: Array, order: int) -> Sums:
        tied, sums = self._lagrangian(theta, order)
        if order < 2:
            return (sums[0], *(self.free(gradient) for gradient in sums[1:]))
        tangent = self.tangent(tied)
        return sums[0], self.free(sums[1]), tangent.T @ sums[2] @ tangent

    def _tie(self, theta: Array) -> Tied:
        classes = np.eye(len(self.family.shares))
        (counts,) = self.rows.total(
            lambda block: ((self.mixture.weights(theta, block) * block.weight) @ classes[block.y],)
        )
        counts = counts + 1e-100
        totals = counts.sum(axis=1)
        probs = counts / totals[:, None]
        full = np.concatenate([theta, self.family.phi_of(probs).ravel()])
        return Tied(full, probs, totals, np.zeros_like(probs))

    def _lagrangian(self, theta: Array, order: int) -> tuple[Tied, Sums]:
        """Its value and derivatives in the full theta. The multipliers zero the gradient in phi."""
        tied, full = self._tie(theta), self.full_mixture
        sums = [
            part[0] for part in self.rows.total(partial(full.loss, tied.theta[None], order=order))
        ]
        if not order:
            return tied, tuple(sums)
        in_log_probs = full.phi(sums[1]) @ contrasts(tied.probs.shape[1]).T
        tied = replace(tied, multipliers=in_log_probs / (tied.probs * tied.totals[:, None]))
        more = self.rows.total(partial(self._constraint, tied, order))
        sums[1][full.membership.at] += more[0]
        if order == 2:
            sums[2] += more[1]
            scores = self.family.outcomes(full.phi(tied.theta[None]))[1][0]
            mass = tied.totals[:, None] * tied.probs * tied.multipliers
            full.add_to_states(sums[2][None], -(scores * mass[:, None]) @ scores.swapaxes(1, 2))
        return tied, tuple(sums)

    def _constraint(self, tied: Tied, order: int, block: Rows) -> Sums:
        full, basis = self.full_mixture, contrasts(self.mixture.n_states)
        w = full.weights(tied.theta, block)
        v = self._in_logits(tied, block, w) * block.weight
        vq, wq = basis.T @ v, basis.T @ w
        gradient = block.x.gather(vq).ravel()
        if order == 1:
            return (gradient,)
        a, b, _ = pairs(full.n_states - 1)
        logit_logit = (basis[:, a] * basis[:, b]).T @ v - vq[a] * wq[b] - wq[a] * vq[b]
        size_slopes = (basis.T[:, :, None] - wq[:, None]) * (w * block.weight)
        logit_phi = -size_slopes[:, :, None] * self._multiplier_slopes(tied)[:, :, None]
        blank = np.zeros((1, full.states.size, full.states.size))
        return gradient, full.assemble(block, logit_logit[None], logit_phi[None], blank)[0]

    def _in_logits(self, tied: Tied, block: Rows, w: Array) -> Array:
        """The gradient of a row's constraint term in its logits, (J, n)."""
        own = tied.multipliers.take(block.y, axis=1)  # Each state's have mean zero under its P.
        return w * (own - (w * own).sum(axis=0))

    def _multiplier_slopes(self, tied: Tied) -> Array:
        """The gradient of multipliers' P_j in phi_j, (J, d)."""
        return (tied.multipliers * tied.probs) @ contrasts(tied.probs.shape[1])

    def _pull(self, tied: Tied, block: Rows, w: Array) -> Array:
        """How one more copy of a row moves phi with B held still, (J, d, n)."""
        steps = contrasts(tied.probs.shape[1]).T / (tied.probs * tied.totals[:, None])[:, None]
        return steps.take(block.y, axis=2) * w[:, None]
