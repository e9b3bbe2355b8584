"""What `pool` returns: the results of fits to several imputations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pressglm.docstrings import documented
from pressglm.errors import PressError
from pressglm.inference.effects import LINK_KINDS
from pressglm.inference.optimum import Optimum
from pressglm.inference.pooling import pooled_tests
from pressglm.inference.uncertainty import critical
from pressglm.report import pooled as report
from pressglm.report.summary import Summary
from pressglm.results import effects, likelihood, predicting, states, testing
from pressglm.results.fitted import Fitted

Fits = Sequence[Fitted[Optimum]]


def check_alike(models: Fits) -> None:
    """Refuse fits that are not one analysis of one data set."""
    if len(models) < 2:
        raise PressError("pool() needs fits to at least two imputations. Twenty is usual.")
    traits: dict[str, Callable[[Fitted[Optimum]], object]] = {
        "formulas": lambda m: "".join(m.spec.formula.split()),
        "responses": lambda m: (m.spec.response.family, m.family.classes, m.family.event),
        "numbers of rows": lambda m: m.spec.census.n_used,
        "weights or clusters": lambda m: (
            m.spec.weights,
            m.spec.census.strata,
            m.spec.census.n_clusters,
        ),
        "kinds of error": lambda m: m.spec.options.cov_type,
        "columns": lambda m: m.spec.design.column_names,
    }
    for name, trait in traits.items():
        for i, model in enumerate(models):
            if (own := trait(model)) != (first := trait(models[0])):
                raise PressError(
                    f"Fits 1 and {i + 1} have different {name}: {first} and {own}. Fit one model "
                    "to each imputation of one data set."
                )


@dataclass(frozen=True, eq=False, repr=False)
class PooledResults:
    """Effects, tests and predictions over several imputations. The states are not pooled."""

    _models: Fits

    def __repr__(self) -> str:
        return f"<PooledResults: {self.formula[:60]!r}, {len(self._models)} fits; see .summary()>"

    @property
    def formula(self) -> str:
        """The formula, as you wrote it."""
        return self._models[0].spec.formula

    @property
    def nobs(self) -> float:
        """That of each fit."""
        return likelihood.nobs(self._models[0])

    @documented
    def effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        kind: str = "difference",
        step: effects.Step = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        data: object = None,
    ) -> pd.DataFrame:
        """Each fit's effects by Rubin's rules, with their `df` and `fmi`.

        `fmi` is the fraction of the information about an effect that is missing.

        Parameters
        ----------
        variables, kind, step, at, by
            As in the `effects` of one fit.
        """
        return effects.pooled_effects(self._models, variables, kind, step, at, by, alpha, data)

    def drop1(self, terms: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The test of each term, combined over the fits.

        Parameters
        ----------
        terms
            The terms to test. By default, all.
        """
        each = [testing.drop1(model, terms) for model in self._models]
        tests = np.array([table.reindex(each[0].index) for table in each])
        return pd.DataFrame(pooled_tests(tests), each[0].index, each[0].columns)

    def wald_test_terms(self) -> pd.DataFrame:
        """The same as `drop1()`."""
        return self.drop1()

    def importance(self) -> pd.DataFrame:
        """The mean of the fits' importances."""
        mean = _mean([states.importance(model) for model in self._models])
        ranked: pd.DataFrame = mean.sort_values("importance", ascending=False, kind="stable")
        return ranked

    @documented
    def predict(self, data: object = None) -> Any:
        """The mean of the fits' predictions."""
        return _mean([predicting.predict(model, data) for model in self._models])

    @documented
    def get_prediction(self, data: object = None) -> PooledPrediction:
        """Predictions with errors and intervals. Call `summary_frame()` on the result."""
        return PooledPrediction([predicting.get_prediction(model, data) for model in self._models])

    @documented
    def summary(self, alpha: float = 0.05) -> Summary:
        """The pooled effects and tests of terms."""
        first, ranked = self._models[0], self.importance()
        quick = all(model.inference.findings.plan.quick for model in self._models)
        names = first.spec.design.variables_in(ranked.index[: report.MOST_TERMS])
        kind = LINK_KINDS[first.family.link]
        table = self.effects(names, kind=kind, alpha=alpha) if names else None
        terms = ranked.join(self.drop1()) if quick else ranked
        failures = [model.inference.findings.covariance.failure for model in self._models]
        fits = [model.fit for model in self._models]
        return report.summary(first.spec, fits, table, terms, failures, alpha)


@dataclass(frozen=True, eq=False, repr=False)
class PooledPrediction:
    """What `get_prediction` returns for pooled fits."""

    _each: Sequence[predicting.Prediction]

    @documented
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """As for one fit. Errors and intervals are widened by how the fits' predictions differ."""
        tables = [each.summary_frame(alpha) for each in self._each]
        table, m = _mean(tables), len(tables)
        mean, within = table["mean"], _mean([each["mean_se"] ** 2 for each in tables])
        between = _mean([(each["mean"] - mean) ** 2 for each in tables]) * (m + 1) / (m - 1)
        total = within + between
        df = (m - 1) / ((between / total).to_numpy() ** 2 + 1e-9)
        extra = critical(alpha, df) ** 2 * total - critical(alpha, np.inf) ** 2 * within
        family = self._each[0]._model.family
        limits = {"identity": (None, None), "log": (0, None), "logit": (0, 1)}[family.link]
        table["mean_se"] = np.sqrt(total)
        for name in table.columns.unique(0)[2:]:
            reach = np.sqrt((table[name] - mean) ** 2 + extra)
            table[name] = (mean + (reach if "upper" in name else -reach)).clip(*limits)
        pooled: pd.DataFrame = table
        return pooled

    @documented
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The interval of each row's mean."""
        return self.summary_frame(alpha)[["mean_ci_lower", "mean_ci_upper"]]


def _mean(tables: Sequence[Any]) -> Any:
    return sum(tables[1:], tables[0]) / len(tables)
