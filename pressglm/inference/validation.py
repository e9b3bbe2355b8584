"""How well models predict rows that they have not seen. Every resample repeats all tuning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.inference import metrics
from pressglm.model.rows import Rows
from pressglm.parallel import map_tasks


@dataclass(frozen=True, eq=False)
class Outcome:
    """For m models: `measures` (m, 4), and `held_out` predictions (m, K, n), NaN if none.

    `gain` is how much lower the first model's held-out log-loss is than the second's.
    """

    measures: Array
    held_out: Array
    gain: float
    gain_se: float


@dataclass(frozen=True, eq=False)
class Contest:
    """Models of the same rows, each a problem and its options."""

    entries: Sequence[tuple[Problem, Options]]
    run: Options

    def cross_validated(self, folds: int, repeats: int) -> Outcome:
        problem = self.entries[0][0]
        rows = problem.rows.in_memory("validate()")
        held = np.vstack([problem.sampling.folds(folds, self.run.seed + r) for r in range(repeats)])
        found = self._fit_each([rows.weight - weight for weight in held])
        kept = [np.flatnonzero(weight) for weight in held]
        measures = []
        for m in range(len(self.entries)):
            parts = [
                (p[m][:, k], rows.y[k], w[k])
                for p, w, k in zip(found, held, kept, strict=True)
                if len(k)
            ]
            pooled = self._measures(
                *(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
            )
            # Pooling would rank rows of different fits against each other, which biases the AUC.
            areas = np.array([metrics.auc(*part) for part in parts if problem.family.classes])
            pooled[2] = pooled[2] if np.isnan(areas).all() else np.nanmean(areas)
            measures.append(pooled)
        return self._outcome(np.array(measures), found, held)

    def optimism_corrected(self, draws: int) -> Outcome:
        """Efron's: the apparent value, less how much resamples flatter their own fits."""
        problem = self.entries[0][0]
        rows = problem.rows.in_memory("validate()")
        weights = [
            problem.sampling.resample(np.random.default_rng([self.run.seed, i]))
            for i in range(draws)
        ]
        apparent, *found = self._fit_each([rows.weight, *weights])

        def measured(probs: Array, weight: Array) -> Array:
            kept = np.flatnonzero(weight)
            return np.array([self._measures(p[:, kept], rows.y[kept], weight[kept]) for p in probs])

        optimism = [
            measured(p, w) - measured(p, rows.weight) for p, w in zip(found, weights, strict=True)
        ]
        corrected = measured(apparent, rows.weight) - np.mean(optimism, axis=0)
        return self._outcome(corrected, found, np.maximum(rows.weight - np.array(weights), 0))

    def predictions(self, weight: Array) -> Array:
        """Each model, fitted under `weight`, on all rows: (m, K, n)."""
        found = []
        for problem, options in self.entries:
            fit = estimate(problem.reweighted(weight), options)
            found.append(np.hstack([*problem.rows.each(partial(_predicted, fit, weight.sum()))]))
        return np.array(found)

    def _measures(self, predicted: Array, y: Array, weight: Array) -> Array:
        of = metrics.measures if self.entries[0][0].family.classes else metrics.numeric_measures
        return of(predicted, y, weight)

    def _losses(self, predicted: Array, y: Array) -> Array:
        return metrics.losses(predicted, y) if self.entries[0][0].family.classes else -predicted[1]

    def _fit_each(self, weights: list[Array]) -> list[Array]:
        return map_tasks(self.predictions, weights, "validate", self.run.n_jobs, self.run.progress)

    def _outcome(self, measures: Array, found: list[Array], held: Array) -> Outcome:
        problem = self.entries[0][0]
        rows, times = problem.rows.in_memory("validate()"), held.sum(axis=0)
        if not times.any():
            raise PressError("No row was ever left out. Use more draws, or method='cv'.")
        share = held / np.where(times > 0, times, np.nan)
        held_out = sum(p * s for p, s in zip(found, share, strict=True))
        gains = sum(
            (self._losses(p[1], rows.y) - self._losses(p[0], rows.y)) * s
            for p, s in zip(found, share, strict=True)
        )
        weight, gains = rows.weight * (times > 0), np.nan_to_num(gains)
        gain = float(np.average(gains, weights=weight))
        squares = weight * (gains - gain) ** 2
        if problem.study.sampled:
            squares = squares * weight
        if rows.cluster is not None:
            squares = np.bincount(rows.cluster, weight * (gains - gain)) ** 2
        return Outcome(
            measures, np.asarray(held_out), gain, float(np.sqrt(squares.sum()) / weight.sum())
        )


def _predicted(fit: Fit, nobs: float, block: Rows) -> Array:
    mean = fit.mixture.predict(fit.theta, block)
    if fit.mixture.family.classes:
        return mean
    new = fit.for_new_rows(nobs)
    return np.vstack([mean, new.mixture.posterior(new.theta[None], block)[2]])
