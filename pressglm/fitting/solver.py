"""The way down to an optimum: Newton's steps where Hessians are cheap, and else gradient passes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pressglm.arrays import Array
from pressglm.fitting.curvature import Curvature, Dense, Gram, Kronecker
from pressglm.fitting.newton import Solution, newton
from pressglm.fitting.problem import Problem
from pressglm.fitting.quasi_newton import lbfgs
from pressglm.model.objective import Objective
from pressglm.model.rows import Source

STEERING_ROWS = 3000

_CHEAP_HESSIAN = 1e7  # Rows times parameters squared.
_CHEAP_PASS = 3e6  # Cells of the design times states.
_NEAR = 2e-4  # What each parameter may yet gain: a fiftieth of a standard error.
_ROUND_STEPS, _ROUNDS, _DENSE_ROUNDS, _WINDOW = 40, 25, 4, 4


def has_cheap_hessian(objective: Objective) -> bool:
    return objective.rows.n_rows * objective.mixture.n_params**2 <= _CHEAP_HESSIAN


@dataclass(frozen=True, eq=False)
class Solver:
    """Optima of a `problem`. Its curvature is `dense` or not, and measured on the `gauge` rows."""

    problem: Problem
    gauge: Source
    dense: bool

    def curvature(self, objective: Objective, theta: Array, precision: Array) -> Curvature:
        if self.dense:
            return Dense.at(objective, theta, precision, self.gauge)
        return Kronecker.at(objective, theta, precision, self._gram)

    def slack(self, objective: Objective) -> float:
        """What a descent may leave ungained: if passes are costly, a small part of an error."""
        rows, mixture = objective.rows, objective.mixture
        cells = rows.n_rows * mixture.n_columns * mixture.n_states
        if self.dense:
            return _NEAR * mixture.n_params if cells > _CHEAP_PASS else 1e-8
        if cells > 10 * _CHEAP_PASS and not rows.is_sparse:
            return min(5e-3 * mixture.n_params, 4e-3 * rows.nobs)
        return 1e-7 * mixture.n_params

    def near(
        self,
        objective: Objective,
        starts: Array,
        precision: Array,
        tol: float,
        steps: int = _ROUND_STEPS * _DENSE_ROUNDS,
        guess: Curvature | None = None,
    ) -> Solution:
        """From each start, until the objective seems within `tol` of an optimum."""
        if has_cheap_hessian(objective):
            return newton(objective, starts, objective.mixture.spread(precision), tol, steps)
        return Solution.of(
            self._passes(objective, start, precision, tol, _WINDOW, steps, guess)
            for start in starts
        )

    def converged(
        self,
        objective: Objective,
        starts: Array,
        precisions: Array,
        tol: float = 1e-11,
        guess: Curvature | None = None,
    ) -> Solution:
        """The optimum from each start, under that start's row of `precisions`."""
        mixture = objective.mixture
        penalty = mixture.spread(precisions)
        if has_cheap_hessian(objective):
            return newton(objective, starts, penalty, tol, 300)
        tol = max(tol, self.slack(objective))
        window, rounds = (0, _DENSE_ROUNDS) if self.dense else (_WINDOW, _ROUNDS)
        found = Solution.of(
            self._passes(objective, start, precision, tol, window, rounds * _ROUND_STEPS, guess)
            for start, precision in zip(starts, precisions, strict=True)
        )
        if self.dense and not found.converged.all():
            return newton(objective, found.theta, penalty, tol, 300)
        return found

    def _passes(
        self,
        objective: Objective,
        theta: Array,
        precision: Array,
        tol: float,
        window: int,
        steps: int,
        guess: Curvature | None,
    ) -> tuple[Array, float, bool]:
        """L-BFGS, steered by a `guess` of the curvature that is renewed as the fit moves."""
        penalty = objective.mixture.spread(precision)
        for left in range(steps, 0, -_ROUND_STEPS):
            if guess is None and self.dense:
                guess = Dense.at(objective, theta, precision, self._steering)
            steer = guess.under(precision) if guess else self.curvature(objective, theta, precision)
            found = lbfgs(objective, theta, penalty, steer, tol, window, min(left, _ROUND_STEPS))
            theta, guess = found[0], None
            if found[2]:
                break
        return found

    @cached_property
    def _steering(self) -> Source:
        return self.gauge.sample(STEERING_ROWS, self.problem.family.boost)

    @cached_property
    def _gram(self) -> Gram:
        return Gram(self.problem.rows)
