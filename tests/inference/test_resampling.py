import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import logistic, words
from numpy.testing import assert_allclose
from truths import Cell

from pressglm import PressError, press
from pressglm.inference.resampling import alignment


def test_anova_is_the_likelihood_ratio_test_in_the_logistic_case(d):
    small, large = logistic("y ~ x", d), logistic("y ~ poly(x, 2) + arm", d)
    llf = [smf.logit(f, d).fit(disp=0).llf for f in ("y ~ x", "y ~ x + I(x**2) + arm")]
    row = large.anova(small).iloc[1]
    assert_allclose([row.statistic, row.df], [2 * (llf[1] - llf[0]), 3])
    assert small.anova(large).equals(large.anova(small))


def test_anova_of_one_term_is_drop1(d):
    large = press("k ~ x + age", d, J=3)
    assert_allclose(
        large.anova(large.update("~ . - age")).pvalue[1], large.drop1().pvalue["age"], 1e-5
    )


def test_the_parametric_bootstrap_tells_press_from_logistic():
    def pvalue(truth, seed):
        res = press("y ~ x1 + x2", Cell(truth, 800).draw(seed), J=3)
        return res.anova("logistic", draws=19).pvalue[1]

    assert pvalue("press", 0) == 0.05
    assert 0.25 < np.mean([pvalue("logistic", seed) for seed in range(8)]) < 0.8


def test_anova_between_numbers_of_states():
    res = press("y ~ x1 + x2", Cell("press", 1500).draw(1), J=3)
    row = res.anova(res.update(J=2), draws=19).iloc[1]
    assert (row.J, row.pvalue, row.test) == (3, 0.05, "parametric bootstrap (19 draws)")


def test_anova_refusals(d):
    res = press("y ~ x", d, J=2)
    for other, message in (
        (press("y ~ x + age", d.assign(age=d.age.mask(d.index < 3)), J=2), "200 and 197 rows"),
        (press("y ~ x + age", d.assign(y=1 - d.y), J=2), "different samples"),
        (press("y ~ age", d, J=2), "Neither model is nested"),
        (press("y ~ I(2 * x)", d, J=2), "nothing to test"),
        ("logit", "Did you mean 'logistic'"),
    ):
        with pytest.raises(PressError, match=message):
            res.anova(other)
    with pytest.raises(PressError, match="reproduce clusters"):
        press("y ~ x", d, J=3, cluster="site").anova("logistic")


def test_bootstrap_errors_are_near_the_sandwich(d):
    for options in ({"cov_type": "robust"}, {"cluster": "site"}):
        res = logistic("y ~ x + age", d, **options)
        boot = res.bootstrap(300, n_jobs=1)
        assert_allclose(boot.bse, res.bse, rtol=0.2)
        assert_allclose(boot.effects().std_error, res.effects().std_error, rtol=0.2)


def test_bootstrap_is_the_same_on_any_number_of_cores(fitted, capsys):
    one, two = fitted.bootstrap(6, n_jobs=1), fitted.bootstrap(6, n_jobs=2, progress=True)
    assert_allclose(one.draws, two.draws, atol=1e-6)
    assert "bootstrap" in capsys.readouterr().err
    assert one.importance().loc["tumor_size", ["rank", "share_first"]].tolist() == [1, 1]
    assert (one.conf_int()[0] <= fitted.conf_int()[0]).all()
    assert "6 refits" in words(one.summary())


def test_alignment_undoes_a_permutation(d):
    res = press("k ~ x + age", d, J=3)
    shuffled = res._model.fit.permuted(np.array([2, 0, 1]))
    order = alignment(
        shuffled.mixture,
        res._model.inference.findings.objective.rows,
        res._model.fit.theta,
        shuffled.theta[None],
    )[0]
    assert_allclose(shuffled.permuted(order).theta, res._model.fit.theta)
