"""What the linear and the neural results of `press` share: a likelihood, a path, and `update`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from pressglm.errors import PressError
from pressglm.report.plots import performance
from pressglm.results.refitting import Results
from pressglm.specification import fit_formula

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TunedResults(Results):
    @property
    def llf(self) -> float:
        """The log-likelihood at the fit, without the penalty."""
        return -self._fit.loss

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with one state."""
        return self._spec.census.llnull

    @property
    def path(self) -> pd.DataFrame | None:
        """The tuning or training curve, or None if there is none."""
        return pd.DataFrame(self._fit.search.path) if self._fit.search.path else None

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """`path`, with the choice that was made."""
        if (path := self.path) is None:
            raise PressError("There is no path: nothing was tuned along one in this fit.")
        return (performance.training if "step" in path else performance.tuning)(ax, path)

    def update(self, formula: str | None = None, data: object = None, **changes: Any) -> Any:
        """Fit again with changes, as in `update(". ~ . + age", J=4)`."""
        from pressglm.results.kinds import results_of

        return results_of(*fit_formula(*self._updated(formula, data, changes)))
