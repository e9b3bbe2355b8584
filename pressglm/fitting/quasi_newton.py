"""Preconditioned L-BFGS, for problems where a Hessian at every step would cost too much."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pressglm.arrays import Array
from pressglm.model.objective import Objective

_MEMORY = 20


@dataclass(frozen=True)
class Preconditioner:
    """R and its transpose as functions, where R R' is near the inverse Hessian."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]

    @classmethod
    def of(cls, curvature: Array) -> Preconditioner:
        # Scaled first, so that a parameter which is held at zero does not drown the others.
        size = np.sqrt(np.maximum(curvature.diagonal(), 1e-12))[:, None]
        values, axes = np.linalg.eigh(curvature / size / size.T)
        root = axes / size / np.sqrt(np.maximum(values, 1e-10 * values[-1]))
        return cls(root.__matmul__, root.T.__matmul__)


@dataclass(frozen=True, eq=False)
class Descent:
    """Where L-BFGS stopped, with the objective and its gradient there."""

    theta: Array
    value: float
    gradient: Array
    converged: bool


def lbfgs(
    objective: Objective,
    start: Array,
    penalty: Array,
    preconditioner: Preconditioner,
    tol: float,
    window: int = 0,
    max_steps: int = 1000,
) -> Descent:
    """Minimize until a preconditioned step, or else the last `window` steps, gain under `tol`."""
    from scipy.optimize import minimize

    values: list[float] = []
    best = Descent(start, np.inf, start, False)

    def evaluate(z: Array) -> tuple[float, Array]:
        nonlocal best
        theta = start + preconditioner.forward(stride * z)
        with np.errstate(over="ignore", invalid="ignore"):
            value, gradient = (a[0] for a in objective.penalized(theta[None], penalty[None], 1))
        slope = preconditioner.backward(gradient)
        if value < best.value:
            values.append(value)
            stalled = 0 < window < len(values) and values[-window - 1] - value < tol
            best = Descent(
                theta, value, gradient, stalled or slope @ slope / 2 < tol / (1 + 20 * window)
            )
            if best.converged:
                raise _Converged
        return value, stride * slope

    stride: Any = 1.0
    try:
        # SciPy's first step has length 1, so the unit of length is made that of a Newton step.
        value, slope = evaluate(np.zeros_like(start))
        stride = np.linalg.norm(slope)
        known = [(value, stride * slope)]
        result = minimize(
            lambda z: known.pop() if known else evaluate(z),
            np.zeros_like(start),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": max_steps, "maxcor": _MEMORY, "ftol": 1e-15, "gtol": 0},
        )
    except _Converged:
        return best
    # Rounding can end the line search first; that is the optimum as far as the data's type can
    # tell.
    return Descent(best.theta, best.value, best.gradient, result.status != 1)


class _Converged(Exception):
    pass
