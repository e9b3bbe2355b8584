"""The public results. Each holds a `Fitted` model, and lists the functions of it that it offers."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from pressglm.bayes.posterior import Posterior
from pressglm.docstrings import documented
from pressglm.errors import PressError, check_keywords
from pressglm.formula.columns import Level
from pressglm.inference.optimum import Optimum
from pressglm.results import (
    coefficients,
    effects,
    explaining,
    figures,
    likelihood,
    members,
    posterior,
    predicting,
    refitting,
    states,
    summaries,
    testing,
    validation,
)
from pressglm.results.fitted import Fitted, Model, attribute, fit_formula, method
from pressglm.storage import file, schema


class Unavailable(PressError, AttributeError):
    """A name that other kinds of results have, and this kind does not."""


def save(model: Fitted[Optimum | Posterior], path: str | os.PathLike[str]) -> None:
    """Write the model to a JSON file that `pressglm.load` opens. It holds no row of the data.

    Parameters
    ----------
    path
        The file to write. One that exists is replaced, and keeps its permissions.
    """
    own = model.inference
    kept = own if isinstance(own, Posterior) else own.findings.kept()
    file.write(path, schema.encode(model.spec, model.fit, kept))


def update(model: Model, /, formula: str | None = None, data: object = None, **changes: Any) -> Any:
    """Fit again with changes, as in `update(". ~ . + age", J=4)`.

    Parameters
    ----------
    formula
        A new formula, in which a `.` stands for that side of the old one.
    changes
        New values for the options of the call that made this fit.
    """
    if not isinstance(model.inference, Posterior):
        return results_of(fit_formula(*refitting.changed_call(model, formula, data, changes)))
    old = model.inference.settings
    shared = "J prior_scale standardize event weights weight_type seed n_jobs progress".split()
    check_keywords("update", changes, [*vars(old), *shared])
    settings = replace(old, **{name: changes.pop(name) for name in vars(old) if name in changes})
    call = refitting.changed_call(model, formula, data, changes)
    return results_of(posterior.sample_formula(*call, settings))


class Results:
    """What every fitted PRESS model offers. Anything costly is computed on first use."""

    _instead = ""  # What to use in place of the names of `PressResults` that are missing.

    def __init__(self, model: Fitted[Any]) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.formula[:60]!r}, J={self.J}; see .summary()>"

    def __getattr__(self, name: str) -> Any:
        if hasattr(PressResults, name) and not hasattr(type(self), name):
            raise Unavailable(f"{type(self).__name__} has no {name}. {self._instead}")
        return object.__getattribute__(self, name)

    @property
    def formula(self) -> str:
        """The formula, as you wrote it."""
        return self._model.spec.formula

    @property
    def J(self) -> int:
        """The number of states."""
        return self._model.fit.mixture.n_states

    @property
    def family(self) -> str | None:
        """The name of the `family` that you passed; None for classes."""
        numeric = self._model.spec.options.numeric
        return None if numeric is None else numeric.name

    @property
    def classes(self) -> list[Level]:
        """The classes, as you labelled them."""
        return list(self._model.family.classes)

    @property
    def event(self) -> Level | None:
        """The class whose probability `predict` gives; None unless there are two."""
        event = self._model.family.event
        return None if event is None else self.classes[event]

    nobs = attribute(likelihood.nobs)

    predict = method(predicting.predict)
    get_prediction = method(predicting.get_prediction)
    quantiles = method(predicting.quantiles)
    log_density = method(predicting.log_density)
    augment = method(predicting.augment)
    fittedvalues = attribute(predicting.fittedvalues)
    resid_response = attribute(predicting.resid_response)
    resid_pearson = attribute(predicting.resid_pearson)
    resid_deviance = resid_dev = attribute(predicting.resid_deviance)

    state_probs = attribute(states.state_probs)
    state_sizes = attribute(states.state_sizes)
    state_table = method(states.state_table)
    state_profiles = method(states.state_profiles)
    smoother = method(states.smoother)
    describe_states = method(members.describe_states)
    effects = method(effects.effects)

    plot_simplex = method(figures.plot_simplex)
    plot_states = method(figures.plot_states)
    plot_weights = method(figures.plot_weights)
    plot_smoother = method(figures.plot_smoother)
    plot_profiles = method(figures.plot_profiles)
    plot_importance = method(figures.plot_importance)
    plot_effects = method(figures.plot_effects)
    plot_roc = method(figures.plot_roc)
    plot_calibration = method(figures.plot_calibration)


class LinearResults(Results):
    """Results whose states are linear in the design, and so have coefficients."""

    params = attribute(coefficients.params)
    bse = attribute(coefficients.bse)
    prior_scale = attribute(coefficients.prior_scale)
    conf_int = method(coefficients.conf_int)
    tidy = method(coefficients.tidy)
    plot_coefficients = method(figures.plot_coefficients)
    plot_images = method(figures.plot_images)


class PressResults(LinearResults):
    """A PRESS model fitted by penalized maximum likelihood."""

    converged = attribute(likelihood.converged)
    llf, llnull = attribute(likelihood.llf), attribute(likelihood.llnull)
    edf, aic, bic = map(attribute, (likelihood.edf, likelihood.aic, likelihood.bic))
    path, plot_path = attribute(likelihood.path), method(figures.plot_path)
    summary, glance = method(summaries.of_optimum), method(likelihood.glance)
    importance = method(states.importance)
    tvalues, pvalues = attribute(coefficients.tvalues), attribute(coefficients.pvalues)
    cov_params, flat = method(coefficients.cov_params), attribute(coefficients.flat)
    t_test, wald_test = method(testing.t_test), method(testing.wald_test)
    wald_test_terms, drop1 = method(testing.wald_test_terms), method(testing.drop1)
    explain, plot_explanation = method(explaining.explain), method(explaining.plot_explanation)
    anova, validate = method(testing.anova), method(validation.validate)
    update, save = method(update), method(save)

    @documented
    def bootstrap(
        self,
        draws: int = 500,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str | None = None,
    ) -> BootstrapResults:
        """Refit on resampled rows, or clusters, with this J and the states aligned.

        Parameters
        ----------
        draws
            The number of refits.
        """
        run = self._model.spec.options.running(seed, n_jobs, progress)
        return BootstrapResults(refitting.bootstrap(self._model, draws, run))


class OpaqueResults(Results):
    """Results without coefficients. Estimates come without standard errors."""

    converged = attribute(likelihood.converged)
    llf, llnull = attribute(likelihood.llf), attribute(likelihood.llnull)
    importance, glance = method(states.importance), method(likelihood.glance)
    update, save, validate = method(update), method(save), method(validation.validate)


class NeuralResults(OpaqueResults):
    """The results of `press(..., hidden=...)`."""

    _instead = (
        "A neural state map has no coefficients to report or test. Use importance(), effects() and "
        "validate(), or fit without hidden=."
    )

    path, plot_path = attribute(likelihood.path), method(figures.plot_path)
    summary = method(summaries.of_network)


class AverageResults(OpaqueResults):
    """The results of `press(..., average=...)`. Its J states are those of all its fits."""

    _instead = (
        "An average of fits is for prediction, and has no coefficients to report or test. For "
        "those, fit without average=."
    )

    summary = method(summaries.of_average)


class BayesResults(LinearResults):
    """Estimates are posterior means, errors posterior sds, and intervals central credible ones."""

    _instead = "A Bayesian fit has no tests, and is not refitted. Use conf_int() and loo()."

    converged, divergences = attribute(posterior.converged), attribute(posterior.divergences)
    draws, diagnostics = attribute(posterior.draws), method(posterior.diagnostics)
    summary, glance = method(summaries.of_posterior), method(posterior.glance)
    importance, predictive_check = method(posterior.importance), method(posterior.predictive_check)
    to_arviz, loo = method(posterior.to_arviz), method(posterior.loo)
    update, save = method(update), method(save)


class BootstrapResults(LinearResults):
    """The estimates of a fit, with errors and intervals from its refits."""

    _instead = "Use the fit that it came from. To keep a bootstrap, pickle it."

    converged, draws = attribute(likelihood.converged), attribute(refitting.draws)
    summary, importance = method(summaries.of_bootstrap), method(refitting.importance)
    stability = method(members.stability)
    validate = method(validation.validate)


def results_of(model: Model) -> Any:
    """The results of `press` or `press_bayes` that hold this model."""
    if isinstance(model.inference, Posterior):
        return BayesResults(model)
    if model.spec.options.average > 1:
        return AverageResults(model)
    return NeuralResults(model) if model.spec.options.hidden else PressResults(model)
