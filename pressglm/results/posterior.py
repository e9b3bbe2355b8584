"""What only a posterior has: its draws, their diagnostics, and checks against the data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pressglm.bayes import checking
from pressglm.bayes.posterior import Posterior, sample_posterior
from pressglm.bayes.settings import Settings
from pressglm.errors import PressError, warn
from pressglm.fitting.options import Options, check_alpha, check_whole
from pressglm.formula.columns import as_levels, clean
from pressglm.formula.sample import Request
from pressglm.inference.anova import check_same_rows
from pressglm.report import posterior as report
from pressglm.results import coefficients, likelihood, states
from pressglm.results.fitted import Fitted
from pressglm.specification import pose, specify


def sample_formula(
    request: Request, data: object, options: Options, settings: Settings
) -> Fitted[Posterior]:
    spec, sample = specify(request, data, options)
    if spec.census.sampled:
        raise PressError(
            "press_bayes takes no sampling weights, since a posterior can't allow for them. Use "
            "press(). If these weights count rows, pass weight_type='frequency'."
        )
    fit, posterior = sample_posterior(pose(spec, sample.rows), spec.design, options, settings)
    model = Fitted(spec, fit, posterior, sample)
    for alert in alerts(model):
        warn(alert)
    return model


def alerts(model: Fitted[Posterior]) -> tuple[str, ...]:
    return report.alerts(_monitored(model), model.inference.diagnostics, divergences(model))


def converged(model: Fitted[Posterior]) -> bool:
    """Whether every R-hat is at most 1.01 and no transition diverged."""
    return not alerts(model)


def divergences(model: Fitted[Posterior]) -> int:
    """How many transitions diverged."""
    return int(model.inference.diverging.sum())


def draws(model: Fitted[Posterior]) -> pd.DataFrame:
    """The coefficients, state probabilities and prior scale of each chain's draws."""
    each = [range(n) for n in model.inference.scales.shape]
    index = pd.MultiIndex.from_product(each, names=["chain", "draw"])
    return pd.DataFrame(model.inference.monitored(model.spec.design), index, _monitored(model))


def diagnostics(model: Fitted[Posterior]) -> pd.DataFrame:
    """`r_hat` and the bulk effective sample size `ess` of each column of `draws`."""
    return pd.DataFrame(model.inference.diagnostics.T.copy(), _monitored(model), ["r_hat", "ess"])


def importance(model: Fitted[Posterior], alpha: float = 0.05) -> pd.DataFrame:
    """Both measures' posterior means, with a credible interval for `importance`."""
    check_alpha(alpha)
    ends = np.quantile(model.inference.importance_draws[:, 0], [alpha / 2, 1 - alpha / 2], axis=0)
    bounds = pd.DataFrame(ends.T, list(model.spec.design.tested_terms), ["conf_low", "conf_high"])
    return states.importance(model).join(bounds)


def glance(model: Fitted[Posterior]) -> pd.DataFrame:
    """One row that describes the fit."""
    r_hat, ess = model.inference.diagnostics
    row = {"nobs": likelihood.nobs(model), "J": len(model.states), "prior_scale": model.fit.scale}
    row |= {"divergences": divergences(model), "converged": converged(model)}
    return pd.DataFrame([row | {"r_hat": np.nanmax(r_hat), "ess": np.nanmin(ess)}])


def to_arviz(model: Fitted[Posterior]) -> Any:
    """The draws for ArviZ; unless the model was loaded, with log-likelihoods and responses."""
    posterior, design, classes = model.inference, model.spec.design, list(model.family.classes)
    shape = (*posterior.scales.shape, len(model.states))
    ends = shape[2] * np.cumsum([len(design.column_names), len(classes)])
    coef, probs, _ = np.split(posterior.monitored(design), ends, axis=1)
    found = {"params": coef.reshape(*shape, -1), "state_probs": probs.reshape(*shape, -1)}
    if posterior.learns_scale:
        found["prior_scale"] = posterior.scales
    coords = {"state": model.states, "column": list(design.column_names), "class": classes}
    return checking.to_arviz(posterior, found, coords, model.held.rows if model.held else None)


def loo(model: Fitted[Posterior], *others: Any) -> pd.DataFrame:
    """The leave-one-out expected log density, by PSIS.

    Parameters
    ----------
    others
        More results of `press_bayes` on the same rows, to compare with.
    """
    models = [model, *(getattr(other, "_model", other) for other in others)]
    for each, given in zip(models, (model, *others), strict=True):
        if not isinstance(getattr(each, "inference", None), Posterior):
            raise PressError(f"loo() compares results of press_bayes, not {type(given).__name__}.")
        check_same_rows(model.sample, each.sample)
    about = pd.DataFrame([{"formula": m.spec.formula, "J": len(m.states)} for m in models])
    return about.join(checking.loo([to_arviz(each) for each in models]))


def predictive_check(
    model: Fitted[Posterior], by: str | None = None, alpha: float = 0.05, seed: int = 0
) -> pd.DataFrame:
    """Observed class counts against those of replicated data, in groups. `pvalue` is two-sided.

    Parameters
    ----------
    by
        A column whose levels, or fifths, are the groups. By default, fifths of the fitted risk.
    """
    check_alpha(alpha)
    check_whole("seed", seed, 0)
    sample, classes, outputs = model.sample, list(model.family.classes), model.family.outputs
    if by is None:
        column = model.predictor.means(sample)[0][outputs[-1], sample.row_numbers]
    else:
        column = sample.column(by)
    if isinstance(column, np.ndarray) and len(np.unique(column)) > 10:
        column = clean(pd.Series(pd.qcut(column, 5, duplicates="drop")), "by")
    groups = as_levels(column).observed()
    table = checking.predictive_counts(model.inference, sample.rows, groups, alpha, seed)
    names = [by or "fitted", "class"]
    table.index = pd.MultiIndex.from_product([list(groups.levels), classes], names=names)
    return table[np.tile(np.isin(np.arange(len(classes)), outputs), len(groups.levels))]


def _monitored(model: Fitted[Posterior]) -> list[str]:
    probs = [f"{state}:{label}" for state in model.states for label in model.family.state_labels]
    scale = ["prior_scale"] if model.inference.learns_scale else []
    return [*coefficients.labels(model), *probs, *scale]
