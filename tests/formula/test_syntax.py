import random
import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
from helpers import assert_same_fit, logistic
from numpy.testing import assert_allclose

from pressglm import PressError, PressWarning, press
from pressglm.formula.sample import Request, read_sample
from pressglm.formula.transforms import TRANSFORMS


def names(formula, data):
    return list(read_sample(Request(formula, {}), data).design.column_names)


@pytest.mark.parametrize(
    "terms",
    [
        "arm * x",
        "0 + arm",
        "x:arm",
        "(x + age + arm)**2 - x:age",
        "arm / x",
        "age:x:arm + x",
        "0 + arm:I(age > 50) + x:C(arm, Treatment('b'))",
        "bs(x, df=5) * C(arm, Sum)",
        "cr(x, df=4, constraints='center') + cc(age, df=3, constraints='center')",
        "standardize(x) + center(age) + np.log(age) + C(arm, Helmert)",
    ],
)
def test_the_fitted_design_is_patsys_in_another_basis(d, terms):
    sample = read_sample(Request(f"y ~ {terms}", {}), d)
    theirs = patsy.dmatrix(terms, d, return_type="dataframe")
    assert list(sample.design.column_names) == list(theirs.columns)
    assert_allclose(theirs.to_numpy() @ sample.design.to_user, sample.rows.x.dense(), atol=1e-10)


def test_dot(d):
    d = d.drop(columns="k")
    assert names("y ~ .", d) == names("y ~ x + age + arm + site", d)
    assert names("y ~ . - site", d.assign(site=np.nan)) == names("y ~ x + age + arm", d)
    assert names("I(y > 0) ~ .^2", d[["y", "x", "age"]]) == ["Intercept", "x", "age", "x:age"]
    with pytest.raises(PressError, match="index_col=0"):
        names("y ~ .", d.assign(**{"Unnamed: 0": d.index}))


def test_5000_columns():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 5000))).add_prefix("v")
    columns = ["Intercept", *wide.columns]
    wide = wide.assign(y=np.arange(20) % 2)
    assert names("y ~ .", wide) == columns
    assert names(f"y ~ {' + '.join(columns[1:])} - v0 - 1", wide) == columns[2:]
    assert names(f"y ~ . - {' - '.join(columns[3:1200])}", wide) == columns[:3] + columns[1200:]


@pytest.mark.parametrize(
    "name", ["bp.sys", "class", "`tumor size`", "größe", "C", "I", "np", "df", "µg", "`a+b`", "_0_"]
)
def test_awkward_names(d, name):
    column = name.strip("`")
    terms = "{0} + I({0}^2) + C(arm) + bs(np.exp({0}), df=3):age"
    res = press("y ~ " + terms.format(name), d.rename(columns={"x": column}), J=2)
    assert_same_fit(res, press("y ~ " + terms.format("x"), d, J=2))
    assert {column, f"I({name} ** 2)"} <= set(res.params.index)
    assert res.t_test(f"state2:{column} = 0").pvalue == pytest.approx(res.pvalues.state2[column])


def test_variables_named_c_and_i_hide_nothing(d):
    C, I = 2, 3  # noqa: E741, F841
    res = press("y ~ C(arm) + I(x * C + I)", d, J=2)
    assert_same_fit(res, press("y ~ arm + x", d, J=2))


@pytest.mark.parametrize("term", ["agee", "log(agee)", "I(x * agee)", "pmax(x, agee)"])
def test_a_local_array_never_stands_in_for_a_column(d, term):
    agee = np.ones(200)  # noqa: F841
    with pytest.raises(PressError, match="Did you mean 'age'|outside the data"):
        press(f"y ~ x + {term}", d)


def test_functions(d):
    def cube(v):
        return v**3

    knots, cut = [-1, 0.5], 50
    formula = "y ~ log(age) + sqrt(age):exp(x) + cube(x) + factor(site // 7) + I(age > cut)"
    made = d.assign(a=np.log(d.age), b=d.age**0.5 * np.exp(d.x), c=d.x**3, e=d.age > cut)
    res = press(formula, d, state_probs=np.eye(2), l1=0, l2=0)
    assert_same_fit(res, logistic("y ~ a + b + c + C(site // 7) + e", made))
    cut = 0
    assert_allclose(res.predict(d), res.fittedvalues)
    assert len(press("y ~ ns(x, knots=knots)", d, J=2).params) == len(knots) + 2
    assert "relevel(arm, ref='b')[T.a]" in names("y ~ relevel(arm, ref='b')", d)
    assert_same_fit(
        logistic("y ~ I((x > 0) + (age > 50))", d),
        logistic("y ~ s", d.assign(s=1 * (d.x > 0) + (d.age > 50))),
    )


def test_poly_and_ns_span_what_they_should():
    x, weight = np.arange(1.0, 11), np.ones(10)
    learn, poly = TRANSFORMS["poly"]
    q, r = np.linalg.qr(np.vander(x, 4, increasing=True))
    assert_allclose(poly(x, **learn(weight, x, 3)), (q * np.sign(r.diagonal()))[:, 1:], atol=1e-12)
    learn, ns = TRANSFORMS["ns"]
    wide = np.linspace(-5, 15, 60)
    basis = np.column_stack([np.ones(60), ns(wide, **learn(weight, x, df=3))])
    knots = [1, 4, 7, 10]
    cubes = [
        (np.maximum(wide - k, 0) ** 3 - np.maximum(wide - 10, 0) ** 3) / (10 - k) for k in knots[:3]
    ]
    natural = np.column_stack([wide, cubes[0] - cubes[2], cubes[1] - cubes[2]])
    assert_allclose(basis @ np.linalg.lstsq(basis, natural, rcond=None)[0], natural, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ age**2", r"write I\(x\^2\)"),
        ("y ~ x + age^2", r"write I\(x\^2\)"),
        ("y ~ (log(age))^2", r"write I\(x\^2\)"),
        ("y ~ x + (1|site)", "cluster="),
        ("y ~ x + offset(age)", "offset"),
        ("y ~ lg(age)", "Did you mean 'log'"),
        ("y ~ tumor size", "in backticks"),
        ("x + age", "needs a response"),
        ("y ~ (x", "not closed"),
        ("y ~ x +", "Cannot read the formula"),
        ("y ~ 0", "no term"),
        ("y ~ I(3)", "must use a column"),
        ("y ~ C(arm, Treatment('q'))", "has the levels 'a', 'b', 'c'"),
        ("y ~ C(arm, levels=['a', 'b'])", "leaves out 'c'"),
        ("y ~ C(arm, [[1], [2], [3]])", "one column fewer"),
        ("y ~ bs(x, df=10**9)", "whole number from 3 to 1000"),
        ("y ~ I(x.rank())", "depends on the other rows"),
        ("y ~ I(x.cumsum())", "depends on the other rows"),
        ("y ~ pd.qcut(x, 3)", "depends on the other rows"),
        ("y ~ " + "(" * 99 + "x" + ")" * 99, "depth of brackets"),
        ("y ~ x" + " " * 10**6, "formula's length"),
        ("y ~ " + "*".join(f"I(x + {i})" for i in range(30)), "number of terms"),
        ("y ~ C(x):C(x + 1):C(x + 2)", "number of design columns"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_formulas(d, formula, message):
    with pytest.raises(PressError, match=message):
        press(formula, d.assign(**{"tumor size": 1}))


@pytest.mark.parametrize("term", ["center(x)", "standardize(x)", "bs(x, df=4)", "I(x > 0)"])
def test_one_missing_value_costs_one_row(d, term):
    res = press(f"y ~ {term}", d.assign(x=d.x.mask(d.index == 0)), J=2)
    assert_same_fit(res, press(f"y ~ {term}", d[1:], J=2))
    assert "199 used, 1 dropped" in str(res.summary())


def test_a_formula_that_fills_gaps_keeps_their_rows(d):
    gaps = d.assign(x=d.x.mask(d.index < 20))
    assert press("y ~ x.fillna(x.median()) + x.isna()", gaps, J=2).predict(gaps).count() == 200


@pytest.mark.parametrize(
    "term", ["I(x - x.mean())", "I(x / np.std(x))", "I(x > median(x))", "scale(x)", "poly(x, 2)"]
)
def test_summaries_are_remembered(d, term):
    res = press(f"y ~ {term}", d, J=2)
    assert_allclose(res.predict(d[3:4]), res.fittedvalues[3:4])


def test_fuzzed_formulas_fit_or_raise_press_error(d):
    pieces = (
        "x age arm y k . + + + - * : / ^ ** ( ) ( ) ~ 0 1 2 1.5 C( I( log( bs( poly( ns( "
        "np. mean , "
        "df= ` `x` ' 'a' [ ] { } > == % | = # \\ Q('x') _0_ é .mean() Sum lambda if None \n ; @ ..."
    ).split(" ")
    rng, built = random.Random(0), 0
    for _ in range(6000):
        text = rng.choice(["y ~ ", "y ~ x + ", "y ~ I(", "y ~ C(arm, ", ""])
        text += rng.choice(["", " "]).join(rng.choices(pieces, k=rng.randint(1, 6)))
        text += ")" * (text.count("(") - text.count(")"))
        try:
            with warnings.catch_warnings(action="ignore"):
                built += np.isfinite(read_sample(Request(text, {}), d[:40]).rows.x.dense()).all()
        except PressError:
            continue
    assert built > 100


@pytest.mark.parametrize(
    ("term", "query"),
    [
        ("I(age > 40 & age < 60)", "40 < age < 60"),
        ("I((age > 40) & (x < 0) | arm == 'a|b&')", "age > 40 and x < 0"),
        ("I(!age > 50 | site == 1)", "age <= 50 or site == 1"),
        ("I(arm %in% c('a', 'c'))", "arm != 'b'"),
    ],
)
def test_logic_reads_as_in_r(d, term, query, tmp_path):
    res = press(f"y ~ {term}", d, J=2)
    assert_same_fit(res, press("y ~ made", d.assign(made=d.eval(query)), J=2))
    res.save(tmp_path / "model")


def test_summaries_count_weights(d):
    d["w"] = (d.x > 0) * 3 + 1
    fits = (
        press("y ~ I(x > x.median())", f, J=2, **o)
        for f, o in ((d, {"weights": "w"}), (d.loc[d.index.repeat(d.w)], {}))
    )
    assert_allclose(*(fit.params for fit in fits), atol=1e-6)


def test_likely_accidents_get_a_warning(d):
    with pytest.warns(PressWarning, match="looks like a row number"):
        press("y ~ .", d[["y", "x"]].assign(rownames=d.index + 1), J=2)
    with pytest.warns(PressWarning, match="count as 1 observations"):
        press("y ~ x", d, J=2, weights=np.full(200, 1 / 200), weight_type="frequency")
