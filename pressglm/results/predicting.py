"""Predictions and residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from pressglm.arrays import Array
from pressglm.distributed import is_partitioned, predict_partitions
from pressglm.docstrings import documented
from pressglm.errors import PressError, check_choice
from pressglm.fitting.problem import Fit
from pressglm.formula.columns import Table, clean
from pressglm.formula.selection import aligned
from pressglm.inference import quantities
from pressglm.inference.covariance import residual_df
from pressglm.inference.optimum import PointEstimates
from pressglm.inference.uncertainty import critical
from pressglm.model.numeric import NumericFamily
from pressglm.model.rows import Rows
from pressglm.results.fitted import Model


def predict(model: Model, data: object = None, kind: str = "prob") -> Any:
    """Predict each row. A row with a missing predictor gets NaN.

    Parameters
    ----------
    kind
        "prob" or "mean": the event's probability or the mean of a numeric response, or with three
        or more classes a column for each. "class": the likeliest class. "states": the state
        weights of eq. 9. "entropy": the entropy of those weights, in nats.
    """
    check_choice("kind", kind, ("prob", "mean", "class", "states", "entropy"))
    if kind == "class":
        model.need_classes("kind='class'", "predict() gives the mean.")
    if is_partitioned(data):
        return predict_partitions(data, partial(model.predictor.predict, kind=kind))
    return model.predictor.predict(model.or_sample(data), kind)


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What `get_prediction` returns, as in statsmodels."""

    _model: Model
    _data: object

    @documented
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """`mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper` for each row.

        With three or more classes, each of those holds a column for every class. A numeric
        response also gets a prediction interval, `obs_ci_lower` to `obs_ci_upper`.
        """
        model, family = self._model, self._model.family
        k, predictor = len(family.outputs), model.predictor

        def estimates(block: Rows) -> Array:
            found = model.inference.risks(partial(quantities.predictions, block=block), alpha)
            return np.reshape([found.value, found.se, found.low, found.high], (-1, block.n_rows))

        cost = k * max(predictor.thetas.shape)
        values, index = predictor.by_row(model.or_sample(self._data), estimates, 4 * k, cost)
        names = pd.Index(["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"])
        columns = names if k == 1 else pd.MultiIndex.from_product([names, list(family.classes)])
        table = pd.DataFrame(values.T, index, columns)
        if not family.classes:
            table[["obs_ci_lower", "obs_ci_upper"]] = self._observations(table, alpha)
        return table

    def _observations(self, means: pd.DataFrame, alpha: float) -> Array:
        """Quantiles of the fitted mixture, moved out by the errors of its spread and its mean.

        For least squares, this is the exact interval.
        """
        model, mean = self._model, means["mean"].to_numpy()[:, None]
        assert isinstance(model.inference, PointEstimates)
        edf = model.inference.findings.covariance.edf
        df, factor = residual_df(model.family, model.spec.census.nobs, edf)
        reach = critical(alpha, df)
        tail = max(special.ndtr(-reach), 1e-15)
        halves = _quantiles(model, model.fit, np.array([tail, 1 - tail]), self._data) - mean
        error = np.nan_to_num(means["mean_se"].to_numpy())[:, None] * reach
        halves *= np.sqrt(factor)
        bounds: Array = mean + np.copysign(np.hypot(halves.to_numpy(), error), halves.to_numpy())
        if _numeric(model.fit, "A prediction interval").discrete:
            bounds = bounds.round()
        return np.maximum(bounds, 0) if model.family.link == "log" else bounds

    @documented
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The interval of each row's mean."""
        return self.summary_frame(alpha)[["mean_ci_lower", "mean_ci_upper"]]


def get_prediction(model: Model, data: object = None) -> Prediction:
    """Predictions with standard errors and intervals. Call `summary_frame()` on the result."""
    return Prediction(model, None if data is None else Table(data).snapshot().frame)


def quantiles(model: Model, levels: Sequence[float], data: object = None) -> pd.DataFrame:
    """Quantiles of a numeric response, given each row.

    Parameters
    ----------
    levels
        Numbers between 0 and 1. Each gets a column.
    """
    wanted = np.ravel(levels)
    if wanted.dtype.kind != "f" or not len(wanted) or not ((wanted > 0) & (wanted < 1)).all():
        raise PressError(f"levels must be numbers between 0 and 1, not {levels!r}.")
    return _quantiles(model, model.fit.for_new_rows(model.spec.census.nobs), wanted, data)


def _quantiles(model: Model, fit: Fit, wanted: Array, data: object) -> pd.DataFrame:
    family = _numeric(fit, "quantiles()")

    def each(block: Rows) -> Array:
        state = family.state(fit.phi, fit.mixture.shifted(fit.theta, block).offset)
        weights = model.predictor.weights(block)
        return np.array([family.quantile(state, weights, level) for level in wanted])

    values, index = model.predictor.by_row(model.or_sample(data), each, len(wanted))
    return pd.DataFrame(values.T, index, wanted)


def log_density(model: Model, data: object, y: ArrayLike) -> pd.Series[float]:
    """log P(y | x) of a numeric response, to score held-out rows.

    Parameters
    ----------
    data, y
        The rows, and their responses: a column's name, or a value for each row.
    """
    fit, table = model.fit.for_new_rows(model.spec.census.nobs), Table(data)
    family, values = _numeric(fit, "log_density()"), clean(aligned("y", y, table), "y")
    if not isinstance(values, np.ndarray):
        raise PressError("y must hold numbers, or name a column that does.")
    family.check(values[~np.isnan(values)], "y")

    def each(block: Rows) -> Array:
        state = family.state(fit.phi, fit.mixture.shifted(fit.theta, block).offset)
        logs = family.log_density(state, block.y)
        return np.asarray(special.logsumexp(logs, axis=0, b=model.predictor.weights(block)))

    total, index = model.predictor.by_row(table.frame, each, 1, y=values.astype(float))
    return pd.Series(total[0], index, name="log_density")


def fittedvalues(model: Model) -> Any:
    """`predict()` for the rows that were fitted."""
    return predict(model)


def resid_response(model: Model) -> Any:
    """The observed share or value less the fitted one, shaped like `fittedvalues`."""
    observed, fitted, _, index = _observed(model)
    return model.predictor.labelled((observed - fitted)[model.family.outputs], index)


def resid_pearson(model: Model) -> Any:
    """Response residuals over their standard deviation under the model."""
    observed, fitted, trials, index = _observed(model)
    variance, family = fitted * (1 - fitted), model.family
    if isinstance(family, NumericFamily):
        weights = predict(model, kind="states").to_numpy().T
        offset = model.fit.mixture.shifted(model.fit.theta, model.sample.rows).offset
        variance = family.variances(model.fit.phi, weights, offset)
    with np.errstate(invalid="ignore"):
        pearson = (observed - fitted) * np.sqrt(trials / variance)
    return model.predictor.labelled(pearson[family.outputs], index)


def resid_deviance(model: Model) -> pd.Series[float]:
    """The root of each row's deviance, with the response residual's sign for two classes."""
    model.need_classes("resid_deviance", "Use resid_pearson.")
    observed, fitted, trials, index = _observed(model)
    deviance = (
        2
        * trials
        * (special.xlogy(observed, observed) - special.xlogy(observed, fitted)).sum(axis=0)
    )
    sign = 1.0 if model.family.event is None else np.sign(observed - fitted)[model.family.event]
    return pd.Series(sign * np.sqrt(np.maximum(deviance, 0)), index)


def augment(model: Model, data: object = None) -> pd.DataFrame:
    """The rows, with `.fitted`, `.class`, `.entropy`, `.state1`, ... and if fitted `.resid`."""
    parts = {"fitted": predict(model, data)}
    if model.family.classes:
        parts["class"] = predict(model, data, "class")
    if data is None:
        frame = model.sample.table.frame.iloc[np.unique(model.sample.source)]
        parts["resid"] = resid_response(model)
    else:
        frame = Table(data).frame
    parts |= {"entropy": predict(model, data, "entropy"), **predict(model, data, "states")}
    added: dict[str, Any] = {}
    for name, part in parts.items():
        by_class = part.add_prefix("_") if isinstance(part, pd.DataFrame) else {"": part}
        added |= {f".{name}{label}": values.array for label, values in by_class.items()}
    return frame.assign(**added)


def _numeric(fit: Fit, what: str) -> NumericFamily:
    if not isinstance(family := fit.mixture.family, NumericFamily):
        raise PressError(f"{what} is for a numeric response. For classes, use predict().")
    return family


def _observed(model: Model) -> tuple[Array, Array, Array, pd.Index[Any]]:
    """For the fitted rows: observed and fitted class shares (K, n), trials (n,) and index."""
    rows, (fitted, index) = model.sample.rows, model.predictor.means(model.sample)
    if not model.family.classes:
        return rows.y[None], fitted, rows.weight, index
    counts = np.zeros_like(fitted)
    counts[rows.y, model.sample.row_numbers] = rows.weight
    trials = counts.sum(axis=0)
    return counts / trials, fitted, trials, index
