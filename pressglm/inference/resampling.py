"""Refits on resampled or simulated rows. The design stays as it is, so no level is ever unseen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pressglm.arrays import Array, matched
from pressglm.errors import PressError
from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.inference.analysis import Analysis
from pressglm.inference.optimum import Optimum, PointEstimates
from pressglm.inference.uncertainty import Estimates, Quantity, over_draws, percentiles
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Source


def alignment(mixture: Mixture, rows: Source, reference: Array, thetas: Array) -> Array:
    """For each theta, the order of its states that best matches the reference's, (M, J).

    States match when they hold the same rows and predict the same. Sorting by risk alone would
    blend two states of similar risk.
    """
    block = rows.subsample(2048).blocks[0]
    share = block.weight / block.weight.sum()
    own = mixture.weights(reference, block)
    scores = []
    for theta in thetas:
        shared = (np.sqrt(own) * share) @ np.sqrt(mixture.weights(theta, block)).T
        alike = mixture.family.overlap(mixture.phi(reference), mixture.phi(theta))
        scores.append(alike * (shared + (own @ share)[:, None]))
    return matched(-np.array(scores))


@dataclass(frozen=True, eq=False)
class Refit:
    """One bootstrap refit for each call, under the fit's penalty and with the states aligned.

    Tuned afresh, a refit would take the repeats in its rows for signal and hardly shrink at all.
    """

    problem: Problem
    options: Options
    fit: Fit
    seed: int

    def __call__(self, draw: int) -> Fit:
        rng = np.random.default_rng([self.seed, draw])
        problem, options, fit = self.problem, self.options, self.fit
        if fit.elastic is not None:
            options = replace(options, l1=fit.elastic.l1, l2=fit.elastic.l2)
        elif fit.scale is not None:
            # A term that the fit shrank to nothing may matter in a resample.
            sd = np.maximum(fit.precision**-0.5, fit.scale * problem.columns.unit)
            problem = replace(problem, columns=replace(problem.columns, unit=sd))
            options = replace(options, prior_scale=1.0)
        refit = estimate(problem.reweighted(problem.sampling.resample(rng)), options)
        order = alignment(refit.mixture, self.problem.rows, self.fit.theta, refit.theta[None])
        return refit if not refit.mixture.family.n_params else refit.permuted(order[0])


@dataclass(frozen=True, eq=False)
class Bootstrap(PointEstimates):
    """The estimates of a fit, with errors from its `refits`.

    Each refit is shrunk like the fit, so percentiles show the variance and not the bias, and alone
    they cover too little. An interval therefore spans the fit's own as well.
    """

    findings: Analysis
    refits: Sequence[Fit]

    @cached_property
    def each(self) -> list[Analysis]:
        """Each refit, on the original rows."""
        return [replace(self.findings, fit=refit) for refit in self.refits]

    def draws(self, quantity: Quantity) -> Array:
        cost = self.fit.mixture.n_states * min(self.findings.problem.rows.n_rows, 50_000)
        return over_draws(quantity, np.array([refit.theta for refit in self.refits]), cost)

    def estimates(self, quantity: Quantity, alpha: float, quick: bool = False) -> Estimates:
        return _spanning(self._own.estimates(quantity, alpha, True), self.draws(quantity), alpha)

    def risks(self, of: Callable[[Mixture], Quantity], alpha: float) -> Estimates:
        return self.estimates(of(self.fit.mixture), alpha)

    def size_estimates(self, alpha: float) -> Estimates:
        draws = np.array([refit.sizes for refit in self.each])
        return _spanning(self._own.size_estimates(alpha), draws, alpha)

    @property
    def _own(self) -> Optimum:
        return Optimum(self.fit, self.findings)


def _spanning(own: Estimates, draws: Array, alpha: float) -> Estimates:
    found = percentiles(draws, alpha)
    low, high = np.minimum(found.low, own.low), np.maximum(found.high, own.high)
    return replace(found, value=own.value, low=low, high=high)


@dataclass(frozen=True, eq=False)
class NullRefits:
    """The likelihood ratio of two models, both tuned afresh, on a response drawn from `null`."""

    null: Fit
    problems: tuple[Problem, Problem]
    options: tuple[Options, Options]
    seed: int

    def __call__(self, draw: int) -> float:
        rows = self.problems[0].rows.in_memory("A parametric bootstrap")
        if (rows.weight % 1).any():
            raise PressError("A parametric bootstrap needs weights that are whole numbers.")
        rng = np.random.default_rng([self.seed, draw])
        mixture = self.null.mixture
        weights = np.hstack([mixture.weights(self.null.theta, block) for block in rows.blocks])
        moved = mixture.shifted(self.null.theta, rows)
        source, y, weight = mixture.family.simulate(self.null.phi, weights, moved, rng)
        losses = []
        for problem, options in zip(self.problems, self.options, strict=True):
            drawn = problem.rows.in_memory("anova").take(source, y=y, weight=weight)
            losses.append(estimate(replace(problem, rows=drawn), options).loss)
        return 2 * (losses[0] - losses[1])
