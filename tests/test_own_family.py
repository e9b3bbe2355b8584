"""A family that is written outside the package, in one place."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import words
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from pressglm import NumericFamily, PressError, press


class Exponential(NumericFamily):
    name, link = "exponential", "log"

    @classmethod
    def check(cls, y, response):
        if (y < 0).any():
            raise PressError(f"{response} must not be negative.")

    def log_density(self, state, y):
        return -np.log(self.expected(state)) - y / self.expected(state)

    def score(self, state, y):
        return [y / self.expected(state) - 1]

    def curvature(self, state, y):
        return [[-y / self.expected(state)]]

    def variance(self, state):
        return self.expected(state) ** 2

    def cdf(self, state, y):
        return -np.expm1(-np.maximum(y, 0) / self.expected(state))

    def draw(self, state, rng):
        return rng.exponential(self.expected(state))


@pytest.fixture(scope="module")
def waits():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["x", "noise"])
    return frame.assign(y=rng.exponential(np.where(rng.random(1500) < expit(2 * frame.x), 10, 1)))


def test_one_state_is_the_gamma_glm_with_unit_dispersion(waits):
    ours = press("y ~ 1", waits, J=1, family=Exponential)
    theirs = smf.glm("y ~ 1", waits, family=sm.families.Gamma(sm.families.links.Log())).fit(
        scale=1.0
    )
    law = stats.expon(scale=waits.y.mean())
    assert_allclose([ours.llf, ours.llnull], law.logpdf(waits.y).sum())
    row = ours.get_prediction(waits[:1]).summary_frame().iloc[0]
    assert_allclose(row[:4], theirs.get_prediction(waits[:1]).summary_frame().iloc[0], rtol=1e-3)
    assert_allclose(ours.quantiles([0.025, 0.975], waits[:1]).iloc[0], law.interval(0.95))
    assert row.obs_ci_upper > law.interval(0.95)[1]


def test_fits_summarizes_and_tests_terms(waits):
    res = press("y ~ x + noise", waits, family=Exponential)
    means = res.state_table().xs("mean", level="quantity")
    assert res.J == 2 and (abs(means.estimate - [1, 10]) < 3 * means.std_error).all()
    assert res.family == "exponential" and "Exponential in each state" in words(res.summary())
    assert res.drop1().pvalue["x"] < 1e-20 and res.drop1().pvalue["noise"] > 0.05
    slope = res.effects("x").iloc[0]
    assert abs(slope.estimate - 18 * stats.logistic.pdf(2 * waits.x).mean()) < 3 * slope.std_error
    assert res.anova(res.update(J=1), draws=4).pvalue[1] == 0.2
    assert pickle.loads(pickle.dumps(res)).summary() == res.summary()


def test_refusals(waits, tmp_path):
    with pytest.raises(PressError, match="x must not be negative"):
        press("x ~ y", waits, family=Exponential)
    with pytest.raises(PressError, match="your family 'exponential'. Use pickle"):
        press("y ~ x", waits, J=1, family=Exponential).save(tmp_path / "model")
