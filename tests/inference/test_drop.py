import calibration
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import logistic
from numpy.testing import assert_allclose
from scipy import integrate, stats
from truths import Cell

from pressglm import datasets, press
from pressglm.inference.quadratic import upper_tail


@pytest.mark.parametrize("seed", range(3))
def test_finds_a_term_that_brings_a_state_into_being(seed):
    res = press("died ~ tumor_size + smoking + age", datasets.simulate_surgery(seed=seed), J=3)
    found = res.drop1().pvalue
    assert found["smoking"] < 1e-6 and found["age"] > 0.05


def test_is_raos_score_test_in_the_logistic_case(d):
    null = smf.glm("y ~ x", d, family=sm.families.Binomial()).fit()
    rao = null.score_test(exog_extra=np.column_stack([d.arm == "b", d.arm == "c"]))
    row = logistic("y ~ x + arm", d).drop1().loc["arm"]
    assert_allclose(row, [rao[0][0], 2, rao[1][0]], rtol=1e-5)


@pytest.mark.parametrize("x", [0.01, 0.5, 1.3, 4, 9, 30])
def test_the_weighted_chi_square_tail(x):
    def conditional(z):
        return 2 * stats.norm.pdf(z) * stats.chi2.sf(x - 0.3 * z * z, 1)

    exact = integrate.quad(conditional, 0, 12, points=[np.sqrt(x / 0.3)])[0]
    assert_allclose(upper_tail(x, np.array([1, 0.3])), exact, rtol=0.05)
    assert_allclose(upper_tail(x, np.full(3, 2.0)), stats.chi2.sf(x / 2, 3), rtol=1e-8)


def test_an_effect_that_makes_its_own_state_is_not_missed():
    cell = Cell("press", 3000)
    for seed in range(20):
        assert press(cell.formula, cell.draw(seed), J=3).drop1().pvalue["x2"] < 1e-4


def test_two_events_in_two_rows_are_no_more_surprising_than_they_are():
    frame = Cell("null", 470, twist="rare").draw(0)
    frame["pair"] = 0
    frame.loc[frame.index[frame.y == 1][:2], "pair"] = 1
    chance = frame.y.mean() ** 2
    assert chance / 10 < press("y ~ x1 + pair", frame, J=3).drop1().pvalue["pair"] < chance * 5


@pytest.mark.parametrize(
    "cell",
    [Cell("press", 470), Cell("logistic", 470, K=3), Cell("logistic", 470, twist="clustered")],
)
def test_a_slice_of_the_calibration_study(cell):
    """100 runs of five null terms: the bounds are about three Monte Carlo errors wide."""
    runs = calibration.study(cell, 100, n_jobs=1)
    found, miss, se = runs.mean(), *(runs.filter(regex=f"^{n}").to_numpy() for n in ("miss", "se"))
    assert 0.02 < found["terms"] < 0.09 and found["z"] < 0.08 and found["risks"] > 0.9
    assert 0.91 < (abs(miss) < 1.96 * se).mean() < 0.99
    assert (abs(miss.mean(axis=0)) < 0.4 * miss.std(axis=0)).all()
    if cell.truth == "press":
        assert found["coefs"] > 0.88 and found["x2"] > 4 * found["x2 GLM"]


def test_a_statistic_its_df_and_its_pvalue_belong_together(fitted):
    for found in (fitted.drop1(), fitted.update(cov_type="robust").wald_test_terms()):
        assert_allclose(stats.chi2.sf(found.statistic, found.df), found.pvalue, rtol=1e-6)
    assert fitted.wald_test_terms().equals(fitted.drop1())


def test_without_a_penalty_the_wald_test_is_statsmodels(d):
    theirs = smf.logit("y ~ arm + x", d).fit(disp=0).wald_test_terms(scalar=True).table
    assert_allclose(
        logistic("y ~ arm + x", d).wald_test_terms().pvalue, theirs.pvalue[1:].astype(float)
    )
