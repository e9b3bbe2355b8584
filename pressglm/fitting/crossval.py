"""Eq. 23 along a path of strengths, with cross-validation to choose among them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.elastic import Net, Point, settle_sizes, solve
from pressglm.fitting.problem import Elastic, Fit, Problem, Search
from pressglm.fitting.search import fit_states
from pressglm.parallel import map_threads

FOLDS = 5
TOLERANCE = 1e-7

_L1_STEP, _L2_STEP, _MOST_STEPS = 0.8, 0.5, 40
_MIXES = (0.0, 0.5, 5.0)  # l2 / l1, when both are chosen.
_PATIENCE = 3
_MOST_GUIDED_PARAMETERS, _GUIDE_EVERY = 200, 4
_BETTER = 0.1
_WORTH_THREADS = 2_000_000


@dataclass(eq=False)
class Walker:
    """One problem's way down a path, from B = 0 and by warm starts.

    That way can miss a state that only pays off at a weak penalty. On a small problem, the optimum
    under the Gaussian prior is tried now and then as a second start.
    """

    net: Net
    point: Point
    guide: Point | None
    steps: int = 0

    @classmethod
    def start(cls, problem: Problem, n_states: int) -> Walker:
        objective = problem.objective(n_states)
        mixture, even = objective.mixture, np.full(n_states, 1 / n_states)
        blank = Point(np.zeros((n_states, mixture.n_columns)), mixture.family.start(n_states), even)
        guide = None
        if mixture.n_params <= _MOST_GUIDED_PARAMETERS and not objective.is_convex:
            theta = objective.free(fit_states(problem, n_states, 1.0).theta)
            guide = Point(mixture.coef(theta), mixture.phi(theta), even)
        net = Net(problem, objective)
        if problem.kernel:
            # B = 0 gives the kernel estimator equal states, which it never leaves.
            free = Walker.start(replace(problem, kernel=False), n_states)
            guide = guide or replace(blank, coef=free.advance(free.largest_l1() / 4, 0).coef)
        return cls(net, solve(replace(net, l1=1e6), blank, 1e-5), guide)

    def largest_l1(self) -> float:
        """The least l1 that keeps every slope at zero."""
        if self.net.problem.kernel:
            return Walker.start(
                replace(self.net.problem, kernel=False), len(self.point.coef)
            ).largest_l1()
        point, columns = self.point, self.net.problem.columns
        slope = self.net.smooth(point, 1)[1][: point.coef.size].reshape(point.coef.shape)
        slope = slope * columns.unit * columns.is_slope
        each = [
            ((own - slope).max(axis=1) / (size + point.sizes)).max()
            for own, size in zip(slope, point.sizes, strict=True)
        ]
        return float(max(*each, 1e-12))

    def advance(self, l1: float, l2: float, last: bool = False) -> Point:
        net = replace(self.net, l1=l1, l2=l2)
        tol = max(TOLERANCE, 0.01 * l1, min(1e-4, 0.01 * l2))
        # On the way, the sizes lag one step behind.
        point = solve(net, replace(self.point, sizes=net.sizes(self.point)), tol)
        stuck = net.problem.kernel and not point.coef[:, net.problem.columns.is_slope].any()
        if self.guide is not None and (last or stuck or self.steps % _GUIDE_EVERY == 0):
            other = solve(net, replace(self.guide, sizes=net.sizes(self.guide)), tol)
            other = solve(net, replace(other, sizes=net.sizes(other)), tol)
            if other.value < point.value - _BETTER / net.objective.rows.nobs:
                point = other
        if last:
            point = settle_sizes(net, point, TOLERANCE)
        self.point, self.steps = point, self.steps + 1
        return point


def fit_elastic(problem: Problem, n_states: int, l1: float | str, l2: float | str) -> Fit:
    """`l1` and `l2` are numbers or "cv"."""
    walker, path = Walker.start(problem, n_states), {}
    top = walker.largest_l1()
    if isinstance(l1, str) or isinstance(l2, str):
        # A second optimum can beat B = 0 even where that is one.
        headroom = 1.0 if walker.guide is None else _L1_STEP**-4
        path = _cross_validate(problem, n_states, _grids(problem, n_states, top * headroom, l1, l2))
        best = path["best"].index(True)
        l1, l2 = path["l1"][best], path["l2"][best]
    for step in range(1, _MOST_STEPS // 2):
        if 0 < l1 < top * _L1_STEP ** (2 * step):
            walker.advance(top * _L1_STEP ** (2 * step), l2)
    point = walker.advance(l1, l2, last=True)
    objective = walker.net.objective
    theta = objective.mixture.pack(point.coef, point.phi)
    return Fit(
        objective.full_mixture,
        objective.full(theta),
        walker.net.precision,
        None,
        float(objective.loss(theta[None], 0)[0][0]),
        point.violation < 10 * TOLERANCE,
        Search(path=path),
        Elastic(float(l1), float(l2), point.sizes, point.coef == 0, point.violation),
    )


def _grids(
    problem: Problem, n_states: int, top: float, l1: float | str, l2: float | str
) -> Iterator[list[tuple[float, float]]]:
    """Paths of (l1, l2), from strong to weak."""
    lassos = (top * _L1_STEP ** np.arange(_MOST_STEPS)).tolist()
    if isinstance(l1, str):
        for mix in _MIXES if isinstance(l2, str) else (0.0,):
            yield [(value, mix * value if isinstance(l2, str) else l2) for value in lassos]
    else:
        # From a ridge that amounts to a prior sd of 0.01 on the scaled columns.
        unit = np.median(problem.columns.unit) ** 2
        strongest = n_states * unit / (2 * problem.rows.nobs * 0.01**2)
        yield [(l1, float(strongest * _L2_STEP**k)) for k in range(_MOST_STEPS // 2 + 2)]


def _cross_validate(
    problem: Problem, n_states: int, grids: Iterator[list[tuple[float, float]]]
) -> dict[str, list[float]]:
    held = problem.sampling.folds(FOLDS, problem.seed)
    rows = problem.rows.in_memory("Cross-validation")
    n_jobs = rows.n_jobs if rows.n_rows * rows.n_columns > _WORTH_THREADS else 1
    tests = [problem.reweighted(weight).rows for weight in held]
    starts = [Walker.start(problem.reweighted(rows.weight - weight), n_states) for weight in held]
    found: list[tuple[float, ...]] = []
    for grid in grids:
        walkers, curve = [replace(walker) for walker in starts], list[tuple[float, ...]]()
        for l1, l2 in grid:

            def score(
                k: int, l1: float = l1, l2: float = l2, walkers: list[Walker] = walkers
            ) -> Array:
                point, objective = walkers[k].advance(l1, l2), walkers[k].net.objective
                theta = objective.full(objective.mixture.pack(point.coef, point.phi))
                (loss,) = tests[k].total(lambda b: objective.full_mixture.loss(theta[None], b, 0))
                used = point.coef[:, problem.columns.is_slope].any(axis=0).sum()
                return np.array([loss[0] / tests[k].nobs, used])

            losses, used = np.array(list(map_threads(score, range(FOLDS), n_jobs))).T
            loss = np.average(losses, weights=held.sum(axis=1))
            curve.append((l1, l2, loss, losses.std(ddof=1) / np.sqrt(FOLDS), used.mean()))
            if _has_turned(curve, eager=starts[0].guide is None):
                break
        found += curve
    l1s, l2s, loss, error, columns = np.array(found).T
    best = int(loss.argmin())
    near = np.flatnonzero(loss <= loss[best] + error[best])
    simplest = near[np.lexsort((l2s[near], l1s[near]))[-1]]
    table = {"l1": l1s, "l2": l2s, "log_loss": loss, "std_error": error, "columns": columns}
    flags = {"best": np.arange(len(loss)) == best, "one_se": np.arange(len(loss)) == simplest}
    return {name: values.tolist() for name, values in (table | flags).items()}


def _has_turned(curve: list[tuple[float, ...]], eager: bool) -> bool:
    """Whether the loss is clearly past its minimum. Only costly paths are `eager` to stop."""
    best = min(range(len(curve)), key=lambda k: curve[k][2])
    waited = len(curve) - 1 - best >= (_PATIENCE if eager else 3 * _PATIENCE)
    return waited and curve[-1][2] > curve[best][2] + curve[best][3] / 4
