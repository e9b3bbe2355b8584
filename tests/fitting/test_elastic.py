import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, words
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize
from scipy.special import softmax
from truths import Cell, sparse_study

from pressglm import PressError, limits, load, press
from pressglm.fitting.proximal import shrink


@given(st.integers(2, 6), st.integers(0, 999))
def test_the_proximal_step_matches_a_root_finder(states, seed):
    rng = np.random.default_rng(seed)
    target, bound = rng.normal(size=(states, 8)), rng.random((states, 8)) * (np.arange(8) > 0)
    for v, t, found in zip(target.T, bound.T, shrink(target, bound).T, strict=True):

        def soft(level, v=v, t=t):
            return np.sign(v - level) * np.maximum(np.abs(v - level) - t, 0)

        assert_allclose(found, soft(brentq(lambda level: soft(level).sum(), -9, 9)), atol=1e-9)


@pytest.mark.parametrize("newton", [True, False])
@pytest.mark.parametrize(("l1", "l2"), [(0.04, 0), (0.02, 0.05), (0, 0.1)])
def test_equals_scikit_learn_in_the_logistic_case(l1, l2, newton, monkeypatch):
    """B = (-b/2, b/2), so eq. 23 is l1 |b| / 2 + l2 b^2 / 4."""
    from sklearn.linear_model import LogisticRegression

    monkeypatch.setattr(limits, "NEWTON_PARAMETERS", 600 * newton)
    frame = Cell("logistic", 300).draw(0).drop(columns="site")
    x = frame.drop(columns="y")
    res = press("y ~ .", frame, state_probs=np.eye(2), l1=l1, l2=l2, standardize=False)
    theirs = LogisticRegression(
        C=2 / (300 * (l1 + l2)), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-12
    )
    if (
        getattr(theirs, "penalty", None) == "l2"
    ):  # Before scikit-learn 1.8, l1_ratio alone did nothing.
        theirs.set_params(penalty="elasticnet")
    theirs.set_params(max_iter=10_000).fit(x, frame.y)
    assert res.converged
    assert_allclose(2 * res.params["state2"], np.r_[theirs.intercept_, theirs.coef_[0]], atol=1e-5)
    assert ((res.params["state2"][1:] == 0) == (theirs.coef_[0] == 0)).all()


@pytest.mark.parametrize("options", [{}, {"l2": 0.01}])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_conditions_for_an_optimum_hold(classes, options):
    """From the printed numbers alone: each column has a multiplier that balances its
    subgradient.
    """
    frame = Cell("press", 600, K=classes).draw(1).drop(columns="site")
    res = press("y ~ .", frame, J=4, l1=0.02, **options)
    x = frame.drop(columns="y")
    w, sizes = res.predict(kind="states").to_numpy(), res.state_sizes.to_numpy()
    r = w * res.state_probs.to_numpy()[:, frame.y].T
    scaled = res.params[1:].mul(x.std(ddof=0), axis=0).to_numpy()
    slope = ((x - x.mean()) / x.std(ddof=0)).to_numpy().T @ (w - r / r.sum(axis=1)[:, None]) / 600
    slope += 2 * options.get("l2", 0) * sizes * scaled
    low = slope + 0.02 * sizes * np.where(scaled == 0, -1, np.sign(scaled))
    high = slope + 0.02 * sizes * np.where(scaled == 0, 1, np.sign(scaled))
    assert (low.max(axis=1) <= high.min(axis=1) + 1e-6).all()
    assert 0 < (scaled == 0).sum() < scaled.size and np.abs(scaled.sum(axis=1)).max() < 1e-10
    assert sizes.min() > 0.02


@pytest.mark.parametrize("state_probs", ["free", "kernel"])
@pytest.mark.parametrize("l1", [0.002, 0.005, 0.02, 0.05])
def test_no_state_is_emptied_on_surgery(surgery, l1, state_probs):
    res = press("died ~ .", surgery, J=3, l1=l1, state_probs=state_probs)
    assert res.converged and res.state_sizes.min() > 0.02


def test_ridge_equals_a_direct_minimization_at_its_own_state_sizes(d):
    table = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    res = press("y ~ x", d, state_probs=table, l2=0.05, standardize=False)
    x, sizes = np.column_stack([np.ones(200), d.x]), res.state_sizes.to_numpy()

    def objective(free):
        coef = np.column_stack([free.reshape(2, 2), -free.reshape(2, 2).sum(axis=1)])
        chance = (softmax(x @ coef, axis=1) * table[:, d.y].T).sum(axis=1)
        return -np.log(chance).mean() + 0.05 * sizes @ coef[1] ** 2

    found = res.params.to_numpy()[:, :2].ravel()
    assert objective(found) < minimize(objective, found).fun + 1e-8


def test_finds_five_effects_among_2000_columns():
    res = press("y ~ .", sparse_study(0), l1="cv")
    assert set(res.importance().index[:5]) == {f"v{i}" for i in range(5)}
    tests = res.drop1().dropna()
    assert (tests.pvalue < 0.01).sum() >= 3 and len(tests) < 31
    assert "the other half tested" in words(res.summary()) and len(str(res.summary())) < 12_000


@pytest.mark.parametrize("options", [{"l1": "cv"}, {"l2": "cv"}, {"l1": "cv", "l2": "cv"}])
def test_the_path_holds_the_curve_and_both_choices(d, options):
    res = press("y ~ x + age + arm", d, J=2, **options)
    path = res.path
    best, simple = path[path.best].iloc[0], path[path.one_se].iloc[0]
    assert best.log_loss == path.log_loss.min() and (path.std_error > 0).all()
    assert (
        simple.log_loss <= best.log_loss + best.std_error
        and simple.l1 + simple.l2 > best.l1 + best.l2
    )
    assert_same_fit(res, res.update(l1=best.l1, l2=best.l2), tol=1e-4)
    assert_allclose(res.update(data=d[::-1]).path.log_loss, path.log_loss, atol=1e-6)


def test_the_curve_is_the_held_out_log_loss(d):
    res = press("y ~ x + age", d, state_probs=np.eye(2), l1="cv", standardize=False)
    best, total = res.path.query("best").iloc[0], 0
    for held in res._model.inference.findings.problem.sampling.folds(5, 0) > 0:
        risk = res.update(data=d[~held], l1=best.l1).predict(d[held])
        total -= np.log(np.where(d.y[held], risk, 1 - risk)).sum()
    assert_allclose(best.log_loss, total / 200, atol=1e-3)


def test_folds_are_stratified_and_keep_clusters_together(d):
    d["w"] = d.index % 4 + 1
    held = press("k ~ x", d, J=1, weights="w")._model.inference.findings.problem.sampling.folds(
        5, 3
    )
    assert_allclose(held.sum(axis=0), d.w)
    assert np.ptp(held @ pd.get_dummies(d.k).to_numpy(), axis=0).max() <= 1
    held = press("k ~ x", d, J=1, cluster="site")._model.inference.findings.problem.sampling.folds(
        5, 3
    )
    assert (pd.Series(held.argmax(axis=0)).groupby(d.site).nunique() == 1).all()


def test_nothing_naive_is_reported_after_the_lasso(d, tmp_path):
    res = press("y ~ x + age + arm", d, J=3, l1=0.1)
    assert (res.params.loc["age"] == 0).all()
    assert res.bse.isna().equals(res.params == 0)
    assert res.pvalues.isna().all(axis=None) and res.state_table().conf_low.isna().all()
    assert res.summary().tables[3].header == ("", "coef", "std err")
    assert_allclose(res.drop1().pvalue, press(res.formula, d, J=3).drop1().pvalue, atol=0.02)
    with pytest.raises(PressError, match="not valid after the lasso"):
        res.t_test("state1:x = 0")
    res.save(tmp_path / "m")
    assert str(load(tmp_path / "m").summary()) == str(res.summary())


def test_the_lasso_treats_all_levels_alike(d):
    d["y"] = (d.y == 1) | (d.arm == "b")
    assert_same_fit(
        *(press(f"y ~ x + {g}", d, J=3, l1=0.01) for g in ("arm", "relevel(arm, 'c')")), 1e-4
    )
