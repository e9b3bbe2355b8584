"""One fit that grows a state at a time on some rows, and tunes its prior as it goes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.curvature import Curvature
from pressglm.fitting.evidence import Hierarchy
from pressglm.fitting.problem import Fit, Search
from pressglm.fitting.solver import STEERING_ROWS, Solver, has_cheap_hessian
from pressglm.fitting.splits import splits
from pressglm.model.objective import Objective

_TUNINGS, _TUNING_WORK = 8, 4e8  # The most rounds, and the most rounds times cells times states.
_CHEAP_TRIALS, _COSTLY_TRIALS, _TRIAL_STEPS = 4, 3, 8
_SAME_OPTIMUM = 0.1  # In log evidence.
_IDLE, _IDLE_SCALE = 0.3, 0.2
_ROUGHER = 4  # A search leaves this many times the final descent's slack.
_SPREAD = 0.05  # The sd of the logits at a start with many states.


@dataclass(frozen=True, eq=False)
class Growth(Solver):
    """Rough fits, near enough to their optima to tell their evidence.

    The prior has the sd `scale`, or with None the scales that the evidence favours. Differences in
    evidence below `resolution` are not worth the passes.
    """

    scale: float | None

    @cached_property
    def resolution(self) -> float:
        return max(1.0, 2e-4 * min(self.problem.rows.nobs, self.problem.rows.n_rows))

    def first(self, n_states: int) -> Fit:
        """From states that lie apart and have no slopes."""
        problem, objective = self.problem, self.problem.objective(n_states)
        mixture, family = objective.mixture, problem.family
        precision = problem.columns.precision(self.scale or self._hierarchy.first_scale)
        coef = np.zeros((n_states, mixture.n_columns))
        if n_states > family.fewest_states:
            # States that start alike would never part.
            squares = problem.rows.column_squares.sum() / problem.rows.nobs
            coef += np.random.default_rng(0).normal(0, _SPREAD / np.sqrt(squares), coef.shape)
        phi = family.start(n_states) if self.dense else family.sharp_start(n_states)
        theta = mixture.pack(coef, phi, problem.glm)
        if problem.rows.n_rows > 6 * STEERING_ROWS and not (self.dense or family.linear):
            # The prior is thinned with the rows, or it would close states that all of them support.
            few = problem.subsample(problem.rows.n_rows // 6)
            head = Solver(few, few.rows, self.dense)
            theta = head.near(few.objective(n_states), theta[None], precision / 6, 0.1, 7).best
        return self.tuned(objective, theta, precision)

    def after(self, last: Fit) -> Fit:
        """With one state more than `last`, from the best of its splits."""
        problem, columns = self.problem, self.problem.columns
        objective = problem.objective(last.mixture.n_states + 1)
        mixture, cheap = objective.mixture, has_cheap_hessian(objective)
        loose = columns.precision(self.scale or max(last.scale or 0, self._hierarchy.first_scale))
        loose = np.minimum(loose, last.precision)
        starts = np.array([*splits(problem, last, mixture, loose)])
        with np.errstate(all="ignore"):
            values = [objective.penalized(s, mixture.spread(loose)[None], 0)[0] for s in starts]
        lowest = np.nan_to_num(values, nan=np.inf)
        best = np.argsort(lowest.min(axis=1), kind="stable")
        best = best[: _CHEAP_TRIALS if cheap else _COSTLY_TRIALS]
        starts, precision = starts[best, lowest[best].argmin(axis=1)], last.precision
        if self.scale is None:
            # A term that fewer states had no use for may be the one that the new state needs.
            each = np.vstack(list(mixture.coef(starts) / columns.unit)) ** 2
            squares = np.max([columns.term_sums(state) for state in each], axis=0)
            needed = np.sqrt(squares / columns.term_sizes) + 1e-9
            precision = np.minimum(precision, columns.precision(needed[columns.term]))
            if cheap:
                # Then there are steps enough to let a weak bend grow, and to shrink it again.
                precision = np.minimum(precision, loose / 4)
        return self.best_of(objective, starts, precision)

    def padded(self, fit: Fit, n_states: int) -> Fit:
        """With further states that start idle: small, without slopes, and typical in outcome."""
        objective, extra = self.problem.objective(n_states), n_states - fit.mixture.n_states
        size = np.log(_IDLE / np.arange(1, extra + 1))[:, None] * self.problem.columns.is_intercept
        idle = np.tile(self.problem.family.start(1), (extra, 1))
        coef, phi = np.vstack([fit.coef, size]), np.vstack([fit.phi, idle])
        theta = objective.mixture.pack(coef, phi, fit.slopes)
        if fit.mixture.n_states == 1 and self.scale is None:
            # Where the GLM is enough, the evidence is flat in the scale, and noise would set it.
            scale = _IDLE_SCALE * self._hierarchy.first_scale
            precision = self.problem.columns.precision(scale)
            return replace(self, scale=scale).tuned(objective, theta, precision)
        return self.tuned(objective, theta, fit.precision)

    def best_of(self, objective: Objective, starts: Array, precision: Array) -> Fit:
        """The tuned fit from the start with the most evidence, or where that costs, the lowest."""
        if not has_cheap_hessian(objective):
            found = self.near(objective, starts, precision, self._tol(objective), _TRIAL_STEPS)
            return self.tuned(objective, found.best, precision)
        found = self.near(objective, starts, precision, self._tol(objective) / 10)
        levels = np.array(
            [
                self.curvature(objective, theta, precision).log_evidence(value)
                for theta, value in zip(found.theta, found.value, strict=True)
            ]
        )
        gaps = levels.max() - levels
        others = gaps[gaps > _SAME_OPTIMUM]
        # The first of equals, so that rounding can't choose among them.
        fit = self.tuned(objective, found.theta[np.argmax(gaps <= _SAME_OPTIMUM)], precision)
        rival = float(others.min()) if len(others) else None
        search = replace(
            fit.search, starts=len(gaps), agreeing=len(gaps) - len(others), rival=rival
        )
        return replace(fit, search=search)

    def continued(self, fit: Fit) -> Fit:
        """From a fit to other rows."""
        objective = self.problem.objective(fit.mixture.n_states)
        return self.tuned(objective, objective.free(fit.theta), fit.precision)

    def tuned(
        self, objective: Objective, theta: Array, precision: Array, rounds: int = _TUNINGS
    ) -> Fit:
        """Descend and rescale in turn, until the scales promise no more."""
        hierarchy, reach = self._hierarchy, np.inf if rounds > 1 else 1.0
        curvature: Curvature | None = None
        tol, rows = self._tol(objective), objective.rows
        if not (self.dense or rows.is_sparse):
            work = rows.n_rows * rows.n_columns * objective.mixture.n_states
            rounds = int(np.clip(_TUNING_WORK / work, 1, rounds))
        scale = self.scale or hierarchy.first_scale
        curve, least = {scale: 0.0}, -np.inf
        for _ in range(rounds):
            found = self.near(objective, theta[None], precision, tol, guess=curvature)
            there = self.curvature(objective, found.theta[0], precision)
            evidence = there.log_evidence(found.value[0])
            if curvature is None or evidence > least:
                theta, value, curvature, level = found.theta[0], found.value[0], there, evidence
            else:
                # The likelihood is far from Gaussian, as where a term separates the classes.
                move = hierarchy.log_scales(precision) - hierarchy.log_scales(curvature.precision)
                reach = min(reach, abs(move).max()) / 4
            if self.scale is not None or objective.mixture.n_states == 1:
                break
            scales = hierarchy.rescaled(curvature, theta, reach)
            precision, scale, curve = scales.precision, scales.centre, scales.curve
            least = level + 2 * min(scales.rise, 0) - 2 * max(self.resolution, 5 * tol)
            if scales.gain < tol * 5:
                break
        else:
            if rounds > 1 and scales.rise > self.resolution:
                # The rounds ran out, and what the last scales promise was never put to the test.
                level -= scales.rise
        assert curvature is not None
        if objective.mixture.n_states > 1:
            # With few rows for each slope, the slopes alone can line the rows up with a state.
            level -= objective.mixture.linear_df**2 / (2 * rows.nobs)
        path: dict[str, list[float]] = {
            "J": [objective.mixture.n_states] * len(curve),
            "prior_scale": [*curve],
            "log_evidence": [level + float(rise) for rise in curve.values()],
            "chosen": [each == scale for each in curve],
        }
        edf = None if self.dense else curvature.edf
        search = Search(path=path, evidence=level + float(curve[scale]), edf=edf)
        if objective.mixture.family.classes:
            penalty = objective.mixture.spread(curvature.precision)
            loss = value - objective.priors(theta[None], penalty[None], 0)[0][0]
            search = replace(search, aic=2 * (loss + curvature.edf))
        theta = objective.full(theta)
        return Fit(objective.full_mixture, theta, precision, scale, np.nan, False, search)

    def _tol(self, objective: Objective) -> float:
        return max(self.resolution / 50, 0 if self.dense else _ROUGHER * self.slack(objective))

    @cached_property
    def _hierarchy(self) -> Hierarchy:
        return Hierarchy(self.problem, self.gauge)
