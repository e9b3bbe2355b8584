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


def log_evidence(
    objective: Objective, solution: Solution, penalty: Array, information: Array | None = None
) -> Array:
    """Laplace's approximation to the log marginal likelihood at each optimum.

    It takes the expected `information`, which unlike the Hessian is never indefinite.
    """
    mixture, theta = objective.mixture, solution.theta
    information = objective.information(theta) if information is None else information
    log_det = np.linalg.slogdet(information + objective.prior_information(theta, penalty))[1]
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


@dataclass(frozen=True, eq=False)
class Scales:
    """Each column's prior `precision`, from term scales that lie about a `centre`.

    `common` is the best single scale, and `cost` minus the log density of the terms' departures.
    """

    precision: Array
    centre: float
    common: float
    cost: float = 0.0

    @classmethod
    def at(cls, columns: Columns, scale: float) -> Scales:
        return cls(columns.precision(scale), scale, scale)

    def updated(
        self, objective: Objective, columns: Columns, theta: Array, information: Array
    ) -> Scales:
        """Let each term's scale move about the centre, as a Student-t prior would have it.

        The update is MacKay's, which counts only the directions of a term that the data determine.
        When a few terms are strong, the centre falls, and holds the others nearer zero.
        """
        mixture, group, slopes = objective.mixture, np.maximum(columns.group, 0), columns.is_slope
        prior = objective.prior_information(theta[None], mixture.spread(self.precision[None]))[0]
        if (covariance := inverse(information + prior)) is None:
            return self
        variance, square = (
            mixture.membership.of(v).sum(axis=0) for v in (covariance.diagonal(), theta**2)
        )
        determined = np.bincount(group, slopes * (mixture.n_states - 1 - variance * self.precision))
        size, determined = (
            np.bincount(group, slopes * square / columns.unit**2),
            np.maximum(determined, 0),
        )
        centre, terms, least = self.centre, np.unique(group[slopes]), 2.0 ** _narrowest(objective)
        for _ in range(_CENTRE_STEPS):
            own = np.sqrt((STUDENT_DF * centre**2 + size) / (STUDENT_DF + determined))
            centre = max(np.mean(own[terms] ** -2) ** -0.5, least)
        common = np.clip(np.sqrt(size.sum() / max(determined.sum(), 1e-9)), least, 2.0**_WIDEST)
        ratios = own[terms] / centre
        cost = STUDENT_DF * (np.log(ratios) + (ratios**-2 - 1) / 2).sum()
        return Scales(columns.precision(own[group]), centre, float(common), float(cost))


def adapt_terms(
    objective: Objective, columns: Columns, solution: Solution, scale: float
) -> tuple[Solution, Array]:
    """From the optimum under a common scale, to the one with a scale for each term."""
    scales = Scales.at(columns, scale)
    for _ in range(_STUDENT_STEPS):
        information = objective.information(solution.theta)[0]
        scales = scales.updated(objective, columns, solution.theta[0], information)
        solution = newton(
            objective, solution.theta, objective.mixture.spread(scales.precision), ROUGH
        )
    return solution, scales.precision


def log_hyperprior(scale: Array | float) -> Array:
    """A tiny state with a sharp edge fits noise about as well as no state does, so the evidence is
    flat in large scales when there is no signal. This heavy-tailed prior breaks that tie.
    """
    density: Array = -np.log1p((scale / _TYPICAL_SCALE) ** 2)
    return density


def _narrowest(objective: Objective) -> int:
    """The log2 of a scale too small for this many observations to tell from zero."""
    return min(-4, -int(np.ceil(np.log2(objective.rows.nobs) / 2)))
