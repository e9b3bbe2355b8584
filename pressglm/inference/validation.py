"""How well models predict rows that they have not seen. Every resample repeats all tuning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.estimate import estimate
from pressglm.fitting.glm import with_own_bends
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.sampling import Sampling
from pressglm.fitting.search import finish
from pressglm.inference import metrics
from pressglm.inference.metrics import Measure
from pressglm.model.family import Family
from pressglm.model.rows import Rows
from pressglm.parallel import map_tasks, one_blas_thread

_FEWEST_ROWS = 10
_DRAWN = 1 - np.exp(-1)  # The share of the rows that a resample holds.


@dataclass(frozen=True, eq=False)
class Outcome:
    """Some models' predictions (m, K, n) of rows that they had not seen, and their `sampling`.

    Resampling gives `estimates` (m, measures) that take the place of the predictions' own. It also
    gives their `refit_variance`, which comes from how the model varies between samples.
    """

    predicted: Array
    sampling: Sampling
    estimates: Array | None = None
    refit_variance: Array | None = None

    @property
    def rows(self) -> Rows:
        return self.sampling.rows.in_memory("validate()")

    @cached_property
    def measures(self) -> list[dict[str, Measure]]:
        rows, family = self.rows, self.sampling.family
        found = [measured(family, each, rows.y, rows.weight) for each in self.predicted]
        if self.estimates is None:
            return found
        return [
            {name: replace(own[name], value=value) for name, value in zip(own, values, strict=True)}
            for own, values in zip(found, self.estimates.tolist(), strict=True)
        ]

    def errors(self, influence: Array) -> Array:
        """The standard errors (q,) of what has these `influence`s (q, n), under the design."""
        sampling = self.sampling
        if sampling.failure or sampling.size < _FEWEST_ROWS:
            return np.full(len(influence), np.nan)
        variance = influence**2 @ self.rows.weight
        if sampling.has_units:
            each = sampling.meat(lambda b: influence[:, b.start : b.start + b.n_rows], 1.0)
            variance = each.diagonal()
        # No row has any influence on an AUC of 1, which does not make it certain.
        return np.sqrt(np.where(variance > 1e-20, variance, np.nan)) / sampling.size

    def measure_errors(self, model: int) -> Array:
        """The standard errors of one model's measures."""
        own = self.errors(np.array([each.influence for each in self.measures[model].values()]))
        return own if self.refit_variance is None else np.sqrt(own**2 + self.refit_variance[model])

    @property
    def df(self) -> float:
        return max(
            self.sampling.n_clusters - 1 if self.sampling.n_clusters else self.sampling.size - 1, 1
        )


def measured(family: Family, predicted: Array, y: Array, weight: Array) -> dict[str, Measure]:
    if family.classes:
        return metrics.of_classes(predicted, y, weight, family.event)
    return metrics.of_numbers(predicted, y, weight, family.link == "log")


def predictions(fit: Fit, nobs: float, rows: Rows) -> Array:
    """Of a fit to `nobs` observations, as `metrics` takes them."""

    def each(block: Rows) -> Array:
        mean, new = fit.mixture.predict(fit.theta, block), fit.for_new_rows(nobs)
        if fit.mixture.family.classes:
            return mean
        return np.vstack([mean, new.mixture.posterior(new.theta[None], block)[2]])

    return np.hstack([*rows.each(each)])


@dataclass(frozen=True, eq=False)
class Contest:
    """Models of the same rows, each a problem and its options."""

    entries: Sequence[tuple[Problem, Options]]
    run: Options

    @property
    def problem(self) -> Problem:
        return self.entries[0][0]

    @property
    def rows(self) -> Rows:
        return self.problem.rows.in_memory("validate()")

    def cross_validated(self, folds: int, repeats: int) -> Outcome:
        sampling, rows = self.problem.sampling, self.rows
        held = np.vstack([sampling.folds(folds, self.run.seed + r) for r in range(repeats)])
        found = self._fit_each([rows.weight - weight for weight in held])
        kept, estimates = [np.flatnonzero(weight) for weight in held], []
        for m in range(len(self.entries)):
            each = zip(found, held, kept, strict=True)
            parts = [(p[m][:, k], rows.y[k], w[k]) for p, w, k in each if len(k)]
            pooled = self._values(*(np.concatenate(a, axis=-1) for a in zip(*parts, strict=True)))
            # Pooling would rank rows of different fits against each other, which biases the AUC.
            areas = np.array(
                [metrics.auc(*part).value for part in parts if sampling.family.classes]
            )
            pooled[2] = pooled[2] if np.isnan(areas).all() else np.nanmean(areas)
            estimates.append(pooled)
        return self._outcome(np.array(estimates), found, held, folds - 1)

    def optimism_corrected(self, draws: int) -> Outcome:
        """Efron's .632 rule: between the apparent value and that on the rows a resample left out.

        Taking the optimism from each resample's own rows would miss much of it in a flexible model.
        """
        rows, sampling = self.rows, self.problem.sampling
        weights = [
            sampling.resample(np.random.default_rng([self.run.seed, i])) for i in range(draws)
        ]
        apparent, *found = self._fit_each([rows.weight, *weights])
        held = np.maximum(rows.weight - np.array(weights), 0)
        if sampling.has_units:
            held = rows.weight * (np.array(weights) == 0)

        def values(predicted: Array, weight: Array) -> Array:
            kept = np.flatnonzero(weight)
            return np.array(
                [self._values(p[:, kept], rows.y[kept], weight[kept]) for p in predicted]
            )

        own = values(apparent, rows.weight)
        each = [values(p, w) for p, w in zip(found, held, strict=True) if w.any()] or [own]
        left_out = np.ma.masked_invalid(each).mean(axis=0).filled(np.nan)
        return self._outcome(own + _DRAWN * (left_out - own), found, held, 1)

    @one_blas_thread()
    def predictions(self, weight: Array) -> Array:
        """Each model, fitted under `weight`, on all rows: (m, K, n).

        A search would take a resample's repeated rows for signal, and buy states and a weak penalty
        with them. So it sees each drawn row once, and only the last descent sees the repeats.
        """
        found, once = [], self._distinct(weight)
        for problem, options in self.entries:
            tunes = not (options.elastic or options.hidden or problem.kernel)
            seen = with_own_bends(problem.reweighted(once if tunes else weight))
            fit = estimate(seen, options)
            if tunes and options.has_coefficients and (once != weight).any():
                fit = finish(replace(seen, rows=problem.reweighted(weight).rows).merged(), fit)
            found.append(predictions(fit, weight.sum(), problem.rows.in_memory("validate()")))
        return np.array(found)

    def _distinct(self, weight: Array) -> Array:
        own = self.rows.weight
        return own * (weight > 0) if self.problem.sampling.has_units else np.minimum(weight, own)

    def _values(self, predicted: Array, y: Array, weight: Array) -> Array:
        return np.array(
            [m.value for m in measured(self.problem.family, predicted, y, weight).values()]
        )

    def _fit_each(self, weights: list[Array]) -> list[Array]:
        return map_tasks(self.predictions, weights, "validate", self.run.n_jobs, self.run.progress)

    def _outcome(self, estimates: Array, found: list[Array], held: Array, factor: int) -> Outcome:
        """Each row gets its mean prediction over the fits that left it out.

        Fits to new samples would vary `factor` times as much as these, as in a jackknife.
        """
        times = held.sum(axis=0)
        if not len(seen := np.flatnonzero(times)):
            raise PressError("No row was ever left out. Use more draws, or method='cv'.")
        each = zip(found, held[:, seen] / times[seen], strict=True)
        predicted = np.sum([p[..., seen] * share for p, share in each], axis=0)
        rows = self.rows
        refits = [[self._values(p, rows.y, rows.weight) for p in fit] for fit in found]
        variance = factor * np.ma.masked_invalid(refits).var(axis=0).filled(0)
        sampling = replace(self.problem.sampling, rows=rows.take(seen))
        return Outcome(predicted, sampling, estimates, variance)
