from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import logistic
from numpy.testing import assert_allclose

from pressglm import PressError, load, press
from pressglm.formula.design import build

R = pd.read_csv(Path(__file__).parent / "r" / "frozen.csv")


def frame(kind):
    """The rows that r/freeze.R builds."""
    i = np.arange(1, 121)
    noise = [(i**2 * np.sqrt(k)) % 1 for k in (2, 3, 5)]
    f = pd.DataFrame({"x": 1 + 4 * noise[0], "z": 4 * noise[1] - 2, "k": i % 5}, index=i)
    f["g"], f["y"] = np.array(list("abc"))[i % 3], noise[2] < 0.5
    f["word"] = np.array(["zoo", "échec", "Eel", "Åsa", "bat"])[i % 5]
    return f.assign(z=f.z.mask(i % 4 == 0), g=f.g.mask(i % 7 == 0)) if kind == "gappy" else f


@pytest.mark.parametrize(("terms", "kind"), list(R.groupby(["terms", "data"], sort=False).groups))
def test_the_design_is_that_of_r(terms, kind, tmp_path):
    data, theirs = frame(kind), R[(R.terms == terms) & (R.data == kind)]
    res = press(f"y ~ {terms}", data, J=2, prior_scale=1)
    sample = res._model.sample
    values = sample.design.values({name: sample.column(name) for name in sample.design.variables})
    x, row = build(sample.user.products, values, res.nobs)[:, 1:], sample.source + 1
    assert res.nobs == theirs.rows.iloc[0]
    if x.shape[1]:  # R keeps a column for a value that no row has.
        assert_allclose(
            x.T @ np.c_[np.sin(row), np.sqrt(row)], theirs[["first", "second"]], atol=1e-8
        )
    res.save(tmp_path / "model")
    pd.testing.assert_series_equal(load(tmp_path / "model").predict(data).dropna(), res.predict())


@pytest.mark.parametrize(
    ("terms", "rows"),
    [
        ("I(x.fillna(0) * (z > 0))", 90),
        ("z.fillna(z.mean())", 120),
        ("z.where(z.notna(), 0)", 120),
        ("np.where(np.isnan(z), x, z)", 120),
        ("np.where(k > 9, z, x)", 120),
        ("z.map(lambda v: 0 if pd.isna(v) else v)", 120),
        ("I(z.fillna(0) + z)", 90),
    ],
)
def test_missing_values_in_python_expressions(terms, rows):
    res = press(f"y ~ {terms}", frame("gappy"), J=2)
    assert res.nobs == res.predict(frame("gappy")).notna().sum() == rows


def test_intervals_and_operators_are_named_as_in_r():
    res = press("y ~ cut(x, c(0, 2.5, Inf)) + is.na(z) + I(k %% 2)", frame("gappy"), J=2)
    assert res.params.index[1:].tolist() == [
        "cut(x, c(0, 2.5, Inf))[T.(2.5,Inf]]",
        "is.na(z)[T.True]",
        "I(k %% 2)",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(x, y) ~ z", "censored times are not supported"),
        ("y ~ ns(x, 3, intercept = TRUE)", "takes no intercept"),
        ("y ~ cut(x, c(2, 3, 4))", "undefined in"),
        ("y ~ cut(x, c(0, 3, 9), labels = c('a'))", "each needs a label"),
        ("y ~ factor(k, labels = 1:5)", "needs the levels="),
        ("y ~ relevel(factor(k), 0)", "neither a level nor its position"),
        ("y ~ !is.na(z)", "logic write I"),
        ("y ~ as.numeric(g)", "convert a factor"),
        ("y ~ I(x - max(x, 9))", "a function in it takes 1"),
        ("y ~ standardize(x, 2)", "use scale"),
        ("y ~ I(x - mean(x, 0.1))", "Cannot compute"),
        ("y ~ I(x in z)", "must list values"),
        ("y ~ I(k %in% 1:1e9)", "too slowly"),
    ],
)
def test_what_we_cannot_do_as_r_does_is_refused(formula, message):
    with pytest.raises(PressError, match=message):
        press(formula, frame("whole"), J=2)


def test_the_order_of_the_response_is_that_of_r():
    data = frame("whole").assign(r=lambda f: np.where(f.y, "succès", "échec"))
    assert press("r ~ x", data, family="binomial").event == "succès"
    assert press("relevel(factor(r), 2) ~ x", data).event == "échec"
    with pytest.raises(PressError, match="is for two classes, and g has 3"):
        press("g ~ x", data, family="binomial")


def test_a_proportion_with_its_trials_as_weights():
    two = {"t": [0, 1], "p": [0.1, 0.3], "n": [200, 200]}
    assert_allclose(press("p ~ t", two, weights="n").predict(), [0.1, 0.3], atol=0.01)
    data = frame("whole").assign(n=lambda f: 20 + f.k, p=lambda f: (f.x * 3).round() / f.n)
    ours, x = logistic("p ~ x", data, weights="n"), sm.add_constant(data.x)
    theirs = sm.GLM(data.p, x, sm.families.Binomial(), var_weights=data.n).fit()
    assert_allclose(2 * ours.params.state2, theirs.params)
    assert_allclose(2 * ours.bse.state2, theirs.bse, rtol=1e-5)
    assert_allclose(ours.resid_deviance, theirs.resid_deviance, atol=1e-6)
    assert_allclose(ours.effects(data=data).estimate, ours.effects().estimate)
    counted = data.assign(k=(data.p * data.n).round(), f=lambda f: f.n - f.k)
    checks = ours.validate(data=data), logistic("cbind(k, f) ~ x", counted).validate(data=counted)
    assert_allclose(*(check.conf_int() for check in checks), atol=1e-6)
    with pytest.raises(PressError, match="its number of trials as weights="):
        press("p ~ x", data)
