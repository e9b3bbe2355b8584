"""The canonical GLM of each link, on whose scale effects are freed of shrinkage.

A link turns K means into L linear predictors `eta`: K - 1 contrasts of the log probabilities for
classes, and else one. Means are measured from the family's origin. The last axis is the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pressglm.arrays import Array, contrasts, softmax

_TINY = 1e-300


class Link(Protocol):
    def forward(self, mean: Array) -> Array:
        """eta (L, n) of `mean` (K, n)."""

    def slopes(self, mean: Array, changes: Array) -> Array:
        """The changes in eta, (L, m, n), that m small `changes` (K, m, n) in the mean make."""

    def inverse(self, eta: Array) -> tuple[Array, Array]:
        """The mean (K, n), and its derivative in eta (K, L, n)."""

    def loss(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        """Each row's half deviance less a constant, its residual (L, n) and weight (L, L, n)."""


@dataclass(frozen=True)
class Logit:
    n_classes: int

    def forward(self, mean: Array) -> Array:
        return contrasts(self.n_classes).T @ np.log(mean + _TINY)

    def slopes(self, mean: Array, changes: Array) -> Array:
        return np.tensordot(contrasts(self.n_classes).T, changes / (mean[:, None] + _TINY), 1)

    def inverse(self, eta: Array) -> tuple[Array, Array]:
        basis = contrasts(self.n_classes)
        mean = softmax(basis @ eta, axis=0)
        return mean, mean[:, None] * (basis[:, :, None] - basis.T @ mean)

    def loss(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        basis, (mean, slopes) = contrasts(self.n_classes), self.inverse(eta)
        loss = -np.log(mean[y, np.arange(len(y))] + _TINY)
        return loss, basis.T.take(y, axis=1) - basis.T @ mean, np.tensordot(basis.T, slopes, 1)


@dataclass(frozen=True)
class Log:
    """Rows count as if their variance were `mean + dispersion * mean^2`."""

    dispersion: float = 0.0

    def forward(self, mean: Array) -> Array:
        return np.log(mean + _TINY)

    def slopes(self, mean: Array, changes: Array) -> Array:
        return changes / (mean[:, None] + _TINY)

    def inverse(self, eta: Array) -> tuple[Array, Array]:
        mean = np.exp(eta)
        return mean, mean[None]

    def loss(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        mean, extra = np.exp(eta), self.dispersion
        spent = (y + 1 / extra) * np.log1p(extra * mean) if extra else mean
        share = 1 / (1 + extra * mean)
        return (spent - y * eta)[0], (y - mean) * share, (mean * share)[None]


@dataclass(frozen=True)
class Identity:
    origin: float
    unit: float

    def forward(self, mean: Array) -> Array:
        return mean / self.unit

    def slopes(self, mean: Array, changes: Array) -> Array:
        return changes / self.unit

    def inverse(self, eta: Array) -> tuple[Array, Array]:
        return eta * self.unit, np.full((1, *eta.shape), self.unit)

    def loss(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        residual = (y - self.origin) / self.unit - eta
        return residual[0] ** 2 / 2, residual, np.ones((1, *eta.shape))
