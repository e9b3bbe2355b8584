import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import gradient, rows_of, words
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from truths import Cell

from pressglm import PressError, press
from pressglm.fitting.problem import Columns, Problem
from pressglm.inference import covariance
from pressglm.inference.smoother import Smoother
from pressglm.model.categorical import Categorical


@given(st.integers(2, 4), st.integers(2, 3), st.integers(0, 999))
def test_derivatives_run_through_the_weighted_means(states, classes, seed):
    rng = np.random.default_rng(seed)
    rows = rows_of((rng.normal(size=(15, 2))), np.arange(15) % classes, rng.uniform(1, 2, 15))
    family = Categorical(np.full(classes, 1 / classes), 0.0)
    objective = Problem(rows, family, Columns(np.arange(2), np.ones(2)), 0, True).objective(states)
    theta = rng.normal(size=2 * (states - 1))
    for order, exact in enumerate(objective.loss(theta[None], 2)[1:]):
        numeric = gradient(lambda t, k=order: objective.loss(t[None], k)[k], theta)
        assert_allclose(exact, numeric, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"l1": 0.005}, {"weights": "age", "weight_type": "frequency"}]
)
def test_the_smoother_gives_the_fitted_values(d, options):
    for response, y in (("y", d.y), ("k", pd.get_dummies(d.k, dtype=float))):
        res = press(f"{response} ~ x + age", d, J=3, state_probs="kernel", **options)
        assert res.converged and np.ptp(res.fittedvalues.to_numpy()) > 0.3
        assert_allclose(res.smoother() @ y.to_numpy(), res.fittedvalues, atol=1e-10)


def test_standard_errors_are_the_infinitesimal_jackknife(monkeypatch):
    """Each row's influence is found here by nudging its weight and fitting again.

    Heavy rows, each a cluster, make the prior's own share of the variance negligible. The
    jackknife's bread is the observed Hessian, without the caution that reported errors add.
    """
    monkeypatch.setattr(
        covariance, "_cautious_inverse", lambda observed, _: np.linalg.inv(observed)
    )
    table = Cell("logistic", 60).draw(2).assign(w=4000.0)
    options = {"J": 2, "state_probs": "kernel", "prior_scale": 0.02, "standardize": False}
    options["weight_type"] = "frequency"

    def numbers(w):
        res = press("y ~ x1", table, weights=w, **options)
        return np.r_[res.params["state2"]["x1"], res.state_probs[1]]

    influence = gradient(numbers, table.w.to_numpy(), 2.0) * 4000
    res = press("y ~ x1", table, weights="w", cluster=table.index, **options)
    errors = np.r_[res.bse["state2"]["x1"], res.state_table().std_error[:, "P(1)"]]
    assert_allclose(errors, np.sqrt((influence**2).sum(axis=1) * 60 / 59), rtol=0.005)
    res = res.update(cluster=None)
    assert "through the weighted means" in words(res.summary())
    assert res.conf_int().isna().all(axis=None) and res.state_table().conf_low.isna().all()


def test_the_smoother_is_eq_18(d):
    res = press("y ~ x + age", d.set_axis(d.index + 100), J=3)
    smoother, w = res.smoother(), res.predict(kind="states").to_numpy()
    dense = w @ np.diag(1 / w.sum(axis=0)) @ w.T
    for found in (smoother.toarray(), smoother @ np.eye(200), smoother.T @ np.eye(200)):
        assert_allclose(found, dense)
    assert_allclose(smoother @ np.ones(200), 1)
    assert_allclose(smoother.leverages(), dense.diagonal())
    assert_allclose(smoother.trace(), np.trace(dense))
    distance = dense[3, 3] - 2 * dense[3] + dense.diagonal()
    assert list(smoother.neighbors(103, 4).index) == list(100 + np.argsort(distance)[1:5])
    with pytest.raises(PressError, match="exactly one row"):
        smoother.neighbors(3)
    profiles = res.state_profiles()
    assert_allclose(profiles.loc["age"], d.age.to_numpy() @ w / w.sum(axis=0))


def test_a_million_rows_take_memory_in_proportion():
    n = 1_000_000
    smoother = Smoother(np.full((n, 3), 1 / 3), np.ones(n), pd.RangeIndex(n))
    tracemalloc.start()
    smoothed = smoother @ np.arange(n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * n * 3 * 8 and smoothed[0] == pytest.approx((n - 1) / 2)
    with pytest.raises(PressError, match="the limit is"):
        smoother.toarray()
