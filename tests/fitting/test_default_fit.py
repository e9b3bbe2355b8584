import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, words
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from pressglm import PressError, PressWarning, datasets, press

SMALL = "died ~ tumor_size + smoking"


def test_recovers_known_parameters():
    rng = np.random.default_rng(0)
    coef = np.array([(0, 0.5, -0.5), (-1.5, 0, 1.5), (0.8, -1.6, 0.8)])
    x = np.column_stack([np.ones(60_000), rng.normal(size=(60_000, 2))])
    y = rng.binomial(1, softmax(x @ coef, axis=1) @ [0.05, 0.4, 0.9])
    res = press("y ~ a + b", pd.DataFrame({"y": y, "a": x[:, 1], "b": x[:, 2]}), J=3)
    assert (res.bse < 0.1).all(axis=None) and (abs(res.params - coef) < 3 * res.bse).all(axis=None)
    assert_allclose(res.state_probs[1], [0.05, 0.4, 0.9], atol=0.015)


def test_recovers_the_risks_of_the_simulated_cohort():
    cohort = datasets.simulate_surgery(100_000)
    x = np.column_stack([np.ones(len(cohort)), cohort.tumor_size, cohort.smoking])
    weights = softmax(x @ np.array(list(cohort.attrs["params"].values())), axis=1)
    res = press(SMALL, cohort, J=3)
    risks = res.get_prediction().summary_frame()
    assert (abs(risks["mean"] - weights @ cohort.attrs["state_risks"]) < 4 * risks.mean_se).all()
    assert "simulated" in words(res.summary())


def test_ten_seeds_give_one_optimum_on_surgery(surgery):
    first, *others = (press(SMALL, surgery, J=3, seed=seed) for seed in range(10))
    assert first.converged
    for other in others:
        assert_allclose(other.params, first.params, atol=1e-5)


def test_the_plain_mle_does_not_exist_on_surgery(surgery):
    with pytest.warns(PressWarning, match="did not converge"):
        res = press(SMALL, surgery, J=3, l1=0, l2=0)
    assert res.bse.isna().all(axis=None) and res.drop1().isna().all(axis=None)
    assert "plain MLE does not exist" in words(res.summary())
    assert "std err" not in str(res.summary())
    with pytest.raises(PressError, match="no valid test"):
        res.wald_test("state1:smoking = 0")


def test_separation_gives_no_standard_errors(d):
    with pytest.warns(PressWarning):
        res = press("I(x > 0) ~ x", d, state_probs=np.eye(2), l1=0, l2=0)
    assert not res.converged and res.bse.isna().all(axis=None)


def test_states_come_in_their_fixed_order(d):
    assert press("y ~ x + age", d, J=4).state_probs[1].is_monotonic_increasing
    assert press("y ~ x + age", d, J=4, event=0).state_probs[0].is_monotonic_increasing
    probs = press("k ~ x + age", d, J=5).state_probs.to_numpy()
    keys = list(zip(probs.argmax(axis=1), probs.max(axis=1), strict=True))
    assert keys == sorted(keys)


def test_a_fixed_table_keeps_its_order_and_is_matched_by_label(d):
    table = np.array([[0.2, 0.8], [0.9, 0.1], [0.5, 0.5]])
    res = press("y ~ x", d, state_probs=table)
    assert_allclose(res.state_probs, table)
    assert_same_fit(res, press("y ~ x", d, state_probs=res.state_probs[[1, 0]]))


def test_a_weak_signal_does_not_merge_the_states(d):
    for seed in range(10):
        noise = d.assign(y=np.random.default_rng(seed).integers(2, size=len(d)))
        effects = press("y ~ x + age", noise, J=3).effects("x").iloc[0]
        assert effects.conf_high - effects.conf_low > 0.08  # Logistic regression's is 0.14.


def test_log_evidence_is_close_to_the_integral(d):
    res = press("y ~ x", d, state_probs=np.eye(2), prior_scale=0.7)
    objective, fit = res._model.inference.findings.objective, res._model.fit
    axis = np.linspace(-3, 3, 121)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    log_joint = -objective.penalized(grid, fit.penalty[None], 0)[0]
    integral = logsumexp(log_joint) + 2 * np.log(0.05) - np.log(2 * np.pi * 6 * 0.7)
    assert_allclose(fit.search.evidence, integral, atol=0.03)


def test_unstandardized_priors_apply_in_the_users_units(d):
    unit = d.assign(x=d.x / d.x.std(ddof=0))
    same = [press("y ~ x", unit, J=2, prior_scale=0.3, standardize=s) for s in (True, False)]
    assert_same_fit(*same)
    wide = press("y ~ x", unit.assign(x=unit.x * 10), J=2, prior_scale=0.03, standardize=False)
    assert_same_fit(same[0], wide)
