"""SciPy's L-BFGS in the coordinates of a curvature, for where Hessians cost too much."""

from __future__ import annotations

from typing import Any

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.curvature import Curvature
from pressglm.model.objective import Objective

_MEMORY = 20


def lbfgs(
    objective: Objective,
    start: Array,
    penalty: Array,
    curvature: Curvature,
    tol: float,
    window: int,
    max_steps: int,
) -> tuple[Array, float, bool]:
    """Minimize until a Newton step, or else the last `window` steps, gain under `tol`.

    Returns theta, the objective there, and whether that came to pass.
    """
    from scipy.optimize import minimize

    values: list[float] = [np.inf]
    best = start

    def evaluate(z: Array) -> tuple[float, Array]:
        nonlocal best
        theta = start + curvature.forward(stride * z)
        with np.errstate(all="ignore"):
            value, gradient = (a[0] for a in objective.penalized(theta[None], penalty[None], 1))
        slope = curvature.backward(gradient)
        if value < values[-1]:
            best = theta
            values.append(value)
            stalled = 0 < window < len(values) and values[-window - 1] - value < tol
            if stalled or slope @ slope / 2 < tol / (1 + 5 * window):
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
        return best, values[-1], True
    # Rounding can end the line search first. That is the optimum, to the data's precision.
    return best, values[-1], result.status != 1


class _Converged(Exception):
    pass
