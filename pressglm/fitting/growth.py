"""The search on many rows: one fit that grows a state at a time, by gradient passes.

Each new state comes from splitting an old one, along the direction in which the data pull it apart.
Hessians are spent only on steering the descent and on the evidence.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from pressglm.arrays import Array
from pressglm.fitting.evidence import Scales, climb, log_evidence, log_hyperprior
from pressglm.fitting.newton import Solution
from pressglm.fitting.problem import Fit, Problem, Search
from pressglm.fitting.search import finish, settle
from pressglm.fitting.starts import cold_starts
from pressglm.fitting.states import choose_states
from pressglm.fitting.tall import FEW_ROWS, descend, on_all_rows
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Sums

_SEARCHED_ROWS = 40_000
_TUNINGS = 3
_FIRST_SCALE = 0.5
_STRIDES = (0.5, 1.0, 2.0)  # How far a split goes, in sds of its logit.
_TRIED, _TRIAL_STEPS = 3, 15


def can_grow(problem: Problem) -> bool:
    """Fixed states can't be split, and on a few rows many exact starts cost little."""
    free = problem.family.n_params > 0 and not problem.kernel
    return free and problem.rows.n_rows > FEW_ROWS and bool(problem.columns.is_slope.any())


@dataclass(frozen=True, eq=False)
class Growth:
    """The search of a `whole` problem, under a prior `scale` or, with None, a chosen one."""

    whole: Problem
    scale: float | None
    fits: dict[int, Fit] = field(default_factory=dict)

    @cached_property
    def problem(self) -> Problem:
        """The rows that are searched."""
        whole, n = self.whole, self.whole.rows.n_rows
        if n > 1.5 * _SEARCHED_ROWS:
            return whole.subsample(_SEARCHED_ROWS)
        return (
            whole if isinstance(whole.rows, Rows) else replace(whole, rows=whole.rows.subsample(n))
        )

    def fit(self, n_states: int) -> Fit:
        rough = self._rough(n_states)
        if self._has_all_rows:
            return self._finished(rough)
        return on_all_rows(self.whole, self.problem, rough, self.scale is None)

    def chosen(self, candidates: range) -> Fit:
        """The fit whose number of states the evidence favours."""
        rough = choose_states(self._rough, candidates)
        if self._has_all_rows:
            return self._finished(rough)
        # The other rows may support further states.
        return choose_states(self.fit, range(rough.mixture.n_states, candidates.stop))

    @property
    def _has_all_rows(self) -> bool:
        return self.problem.rows.n_rows == self.whole.rows.n_rows

    def _rough(self, n_states: int) -> Fit:
        """A fit that is near enough to its optimum to tell its evidence."""
        for states in range(min(self.problem.family.fewest_states, n_states), n_states + 1):
            if states not in self.fits:
                self.fits[states] = self._next(self.problem.objective(states))
        return self.fits[n_states]

    def _finished(self, fit: Fit) -> Fit:
        """From a rough fit to its optimum."""
        problem, search = self.problem, fit.search
        if richer := search.richer:
            objective = problem.objective(richer.mixture.n_states)
            richer = finish(objective, richer.theta, richer.precision, richer.scale, Search())
            search = replace(search, richer=richer)
        objective = problem.objective(fit.mixture.n_states)
        if self.scale is not None:
            return finish(objective, fit.theta, fit.precision, fit.scale, search)
        path = climb(objective, problem.columns, fit.theta, fit.scale or _FIRST_SCALE)
        fit = settle(objective, problem.columns, path.theta, path, search)
        return replace(fit, search=search) if search.path else fit

    def _next(self, objective: Objective) -> Fit:
        mixture, columns, few = objective.mixture, self.problem.columns, self._steering.rows
        if (last := self.fits.get(mixture.n_states - 1)) is None:
            scales = Scales.at(columns, self.scale or _FIRST_SCALE)
            theta = cold_starts(self._steering, mixture, 1)[0]
        else:
            # A term that fewer states had no use for may be the one that the new state needs.
            scales = Scales.at(columns, last.scale or _FIRST_SCALE)
            scales = replace(scales, precision=np.minimum(last.precision, scales.precision))
            starts = self._best_splits(last, objective, mixture.spread(scales.precision))
            tried = (descend(objective, few, t, scales.precision, _TRIAL_STEPS, 1) for t in starts)
            theta = min(tried, key=lambda found: found.value).theta
        for left in reversed(range(1 if self.scale else _TUNINGS)):
            found = descend(objective, few, theta, scales.precision)
            theta, rows = found.theta, few if left else objective.rows
            information = replace(objective, rows=rows).information(theta[None])[0]
            information *= objective.rows.nobs / rows.nobs
            if left:
                scales = scales.updated(objective, columns, theta, information)
        at = Solution(theta[None], np.array([found.value]), np.array([True]))
        evidence = log_evidence(objective, at, mixture.spread(scales.precision), information)[0]
        search = Search(evidence=float(evidence - scales.cost + log_hyperprior(scales.common)))
        return Fit(mixture, theta, scales.precision, scales.common, np.nan, False, search)

    @cached_property
    def _steering(self) -> Problem:
        return self.problem.subsample(FEW_ROWS)

    def _best_splits(self, last: Fit, objective: Objective, penalty: Array) -> Array:
        """The few splits that start lowest, each at its best stride."""
        starts = np.array([*_splits(self.problem, last, objective.mixture)])
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.array([objective.penalized(each, penalty[None], 0)[0] for each in starts])
        values = np.nan_to_num(values, nan=np.inf)
        best = np.argsort(values.min(axis=1), kind="stable")[:_TRIED]
        return starts[best, values[best].argmin(axis=1)]


def _splits(problem: Problem, fit: Fit, larger: Mixture) -> Iterator[Array]:
    """For each state, two ways to split it, each as a theta for every stride.

    Moving the halves' logits by +-v'x gains v' (sum of (r - w) x x') v / 2, which finds a bend.
    Also moving their parameters by +-e gains v' (sum of r x score') e, which finds an interaction.
    """
    mixture, theta = fit.mixture, fit.theta[None]

    def sums(block: Rows) -> Sums:
        w, r = (part[0] for part in mixture.posterior(theta, block)[:2])
        scores = mixture.family.scores(fit.phi[None], block)[0] * (r * block.weight)[:, None]
        grams = block.gram(np.array([r - w, w]) * block.weight)
        return grams[0], grams[1], block.x.gather(scores), w @ block.weight

    for j, (bend, gram, pull, size) in enumerate(zip(*problem.rows.total(sums), strict=True)):
        metric = gram + np.diag(10 * fit.precision)
        axes = eigh(bend, metric)[1]
        moves, _, turns = np.linalg.svd(pull @ axes, full_matrices=False)
        for v, e in ((axes[:, -1], 0 * moves[:, 0]), (axes @ turns[0], moves[:, 0])):
            v = v / np.sqrt(max(v @ gram @ v / size, 1e-12))
            coef = np.tile(np.vstack([fit.coef, fit.coef[j]]), (len(_STRIDES), 1, 1))
            phi = np.tile(np.vstack([fit.phi, fit.phi[j]]), (len(_STRIDES), 1, 1))
            apart = np.multiply.outer(_STRIDES, [[1], [-1]])
            coef[:, [j, -1]] += apart * v - np.log(2) * problem.columns.is_intercept
            phi[:, [j, -1]] += apart * e / 2
            yield larger.pack(coef, phi)
