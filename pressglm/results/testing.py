"""Tests of coefficients, of terms, and of one model against another."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pressglm.errors import PressError, PressWarning, check_choice, suggest, warn
from pressglm.fitting.options import check_whole
from pressglm.inference import anova as nested
from pressglm.inference import wald
from pressglm.inference.analysis import Analysis
from pressglm.inference.covariance import Covariance
from pressglm.inference.implicit import too_large
from pressglm.inference.optimum import Optimum
from pressglm.results import coefficients, likelihood
from pressglm.results.effects import as_names
from pressglm.results.fitted import Fitted, analysis_of, fit_rows, without_rows
from pressglm.results.refitting import glm_spec


def t_test(model: Fitted[Optimum], hypothesis: Any) -> Any:
    """Test each row of a hypothesis on its own. Returns statsmodels' `ContrastResults`.

    Parameters
    ----------
    hypothesis
        Text such as "state3:smoking = state1:smoking", a matrix R with the columns of
        `cov_params()`, or a pair (R, q).
    """
    return wald.t_test(_testable(model), hypothesis)


def wald_test(model: Fitted[Optimum], hypothesis: Any) -> Any:
    """Test the rows of a hypothesis jointly. Returns statsmodels' `ContrastResults`.

    The hypothesis that a whole term is zero gets the calibrated test of `wald_test_terms()`. Any
    other gets the plain Wald test, which the penalty makes conservative.

    Parameters
    ----------
    hypothesis
        As in `t_test`.
    """
    testable, mixture = _testable(model), model.fit.mixture
    rows, target = wald.restrictions(testable, hypothesis)
    used = np.flatnonzero(rows.any(axis=0))
    if model.fit.is_penalized and len(used) == len(rows) and not target.any():
        for name, term in model.spec.design.tested_terms.items():
            if np.array_equal(used, mixture.positions(term)) and _has_calibrated_tests(model):
                return wald.as_contrast(*drop1(model, name).iloc[0, :2])
    return wald.as_contrast(wald.statistic(rows, target, testable), len(rows))


def wald_test_terms(model: Fitted[Optimum]) -> pd.DataFrame:
    """For each term, the test that all its coefficients are zero in all states.

    Under a penalty this is the calibrated test of `drop1()`, whose Hessian is taken under the
    hypothesis. Without a penalty it is the classical Wald test.
    """
    findings, design = model.inference.findings, model.spec.design
    if model.fit.is_penalized and _has_calibrated_tests(model):
        return drop1(model)
    if findings.plan.large:
        raise too_large(model.fit)
    if model.fit.is_penalized:
        warn("This file holds no calibrated tests, so these are plain and conservative Wald tests.")
    covariance = findings.covariance
    valid = None if covariance.failure or model.fit.is_lasso else _wald(model, covariance)
    return wald.term_tests(valid, {term: design.user_columns[term] for term in design.tested_terms})


def drop1(model: Fitted[Optimum], terms: str | Sequence[str] | None = None) -> pd.DataFrame:
    """The calibrated test of each term: a score test at the fit without it.

    `statistic` is on the scale of a chi-square on `df` degrees of freedom, whose tail is `pvalue`.

    Parameters
    ----------
    terms
        The terms to test. By default, all.
    """
    findings, tested = model.inference.findings, model.spec.design.tested_terms
    names = list(tested) if terms is None else as_names(terms)
    at = {name: i for i, name in enumerate(tested)}
    for name in names:
        if name not in tested:
            raise PressError(f"{name!r} is not a term with a test. {suggest(name, list(tested))}")
    if isinstance(findings, Analysis) and terms is not None and not findings.plan.quick:
        tests = findings.tests([tested[name] for name in names])
    elif findings.term_tests is None:
        raise without_rows()
    else:
        tests = findings.term_tests[[at[name] for name in names]]
    return pd.DataFrame(tests, pd.Index(names, name="term"), ["statistic", "df", "pvalue"])


def _has_calibrated_tests(model: Fitted[Optimum]) -> bool:
    findings = model.inference.findings
    return findings.plan.quick or (isinstance(findings, Analysis) and findings.plan.has_tests)


def anova(
    model: Fitted[Optimum],
    other: object,
    draws: int = 199,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | str | None = None,
) -> pd.DataFrame:
    """Test the larger of two nested models against the smaller.

    Parameters
    ----------
    other
        Another fit to the same rows, or "glm" for the GLM on this one's terms. For classes, that
        is also called "logistic".
    draws
        The size of the parametric bootstrap that is used where no chi-square holds.
    """
    check_whole("draws", draws, 1)
    run, second = model.spec.options.running(seed, n_jobs, progress), getattr(other, "_model", None)
    if isinstance(other, str):
        check_choice("other", other, ("glm", "logistic") if model.family.classes else ("glm",))
        with warnings.catch_warnings(action="ignore", category=PressWarning):
            second = fit_rows(glm_spec(model), model.sample.rows, model.sample)
    is_plain = second is not None and second.spec.options.has_coefficients
    if second is None or not (is_plain and isinstance(second.inference, Optimum)):
        raise PressError(f"anova() takes a press() fit or 'glm', not {type(other).__name__}.")
    nested.check_same_rows(model.sample, second.sample)
    # Poisson states are nested in negative binomial ones.
    swap = model.family.linear and model.family.n_params < second.family.n_params
    for pair in ((second, model), (model, second))[:: -1 if swap else 1]:
        small, large = (nested.Side(each.spec.design, analysis_of(each)) for each in pair)
        if nested.is_nested(small, large):
            first, last = (
                {"formula": m.spec.formula, "J": len(m.states), "edf": likelihood.edf(m)}
                | {"llf": likelihood.llf(m)}
                for m in pair
            )
            return pd.DataFrame([first, last | vars(nested.compare(small, large, draws, run))])
    raise PressError(
        "Neither model is nested in the other: one must have all the terms of the other, and "
        "as many states. Compare them by AIC, or with validate()."
    )


def _wald(model: Fitted[Optimum], covariance: Covariance) -> wald.Coefficients:
    theta, labels = model.fit.theta, coefficients.labels(model)
    quantity, shape = (
        coefficients.quantity(model),
        (model.fit.mixture.n_states, len(model.spec.design.column_names)),
    )
    jacobian, base = quantity.jacobian(theta), quantity.values(0 * theta[None])[0]
    return wald.Coefficients(
        labels, jacobian, theta, covariance.matrix, *shape, base, covariance.df, covariance.param_df
    )


def _testable(model: Fitted[Optimum]) -> wald.Coefficients:
    if model.fit.is_lasso:
        raise PressError("A Wald test is not valid after the lasso's selection. Use drop1().")
    covariance = model.inference.findings.on_demand
    if covariance.failure:
        raise PressError(f"There is no valid test: {covariance.failure}")
    return _wald(model, covariance)
