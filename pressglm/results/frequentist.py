"""The results of `press`: a penalized optimum, with tests and intervals from its Hessian."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError, check_choice, warn
from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import check_whole
from pressglm.inference import anova, diagnostics, wald
from pressglm.inference.analysis import Analysis
from pressglm.inference.anova import Model
from pressglm.inference.covariance import Covariance, times
from pressglm.inference.implicit import too_large
from pressglm.inference.resampling import Bootstrap
from pressglm.inference.uncertainty import Delta, Estimates, Quantity
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Source
from pressglm.parallel import map_tasks
from pressglm.report import likelihood, sections
from pressglm.report.document import Table
from pressglm.report.summary import Summary
from pressglm.results.bootstrap import BootstrapResults
from pressglm.results.linear import LinearResults
from pressglm.results.tuned import TunedResults
from pressglm.specification import pose
from pressglm.storage.schema import plain


class PressResults(LinearResults, TunedResults):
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
    def edf(self) -> float:
        """Effective degrees of freedom: how many parameters the data, not the prior, determine."""
        return self._covariance.edf

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.edf

    @property
    def bic(self) -> float:
        return -2 * self.llf + float(np.log(self.nobs)) * self.edf

    def cov_params(self) -> pd.DataFrame:
        """The coefficients' covariance. It is singular, because they sum to zero over states."""
        labels, covariance = self._labels, self._solvable
        what = "The number of coefficients"
        limits.check(len(labels) ** 2, limits.DENSE_CELLS // 10, f"{what}, squared,", "Use bse.")
        if covariance.failure:
            return pd.DataFrame(np.nan, labels, labels)
        jacobian = covariance.covered(self._coefficients.jacobian(self._fit.theta))
        return pd.DataFrame(jacobian @ times(jacobian, covariance.matrix).T, labels, labels)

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
        if self._is_large:
            raise too_large(self._fit)
        return self._term_tests(list(self._spec.design.tested_terms), self._covariance)

    def drop1(self) -> pd.DataFrame:
        """The calibrated test of each term: a score test at the fit without it. Report this one."""
        index = pd.Index(list(self._spec.design.tested_terms), name="term")
        return pd.DataFrame(self._drop1.copy(), index, ["statistic", "df", "pvalue"])

    def anova(
        self,
        other: PressResults | Literal["logistic"],
        draws: int = 199,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str | None = None,
    ) -> pd.DataFrame:
        """Test the larger of two nested models against the smaller.

        With "logistic", test whether this model adds anything to logistic regression on its terms.
        Where no chi-square holds, as between two J, a parametric bootstrap of `draws` is used.
        """
        check_whole("draws", draws, 1)
        run = self._spec.options.running(seed, n_jobs, progress)
        if not isinstance(other, PressResults):
            if not isinstance(other, str):
                raise PressError(
                    f"anova() takes a press() fit or 'logistic', not {type(other).__name__}."
                )
            check_choice("other", other, ("logistic",))
            spec = self._logistic_spec(default_penalty=False)
            other = PressResults(
                spec, estimate(pose(spec, self._sample), spec.options), self._sample
            )
        anova.check_same_rows(self._sample, other._sample)
        for small, large in ((other, self), (self, other)):
            if anova.is_nested(small._compared, large._compared):
                result = anova.compare(small._compared, large._compared, draws, run)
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
        task = Bootstrap(self._problem, self._analysis.own_options, self._fit, seed)
        refits = map_tasks(task, range(draws), "bootstrap", run.n_jobs, run.progress)
        if failed := sum(not refit.converged for refit in refits):
            warn(f"{failed} of {draws} refits did not converge; they are kept where they stopped.")
        return BootstrapResults(self._spec, self._fit, self._sample, refits)

    def summary(self, alpha: float = 0.05, terms: str | Sequence[str] | None = None) -> Summary:
        """The fit, its states, coefficients and terms, and whatever is wrong with it.

        A large model shows its leading terms. `terms` picks others, and gives them standard errors
        even where the whole Hessian is too large.
        """
        spec, fit, covariance = self._spec, self._fit, self._covariance
        criteria = {name: getattr(self, name) for name in ("llf", "llnull", "edf", "aic", "bic")}
        tables, notes = self._overview(likelihood.facts(spec, fit, criteria, covariance), alpha)
        failure = covariance.failure
        if self.J > 1:
            notes = likelihood.notes(spec, fit, covariance, self._plan["splits"]) + notes
            listed, printed = self._layout(terms)
            covariance = covariance if terms is None else self._solvable
            errors, failure = Delta(fit.theta, covariance), covariance.failure
            parts = self._coefficient_tables(
                printed, lambda q, _: sections.estimate_cells(errors.estimates(q, alpha), alpha)
            )
            if listed:
                parts.insert(len(parts) * (printed is None), self._terms_table(listed, covariance))
            tables += parts
        if failure and self._plan["solves"]:
            failure += (
                " For some terms' errors, name them on the fitted model: summary(terms=[...])."
            )
        alerts = [f"No standard errors or tests: {failure}"] * bool(failure)
        alerts += diagnostics.about_dispersion(self._dispersion, self.nobs)
        return Summary(sections.title(self.J), tuple(tables), tuple(notes), tuple(alerts))

    def glance(self) -> pd.DataFrame:
        """One row that describes the fit."""
        names = ("nobs", "J", "prior_scale", "llf", "llnull", "edf", "aic", "bic", "converged")
        row = {name: getattr(self, name) for name in names}
        elastic = self._fit.elastic
        row |= {"l1": elastic and elastic.l1, "l2": elastic and elastic.l2}
        return pd.DataFrame([{k: np.nan if v is None else v for k, v in row.items()}])

    @property
    def flat(self) -> SimpleNamespace:
        """The coefficients as one vector, for statsmodels' own `summary_col`."""
        vectors = {
            n: pd.Series(getattr(self, n).to_numpy().T.ravel(), self._labels)
            for n in ("params", "bse", "tvalues", "pvalues")
        }
        model = SimpleNamespace(endog_names=self._spec.response.name, exog_names=self._labels)
        criteria = {name: getattr(self, name) for name in ("nobs", "llf", "aic", "bic")}
        return SimpleNamespace(**vectors, **criteria, conf_int=self.conf_int, model=model)

    def _terms_table(self, listed: list[str], covariance: Covariance) -> Table:
        position = {term: i for i, term in enumerate(self._spec.design.tested_terms)}
        rows, (states, risk) = [position[term] for term in listed], self._importances
        columns = {"importance": states[rows], "risk_importance": risk[rows]}
        tests = self._term_tests(listed, covariance)
        columns |= {name: tests[name].to_numpy() for name in ("statistic", "df", "pvalue")}
        if self._plan["drop1"]:
            columns["drop1"] = self._drop1[rows, 2]
        return likelihood.terms(
            self._spec, self._fit, pd.DataFrame(columns, listed), len(position) - len(rows)
        )

    def _term_tests(self, terms: list[str], covariance: Covariance) -> pd.DataFrame:
        columns = self._spec.design.user_columns
        valid = None if covariance.failure or self._fit.is_lasso else self._wald(covariance)
        return wald.term_tests(valid, {term: columns[term] for term in terms})

    def _kept(self) -> dict[str, Any]:
        drop1 = self._drop1 if self._plan["drop1"] else None
        own = {
            "covariance": plain(self._covariance),
            "drop1": drop1,
            "plan": self._plan,
            "dispersion": self._dispersion,
        }
        return super()._kept() | own | {"richer": self._richer and plain(self._richer)}

    def _restore(self, kept: dict[str, Any]) -> None:
        super()._restore(kept)
        self._covariance, self._plan = Covariance(**kept["covariance"]), kept["plan"]
        self._dispersion = kept["dispersion"]
        self._richer = kept["richer"] and Covariance(**kept["richer"])
        if kept["drop1"] is not None:
            self._drop1 = kept["drop1"]

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._problem, self._fit, self._spec.options)

    @cached_property
    def _rows(self) -> Source:
        return self._analysis.merged.rows

    @cached_property
    def _plan(self) -> dict[str, bool]:
        """What the size of this fit allows."""
        analysis = self._analysis
        quick = analysis.drop1_is_quick(len(self._spec.design.tested_terms))
        return {
            "large": analysis.is_large,
            "solves": analysis.is_large and analysis.can_solve,
            "splits": analysis.splits,
            "drop1": quick,
        }

    @cached_property
    def _dispersion(self) -> float | None:
        return self._analysis.dispersion()

    @property
    def _is_large(self) -> bool:
        return self._plan["large"]

    @cached_property
    def _drop1(self) -> Array:
        return self._analysis.drop1(list(self._spec.design.tested_terms.values()))

    @property
    def _compared(self) -> Model:
        return Model(
            self._sample,
            self._problem,
            self._analysis.own_options,
            self._fit,
            lambda columns: self._analysis.drop1([columns])[0],
        )

    @cached_property
    def _covariance(self) -> Covariance:
        return self._analysis.covariance

    @property
    def _solvable(self) -> Covariance:
        """A large model solves for each error that is asked of it, if it has its rows."""
        has_rows = self._held is not None or "_problem" in vars(self)
        return self._analysis.on_demand if self._is_large and has_rows else self._covariance

    @property
    def _uncertainty(self) -> Delta:
        return Delta(self._fit.theta, self._solvable)

    @property
    def _quick_uncertainty(self) -> Delta:
        return Delta(self._fit.theta, self._covariance)

    @cached_property
    def _richer(self) -> Covariance | None:
        richer = self._fit.search.richer
        return Analysis(self._problem, richer, self._spec.options).covariance if richer else None

    def _risk_estimates(self, risks: Callable[[Mixture], Quantity], alpha: float) -> Estimates:
        """Too few states bias a risk.

        Where J was chosen, intervals span those of the next J too.
        """
        own, richer = super()._risk_estimates(risks, alpha), self._fit.search.richer
        if richer is None or self._richer is None:
            return own
        other = Delta(richer.theta, self._richer).estimates(risks(richer.mixture), alpha)
        return replace(own, low=np.fmin(own.low, other.low), high=np.fmax(own.high, other.high))

    def _coefficient_estimates(self, alpha: float) -> Estimates:
        if self._is_large:
            raise too_large(self._fit)
        return super()._coefficient_estimates(alpha)

    def _wald(self, covariance: Covariance) -> wald.Coefficients:
        theta, matrix = self._fit.theta, covariance.matrix
        return wald.Coefficients(
            self._labels, self._coefficients.jacobian(theta), theta, matrix, self.J
        )

    def _testable(self) -> wald.Coefficients:
        if self._fit.is_lasso:
            raise PressError("A Wald test is not valid after the lasso's selection. Use drop1().")
        if failure := self._solvable.failure:
            raise PressError(f"There is no valid test: {failure}")
        return self._wald(self._solvable)
