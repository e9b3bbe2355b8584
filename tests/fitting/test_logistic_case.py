"""With a state for each class and no penalty, PRESS is logistic regression."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import logistic
from numpy.testing import assert_allclose

from pressglm import press


@pytest.mark.parametrize(
    "terms", ["x + age + arm", "x * arm", "0 + arm + x:age", "C(arm, Sum) + bs(age, df=4)"]
)
def test_equals_logit(d, terms):
    ours, theirs = logistic(f"y ~ {terms}", d), smf.logit(f"y ~ {terms}", d).fit(disp=0, tol=1e-12)
    assert list(ours.params.index) == list(theirs.params.index)
    assert_allclose(2 * ours.params["state2"], theirs.params, rtol=1e-6)
    assert_allclose(2 * ours.bse["state2"], theirs.bse, rtol=1e-6)
    assert_allclose(ours.pvalues["state2"], theirs.pvalues, rtol=1e-5)
    assert_allclose(
        2 * ours.conf_int(0.1).filter(like="state2", axis=0), theirs.conf_int(0.1), 1e-6
    )
    for name in ("llf", "llnull", "aic", "bic", "resid_response", "resid_pearson", "resid_dev"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    tests = ours.wald_test_terms()
    reference = theirs.wald_test_terms(scalar=True).table.loc[tests.index]
    assert_allclose(tests, reference[["statistic", "df_constraint", "pvalue"]].astype(float), 1e-5)


def test_equals_mnlogit(d):
    ours = logistic("k ~ x + age + arm", d, 3)
    theirs = smf.mnlogit("code ~ x + age + arm", d.assign(code=d.k.astype("category").cat.codes))
    theirs = theirs.fit(disp=0, tol=1e-12)
    against_first = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(5))
    tested = ours.t_test(against_first)
    params, covariance = theirs.params.to_numpy().ravel("F"), theirs.cov_params().to_numpy()
    assert_allclose(ours.llf, theirs.llf, atol=1e-8)
    assert_allclose(tested.effect, params, rtol=1e-6)
    assert_allclose(tested.sd, theirs.bse.to_numpy().ravel("F"), rtol=1e-6)
    assert_allclose(against_first @ ours.cov_params() @ against_first.T, covariance, atol=1e-8)
    arm = [1, 2, 6, 7]
    joint = params[arm] @ np.linalg.solve(covariance[np.ix_(arm, arm)], params[arm])
    assert_allclose(ours.wald_test_terms().loc["arm", ["statistic", "df"]], [joint, 4], rtol=1e-6)
    assert_allclose(ours.predict(), theirs.predict(), atol=1e-8)


@pytest.mark.parametrize("response", ["y", "k"])
def test_one_state_is_the_null_model(d, response):
    res = press(f"{response} ~ x + arm", d, J=1)
    shares = d[response].value_counts(normalize=True).sort_index()
    assert_allclose(res.state_probs.iloc[0], shares, atol=1e-9)
    assert_allclose([res.llf, res.llnull], len(d) * (shares * np.log(shares)).sum())
    assert_allclose(res.edf, len(shares) - 1)
    assert "1 state" in str(res.summary())


def test_a_given_scale_is_ridge_regression(d):
    """The difference of two states' coefficients has prior variance 2 scale^2."""
    from scipy.optimize import minimize

    z = ((d[["x", "age"]] - d[["x", "age"]].mean()) / d[["x", "age"]].std(ddof=0)).to_numpy()

    def objective(b):
        eta = b[0] + z @ b[1:]
        prior = b[0] ** 2 / (4 * 3**2) + b[1:] @ b[1:] / (4 * 0.2**2)
        return (np.logaddexp(0, eta) - d.y * eta).sum() + prior

    res = press("y ~ x + age", d, state_probs=np.eye(2), prior_scale=0.2)
    scaled = 2 * res.params["state2"][["x", "age"]] * d[["x", "age"]].std(ddof=0)
    assert_allclose(scaled, minimize(objective, np.zeros(3)).x[1:], atol=1e-5)
