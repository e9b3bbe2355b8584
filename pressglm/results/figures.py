"""The plot methods of every kind of result. Each takes `ax=` and returns the Axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pressglm.arrays import Array
from pressglm.errors import PressError, check_choice
from pressglm.fitting.options import check_whole
from pressglm.formula.columns import Coded, Table, as_levels, clean
from pressglm.formula.selection import aligned
from pressglm.inference.effects import grid, mean_prediction
from pressglm.report import numbers
from pressglm.report.plots import performance, states, terms
from pressglm.report.plots.canvas import label, spaced
from pressglm.results.effects import check_variables, scenarios
from pressglm.results.explaining import Explaining

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 600
_MOST_AVERAGED = 5000


class Figures(Explaining):
    def plot_simplex(self, data: object = None, ax: Axes | None = None) -> Axes:
        """The rows in the space of state weights (figure 1a).

        Three states make a triangle and more a polygon; two give a histogram.
        """
        weights = self._complete_weights(data)
        predicted = weights.to_numpy() @ self._means[:, self._outputs]
        outcome = self._outcome_names
        if len(outcome) == 1:
            shade = pd.Series(predicted[:, 0], name=outcome[0])
            about = [numbers.number(v) for v in self._means[:, self._outputs[0]]]
        else:
            likeliest = pd.Categorical.from_codes(
                predicted.argmax(axis=1), pd.Index(list(map(str, self.classes)))
            )
            shade = pd.Series(likeliest, name="likeliest class")
            about = [label(self.classes[k], 14, 1) for k in self._means.argmax(axis=1)]
        return states.simplex(
            ax, weights, shade, [f"{s}\n({a})" for s, a in zip(self._states, about, strict=True)]
        )

    def plot_states(self, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """Each state's size and outcome, with intervals (figure 1b)."""
        table, counts = self.state_table(alpha), np.array(self._spec.census.class_counts)
        kept = table.index.unique("quantity")[[0, *(self._outputs + 1)]]
        table = table[table.index.isin(kept, level="quantity")]
        if len(self._outputs) == 1:
            table = table.rename(index={kept[1]: self._outcome_names[0]})
        overall = (
            (counts / counts.sum())[self._outputs] if len(counts) else [self._spec.census.mean]
        )
        return states.outcomes(ax, table, np.array(overall), "probability")

    def plot_weights(self, data: object = None, ax: Axes | None = None) -> Axes:
        """The matrix W of state weights (figures 4a and 8c)."""
        weights = self._complete_weights(data)
        return states.weight_matrix(
            ax, weights.iloc[_by_state(weights.to_numpy())] if len(weights) > 20 else weights
        )

    def plot_smoother(self, ax: Axes | None = None) -> Axes:
        """The kernel matrix S, for up to 600 rows (figure 4b)."""
        smoother = self.smoother()
        return states.smoother_matrix(ax, smoother.toarray(_by_state(smoother.weights)))

    def plot_profiles(self, shape: Sequence[int], ax: Axes | None = None) -> Axes:
        """`state_profiles()` as pictures, when the columns are pixels (figure 7b)."""
        profiles = self.state_profiles().drop(index="Intercept", errors="ignore")
        return states.images(ax, profiles, shape, "mean of the column", signed=False)

    def plot_importance(
        self, kind: str = "importance", top: int = 20, ax: Axes | None = None
    ) -> Axes:
        """The `top` terms by "importance" or by "risk_importance"."""
        titles = {
            "importance": "importance to the states",
            "risk_importance": "mean change in the prediction",
        }
        check_choice("kind", kind, titles)
        check_whole("top", top, 1)
        self._check_terms()
        return terms.importance(ax, self.importance()[kind].nlargest(top), titles[kind])

    def plot_effects(
        self,
        variable: str,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        data: object = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The mean prediction when all rows get each value of `variable`, with a band.

        `by`, `at` and `data` are as in `effects()`.
        """
        rows, groups = self._population(data, [] if by is None else [by], _MOST_AVERAGED)
        check_variables([variable], rows)
        values, joined = grid(rows, variable)
        records = []
        for labels, population in scenarios(rows, at, groups):
            setting = [f"{name} = {value}" for name, value in labels.items()]
            for value in values:
                fixed = population.setting(variable, population.constant(variable, value))
                found = self._risk_estimates(
                    partial(mean_prediction, rows=fixed, outputs=self._outputs, scale=self._scale),
                    alpha,
                )
                for k, name in enumerate(self._outcome_names):
                    curve = ", ".join([name] * (len(self._outputs) > 1) + setting)
                    records.append((value, curve, found.value[k], found.low[k], found.high[k]))
        table = pd.DataFrame(records, columns=["x", "curve", "estimate", "low", "high"])
        outcome = self._outcome_names[0] if len(self._outputs) == 1 else "probability"
        return terms.curves(ax, table, variable, outcome, joined)

    def plot_roc(
        self,
        data: object = None,
        y: ArrayLike | None = None,
        others: Mapping[str, ArrayLike] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """ROC curves on the fitted rows or on `data` (figure 6); one for each of several classes.

        `y` defaults to the response's column. `others` names more models' event probabilities.
        """
        return performance.roc(
            ax, self._curves(data, y, {} if others is None else others), _which_rows(data)
        )

    def plot_calibration(
        self,
        data: object = None,
        y: ArrayLike | None = None,
        bins: int = 10,
        ax: Axes | None = None,
    ) -> Axes:
        """Observed shares against predicted probabilities, in groups of equal size."""
        check_whole("bins", bins, 1)
        return performance.calibration(ax, self._curves(data, y, {}), _which_rows(data), bins)

    def _curves(self, data: object, y: Any, others: Mapping[str, Any]) -> performance.Curves:
        self._need_classes("This plot", "See plot_effects().")
        if not isinstance(others, Mapping):
            raise PressError("others must name its models, as in others={'GLM': probabilities}.")
        if others and (data is None or len(self._outputs) > 1):
            raise PressError("others= needs two classes, and the data that they predict.")
        if data is None:
            sample = self._sample
            probs = self._by_row(None, self._mean, len(self.classes))[0][:, sample.row_numbers]
            codes, weight, more = sample.y, sample.weight, {}
        else:
            table, probs = Table(data), self._by_row(data, self._mean, len(self.classes))[0]
            codes, weight = self._observed_classes(table, y), np.ones(len(table))
            more = {
                name: aligned(name, given, table).to_numpy(float) for name, given in others.items()
            }
        seen = (codes >= 0) & ~np.isnan([probs[0], *more.values()]).any(axis=0)
        names = ["PRESS"] if len(self._outputs) == 1 else [str(name) for name in self.classes]
        curves = {name: (probs[k], k) for name, k in zip(names, self._outputs, strict=True)}
        curves |= {name: (risk, self._outputs[0]) for name, risk in more.items()}
        return {n: (risk[seen], codes[seen] == k, weight[seen]) for n, (risk, k) in curves.items()}

    def _observed_classes(self, table: Table, y: Any) -> Array:
        name = self._spec.response.name
        if y is None and name not in table:
            raise PressError(f"Pass the observed classes as y=, since no column is named {name!r}.")
        given: Coded = as_levels(clean(aligned("y", name if y is None else y, table), name))
        codes = given.recoded(self._spec.response.classes).codes
        if (unknown := (codes < 0) & (given.codes >= 0)).any():
            raise PressError(f"{given.levels[given.codes[unknown][0]]!r} is not a class of {name}.")
        return codes

    def _complete_weights(self, data: object) -> pd.DataFrame:
        weights = self.predict(None if data is None else Table(data).frame, "states").dropna()
        if weights.empty:
            raise PressError("data has no complete row to draw.")
        return weights

    def _check_terms(self) -> None:
        if not self._spec.design.tested_terms or self.J == 1:
            raise PressError("There is nothing to draw: the model has no term, or just one state.")


def _by_state(weights: Array) -> Array:
    """Up to 600 rows, in the order of their mean state."""
    order = np.argsort(weights @ np.arange(weights.shape[1]), kind="stable")
    return order[spaced(len(order), _MOST_ROWS)]


def _which_rows(data: object) -> str:
    return "fitted rows" if data is None else "given rows"
