"""`s(x)`: its basis, its penalty, and its place in tests, effects and files."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import logistic, words
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from sklearn.metrics import log_loss
from truths import Cell

from pressglm import PressError, load, press, summary_col
from pressglm.fitting.glm import with_own_bends
from pressglm.formula.smooths import learn_smooth, smooth
from pressglm.inference import unshrunk
from pressglm.sklearn import PressClassifier, PressRegressor

seeds = st.integers(0, 10_000)


def study(n=600, seed=0):
    """A wave in a, a log in the skewed b, a line in c, and nothing in z, which is mostly zero."""
    rng = np.random.default_rng(seed)
    f = pd.DataFrame({"a": rng.normal(size=n), "b": rng.lognormal(size=n), "c": rng.normal(size=n)})
    f["z"], f["t"] = rng.poisson(0.5, n) * rng.random(n), rng.integers(2, size=n)
    f["g"] = rng.choice(list("pqr"), n)
    eta = np.sin(2 * f.a) + 0.7 * np.log(f.b) + 0.5 * f.c + 0.5 * f.t
    f["y"], f["v"] = rng.binomial(1, expit(eta)), eta + rng.normal(size=n)
    return f.assign(n=rng.poisson(np.exp(eta / 2)), eta=eta)


@pytest.fixture(scope="module")
def f():
    return study()


@pytest.fixture(scope="module")
def binary(f):
    return f.drop(columns=["v", "n", "eta"])


@pytest.fixture(scope="module")
def res(binary):
    return press("y ~ s(.)", binary)


def basis(x, weight=None, **options):
    return smooth(x, **learn_smooth(np.ones(len(x)) if weight is None else weight, x, **options))


def drawn(seed, kind):
    rng = np.random.default_rng(seed)
    each = [rng.normal(size=90), rng.lognormal(0, 2, 90), rng.integers(6, size=90) * 1.0]
    return [*each, rng.exponential(size=90) * (np.arange(90) < 12)][kind], rng


@given(seeds, st.integers(0, 3), st.integers(3, 20))
def test_bends_are_uncorrelated_hold_no_line_and_get_finer(seed, kind, k):
    x, _ = drawn(seed, kind)
    bends = basis(x, k=k)[:, 1:]
    gram = bends.T @ bends / len(x)
    assert 0 < len(gram) <= min(k, len(np.unique(x))) - 2
    assert_allclose(np.array([np.ones(len(x)), x / x.max()]) @ bends, 0, atol=1e-7)
    assert_allclose(gram, np.diag(gram.diagonal()), atol=1e-9)
    assert np.isclose(gram.trace(), 1) and (np.diff(gram.diagonal()) <= 1e-12).all()


@given(seeds, st.integers(0, 3), st.sampled_from([1e-6, -3.0, 1e6]))
def test_the_prior_on_curves_ignores_units_and_counts_weights_as_rows(seed, kind, factor):
    x, rng = drawn(seed, kind)
    weight = rng.integers(1, 4, len(x))
    own = basis(x, weight * 1.0)[:, 1:]
    moved = basis(factor * (np.repeat(x, weight) + 5))[np.cumsum(weight) - 1, 1:]
    assert_allclose(moved @ moved.T, own @ own.T, atol=1e-6)


def test_beyond_the_data_only_the_line_goes_on(f):
    fit = press("v ~ s(a)", f, 1, family="gaussian")
    far = fit.predict({"a": f.a.max() + np.arange(3.0)})
    assert_allclose(np.diff(far), fit.params.linear["s(a)[0]"])


def test_without_a_penalty_it_is_a_regression_spline(f):
    ours = logistic("y ~ s(a, k=6) + t", f)
    theirs = smf.logit("y ~ basis(a, k=6) + t", f).fit(disp=0)
    assert_allclose(ours.predict(), theirs.predict(), atol=1e-7)


def test_one_gaussian_state_is_the_mixed_model(f):
    """The bends as random effects, with both variances by maximum likelihood."""
    fixed, random = np.column_stack([np.ones(len(f)), f.a]), basis(f.a)[:, 1:]

    def fitted(log_ratio):
        inverse = np.linalg.inv(np.eye(len(f)) + np.exp(log_ratio) * random @ random.T)
        rest = f.v - fixed @ np.linalg.solve(fixed.T @ inverse @ fixed, fixed.T @ inverse @ f.v)
        loss = len(f) * np.log(rest @ inverse @ rest) - np.linalg.slogdet(inverse)[1]
        return loss, f.v - inverse @ rest

    best = optimize.minimize_scalar(lambda r: fitted(r)[0], bounds=(-8, 3))
    assert_allclose(
        press("v ~ s(a)", f, 1, family="gaussian").predict(), fitted(best.x)[1], atol=0.01
    )


@pytest.mark.parametrize("response, family", [("y", None), ("v", "gaussian"), ("n", "poisson")])
def test_it_follows_a_curve_and_shrinks_to_a_line(response, family):
    frame = study(3000)
    fit = press(f"{response} ~ s(a) + s(b) + s(c) + t", frame, family=family)
    link = {"y": stats.logistic.ppf, "v": np.asarray, "n": lambda m: 2 * np.log(m)}[response]
    grid, rest = np.linspace(-1.5, 1.5, 31), {"a": 0.0, "b": 1.0, "c": 0.0, "t": 0}

    def curve(name, values):
        return link(fit.predict(pd.DataFrame(rest | {name: values})))

    assert np.std(curve("a", grid) - np.sin(2 * grid)) < 0.13
    assert np.std(curve("b", np.exp(grid)) - 0.7 * grid) < 0.13
    line = curve("c", grid)
    assert np.std(line - np.polyval(np.polyfit(grid, line, 1), grid)) < 0.04


@pytest.mark.parametrize("n, p", [(30, 25), (50, 5), (50, 10), (100, 15), (100, 30)])
def test_a_basis_as_large_as_the_data_neither_collapses_nor_overfits(n, p):
    found = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(n + 500, p))).add_prefix("x")
        frame["y"] = frame.x0 + rng.normal(size=n + 500)
        fits = (press(f"y ~ {right}", frame[:n], 1, family="gaussian") for right in ("s(.)", "."))
        ours, plain = (fit.get_prediction(frame[n:]).summary_frame() for fit in fits)
        errors = [np.mean((frame.y[n:] - each["mean"]) ** 2) for each in (ours, plain)]
        found.append([*errors, frame.y[n:].between(ours.obs_ci_lower, ours.obs_ci_upper).mean()])
    ours, plain, covered = np.mean(found, axis=0)
    assert ours < 1.3 * plain and covered > 0.88


def test_it_predicts_a_threshold_better_and_a_line_no_worse():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(12_000, 4))).add_prefix("x")
    step = 1.5 * (frame.x0 > 1) - 1.5 * (frame.x1 > 0.4) + 1.5 * (frame.x2 > 2)
    for eta, most in ((step, 0.99), (0.5 * (frame.x0 - frame.x1), 1.005)):
        both = frame.assign(y=rng.binomial(1, expit(eta)))
        fits = press("y ~ s(.)", both[:2000]), press("y ~ .", both[:2000])
        ours, plain = (log_loss(both.y[2000:], fit.predict(both[2000:])) for fit in fits)
        assert ours < most * plain


@pytest.mark.parametrize(
    "right, terms",
    [
        ("s(.)", "s(a) s(b) s(c) s(z) t g"),
        ("s( . ) - (a + g)", "s(b) s(c) s(z) t"),
        ("s(.) - s(a) - s(z) + a", "a s(b) s(c) t g"),
        ("s(.) + s(a, k=4) - z - c", "s(a,k=4) s(b) t g"),
        ("s(., k=4) - z - c", "s(a,k=4) s(b,k=4) t g"),
        ("s(., k=5) - s(a) - s(b,k=5) - z + a", "a s(c,k=5) t g"),
        ("s(., k=20) + s(a, k=5) + s(b) + c - z", "s(a,k=5) s(b) c t g"),
        ("log(b + 1) + s(log(b+1))", "s(log(b+1))"),
        (". + s(a)", "s(a) b c z t g"),
        ("(s(.) - z - c - g - t) * t", "s(a) s(b) t s(a):t s(b):t"),
        ("s(log(b)) + s(t)", "s(log(b)) s(t)"),
    ],
)
def test_the_terms_of_a_formula(binary, right, terms):
    found = press(f"y ~ {right}", binary, 2).importance().index.str.replace(" ", "")
    assert sorted(found) == sorted(terms.split())


@pytest.mark.parametrize(
    "right, message",
    [
        ("s(g)", "one numeric column"),
        ("s(a, b)", "one numeric column"),
        ("s(a, by=g)", r"write s\(x\) \* group"),
        ("s(a, k=2)", "k must be a whole number from 3 to 50"),
        ("s(a, k=4.5)", "k must be a whole number"),
        ("s(log(z))", "infinite or undefined in"),
        ("log(s(.))", "can't be inside a function"),
    ],
)
def test_errors_name_the_cause(binary, right, message):
    with pytest.raises(PressError, match=message):
        press(f"y ~ {right}", binary)


def test_update_never_guesses_what_a_dot_in_s_means(binary, res):
    assert "s(a)" not in res.update(". ~ . - s(a)").importance().index
    assert "s(a)" in press("y ~ .", binary).update(". ~ s(.)").importance().index
    with pytest.raises(PressError, match="Name each"):
        press("y ~ a + b", binary).update(". ~ s(.)")


def test_a_function_or_column_of_yours_named_s_stays_yours(binary):
    def s(x):
        return x**2

    assert list(press("y ~ a + s(a)", binary, 2).params.index) == ["Intercept", "a", "s(a)"]
    assert "s" in press("y ~ s + a", binary.rename(columns={"c": "s"}), 2).params.index


def test_it_is_one_term_and_the_summary_lists_no_basis(res):
    text, tests = words(res.summary()), res.drop1().pvalue
    assert "s(a)" in text and "s(a)[" not in text and "plot_effects() draws them" in text
    assert "s(a)[" not in words(summary_col([res]))
    assert res.state_profiles().filter(like="s(a)", axis=0).index.tolist() == ["s(a)[0]"]
    assert (tests[["s(a)", "s(b)", "s(c)"]] < 1e-4).all() and tests["s(z)"] > 0.05
    assert sorted(res.effects().variable) == list("abcggtz")


def test_a_heap_of_zeros_gets_a_contrast_and_no_slope(res):
    contrasts = res.effects().set_index("variable").contrast
    assert contrasts["a"] == "slope" and contrasts["z"].endswith(" - 0")


@pytest.mark.parametrize("options", [{}, {"cov_type": "robust"}])
def test_freeing_bends_in_one_step_is_near_fitting_them_free(options, monkeypatch):
    frame = study(3000)
    ours = press("y ~ s(b) + c", frame, **options).effects("b").iloc[0]
    monkeypatch.setattr(unshrunk, "_TIED_BEND", unshrunk._FREED_BEND * (1 + 1e-9))
    fitted = press("y ~ s(b) + c", frame, **options).effects("b").iloc[0]
    assert abs(ours.estimate - fitted.estimate) < 0.1 * fitted.std_error
    assert_allclose(ours.std_error, fitted.std_error, rtol=0.03)


def test_many_smooths_do_not_inflate_an_odds_ratio():
    ratios = []
    for seed in range(12):
        frame = Cell("logistic", 300).draw(seed).drop(columns="site")
        fits = press("y ~ s(.)", frame), press("y ~ .", frame)
        ours, plain = (np.log(fit.effects("x1", kind="odds").estimate[0]) for fit in fits)
        ratios.append(ours / plain)
    assert abs(np.mean(ratios) - 1) < 0.05


@pytest.mark.parametrize("response, family", [("y", None), ("v", "gaussian")])
def test_a_saved_model_gives_the_same_numbers(f, response, family, tmp_path):
    fit = press(f"{response} ~ s(a) + s(b) * t", f, family=family)
    fit.save(tmp_path / "model.json")
    loaded, new = load(tmp_path / "model.json"), f[["a", "b", "t"]]
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.predict(new).equals(fit.predict(new))
    pd.testing.assert_frame_equal(loaded.effects(data=new), fit.effects())


def test_a_fold_tunes_the_linear_parts_bends_afresh(f):
    held = np.arange(len(f)) % 2 == 0
    fit = press("v ~ s(a)", f, 1, family="gaussian")
    problem = fit._model.inference.findings.problem
    noise = np.random.default_rng(1).normal(size=len(f))
    rows = problem.reweighted(held * 1.0).rows
    alone = with_own_bends(replace(problem, rows=replace(rows, y=noise[held])))
    assert alone.family.linear.absorbed < 2 < 6 < problem.family.linear.absorbed


def test_dask_gives_the_fit_in_memory(binary, res):
    lazy = dd.from_pandas(binary.sort_values("z").reset_index(drop=True), npartitions=5)
    assert_allclose(press("y ~ s(.)", lazy).predict(binary), res.predict(binary), atol=1e-5)


def test_scikit_learn_gives_the_formulas_fit(f):
    x = f[["a", "b", "t"]]
    ours, theirs = PressClassifier(smooth=True).fit(x, f.y), press("y ~ s(a) + s(b) + t", f)
    assert_allclose(ours.predict_proba(x)[:, 1], theirs.predict(x), atol=1e-6)
    assert_allclose(ours.coef_.T, theirs.params.loc[["s(a)[0]", "s(b)[0]", "t"]], atol=1e-5)
    theirs = press("v ~ s(a) + s(b) + t", f, family="gaussian")
    assert_allclose(
        PressRegressor(smooth=True).fit(x, f.v).predict(x), theirs.predict(x), atol=1e-6
    )
