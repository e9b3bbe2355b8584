"""Neither the size of a model nor a wild value changes what a fit finds."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import words
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from truths import bent_study

from pressglm import PressError, load, press
from pressglm.matrix import Matrix
from pressglm.sklearn import PressClassifier


@pytest.fixture
def plain():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["x", "z"])
    return frame.assign(y=rng.binomial(1, expit(frame.x - 1)))


@pytest.mark.parametrize("n_states", [3, "auto"])
@pytest.mark.parametrize(("levels", "columns"), [(10, 0), (310, 0), (3000, 0), (0, 300)])
def test_a_bend_is_found_beside_noise(levels, columns, n_states):
    frame = bent_study(levels, columns)
    res = press("y ~ .", frame, J=n_states)
    risks = res.predict(frame[:300].assign(u=np.resize([-2, 0, 2], 300))).to_numpy()
    assert res.converged and res.llf > smf.logit("y ~ x + abs(u)", frame).fit(disp=0).llf - 20
    assert risks[1::3].mean() < 0.25 < 0.5 < min(risks[::3].mean(), risks[2::3].mean())
    assert res.drop1("u").pvalue.item() < 1e-10
    row = res.effects("x", kind="odds").iloc[0]
    assert abs(row.estimate - np.e) < 3 * row.std_error < 0.5


def test_thousands_of_levels_get_tests_and_effects_in_the_summary(tmp_path):
    res = press("y ~ .", bent_study(3000))
    assert "Average effects" in words(res.summary()) and "P>chi2" in words(res.summary())
    res.save(tmp_path / "model")
    assert load(tmp_path / "model").drop1().equals(res.drop1())
    with pytest.raises(PressError, match="'v' is not a term"):
        res.drop1("v")


@pytest.mark.slow
def test_the_test_of_a_huge_factor_keeps_its_size_and_has_power():
    def pvalue(seed, sd):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"x": rng.normal(size=5000), "f": np.arange(5000) % 2100})
        logit = frame.x - 1 + rng.normal(0, sd, 2100)[frame.f]
        res = press("y ~ x + C(f)", frame.assign(y=rng.binomial(1, expit(logit))), J=2)
        return res.drop1("C(f)").pvalue.item()

    assert stats.kstest([pvalue(seed, 0) for seed in range(30)], "uniform").pvalue > 0.01
    assert pvalue(0, 1) < 1e-4


def test_an_interaction_of_many_levels_predicts_what_its_coefficients_say():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": np.arange(6000) % 150, "b": rng.integers(20, size=6000)})
    res = press("y ~ C(a):C(b)", frame.assign(y=frame.b % 2), J=2, prior_scale=1)
    coef, (a, b) = res.params.state2, frame.query("a > 0 and b > 0").iloc[0]
    logit = coef["Intercept"] + coef[f"C(b)[T.{b}]"] + coef[f"C(a)[T.{a}]:C(b)[{b}]"]
    assert_allclose(res.predict({"a": [a], "b": [b]}, "states").state2, expit(2 * logit))


@pytest.mark.parametrize("value", [9999, -9999, -2e9])
@pytest.mark.parametrize("y", [0, 1])
def test_one_wild_value_does_not_erase_a_predictor(plain, value, y):
    wild = plain.copy()
    wild.loc[0, ["x", "y"]] = value, y
    res, clean = press("y ~ x + z", wild), smf.logit("y ~ x + z", plain).fit(disp=0)
    assert res.drop1().pvalue["x"] < 1e-10
    assert abs(np.log(res.effects("x", kind="odds").estimate.item()) - clean.params.x) < 0.03
    assert abs(res.predict()[1:] - clean.predict()[1:]).mean() < 0.02


def test_a_heavy_tail_is_scaled_alike_through_every_interface(plain):
    rng = np.random.default_rng(1)
    frame = plain.assign(x=rng.standard_cauchy(1000))
    frame["y"] = rng.binomial(1, expit(frame.x - 1))
    res, x = press("y ~ x + z", frame), frame[["x", "z"]]
    assert abs(res.predict() - expit(frame.x - 1)).mean() < 0.03
    assert_allclose(PressClassifier().fit(x, frame.y).predict_proba(x)[:, 1], res.predict(), 1e-6)
    assert_allclose(press("y ~ x + z", dd.from_pandas(frame, 3)).params, res.params, atol=1e-6)
    assert_allclose(press("y ~ x + z", frame.assign(x=-frame.x)).predict(), res.predict(), 1e-6)


def test_a_rare_level_that_decides_the_outcome_is_not_shrunk_away():
    x = np.arange(200) < 2
    assert press("y ~ x", {"x": x, "y": x}, J=2).predict()[0] > 0.5


def test_extreme_numbers_work_or_are_refused(plain):
    huge = press("y ~ x", plain.assign(x=plain.x * 1e160)).effects().estimate
    assert_allclose(huge * 1e160, press("y ~ x", plain).effects().estimate, rtol=1e-5)
    with pytest.raises(PressError, match="sum of the weights is .* the limit"):
        press("y ~ x", plain, weights=np.full(1000, 1e15), weight_type="frequency")
    with pytest.raises(PressError, match="response has an sd of"):
        press("z ~ x", plain.assign(z=plain.z * 1e160), family="gaussian")
    with pytest.raises(PressError, match=r"x holds 1e\+30, while most"):
        press("y ~ x", plain.assign(x=plain.x.mask(plain.index == 5, 1e30)))


def test_long_products_equal_the_plain_ones():
    rng = np.random.default_rng(0)
    x, weights = np.asfortranarray(rng.normal(size=(40_013, 5))), rng.normal(size=(2, 3, 40_013))
    assert_allclose(Matrix(x).gather(weights), weights @ x)
    assert_allclose(Matrix(x).gram(weights), np.einsum("abn,np,nq->abpq", weights, x, x))
