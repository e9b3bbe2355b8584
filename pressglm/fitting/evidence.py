"""The default penalty: a prior on B whose scale maximizes the Laplace marginal likelihood."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pressglm.arrays import Array, inverse
from pressglm.fitting.newton import Solution, newton
from pressglm.fitting.problem import Columns
from pressglm.model.objective import Objective

ROUGH, EXACT = 1e-2, 1e-9
STUDENT_DF = 3.0

_WIDEST = 6  # Scales run up to 2**6, in doublings.
_GIVE_UP = 2.0
_STUDENT_STEPS, _CENTRE_STEPS = 3, 5
_TYPICAL_SCALE = 0.5


@dataclass(frozen=True, eq=False)
class ScalePath:
    """The log evidence at each scale tried, the best `scale`, and a `theta` near its optimum."""

    curve: dict[float, float]
    scale: float
    theta: Array

    @property
    def height(self) -> float:
        return max(self.curve.values())


def curvature(objective: Objective, theta: Array, penalty: Array) -> Array:
    """Expected information plus the priors' Hessian. Unlike the Hessian, it is always definite."""
    total: Array = objective.information(theta) + objective.prior_information(theta, penalty)
    return total


def log_evidence(objective: Objective, solution: Solution, penalty: Array) -> Array:
    """Laplace's approximation to the log marginal likelihood at each optimum."""
    mixture = objective.mixture
    log_det = np.linalg.slogdet(curvature(objective, solution.theta, penalty))[1]
    log_prior = np.log(penalty[..., mixture.membership.at]).sum(axis=-1)
    free = mixture.states.size
    evidence: Array = (log_prior - log_det + free * np.log(2 * np.pi)) / 2 - solution.value
    return evidence


def climb(objective: Objective, columns: Columns, theta: Array, scale: float) -> ScalePath:
    """Follow an optimum at `scale` through doublings and halvings while the evidence holds up."""
    evidence: dict[int, float] = {}
    thetas: dict[int, Array] = {}

    def solve(starts: dict[int, Array], tol: float) -> None:
        scales = 2.0 ** np.array([*starts])
        penalty = objective.mixture.spread(columns.precision(scales[:, None]))
        solution = newton(objective, np.array([*starts.values()]), penalty, tol)
        found = log_evidence(objective, solution, penalty) + log_hyperprior(scales)
        evidence.update(zip(starts, found, strict=True))
        thetas.update(zip(starts, solution.theta, strict=True))

    grid = range(_narrowest(objective), _WIDEST + 1)
    middle = max(round(np.log2(scale)), grid[0])
    starts = {k: theta for k in (middle - 1, middle, middle + 1) if k in grid}
    while starts:
        solve(starts, ROUGH)
        ends = ((min(evidence), -1), (max(evidence), 1))
        starts = {
            k + step: thetas[k]
            for k, step in ends
            if k + step in grid and evidence[k] > max(evidence.values()) - _GIVE_UP
        }
    best = max(evidence, key=evidence.__getitem__)
    peak = float(best)
    if best in grid[1:-1]:
        # Exact optima around the peak make the scale the same from any start.
        solve({k: thetas[k] for k in (best - 1, best, best + 1)}, EXACT)
        below, at, above = (evidence[best + k] for k in (-1, 0, 1))
        if below + above < 2 * at:
            peak += float(np.clip((above - below) / (2 * (2 * at - below - above)), -0.5, 0.5))
    curve = {2.0**k: float(evidence[k]) for k in sorted(evidence)}
    return ScalePath(curve, 2.0**peak, thetas[best])


def adapt_terms(
    objective: Objective, columns: Columns, solution: Solution, scale: float
) -> tuple[Solution, Array]:
    """Let each term's scale move about the common one, as a Student-t prior would have it.

    Returns the new optimum and the precision of each column. The update is MacKay's, which counts
    only the directions of a term that the data determine. The centre moves too: when a few terms
    are strong, it falls, and holds the others nearer zero.
    """
    mixture, group = objective.mixture, np.maximum(columns.group, 0)
    slopes = columns.is_slope
    precision, terms = columns.precision(scale), np.unique(group[slopes])
    for _ in range(_STUDENT_STEPS):
        penalty = mixture.spread(precision[None])
        covariance = inverse(curvature(objective, solution.theta, penalty)[0])
        if covariance is None:
            break
        variance, square = (
            mixture.membership.of(values).sum(axis=0)
            for values in (covariance.diagonal(), solution.theta[0] ** 2)
        )
        determined = np.bincount(group, slopes * (mixture.n_states - 1 - variance * precision))
        size = np.bincount(group, slopes * square / columns.unit**2)
        for _ in range(_CENTRE_STEPS):
            own = np.sqrt((STUDENT_DF * scale**2 + size) / (STUDENT_DF + np.maximum(determined, 0)))
            scale = max(np.mean(own[terms] ** -2) ** -0.5, 2.0 ** _narrowest(objective))
        precision = columns.precision(own[group])
        solution = newton(objective, solution.theta, mixture.spread(precision), ROUGH)
    return solution, precision


def log_hyperprior(scale: Array | float) -> Array:
    """A tiny state with a sharp edge fits noise about as well as no state does, so the evidence is
    flat in large scales when there is no signal. This heavy-tailed prior breaks that tie.
    """
    density: Array = -np.log1p((scale / _TYPICAL_SCALE) ** 2)
    return density


def _narrowest(objective: Objective) -> int:
    """The log2 of a scale too small for this many observations to tell from zero."""
    return min(-4, -int(np.ceil(np.log2(objective.rows.nobs) / 2)))
