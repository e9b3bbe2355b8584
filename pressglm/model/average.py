"""The mean of several fits. That is again a mixture of states, but no B gives their weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pressglm.arrays import Array
from pressglm.model.mixture import Mixture, Parameters
from pressglm.model.rows import Rows


@dataclass(frozen=True, eq=False)
class Average(Mixture):
    """Fits with these `counts` of states. Each block of theta holds theirs, one after another."""

    counts: tuple[int, ...]

    @classmethod
    def of(cls, mixtures: Sequence[Mixture], thetas: Sequence[Array]) -> tuple[Average, Array]:
        """The average of some models of one family and design, and its theta."""
        first, counts = mixtures[0], tuple(each.n_states for each in mixtures)
        blocks = (
            (theta[own.membership.at], theta[own.linear.at], theta[own.states.at])
            for own, theta in zip(mixtures, thetas, strict=True)
        )
        theta = np.concatenate([part for block in zip(*blocks, strict=True) for part in block])
        return cls(first.family, sum(counts), first.n_columns, counts), theta

    @property
    def n_fits(self) -> int:
        return len(self.counts)

    @cached_property
    def membership(self) -> Parameters:
        return Parameters(0, (self.n_states - self.n_fits, self.n_columns))

    @cached_property
    def linear(self) -> Parameters:
        return Parameters(self.membership.size, (self.n_fits, self._members[0].linear.size))

    def weights(self, theta: Array, block: Rows) -> Array:
        each = [member.weights(own, block) for member, own in self._split(theta)]
        return np.concatenate(each, axis=-2) / self.n_fits

    def shifted(self, theta: Array, block: Rows) -> Rows:
        """Each fit has its own linear part, so the offset is (..., J, n)."""
        if not self.family.linear:
            return block
        each = (member.shifted(own, block).offset for member, own in self._split(theta))
        offsets = np.concatenate([np.atleast_2d(np.asarray(one)) for one in each], axis=-2)
        return replace(block, offset=np.repeat(offsets, self.counts, axis=-2))

    @cached_property
    def _members(self) -> list[Mixture]:
        return [Mixture(self.family, count, self.n_columns) for count in self.counts]

    def _split(self, theta: Array) -> Iterator[tuple[Mixture, Array]]:
        """Each fit, and its theta."""
        ends = np.cumsum(self.counts)[:-1]
        free = np.split(self.membership.of(theta), ends - np.arange(1, self.n_fits), axis=-2)
        slopes, phi = self.linear.of(theta), np.split(self.phi(theta), ends, axis=-2)
        for i, member in enumerate(self._members):
            parts = free[i], slopes[..., i, :], phi[i]
            yield member, np.concatenate([a.reshape(*theta.shape[:-1], -1) for a in parts], axis=-1)
