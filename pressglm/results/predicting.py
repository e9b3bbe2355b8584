"""Predictions and residuals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr, logsumexp, xlogy

from pressglm.arrays import Array
from pressglm.distributed import is_partitioned, predict_partitions
from pressglm.errors import PressError, check_choice
from pressglm.formula.columns import Table, clean
from pressglm.formula.response import check_counts
from pressglm.formula.selection import aligned
from pressglm.inference import quantities
from pressglm.model.numeric import Numeric
from pressglm.model.rows import Block
from pressglm.results.core import Core
from pressglm.results.prediction import Prediction


class Predicting(Core):
    def predict(self, data: object = None, kind: str = "prob") -> Any:
        """Predict each row of `data`, or each row that was fitted.

        `kind` is "prob" or "mean" (a Series of the event's probability or a numeric response's
        mean, or a column for each of three or more classes), "class" (the likeliest), "states"
        (the weights of eq. 9) or "entropy" (of those weights, in nats). A row with a missing
        predictor gets NaN.
        """
        check_choice("kind", kind, ("prob", "mean", "class", "states", "entropy"))
        if is_partitioned(data):
            return predict_partitions(data, partial(self.predict, kind=kind))
        if kind == "states":
            values, index = self._by_row(data, self._weights, self.J)
            return pd.DataFrame(values.T, index, self._states, copy=False)
        if kind == "entropy":
            values, index = self._by_row(data, lambda b: entr(self._weights(b)).sum(axis=0), 1)
            return pd.Series(values[0], index, name="entropy")
        if kind == "class":
            self._need_classes("kind='class'", "predict() gives the mean.")
            values, index = self._by_row(data, lambda b: self._mean(b).argmax(axis=0), 1)
            codes = np.nan_to_num(values[0], nan=-1).astype(np.intp)
            labels = pd.Series(self.classes).array.take(codes, allow_fill=True)
            return pd.Series(labels, index, name=self._spec.response.name)
        outputs = self._outputs
        return self._labelled(*self._by_row(data, lambda b: self._mean(b)[outputs], len(outputs)))

    def get_prediction(self, data: object = None) -> Prediction:
        """Predicted probabilities with standard errors and intervals; see `summary_frame()`."""
        outputs = self._outputs
        if data is not None:
            data = Table(data).snapshot().frame

        def frame(alpha: float) -> pd.DataFrame:
            def estimates(block: Block) -> Array:
                found = self._risk_estimates(
                    lambda m: quantities.predictions(m, block, outputs, self._scale), alpha
                )
                return np.reshape(
                    [found.value, found.se, found.low, found.high], (-1, len(block.x))
                )

            cost = len(outputs) * self._cells_per_output
            values, index = self._by_row(data, estimates, 4 * len(outputs), cost)
            names = pd.Index(["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"])
            by_class = pd.MultiIndex.from_product([names, self.classes])
            table = pd.DataFrame(values.T, index, names if len(outputs) == 1 else by_class)
            if self.family is not None:
                bounds = self.quantiles([alpha / 2, 1 - alpha / 2], data).to_numpy()
                table[["obs_ci_lower", "obs_ci_upper"]] = bounds
            return table

        return Prediction(frame)

    def quantiles(self, levels: Sequence[float], data: object = None) -> pd.DataFrame:
        """Quantiles of a numeric response given each row: a column for each of `levels`."""
        family, phi, wanted = self._numeric("quantiles()"), self._fit.phi, np.ravel(levels)
        if wanted.dtype.kind != "f" or not len(wanted) or not ((wanted > 0) & (wanted < 1)).all():
            raise PressError(f"levels must be numbers between 0 and 1, not {levels!r}.")

        def each(block: Block) -> Array:
            weights = self._weights(block)
            return np.array([family.quantile(phi, weights, level) for level in wanted])

        values, index = self._by_row(data, each, len(wanted))
        return pd.DataFrame(values.T, index, wanted)

    def log_density(self, data: object, y: ArrayLike) -> pd.Series[float]:
        """log P(y | x) of a numeric response, for each row of `data` and its value in `y`."""
        family, table = self._numeric("log_density()"), Table(data)
        weights, index = self._by_row(table.frame, self._weights, self.J)
        values = clean(aligned("y", y, table), "y")
        if not isinstance(values, np.ndarray):
            raise PressError("y must hold numbers, or name a column that does.")
        if self.family == "poisson":
            check_counts(values[~np.isnan(values)], "y")
        logs = family.log_density(self._fit.phi[None], values)[0]
        return pd.Series(logsumexp(logs, axis=0, b=weights), index, name="log_density")

    def _numeric(self, what: str) -> Numeric:
        if not isinstance(family := self._fit.mixture.family, Numeric):
            raise PressError(f"{what} is for a numeric response. For classes, use predict().")
        return family

    @property
    def fittedvalues(self) -> Any:
        """`predict()` for the rows that were fitted."""
        return self.predict()

    @property
    def resid_response(self) -> Any:
        """The observed share less the fitted probability, shaped like `fittedvalues`."""
        observed, fitted, _, index = self._observed()
        return self._labelled((observed - fitted)[self._outputs], index)

    @property
    def resid_pearson(self) -> Any:
        """Response residuals over their standard deviation under the model."""
        observed, fitted, trials, index = self._observed()
        variance = fitted * (1 - fitted)
        if isinstance(family := self._fit.mixture.family, Numeric):
            variance = family.moments(self._fit.phi, self._by_row(None, self._weights, self.J)[0])[
                1
            ]
        with np.errstate(invalid="ignore"):
            pearson = (observed - fitted) * np.sqrt(trials / variance)
        return self._labelled(pearson[self._outputs], index)

    @property
    def resid_deviance(self) -> pd.Series[float]:
        """The root of each row's deviance, with the response residual's sign for two classes."""
        self._need_classes("resid_deviance", "Use resid_pearson.")
        observed, fitted, trials, index = self._observed()
        deviance = 2 * trials * (xlogy(observed, observed) - xlogy(observed, fitted)).sum(axis=0)
        event = self._spec.response.event
        sign = 1.0 if event is None else np.sign(observed - fitted)[event]
        return pd.Series(sign * np.sqrt(np.maximum(deviance, 0)), index)

    resid_dev = resid_deviance

    @property
    def _cells_per_output(self) -> int:
        """What the error of one prediction takes: here, its gradient."""
        return self._fit.mixture.n_params

    def _labelled(self, values: Array, index: pd.Index[Any]) -> Any:
        if len(values) == 1:
            return pd.Series(values[0], index, copy=False)
        return pd.DataFrame(values.T, index, self.classes, copy=False)

    def _observed(self) -> tuple[Array, Array, Array, pd.Index[Any]]:
        """For the fitted rows: observed and fitted class shares (K, n), trials (n,) and index."""
        sample, (fitted, index) = self._sample, self._by_row(None, self._mean, self._width)
        if self.family is not None:
            return sample.y[None], fitted, sample.weight, index
        counts = np.zeros_like(fitted)
        counts[sample.y, sample.row_numbers] = sample.weight
        trials = counts.sum(axis=0)
        return counts / trials, fitted, trials, index

    def augment(self, data: object = None) -> pd.DataFrame:
        """The rows with `.fitted`, `.class`, `.entropy` and `.state1`, ...; fitted ones
        get `.resid`.
        """
        if data is None:
            frame = self._sample.table.frame.iloc[np.unique(self._sample.source)]
        else:
            frame = Table(data).frame
        parts = {"fitted": self.predict(data)}
        parts |= {} if self.family else {"class": self.predict(data, "class")}
        parts |= {"resid": self.resid_response} if data is None else {}
        parts |= {"entropy": self.predict(data, "entropy"), **self.predict(data, "states")}
        added: dict[str, Any] = {}
        for name, part in parts.items():
            by_class = part.items() if isinstance(part, pd.DataFrame) else [(None, part)]
            added |= {f".{name}" + f"_{k}" * (k is not None): v.array for k, v in by_class}
        return frame.assign(**added)
