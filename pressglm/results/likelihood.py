"""A fit's likelihood, its criteria, and the curve along which it was tuned."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pressglm.inference.optimum import Optimum
from pressglm.results.fitted import Fitted, Model


def nobs(model: Model) -> float:
    """The number of rows used, or the sum of their frequency weights."""
    census = model.spec.census
    total = float(census.n_used) if census.sampled else census.nobs
    return int(total) if total.is_integer() else total


def converged(model: Model) -> bool:
    """Whether the search ended at an optimum."""
    return model.fit.converged


def llf(model: Model) -> float:
    """The log-likelihood at the fit, without the penalty."""
    return -model.fit.loss


def llnull(model: Fitted[Optimum]) -> float:
    """The log-likelihood of the model with one state."""
    return model.inference.findings.llnull


def edf(model: Fitted[Optimum]) -> float:
    """Effective degrees of freedom: how many parameters the data, not the prior, determine."""
    return model.inference.findings.covariance.edf


def aic(model: Fitted[Optimum]) -> float:
    """Akaike's criterion, with `edf` as the number of parameters."""
    return 2 * model.fit.loss + 2 * edf(model)


def bic(model: Fitted[Optimum]) -> float:
    """Schwarz's criterion, with `edf` as the number of parameters."""
    return 2 * model.fit.loss + float(np.log(model.spec.census.nobs)) * edf(model)


def criteria(model: Fitted[Optimum]) -> dict[str, float]:
    return {each.__name__: each(model) for each in (llf, llnull, edf, aic, bic)}


def path(model: Model) -> pd.DataFrame | None:
    """The tuning or training curve, or None if there is none."""
    return pd.DataFrame(model.fit.search.path) if model.fit.search.path else None


def glance(model: Fitted[Optimum]) -> pd.DataFrame:
    """One row that describes the fit."""
    fit, elastic = model.fit, model.fit.elastic
    row = {"nobs": nobs(model), "J": fit.mixture.n_states, "prior_scale": fit.scale}
    row |= criteria(model) | {"converged": fit.converged}
    row |= {name: getattr(elastic, name, None) for name in ("l1", "l2")}
    table = pd.DataFrame([{k: np.nan if v is None else v for k, v in row.items()}])
    few = ["nobs", "J", "llf", "llnull", "converged"]
    return table if model.spec.options.has_coefficients else table[few]
