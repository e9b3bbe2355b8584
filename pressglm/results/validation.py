"""What `validate()` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pressglm.docstrings import documented
from pressglm.errors import PressError
from pressglm.formula.response import Response
from pressglm.inference import metrics
from pressglm.inference.validation import Outcome
from pressglm.model.rows import Rows
from pressglm.report import numbers
from pressglm.report.frames import frame_table
from pressglm.report.plots import performance
from pressglm.report.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PEERS = {
    "gaussian": "least squares",
    "poisson": "the Poisson GLM",
    "negbin": "the negative binomial GLM",
}
_NEGLIGIBLE = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Out-of-sample performance of a model and of the GLM, on the same resamples."""

    method: str
    _outcome: Outcome
    _rows: Rows
    _response: Response
    _law: str

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model: `log_loss`, `brier`, `auc` and `calibration_slope`.

        A numeric response has `rmse` and `mae` in place of `brier` and `auc`.
        """
        names = metrics.NAMES if self._response.classes else metrics.NUMERIC_NAMES
        return pd.DataFrame(self._outcome.measures.copy(), self._models, list(names))

    @property
    def _models(self) -> list[str]:
        return ["PRESS", "logistic" if self._response.classes else "glm"]

    @property
    def _peer(self) -> str:
        return "logistic regression" if self._response.classes else _PEERS.get(self._law, "the GLM")

    @property
    def verdict(self) -> str:
        """Whether PRESS predicts better, by over two standard errors and half a percent."""
        gain, se = self._outcome.gain, self._outcome.gain_se
        finding = f"PRESS adds nothing to {self._peer} that these data can show"
        # Two all but equal models differ by a tiny amount with a tinier error, which means nothing.
        size = self._outcome.measures[1, 0] if self._response.classes else 1.0
        if abs(gain) > max(2 * se, _NEGLIGIBLE * size):
            finding = f"PRESS predicts {'better' if gain > 0 else 'worse'} than {self._peer}"
        change = f"{numbers.number(abs(gain))} {'lower' if gain > 0 else 'higher'}"
        return (
            f"{finding}: its held-out log-loss is {change} (standard error {numbers.number(se)})."
        )

    def summary(self) -> Summary:
        """The table and the verdict, as a report."""
        note = "Logistic regression has the same terms, and a ridge penalty tuned in the same way."
        if not self._response.classes:
            note = f"The second row is {self._peer}. Log-loss is minus the mean log density."
        title = f"{self.method}, with all tuning repeated in each"
        return Summary("Validation", (frame_table(self.table, title, note),), (self.verdict,))

    @documented
    def plot_roc(self, ax: Axes | None = None) -> Axes:
        """ROC curves of the held-out predictions."""
        return performance.roc(ax, self._curves(), "held out")

    @documented
    def plot_calibration(self, bins: int = 10, ax: Axes | None = None) -> Axes:
        """Observed shares against the held-out predictions."""
        return performance.calibration(ax, self._curves(), "held out", bins)

    def _curves(self) -> performance.Curves:
        probs, rows, response = self._outcome.held_out, self._rows, self._response
        if not response.classes:
            raise PressError("This plot is for classes, and the response is numeric. See table.")
        seen = ~np.isnan(probs[0, 0])
        which = {name: (m, response.event) for m, name in enumerate(self._models)}
        if response.event is None:
            which = {str(label): (0, k) for k, label in enumerate(response.classes)}
        return {
            n: (probs[m, k][seen], rows.y[seen] == k, rows.weight[seen])
            for n, (m, k) in which.items()
        }

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()
