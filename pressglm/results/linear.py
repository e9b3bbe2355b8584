"""Results whose states are linear in the design, and so have coefficients."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.inference import quantities
from pressglm.inference.uncertainty import Estimates, Quantity
from pressglm.results.base import Results


class LinearResults(Results):
    """Coefficient tables are design columns by states, in the user's units."""

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients of state membership. Each row sums to zero."""
        return self._by_state((self._spec.design.to_user @ self._fit.coef.T).T)

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors; NaN where there is no valid one."""
        return self._by_state(self._coefficient_estimates(0.05).se)

    @property
    def prior_scale(self) -> float | None:
        """The common prior sd of a scaled coefficient; None under another penalty."""
        return self._fit.scale

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals in the columns 0 (lower) and 1 (upper), in rows such as "state3:smoking"."""
        estimates = self._coefficient_estimates(alpha)
        return pd.DataFrame({0: estimates.low, 1: estimates.high}, self._labels)

    @cached_property
    def _coefficients(self) -> Quantity:
        return quantities.coefficients(self._fit.mixture, self._spec.design.to_user)

    def _coefficient_estimates(self, alpha: float) -> Estimates:
        return self._uncertainty.estimates(self._coefficients, alpha)

    @property
    def _labels(self) -> list[str]:
        names = self._spec.design.column_names
        return [f"{state}:{name}" for state in self._states for name in names]

    def _by_state(self, values: Array) -> pd.DataFrame:
        names = list(self._spec.design.column_names)
        return pd.DataFrame(np.reshape(values, (self.J, -1)).T, names, self._states)
