"""From a problem to relabelled posterior draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pressglm import limits
from pressglm.arrays import Array
from pressglm.bayes.modes import distinct_optima
from pressglm.bayes.settings import Settings
from pressglm.errors import PressError, require
from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import Options, is_word
from pressglm.fitting.problem import Fit, Problem
from pressglm.formula.design import Design
from pressglm.inference import quantities
from pressglm.inference.analysis import Analysis
from pressglm.inference.importance import by_coefficients
from pressglm.inference.resampling import alignment
from pressglm.inference.uncertainty import Estimates, Quantity, averaged, over_draws, percentiles
from pressglm.inference.unshrunk import Unshrunk
from pressglm.model.categorical import Categorical
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Source
from pressglm.parallel import one_blas_thread

_JITTER = 0.1
_IMPORTANCE_DRAWS = 400


@dataclass(frozen=True, eq=False)
class Posterior:
    """`draws` (chains, draws, n_params) with their states in order, and each one's `scales`.

    `size_draws` (M, J) and `importance_draws` (some, 2, terms) are what the rows gave for them.
    """

    mixture: Mixture
    draws: Array
    scales: Array
    diverging: Array
    settings: Settings
    size_draws: Array
    importance_draws: Array
    assigned: Array | None
    unshrunk: Unshrunk | None
    diagnostics: Array  # R-hat and ESS of each column of `monitored`.

    @property
    def thetas(self) -> Array:
        return self.draws.reshape(-1, self.draws.shape[-1])

    @property
    def sizes(self) -> Array:
        return self.size_draws.mean(axis=0)

    @property
    def importances(self) -> Array:
        return self.importance_draws.mean(axis=0)

    @property
    def learns_scale(self) -> bool:
        return not np.isnan(self.scales).all()

    def estimates(self, quantity: Quantity, alpha: float, quick: bool = False) -> Estimates:
        return percentiles(over_draws(quantity, self.thetas, self.mixture.n_states * 5000), alpha)

    def risks(self, of: Callable[[Mixture], Quantity], alpha: float) -> Estimates:
        return self.estimates(of(self.mixture), alpha)

    def size_estimates(self, alpha: float) -> Estimates:
        return percentiles(self.size_draws, alpha)

    def monitored(self, design: Design) -> Array:
        """Each draw's coefficients, state probabilities and, if it was learned, prior scale."""
        coef = quantities.coefficients(self.mixture, design.to_user, None)
        parts = [q.values(self.thetas) for q in (coef, quantities.state_outcomes(self.mixture))]
        return np.hstack([*parts, self.scales.reshape(-1, 1)] if self.learns_scale else parts)


@one_blas_thread()
def sample_posterior(
    problem: Problem, design: Design, options: Options, settings: Settings
) -> tuple[Fit, Posterior]:
    """The draws, and a fit that holds their means."""
    require("numpyro", "bayes")
    from pressglm.bayes.convergence import diagnose
    from pressglm.bayes.density import Data, Density
    from pressglm.bayes.sampler import sample

    family, columns = problem.family, problem.columns
    rows = problem.rows.in_memory("press_bayes").merged()
    assert isinstance(family, Categorical)
    if settings.ordering == "stick" and family.event is None:
        raise PressError("ordering='stick' orders one risk, so it needs two classes.")
    problem = replace(problem, rows=rows)
    penalized = estimate(problem, options)
    mixture = penalized.mixture
    size = settings.chains * settings.draws * mixture.n_params
    limits.check(size, limits.DENSE_CELLS // 10, "Draws times parameters", "Use fewer draws.")
    limits.check(
        rows.n_rows * rows.n_columns, limits.DENSE_CELLS, "The design's size", "Use press()."
    )

    slopes, learns = columns.is_slope, is_word(options.prior_scale, "auto")
    terms, term = np.unique(columns.group[slopes], return_inverse=True)
    numbered = np.full(len(slopes), -1)
    numbered[slopes] = term
    sd = np.where(
        slopes, columns.unit * (1 if learns else options.prior_scale), settings.intercept_scale
    )
    one_hot = np.eye(len(family.shares))[:, rows.y]
    data = Data(rows.x.dense().T, one_hot, rows.weight, numbered, sd, float(settings.state_prior))
    stick = family.event if settings.ordering == "stick" else None
    density = Density(
        mixture.n_states, len(family.shares), rows.n_columns, len(terms) * learns, stick
    )

    optima = [penalized]
    if 0 < mixture.membership.size <= limits.NEWTON_PARAMETERS:
        optima = [
            replace(penalized, theta=theta).ordered()
            for theta in distinct_optima(problem, penalized)
        ]
    starts = np.array(
        [
            density.start(mixture.membership.of(fit.theta), fit.means, fit.scale or 1.0, data)
            for fit in (optima * settings.chains)[: settings.chains]
        ]
    )
    starts += _JITTER * np.random.default_rng(options.seed).normal(size=starts.shape)
    chains = sample(density, data, starts, settings, options)
    thetas = relabelled(mixture, rows, chains.thetas.reshape(-1, mixture.n_params), penalized.theta)
    scale = float(chains.scales.mean()) if density.n_terms else penalized.scale
    mean = Fit(mixture, _mean(mixture, thetas), sd**-2.0, scale, np.nan, True)
    sizes = np.array([mixture.state_totals(theta, rows) for theta in thetas]) / rows.nobs
    some, tested = thetas[:: max(1, len(thetas) // _IMPORTANCE_DRAWS)], design.tested_terms.values()
    ranks = np.array([by_coefficients(replace(mean, theta=t), rows, [*tested]) for t in some])
    assigned = quantities.assignment(partial(averaged, mixture.weights, thetas), family, rows)
    unshrunk = Analysis(problem, penalized, options).unshrunk
    sampled = thetas.reshape(chains.thetas.shape), chains.scales, chains.diverging
    posterior = Posterior(
        mixture, *sampled, settings, sizes, ranks, assigned, unshrunk, np.empty(0)
    )
    monitored = posterior.monitored(design).reshape(*chains.scales.shape, -1)
    return mean, replace(posterior, diagnostics=diagnose(monitored))


def relabelled(mixture: Mixture, rows: Source, thetas: Array, reference: Array) -> Array:
    """Each draw with its states in the reporting order.

    With two classes that is a sort by risk, the same posterior as eq. 22. With more, a sort would
    blend states, so each draw is matched to a reference, and then again to the draws' own mean.
    """
    family = mixture.family
    if family.fewest_states == 2:
        return _permuted(
            mixture, thetas, np.array([family.order(phi) for phi in mixture.phi(thetas)])
        )
    for _ in range(2):
        thetas = _permuted(mixture, thetas, alignment(mixture, rows, reference, thetas))
        reference = _mean(mixture, thetas)
    return _permuted(mixture, thetas, family.order(mixture.phi(reference))[None])


def _permuted(mixture: Mixture, thetas: Array, orders: Array) -> Array:
    parts = mixture.coef(thetas), mixture.phi(thetas)
    coef, phi = (np.take_along_axis(part, orders[:, :, None], axis=1) for part in parts)
    return mixture.pack(coef, phi)


def _mean(mixture: Mixture, thetas: Array) -> Array:
    """The mean of the coefficients, and of the probabilities themselves."""
    family = mixture.family
    assert isinstance(family, Categorical)
    phi = family.phi_of(family.probs(mixture.phi(thetas)).mean(axis=0))
    return mixture.pack(mixture.coef(thetas).mean(axis=0), phi)
