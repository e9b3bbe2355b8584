import numpy as np
import pandas as pd
import pytest
from helpers import logistic
from numpy.testing import assert_allclose
from scipy import stats

from pressglm import PressError, press


def test_errors_tests_and_intervals_agree(fitted):
    flat = fitted.params.unstack().to_numpy()
    se = np.sqrt(np.diag(fitted.cov_params()))
    pvalues, bounds = fitted.pvalues.unstack().to_numpy(), fitted.conf_int(0.2).to_numpy()
    assert_allclose(fitted.bse.unstack(), se)
    assert_allclose(pvalues, 2 * stats.norm.sf(np.abs(flat / se)))
    assert_allclose(fitted.t_test(np.eye(12)).pvalue, pvalues)
    margin = stats.norm.isf(0.1) * se - 1e-12
    assert (bounds[:, 0] <= flat - margin).all() and (bounds[:, 1] >= flat + margin).all()
    assert ((bounds.prod(axis=1) > 0) == (pvalues < 0.2)).all()


def test_strings_matrices_and_terms_give_one_test(fitted):
    term = fitted.wald_test_terms().loc["smoking"]
    labels = fitted.cov_params().index
    rows = np.eye(12)[labels.str.endswith("smoking")]
    for hypothesis in (
        "state1:smoking = 0, state2:smoking = 0",
        "state1:smoking = state2:smoking = state3:smoking",
        ["state1:smoking", "state2:smoking", "state3:smoking"],
        rows,
        (rows * [[1e-9], [1], [1e9]], np.zeros(3)),
        pd.DataFrame(rows, columns=labels).iloc[:, ::-1],
    ):
        result = fitted.wald_test(hypothesis)
        assert_allclose([result.statistic, result.df_denom, result.pvalue], term, rtol=1e-8)
    single = "state3:smoking - state1:smoking = 0.5"
    assert_allclose(fitted.t_test(single).statistic ** 2, fitted.wald_test(single).statistic)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("state1:age + state2:age + state3:age = 1", "contradicts"),
        ("state1:age = 1, state2:age = 1, state3:age = 1", "contradicts"),
        ("state1:age = 0, state1:age = 1", "contradicts"),
        ("state1:age + state2:age + state3:age = 0", "true by construction"),
        ("state1:smokin = 0", "Did you mean 'state1:smoking'"),
        ("smoking = 0", "not a coefficient"),
        ("state1:age * state2:age = 0", "Cannot read"),
        ("", "Cannot read"),
        (np.ones((1, 5)), "12 columns"),
        (np.full((1, 12), np.nan), "missing or infinite"),
    ],
)
def test_a_bad_hypothesis_is_an_error(fitted, hypothesis, message):
    with pytest.raises(PressError, match=message):
        fitted.wald_test(hypothesis)


def test_one_state_gets_wilsons_interval(d):
    row = press("y ~ 1", d, J=1).state_table().loc[("state1", "P(1)")]
    wilson = stats.binomtest(int(d.y.sum()), len(d)).proportion_ci(method="wilson")
    assert_allclose(row[["conf_low", "conf_high"]], wilson)


def test_state_sizes_have_the_error_of_a_proportion_in_a_saturated_model(d):
    row = logistic("y ~ 1", d).state_table().loc[("state2", "size")]
    assert_allclose(row["std_error"], np.sqrt(d.y.var(ddof=0) / len(d)))
