import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import gradient, logistic
from numpy.testing import assert_allclose

from pressglm import press


def test_robust_and_clustered_errors_equal_statsmodels(d):
    model = smf.logit("y ~ x + age + arm", d)
    for ours, theirs in (
        ({"cov_type": "robust"}, {"cov_type": "HC0"}),
        ({"cluster": "site"}, {"cov_type": "cluster", "cov_kwds": {"groups": d.site}}),
    ):
        res = logistic("y ~ x + age + arm", d, **ours)
        assert_allclose(2 * res.bse["state2"], model.fit(disp=0, **theirs).bse, rtol=1e-6)


def test_three_classes_equal_a_numerical_sandwich(d):
    res = logistic("k ~ x", d, 3, cluster="site")
    x, y = np.column_stack([np.ones(200), d.x]), d.k.astype("category").cat.codes

    def by_site(b):
        logits = np.column_stack([np.zeros(200), x @ b.reshape(2, 2).T])
        return np.bincount(d.site, logits[np.arange(200), y] - np.log(np.exp(logits).sum(axis=1)))

    tested = res.t_test(np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(2)))
    scores = gradient(by_site, tested.effect)
    bread = np.linalg.inv(gradient(lambda b: gradient(by_site, b).sum(axis=0), tested.effect, 1e-3))
    expected = bread @ scores.T @ scores @ bread * 20 / 19 * 199 / 196
    assert_allclose(tested.sd, np.sqrt(np.diag(expected)), rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"cov_type": "robust"}, {"cluster": "site"}])
@pytest.mark.parametrize("formula", ["y ~ bs(x, df=4) + arm", "k ~ x + poly(age, 2)"])
def test_weights_equal_repeated_rows(d, formula, options):
    d["w"] = np.random.default_rng(1).integers(0, 4, len(d))
    weighted = press(formula, d, J=3, weights="w", **options)
    repeated = press(formula, d.loc[d.index.repeat(d.w)], J=3, **options)
    assert weighted.nobs == repeated.nobs
    assert_allclose(weighted.conf_int(), repeated.conf_int(), atol=1e-4)
    assert_allclose(weighted.drop1(), repeated.drop1(), rtol=1e-3)
    assert_allclose(weighted.effects().estimate, repeated.effects().estimate, atol=1e-6)
    assert_allclose(weighted.bic, repeated.bic, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cov_type": "robust"}, {"cluster": np.arange(470) // 10}])
def test_two_patients_with_asthma_prove_nothing(surgery, options):
    res = press("died ~ .", surgery, J=3, **options)
    pvalues = [
        *res.pvalues.loc["asthma"],
        res.wald_test_terms().pvalue["asthma"],
        res.drop1().pvalue["asthma"],
        res.effects("asthma").pvalue[0],
    ]
    assert min(pvalues) > 0.1


def test_a_handful_of_clusters_give_no_errors(d):
    res = press("y ~ x", d, J=2, cluster="arm")
    assert res.bse.isna().all(axis=None) and "3 clusters are too few" in str(res.summary())
    assert res.drop1().isna().all(axis=None) and res.effects().pvalue.isna().all()
    assert "P>" not in str(res.summary()) and "Overall" not in str(res.summary())
