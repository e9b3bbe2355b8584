"""Results whose states are linear in the design, and so have coefficients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from pressglm.arrays import Array
from pressglm.errors import PressError, suggest
from pressglm.fitting.options import check_whole
from pressglm.inference import quantities
from pressglm.inference.uncertainty import Estimates, Quantity
from pressglm.report import sections
from pressglm.report.document import Table
from pressglm.report.plots import states as state_plots
from pressglm.report.plots import terms as term_plots
from pressglm.results.effects import as_names
from pressglm.results.refitting import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COEFFICIENTS, _TOP_TERMS = 400, 20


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

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each state and design column, as in broom."""
        found, names = (
            self._quick_uncertainty.estimates(self._coefficients, alpha),
            self._spec.design.column_names,
        )
        return pd.DataFrame(
            {
                "state": np.repeat(self._states, len(names)),
                "term": list(names) * self.J,
                "estimate": found.value,
                "std_error": found.se,
                "statistic": np.where(np.isnan(found.pvalue), np.nan, found.value / found.se),
                "pvalue": found.pvalue,
                "conf_low": found.low,
                "conf_high": found.high,
            }
        )

    def plot_coefficients(
        self, top: int = 20, scaled: bool = True, alpha: float = 0.05, ax: Axes | None = None
    ) -> Axes:
        """The `top` columns' coefficients and intervals, sorted by importance (figure 2).

        If `scaled`, a numeric variable's are per standard deviation, so that all share one axis.
        """
        check_whole("top", top, 1)
        self._check_terms()
        design = self._spec.design
        shown = np.concatenate([design.user_columns[term] for term in self._ranked_terms[:top]])[
            :top
        ]
        found = self._quick_uncertainty.estimates(
            self._some_coefficients(design.to_user[shown]), alpha
        )
        names, unit = (
            [design.column_names[k] for k in shown],
            design.sd_units[shown] if scaled else 1.0,
        )
        tables = (
            pd.DataFrame((v.reshape(self.J, -1) * unit).T, names, self._states)
            for v in (found.value, found.low, found.high)
        )
        title = "coefficient of state membership" + " (numeric terms per sd)" * scaled
        value, low, high = tables
        return term_plots.coefficients(ax, value, low, high, title)

    def plot_images(self, shape: Sequence[int], ax: Axes | None = None) -> Axes:
        """Each state's coefficients as a picture, when the columns are pixels (figure 7a)."""
        slopes = self.params.drop(index="Intercept", errors="ignore")
        return state_plots.images(ax, slopes, shape, "coefficient", signed=True)

    @cached_property
    def _coefficients(self) -> Quantity:
        return self._some_coefficients(self._spec.design.to_user)

    def _some_coefficients(self, to_user: sparse.csr_array) -> Quantity:
        zeros = self._fit.elastic.zeros if self._fit.elastic else None
        return quantities.coefficients(self._fit.mixture, to_user, zeros)

    def _layout(self, terms: str | Sequence[str] | None) -> tuple[list[str], list[str] | None]:
        """For a summary: the terms to list, and those whose coefficients to print (None: all)."""
        design, ranked = self._spec.design, self._ranked_terms
        if terms is not None:
            for name in (named := as_names(terms)):
                if name not in design.terms:
                    raise PressError(f"{name!r} is not a term. {suggest(name, design.terms)}")
            return [term for term in ranked if term in named], named
        if len(design.column_names) * self.J <= _MOST_COEFFICIENTS:
            return ranked, None
        top = ranked[:_TOP_TERMS]
        widths = np.cumsum([len(design.user_columns[term]) for term in top])
        return top, top[: np.searchsorted(widths * self.J, _MOST_COEFFICIENTS // 3, "right")]

    def _coefficient_tables(
        self,
        terms: list[str] | None,
        cells: Callable[[Quantity, Array], dict[str, list[str]]],
    ) -> list[Table]:
        """`cells` gets some coefficients, and their places among all."""
        design = self._spec.design
        places = np.arange(self.J * len(design.column_names)).reshape(self.J, -1)
        if terms is None:
            return [
                sections.coefficient_table(
                    design.column_names, cells(self._coefficients, places.ravel())
                )
            ]
        if not terms:
            return []
        shown = np.concatenate([design.user_columns[term] for term in terms])
        names = [design.column_names[k] for k in shown]
        note = f"These are {len(names):,} of the {len(design.column_names):,} columns in params."
        return [
            sections.coefficient_table(
                names,
                cells(self._some_coefficients(design.to_user[shown]), places[:, shown].ravel()),
                note,
            )
        ]

    def _coefficient_estimates(self, alpha: float) -> Estimates:
        return self._uncertainty.estimates(self._coefficients, alpha)

    @property
    def _labels(self) -> list[str]:
        names = self._spec.design.column_names
        return [f"{state}:{name}" for state in self._states for name in names]

    def _by_state(self, values: Array) -> pd.DataFrame:
        names = list(self._spec.design.column_names)
        return pd.DataFrame(np.reshape(values, (self.J, -1)).T, names, self._states)
