"""What a fit says about its states and variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pressglm.arrays import CHUNK_CELLS
from pressglm.errors import PressError, check_choice
from pressglm.formula.columns import Column, Table, take
from pressglm.formula.design import build
from pressglm.inference import diagnostics, quantities
from pressglm.inference.effects import Population, mean_prediction
from pressglm.inference.uncertainty import Estimates, Quantity
from pressglm.model.rows import Block
from pressglm.report import document, sections
from pressglm.results.core import cuts
from pressglm.results.effects import as_names, effects_table, scenarios
from pressglm.results.predicting import Predicting

if TYPE_CHECKING:
    from pressglm.inference.smoother import Smoother


ESTIMATE_COLUMNS = {"estimate": "value", "std_error": "se", "conf_low": "low", "conf_high": "high"}


class Explaining(Predicting):
    def state_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each state's size and class probabilities, with standard errors and intervals."""
        both = self._state_estimates(alpha)
        labels = ["size", *sections.state_quantities(self._spec.response)]
        columns = {
            name: np.column_stack([getattr(e, field).reshape(self.J, -1) for e in both]).ravel()
            for name, field in ESTIMATE_COLUMNS.items()
        }
        index = pd.MultiIndex.from_product([self._states, labels], names=["state", "quantity"])
        return pd.DataFrame(columns, index)

    def effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        kind: str = "difference",
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        data: object = None,
    ) -> pd.DataFrame:
        """The average effect of each original variable on the predicted probability.

        A numeric variable gets its mean slope. A factor or 0/1 variable gets each level against the
        first, as a risk difference or, with `kind="ratio"`, a risk ratio. `at={"age": [50, 70]}`
        first sets variables for all rows, and `by="sex"` averages within groups. The rows are those
        of the fit, or the complete ones of `data`.
        """
        check_choice("kind", kind, ("difference", "ratio"))
        if kind == "ratio" and self._means.min() <= 0 and self.family == "gaussian":
            raise PressError(
                "A ratio needs means above 0, and some state's is not. Use differences."
            )
        rows, groups = self._population(data, as_names(by))
        return effects_table(
            rows,
            as_names(variables) or list(rows.data),
            scenarios(rows, at, groups),
            kind == "ratio",
            self.classes if len(self._outputs) > 1 else (),
            self._mean_prediction,
            lambda quantity: self._uncertainty.estimates(quantity, alpha),
        )

    def importance(self) -> pd.DataFrame:
        """The terms, ranked by eq. 24 on standardized columns.

        Eq. 24 also rewards telling apart two states of equal risk. `risk_importance` does not: it
        is the mean absolute change in the predicted risk when the term is held at its mean.
        """
        states, risk = self._importances
        index = pd.Index(list(self._spec.design.tested_terms), name="term")
        table = pd.DataFrame({"importance": states, "risk_importance": risk}, index)
        return table.sort_values("importance", ascending=False, kind="stable")

    def smoother(self) -> Smoother:
        """Eq. 18 for the rows of the fit, as a SciPy `LinearOperator`.

        With `state_probs="kernel"`, `smoother() @ y` gives the fitted values.
        """
        from pressglm.inference.smoother import Smoother

        weights, index = self._by_row(None, self._weights, self.J)
        frequency = np.bincount(self._sample.source, self._sample.weight)
        return Smoother(weights.T, frequency[frequency > 0], index)

    def state_profiles(self) -> pd.DataFrame:
        """E(X | state): each design column's mean over the rows, weighted by their
        state weights.
        """
        sample, design = self._sample, self._spec.design
        values = design.values({name: sample.column(name) for name in design.variables})
        step = max(1, CHUNK_CELLS // len(design.column_names))
        totals, sizes = np.zeros((self.J, len(design.column_names))), np.zeros((self.J, 1))
        for cut in cuts(len(sample.y), step):
            mass = self._weights(Block.of(sample.x.rows(cut))) * sample.weight[cut]
            totals += mass @ build(sample.user.products, [v[cut] for v in values], mass.shape[1])
            sizes += mass.sum(axis=1, keepdims=True)
        return pd.DataFrame((totals / sizes).T, list(design.column_names), self._states)

    @property
    def _ranked_terms(self) -> list[str]:
        names = list(self._spec.design.tested_terms)
        return [names[i] for i in np.argsort(-self._importances[0], kind="stable")]

    def _population(
        self, data: object, also: Sequence[str] = (), most: int | None = None
    ) -> tuple[Population, dict[str, Column]]:
        """The rows to average over, or a random `most` of them, and more of their columns."""
        design = self._spec.design
        if data is None:
            sample = self._sample
            columns = {name: sample.column(name) for name in design.variables}
            rows, more = (
                Population(design, columns, sample.weight),
                {n: sample.column(n) for n in also},
            )
        else:
            table = Table(data)
            columns, complete = design.complete_rows(table)
            if not complete.any():
                raise PressError("data has no complete row to average over.")
            rows = Population(design, columns, np.ones(complete.sum()))
            more = {name: take(table.column(name), complete) for name in also}
        if most is None or len(rows.weight) <= most:
            return rows, more
        some = np.random.default_rng(0).choice(len(rows.weight), most, replace=False)
        return rows.where(some), {name: take(column, some) for name, column in more.items()}

    def _mean_prediction(self, rows: Population) -> Quantity:
        return mean_prediction(self._fit.mixture, rows, self._outputs, self._scale)

    def _state_estimates(self, alpha: float) -> tuple[Estimates, Estimates]:
        means = quantities.state_outcomes(self._fit.mixture)
        estimates = self._quick_uncertainty.estimates
        return estimates(self._sizes, alpha), estimates(means, alpha)

    def _overview(
        self, facts: sections.Facts, alpha: float
    ) -> tuple[list[document.Table], list[str]]:
        """The tables that open every summary, and the notes on its data and states."""
        spec, (sizes, means) = self._spec, self._state_estimates(alpha)
        head = document.Table("", (), (*sections.sample_facts(spec), *facts), 2)
        notes = diagnostics.about_design(spec) + diagnostics.about_states(
            self._fit, sizes.value, self.nobs
        )
        return [head, sections.states_table(spec, sizes, means, alpha)], notes
