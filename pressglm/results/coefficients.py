"""The coefficients in the user's units: design columns by states, and a linear part's."""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.arrays import Array
from pressglm.inference import quantities
from pressglm.inference.covariance import covariance_times
from pressglm.inference.implicit import too_large
from pressglm.inference.optimum import Optimum
from pressglm.inference.uncertainty import Estimates, Quantity
from pressglm.results import likelihood
from pressglm.results.fitted import Fitted, Model


def quantity(model: Model, columns: Array | None = None) -> Quantity:
    """The coefficients of all the user's columns, or of some."""
    to_user, elastic = model.spec.design.to_user, model.fit.elastic
    # Each bootstrap refit has zeros of its own.
    zeros = elastic.zeros if elastic and isinstance(model.inference, Optimum) else None
    some = to_user if columns is None else to_user[columns]
    mixture = model.fit.mixture
    own = quantities.coefficients(mixture, some, zeros)
    if not mixture.family.linear:
        return own
    return quantities.joined(
        own, quantities.linear_coefficients(mixture, some, model.inference.sizes)
    )


def parts(model: Model) -> list[str]:
    """The columns of `params`."""
    return [*model.states, "linear"] if model.family.linear else model.states


def labels(model: Model) -> list[str]:
    return [f"{state}:{name}" for state in parts(model) for name in model.spec.design.column_names]


def params(model: Model) -> pd.DataFrame:
    """The coefficients of state membership, which sum to zero in a row, then any `linear`."""
    values = (model.spec.design.to_user @ model.fit.coef.T).T
    if model.family.linear:
        values = quantity(model).values(model.fit.theta[None])
    return _by_state(model, values)


def bse(model: Model) -> pd.DataFrame:
    """Standard errors; NaN where there is no valid one."""
    return _by_state(model, _estimates(model, 0.05).se)


def tvalues(model: Model) -> pd.DataFrame:
    """`params / bse`."""
    return params(model) / bse(model)


def pvalues(model: Model) -> pd.DataFrame:
    """Two-sided p-values of `tvalues`."""
    return _by_state(model, _estimates(model, 0.05).pvalue)


def prior_scale(model: Model) -> float | None:
    """The common prior sd of a scaled coefficient; None under another penalty."""
    return model.fit.scale


def conf_int(model: Model, alpha: float = 0.05) -> pd.DataFrame:
    """Intervals in the columns 0 (lower) and 1 (upper), in rows such as "state3:smoking"."""
    found = _estimates(model, alpha)
    return pd.DataFrame({0: found.low, 1: found.high}, labels(model))


def cov_params(model: Fitted[Optimum]) -> pd.DataFrame:
    """The coefficients' covariance. It is singular, because they sum to zero over states."""
    names, covariance = labels(model), model.inference.findings.on_demand
    what = "The number of coefficients, squared,"
    limits.check(len(names) ** 2, limits.DENSE_CELLS // 10, what, "Use bse.")
    if covariance.failure:
        return pd.DataFrame(np.nan, names, names)
    jacobian = covariance.covered(quantity(model).jacobian(model.fit.theta))
    return pd.DataFrame(jacobian @ covariance_times(jacobian, covariance.matrix).T, names, names)


def tidy(model: Model, alpha: float = 0.05) -> pd.DataFrame:
    """A row for each state and design column, as in broom."""
    found = model.inference.estimates(quantity(model), alpha, quick=True)
    names = list(model.spec.design.column_names)
    return pd.DataFrame(
        {
            "state": np.repeat(parts(model), len(names)),
            "term": names * len(parts(model)),
            "estimate": found.value,
            "std_error": found.se,
            "statistic": np.where(np.isnan(found.pvalue), np.nan, found.value / found.se),
            "pvalue": found.pvalue,
            "conf_low": found.low,
            "conf_high": found.high,
        }
    )


def flat(model: Fitted[Optimum]) -> SimpleNamespace:
    """The coefficients as one vector, for statsmodels' own `summary_col`."""
    names, tables = labels(model), (params, bse, tvalues, pvalues)
    vectors = {f.__name__: pd.Series(f(model).to_numpy().T.ravel(), names) for f in tables}
    about = SimpleNamespace(endog_names=model.spec.response.name, exog_names=names)
    criteria = likelihood.criteria(model) | {"nobs": likelihood.nobs(model)}
    return SimpleNamespace(**vectors, **criteria, conf_int=partial(conf_int, model), model=about)


def _estimates(model: Model, alpha: float) -> Estimates:
    if isinstance(model.inference, Optimum) and model.inference.findings.plan.large:
        raise too_large(model.fit)
    return model.inference.estimates(quantity(model), alpha)


def _by_state(model: Model, values: Array) -> pd.DataFrame:
    names = list(model.spec.design.column_names)
    return pd.DataFrame(np.reshape(values, (-1, len(names))).T, names, parts(model))
