"""The results of `press`: a penalized optimum, with tests and intervals from its Hessian."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError, check_choice, warn
from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import Options, check_whole
from pressglm.inference import anova, diagnostics, wald
from pressglm.inference.covariance import Covariance, Sandwich, covariance
from pressglm.inference.drop import score_tests
from pressglm.inference.resampling import Bootstrap
from pressglm.inference.uncertainty import Delta
from pressglm.model.objective import Objective
from pressglm.parallel import map_tasks
from pressglm.report import numbers, sections
from pressglm.report.document import Table
from pressglm.report.summary import Summary
from pressglm.results.bootstrap import BootstrapResults
from pressglm.results.linear import LinearResults
from pressglm.specification import fit_formula, pose
from pressglm.storage.schema import plain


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
        limits.check(
            len(labels), 2 * limits.HESSIAN_PARAMETERS, "The number of coefficients", "Use bse."
        )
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

    def drop1(self) -> pd.DataFrame:
        """The calibrated test of each term: a score test at the fit without it. Report this one."""
        index = pd.Index(list(self._spec.design.tested_terms), name="term")
        return pd.DataFrame(self._drop1.copy(), index, ["statistic", "df", "pvalue"])

    def anova(
        self, other: PressResults | Literal["logistic"], draws: int = 199, seed: int = 0
    ) -> pd.DataFrame:
        """Test the larger of two nested models against the smaller.

        With "logistic", test whether this model adds anything to logistic regression on its terms.
        Where no chi-square holds, as between two J, a parametric bootstrap of `draws` is used.
        """
        check_whole("draws", draws, 1)
        check_whole("seed", seed, 0)
        if not isinstance(other, PressResults):
            check_choice("other", other, ("logistic",))
            other = self._logistic()
        anova.check_same_rows(self._sample, other._sample)
        for small, large in ((other, self), (self, other)):
            if anova.is_nested(small._compared, large._compared):
                result = anova.compare(small._compared, large._compared, draws, seed)
                rows = [
                    {"formula": m.formula, "J": m.J, "edf": m.edf, "llf": m.llf}
                    for m in (small, large)
                ]
                return pd.DataFrame([rows[0], rows[1] | vars(result)])
        raise PressError(
            "Neither model is nested in the other: one must have all the terms of the other, and "
            "as many states. Compare them by AIC, or with validate()."
        )

    def bootstrap(
        self,
        draws: int = 500,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str | None = None,
    ) -> BootstrapResults:
        """Refit on resampled rows, or clusters, with this J and the states aligned."""
        check_whole("draws", draws, 2)
        run = self._spec.options.running(seed, n_jobs, progress)
        task = Bootstrap(self._problem, self._own_options, self._sample.clusters, self._fit, seed)
        refits = map_tasks(task, range(draws), "bootstrap", run.n_jobs, run.progress)
        if failed := sum(not refit.converged for refit in refits):
            warn(f"{failed} of {draws} refits did not converge; they are kept where they stopped.")
        return BootstrapResults(self._spec, self._fit, self._sample, refits)

    def update(
        self, formula: str | None = None, data: object = None, **changes: Any
    ) -> PressResults:
        """Fit again with changes, as in `update(". ~ . + age", J=4)`."""
        return PressResults(*fit_formula(*self._updated(formula, data, changes)))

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
            if fit.precision.any() and not failure:
                notes.insert(1, sections.INTERVAL_NOTE)
            notes += diagnostics.about_prior(spec, fit, self._covariance.matrix)
        alerts = (f"No standard errors or tests: {failure}",) if failure else ()
        title = f"Predictive state smoothing (PRESS) with {self.J} state{'s' * (self.J > 1)}"
        return Summary(title, tuple(tables), tuple(notes), alerts)

    def _kept(self) -> dict[str, Any]:
        return super()._kept() | {"covariance": plain(self._covariance), "drop1": self._drop1}

    def _restore(self, kept: dict[str, Any]) -> None:
        super()._restore(kept)
        self._covariance, self._drop1 = Covariance(**kept["covariance"]), kept["drop1"]

    def _facts(self) -> sections.Facts:
        fit = (
            f"log-likelihood {self.llf:,.2f} (null {self.llnull:,.2f}); effective df "
            f"{self.edf:.2f}; AIC {self.aic:,.1f}; BIC {self.bic:,.1f}"
        )
        errors = "inverse penalized Hessian"
        if clusters := self._spec.census.n_clusters:
            errors = f"cluster-robust sandwich, {clusters:,} clusters"
        elif self._spec.options.cov_type == "robust":
            errors = "robust sandwich"
        return [("Fit", fit), *[("Errors", errors)] * (not self._covariance.failure)]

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
            "drop1 p": [numbers.pvalue(v) for v in self._drop1[order, 2]],
        }
        note = "Report drop1, the calibrated test of a term. The Wald test is conservative."
        if any(len(product.parts) > 1 for product in self._spec.design.products):
            note += (
                " For a term inside an interaction, drop1 tests its average effect, and Wald its "
                "effect at zero or the reference level."
            )
        failed = self._covariance.failure
        return sections.terms_table([names[i] for i in order], columns, "" if failed else note)

    @cached_property
    def _drop1(self) -> Array:
        return self._score_tests(list(self._spec.design.tested_terms.values()))

    def _score_tests(self, terms: list[Array]) -> Array:
        if not self._fit.converged:
            return np.full((len(terms), 3), np.nan)
        columns, own = self._problem.columns, self._covariance
        return score_tests(self._objective, self._fit, columns, terms, self._sandwich, own)

    @property
    def _own_options(self) -> Options:
        """Options that refit this model with the J that it has."""
        return replace(self._spec.options, J=self.J)

    @property
    def _compared(self) -> anova.Model:
        return anova.Model(
            self._sample,
            self._problem,
            self._own_options,
            self._fit,
            lambda columns: self._score_tests([columns])[0],
        )

    def _logistic(self) -> PressResults:
        """Logistic regression under the same penalty: one state for each class."""
        k = len(self.classes)
        options = replace(self._spec.options, J=k, state_probs=np.eye(k))
        fit = estimate(pose(self._sample, options), options)
        spec = replace(self._spec, formula=f"logistic: {self.formula}", options=options)
        return PressResults(spec, fit, self._sample)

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
        return wald.Coefficients(
            self._labels, self._coefficients.jacobian(theta), theta, matrix, self.J
        )

    def _testable(self) -> wald.Coefficients:
        if self._covariance.failure:
            raise PressError(f"There is no valid test: {self._covariance.failure}")
        return self._wald
