"""Predictions with their standard errors and intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Prediction:
    """What `get_prediction` returns, as in statsmodels."""

    _frame: Callable[[float], pd.DataFrame]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """`mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`, a row for each row.

        With three or more classes, each of those holds a column for every class.
        """
        return self._frame(alpha)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        return self._frame(alpha)[["mean_ci_lower", "mean_ci_upper"]]
