"""The neural state map of section 2.2, for prediction. Training it is JAX's job."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pressglm.arrays import Array, softmax
from pressglm.model.mixture import Mixture, Parameters
from pressglm.model.rows import Rows


@dataclass(frozen=True, eq=False)
class Network(Mixture):
    """ReLU layers of the `hidden` widths, then J logits. theta is each layer, then phi."""

    hidden: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's outputs and inputs."""
        return [(b, a) for a, b in pairwise((self.n_columns, *self.hidden, self.n_states))]

    @cached_property
    def membership(self) -> Parameters:
        return Parameters(0, (sum(outputs * (inputs + 1) for outputs, inputs in self.shapes),))

    def layers(self, theta: Array) -> list[tuple[Array, Array]]:
        """Each layer's matrix and bias, as views."""
        found, start = [], 0
        for outputs, inputs in self.shapes:
            end = start + outputs * inputs
            found.append((theta[start:end].reshape(outputs, inputs), theta[end : end + outputs]))
            start = end + outputs
        return found

    def weights(self, theta: Array, block: Rows) -> Array:
        if theta.ndim > 1:
            return np.array([self.weights(one, block) for one in theta])
        (first, bias), *rest = self.layers(theta)
        return softmax(forward(block.x.project(first) + bias[:, None], rest), axis=0)

    def permuted(self, theta: Array, order: Array) -> Array:
        theta = theta.copy()
        for part in (*self.layers(theta)[-1], self.phi(theta)):
            part[:] = part[order]
        return theta


def forward(units: Any, layers: Any) -> Any:
    """From the first layer's outputs (h, n) to the logits (J, n), in NumPy or JAX."""
    for matrix, bias in layers:
        units = matrix @ (units * (units > 0)) + bias[:, None]
    return units
