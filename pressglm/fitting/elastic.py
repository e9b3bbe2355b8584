"""The state-weighted elastic net of eq. 23, at one strength.

Minimized exactly, eq. 23 would empty a state: one of size zero is free of the penalty and absorbs
the sum-to-zero constraint. So each step holds the state sizes fixed, and the solution is the
optimum for its own sizes. Steps see only a working set of columns, so p can far exceed N.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pressglm import limits
from pressglm.arrays import Array, contrasts, diagonal
from pressglm.fitting.problem import Problem
from pressglm.fitting.proximal import minimize_quadratic, shrink
from pressglm.model.objective import Objective

SAME_SIZES = 1e-6

_INTERCEPT_SD, _SPARE_STATE_SD = 3.0, 1.0
_SIZE_STEPS = 25
_FEWEST_NEW_COLUMNS = 20
_ROUNDS, _NEWTON_STEPS, _GRADIENT_STEPS = 40, 60, 500


@dataclass(frozen=True, eq=False)
class Point:
    """B' (J, p) with its exact zeros, phi, and the state sizes that weight the penalty.

    `value` is the objective per observation. `violation` is the largest change that a proximal
    gradient step on it would make, which is zero at a solution.
    """

    coef: Array
    phi: Array
    sizes: Array
    value: float = np.inf
    violation: float = np.inf


@dataclass(frozen=True, eq=False)
class Net:
    """A problem under eq. 23 with strengths `l1` and `l2`."""

    problem: Problem
    objective: Objective
    l1: float = 0.0
    l2: float = 0.0

    @property
    def precision(self) -> Array:
        """Free states get a prior on the intercepts, tighter if there are spare ones to lose."""
        mixture = self.objective.full_mixture
        sd = _SPARE_STATE_SD if mixture.n_states > mixture.family.fewest_states else _INTERCEPT_SD
        return self.problem.columns.is_intercept * (sd**-2 if mixture.family.n_params else 0.0)

    def on(self, columns: Array) -> Net:
        problem = self.problem.on(columns)
        return replace(
            self, problem=problem, objective=problem.objective(self.objective.mixture.n_states)
        )

    def weights(self, sizes: Array) -> tuple[Array, Array]:
        """Each coefficient's l1 weight and ridge curvature (J, p), per observation."""
        columns = self.problem.columns
        per_unit = columns.is_slope / columns.unit
        return np.outer(self.l1 * sizes, per_unit), np.outer(2 * self.l2 * sizes, per_unit**2)

    def sizes(self, point: Point) -> Array:
        mixture, rows = self.objective.mixture, self.objective.rows
        theta = mixture.pack(point.coef, point.phi)
        return mixture.state_totals(theta, rows) / rows.nobs

    def smooth(self, point: Point, order: int) -> tuple[Array, ...]:
        """The loss and priors per observation, with derivatives in B' and phi, row by row."""
        mixture = self.objective.mixture
        theta, penalty = mixture.pack(point.coef, point.phi), mixture.spread(self.precision)
        with np.errstate(all="ignore"):
            sums = self.objective.penalized(theta[None], penalty[None], order)
        value, *slopes = (part[0] / self.objective.rows.nobs for part in sums)
        slopes[0] = self._expand(slopes[0])
        if order == 2:
            slopes[1] = self._expand(self._expand(slopes[1]).T)
        return value, *slopes

    def cost(self, coef: Array, sizes: Array) -> float:
        """Eq. 23."""
        bound, ridge = self.weights(sizes)
        return float((bound * np.abs(coef) + ridge * coef**2 / 2).sum())

    def violations(self, point: Point, gradient: Array) -> tuple[Array, float]:
        """How far each column is from optimal, and the worst of those and of phi."""
        coef, (bound, ridge) = point.coef, self.weights(point.sizes)
        slope = gradient[: coef.size].reshape(coef.shape) + ridge * coef
        each = np.abs(coef - shrink(coef - slope, bound)).max(axis=0)
        return each, float(max(each.max(), np.abs(gradient[coef.size :]).max(initial=0)))

    def _expand(self, array: Array) -> Array:
        """The first axis, from contrasts to states."""
        mixture, rest = self.objective.mixture, array.shape[1:]
        in_contrasts = array[mixture.membership.at].reshape(mixture.n_states - 1, -1)
        in_states = (contrasts(mixture.n_states) @ in_contrasts).reshape(-1, *rest)
        return np.concatenate([in_states, array[mixture.states.at]])


def settle_sizes(net: Net, point: Point, tol: float) -> Point:
    """Solve until the sizes in the penalty are the solution's own.

    There may be no such solution: a strong lasso moves the coefficients to whichever of two like
    states is smaller, and so makes it the larger. Then all states are weighted equally.
    """
    tried: list[Array] = []
    gaps: list[Array] = []
    for _ in range(_SIZE_STEPS):
        point = solve(net, point, tol)
        tried.append(point.sizes)
        gaps.append(net.sizes(point) - point.sizes)
        if np.abs(gaps[-1]).max() < SAME_SIZES:
            return point
        # Anderson's extrapolation, from as many past steps as there are free sizes.
        moves, changes = (np.diff(past[-len(point.sizes) :], axis=0).T for past in (tried, gaps))
        step = gaps[-1] - (moves + changes) @ np.linalg.lstsq(changes, gaps[-1], rcond=1e-3)[0]
        if (np.abs(step) > point.sizes / 2).any():
            step = gaps[-1] / 2
        point = replace(point, sizes=point.sizes + step)
    return solve(net, replace(point, sizes=np.full(len(point.sizes), 1 / len(point.sizes))), tol)


def solve(net: Net, point: Point, tol: float) -> Point:
    """With the sizes held, from a warm start to a violation below `tol` over all columns."""
    for left in reversed(range(_ROUNDS)):
        value, gradient = net.smooth(point, 1)
        each, worst = net.violations(point, gradient)
        if worst < tol or not left:
            break
        working = point.coef.any(axis=0) | net.problem.columns.is_intercept | (net.l1 == 0)
        new = np.argsort(-each * ~working)[: max(_FEWEST_NEW_COLUMNS, working.sum() // 2)]
        working[new[each[new] > 0]] = True
        columns = np.flatnonzero(working)
        few = len(columns) * (len(point.coef) - 1) <= limits.NEWTON_PARAMETERS
        part = replace(point, coef=point.coef[:, columns].copy())
        part = (_newton if few else _accelerated)(net.on(columns), part, tol / 2)
        point = replace(part, coef=np.zeros_like(point.coef))
        point.coef[:, columns] = part.coef
    return replace(point, value=float(value) + net.cost(point.coef, point.sizes), violation=worst)


def _flat(point: Point) -> Array:
    return np.concatenate([point.coef.ravel(), point.phi.ravel()])


def _moved(point: Point, flat: Array) -> Point:
    coef, phi = np.split(flat, [point.coef.size])
    return replace(point, coef=coef.reshape(point.coef.shape), phi=phi.reshape(point.phi.shape))


def _newton(net: Net, point: Point, tol: float) -> Point:
    """Damped proximal Newton steps."""
    value, gradient, hessian = net.smooth(point, 2)
    damping, k, sizes = 0.0, point.coef.size, point.sizes
    bound, ridge = net.weights(sizes)
    for _ in range(_NEWTON_STEPS):
        start, slope, bend = _flat(point), gradient.copy(), hessian.copy()
        slope[:k] += (ridge * point.coef).ravel()
        diagonal(bend)[:k] += ridge.ravel()
        diagonal(bend)[:] += damping + 1e-12
        found = minimize_quadratic(bend, slope, start, bound)
        if found is not None:
            trial = _moved(point, found)
            sums = net.smooth(trial, 2)
        before = value + net.cost(point.coef, sizes)
        if found is None or not sums[0] + net.cost(trial.coef, sizes) <= before + 1e-14:
            damping = max(5 * damping, 1e-4)
            continue
        value, gradient, hessian = sums
        damping = damping / 5 if damping > 1e-6 else 0.0
        point = trial
        if net.violations(point, gradient)[1] < tol:
            break
    return point


def _accelerated(net: Net, point: Point, tol: float) -> Point:
    """FISTA with backtracking and restarts, for a working set too large for its Hessian."""
    k, shape, sizes = point.coef.size, point.coef.shape, point.sizes
    bound, ridge = net.weights(sizes)
    last = ahead = _flat(point)
    rate, run = 1.0, 0
    for _ in range(_GRADIENT_STEPS):
        value, gradient = net.smooth(_moved(point, ahead), 1)
        rate *= 1.2
        while rate > 1e-12:
            new = ahead - rate * gradient
            new[:k] -= rate * ridge.ravel() * ahead[:k]
            new[:k] = shrink(new[:k].reshape(shape), rate * bound).ravel()
            move = new - ahead
            bend = net.smooth(_moved(point, new), 1)[0] - value - gradient @ move
            if bend + ridge.ravel() @ move[:k] ** 2 / 2 <= move @ move / (2 * rate) + 1e-15:
                break
            rate /= 2
        run = 0 if move @ (new - last) < 0 else run + 1
        last, ahead = new, new + run / (run + 3) * (new - last)
        if np.abs(move).max() < tol * min(rate, 1):
            break
    return _moved(point, last)
