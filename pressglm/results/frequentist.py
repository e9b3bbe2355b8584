"""The results of `press`: a penalized optimum, with tests and intervals from its Hessian."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.errors import PressError
from pressglm.inference import diagnostics, wald
from pressglm.inference.covariance import Covariance, Sandwich, covariance
from pressglm.inference.uncertainty import Delta
from pressglm.model.objective import Objective
from pressglm.report import numbers, sections
from pressglm.report.document import Table
from pressglm.report.summary import Summary
from pressglm.results.linear import LinearResults


class PressResults(LinearResults):
    """A PRESS model fitted by penalized maximum likelihood."""

    @property
    def tvalues(self) -> pd.DataFrame:
        """z: `params / bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values of `tvalues`."""
        return self._by_state(self._coefficient_estimates(0.05).pvalue)

    @property
    def llf(self) -> float:
        """The log-likelihood at the fit, without the penalty."""
        return -self._fit.loss

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with one state."""
        counts = np.array(self._spec.census.class_counts)
        return float(counts @ np.log(counts / counts.sum()))

    @property
    def edf(self) -> float:
        """Effective degrees of freedom: how many parameters the data, not the prior, determine."""
        return self._covariance.edf

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.edf

    @property
    def bic(self) -> float:
        return -2 * self.llf + float(np.log(self.nobs)) * self.edf

    @property
    def path(self) -> pd.DataFrame | None:
        """The tuning curve, or None if nothing was tuned."""
        return pd.DataFrame(self._fit.search.path) if self._fit.search.path else None

    def cov_params(self) -> pd.DataFrame:
        """The coefficients' covariance. It is singular, because they sum to zero over states."""
        labels, jacobian = self._labels, self._coefficients.jacobian(self._fit.theta)
        limits.check(len(labels), 2 * limits.HESSIAN_PARAMETERS, "The number of coefficients", "Use bse.")
        return pd.DataFrame(jacobian @ (jacobian @ self._covariance.matrix).T, labels, labels)

    def t_test(self, hypothesis: Any) -> Any:
        """Test each row of a hypothesis such as "state3:smoking = state1:smoking".

        A matrix R or a pair (R, q) has the columns of `cov_params()`. Returns statsmodels'
        `ContrastResults`.
        """
        return wald.t_test(self._testable(), hypothesis)

    def wald_test(self, hypothesis: Any) -> Any:
        """Test the rows of a hypothesis jointly; see `t_test`."""
        return wald.wald_test(self._testable(), hypothesis)

    def wald_test_terms(self) -> pd.DataFrame:
        """For each term, the Wald test that all its coefficients are zero in all states."""
        design = self._spec.design
        position = {name: i for i, name in enumerate(design.terms)}
        terms = {t: np.flatnonzero(design.user_term == position[t]) for t in design.tested_terms}
        return wald.term_tests(self._wald, terms)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit, its states, coefficients and terms, and whatever is wrong with it."""
        spec, fit, failure = self._spec, self._fit, self._covariance.failure
        sizes, means = self._state_estimates(alpha)
        facts = [*sections.sample_facts(spec), *sections.fit_facts(spec, fit), *self._facts()]
        tables = [Table("", (), tuple(facts), 2), sections.states_table(spec, sizes, means, alpha)]
        notes = [*diagnostics.about_design(spec), *diagnostics.about_search(fit)]
        notes += diagnostics.about_states(fit, sizes.value, self.nobs)
        if self.J > 1:
            estimates, names = self._coefficient_estimates(alpha), spec.design.column_names
            cells = sections.estimate_cells(estimates, np.arange(len(estimates.value)), alpha)
            tables.append(sections.coefficient_table(names, cells, np.arange(len(names))))
            tables += [self._terms_table()] if spec.design.tested_terms else []
            notes.insert(0, sections.reading_note(spec))
            notes += diagnostics.about_prior(spec, fit, self._covariance.matrix)
        alerts = (f"No standard errors or tests: {failure}",) if failure else ()
        title = f"Predictive state smoothing (PRESS) with {self.J} state{'s' * (self.J > 1)}"
        return Summary(title, tuple(tables), tuple(notes), alerts)

    def _facts(self) -> sections.Facts:
        fit = (
            f"log-likelihood {self.llf:,.2f} (null {self.llnull:,.2f}); effective df "
            f"{self.edf:.2f}; AIC {self.aic:,.1f}; BIC {self.bic:,.1f}"
        )
        return [("Fit", fit)]

    def _terms_table(self) -> Table:
        states, risk = self._importances
        order = np.argsort(-states, kind="stable")
        statistic, df, pvalue = self.wald_test_terms().to_numpy()[order].T
        names = list(self._spec.design.tested_terms)
        columns = {
            "importance": [numbers.fixed(v, 3) for v in states[order]],
            "on risk": [numbers.fixed(v, 3) for v in risk[order]],
            "Wald chi2": [numbers.fixed(v) for v in statistic],
            "df": [numbers.fixed(v, 0) for v in df + 0 * statistic],
            "Wald p": [numbers.pvalue(v) for v in pvalue],
        }
        return sections.terms_table([names[i] for i in order], columns, "")

    @property
    def _objective(self) -> Objective:
        return Objective(self._fit.mixture, self._rows)

    @property
    def _sandwich(self) -> Sandwich | None:
        if self._sample.clusters is not None:
            return Sandwich(self._problem.rows, self._sample.clusters)
        return Sandwich(self._rows, None) if self._spec.options.cov_type == "robust" else None

    @cached_property
    def _covariance(self) -> Covariance:
        return covariance(self._objective, self._fit, self._problem.columns, self._sandwich)

    @property
    def _uncertainty(self) -> Delta:
        return Delta(self._fit.theta, self._covariance)

    @property
    def _wald(self) -> wald.Coefficients:
        theta, matrix = self._fit.theta, self._covariance.matrix
        return wald.Coefficients(self._labels, self._coefficients.jacobian(theta), theta, matrix, self.J)

    def _testable(self) -> wald.Coefficients:
        if self._covariance.failure:
            raise PressError(f"There is no valid test: {self._covariance.failure}")
        return self._wald
