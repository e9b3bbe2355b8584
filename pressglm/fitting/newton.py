"""Damped Newton steps on the exact Hessian, for a batch of problems at once.

A small fit spends its time in NumPy's call overhead, so starts, prior scales and refits advance
together, one evaluation for all. The loss is not convex: where the Hessian is indefinite, or a
step fails to descend, a multiple of the identity is added (Levenberg and Marquardt).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from pressglm.arrays import Array, diagonal
from pressglm.model.mixture import HELD_AT_ZERO
from pressglm.model.objective import Objective

_LEAST_DAMPING = 0.01
_LONGEST_STEP = 1e20  # A longer one comes from a Hessian that is definite only by rounding.
_NOISE = 1e-6
_BATCH_ENTRIES = 400_000


@dataclass(frozen=True, eq=False)
class Solution:
    """M optima: `theta` (M, n_params), the objective there, and whether each converged."""

    theta: Array
    value: Array
    converged: Array

    @classmethod
    def of(cls, each: Iterable[tuple[Array, float, bool]]) -> Solution:
        return cls(*map(np.array, zip(*each, strict=True)))

    @property
    def best(self) -> Array:
        theta: Array = self.theta[self.value.argmin()]
        return theta


def newton(
    objective: Objective, start: Array, precision: Array, tol: float, max_steps: int = 100
) -> Solution:
    """Minimize from each start until a Newton step promises to gain less than `tol`."""
    precision = np.broadcast_to(precision, start.shape)
    mixture = objective.mixture
    # Past the processor's cache a batch is slower than its members one at a time.
    entries = min(objective.rows.n_rows, 16_384) * mixture.n_states**2 + mixture.n_params**2
    size = max(1, _BATCH_ENTRIES // entries)
    parts = [
        _descend(objective, start[i : i + size], precision[i : i + size], tol, max_steps)
        for i in range(0, len(start), size)
    ]
    return Solution(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _descend(
    objective: Objective, start: Array, precision: Array, tol: float, max_steps: int
) -> tuple[Array, Array, Array]:
    theta = start.copy()
    value, gradient, hessian = objective.penalized(theta, precision, 2)
    damping = [0.0] * len(theta)
    converged = np.zeros(len(theta), dtype=bool)
    active = list(range(len(theta))) if theta.size else []
    converged[:] = not active
    for _ in range(max_steps):
        moving, steps, promised = [], [], []
        for i in active:
            step, damping[i] = damped_step(hessian[i], gradient[i], damping[i])
            gain = (step @ gradient[i] + damping[i] * (step @ step)) / 2
            if gain < tol + 1e-14 * abs(value[i]):
                # The last step is too small to check, and still doubles the correct digits.
                theta[i] -= step
                value[i] -= gain
                converged[i] = damping[i] < 1e3
            else:
                moving.append(i)
                steps.append(step)
                promised.append(gain)
        active = moving
        if not active:
            break
        trial = theta[active] - steps
        with np.errstate(all="ignore"):
            new_value, new_gradient, new_hessian = objective.penalized(trial, precision[active], 2)
        for k, i in enumerate(moving):
            ratio = (value[i] - new_value[k]) / promised[k]
            if ratio <= 0 and promised[k] < _NOISE and damping[i] < 1:
                # Rounding in the likelihood hides so small a gain.
                converged[i], active = True, [other for other in active if other != i]
            if ratio > 0:
                theta[i], value[i] = trial[k], new_value[k]
                gradient[i], hessian[i] = new_gradient[k], new_hessian[k]
            if ratio > 0.75:
                damping[i] = damping[i] / 5 if damping[i] > _LEAST_DAMPING else 0.0
            elif not ratio > 0.25:
                # Enough to halve the step that disappointed.
                curvature = steps[k] @ gradient[i] if ratio <= 0 else promised[k]
                damping[i] = max(3 * damping[i], abs(curvature) / (steps[k] @ steps[k]))
    return theta, value, converged


def damped_step(hessian: Array, gradient: Array, damping: float) -> tuple[Array, float]:
    """Solve (H + damping I) step = gradient, raising the damping until that matrix is definite."""
    while True:
        matrix = hessian
        if damping:
            matrix = hessian.copy()
            diagonal(matrix)[:] += damping
        _, step, failed = lapack.dposv(matrix, gradient)
        if not (failed or abs(step).max() > _LONGEST_STEP):
            return step, damping
        # A held parameter's precision would drown the lowest eigenvalue in rounding.
        free = np.flatnonzero(hessian.diagonal() < HELD_AT_ZERO / 2)
        own = hessian if len(free) in (0, len(hessian)) else hessian[free[:, None], free]
        lowest = lapack.dsyevr(own, compute_v=0, range="I", il=1, iu=1)[0][0]
        damping = max(-2 * lowest, 3 * damping, 1e-9)
