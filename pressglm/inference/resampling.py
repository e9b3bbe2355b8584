"""Refits on resampled or simulated rows. The design stays as it is, so no level is ever unseen."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pressglm.arrays import Array, matched
from pressglm.errors import PressError
from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Source


def resampled_weights(problem: Problem, rng: np.random.Generator) -> Array:
    """A bootstrap sample as new frequency weights: of whole clusters, or of observations."""
    weight, clusters = problem.in_memory("The bootstrap").weight, problem.clusters
    if clusters is not None:
        groups = int(clusters.max()) + 1
        return weight * np.bincount(rng.integers(groups, size=groups), minlength=groups)[clusters]
    total = weight.sum()
    draws = round(total) if total >= len(weight) else len(weight)
    counts: Array = rng.multinomial(draws, weight / total) * (total / draws)
    return counts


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
class Bootstrap:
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
        refit = estimate(problem.reweighted(resampled_weights(problem, rng)), options)
        order = alignment(refit.mixture, self.problem.rows, self.fit.theta, refit.theta[None])
        return refit if not refit.mixture.family.n_params else refit.permuted(order[0])


@dataclass(frozen=True, eq=False)
class NullRefits:
    """The likelihood ratio of two models, both tuned afresh, on a response drawn from `null`."""

    null: Fit
    problems: tuple[Problem, Problem]
    options: tuple[Options, Options]
    seed: int

    def __call__(self, draw: int) -> float:
        rows = self.problems[0].in_memory("A parametric bootstrap")
        if (rows.weight % 1).any():
            raise PressError("A parametric bootstrap needs weights that are whole numbers.")
        rng = np.random.default_rng([self.seed, draw])
        mixture = self.null.mixture
        weights = np.hstack([mixture.weights(self.null.theta, block) for block in rows.blocks])
        source, y, weight = mixture.family.simulate(self.null.phi, weights, rows.weight, rng)
        small, large = (
            estimate(
                replace(
                    problem, rows=replace(problem.in_memory("anova").taking(source, weight), y=y)
                ),
                options,
            )
            for problem, options in zip(self.problems, self.options, strict=True)
        )
        return 2 * (small.loss - large.loss)
