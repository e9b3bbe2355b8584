from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_same_fit, words
from numpy.testing import assert_allclose

from pressglm import PressError, PressWarning, press

FORMULA = "y ~ x + age + arm + b"
STORAGE = {
    "nullable": lambda f: f.convert_dtypes(),
    "arrow-backed": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda f: f.astype(object),
    "decimals": lambda f: f.assign(x=f.x.map(Decimal)),
    "categories": lambda f: f.astype({"arm": "category", "y": "category"}),
    "polars": pl.from_pandas,
    "lazy": lambda f: pl.from_pandas(f).lazy().cast({"arm": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "dict": lambda f: f.to_dict("list"),
    "padded": lambda f: f.assign(arm=f.arm + np.resize(["", " "], 200)).rename(columns={"x": " x"}),
}


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_matter(d, storage, gaps):
    d = d.assign(b=d.site % 2 == 0)[::-1].reset_index(drop=True)
    expected = press(FORMULA, d[5:] if gaps else d, J=3)
    for row, name in enumerate(["y", "x", "age", "arm", "b"] * gaps):
        d[name] = d[name].mask(d.index == row)
    data = STORAGE[storage](d)
    res = press(FORMULA, data, J=3)
    assert_same_fit(res, expected)
    assert list(res.params.index) == list(expected.params.index)
    assert_allclose(res.predict(data), expected.predict(d), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: d.x.round(1).astype(str).str.replace(".", ","), "numbers as text.*','?|decimal"),
        (lambda d: d.age.astype(str).mask(d.age < 33, "<5"), "numbers as text, such as '<5'"),
        (lambda d: d.age.astype(str) + "%", "numbers as text, such as '30%'"),
        (lambda d: d.age.astype(object).mask(d.age < 33, "?"), r"such as '\?'"),
        (lambda d: pd.to_datetime(d.age, unit="D"), "dates"),
        (lambda d: pd.to_datetime(d.age, unit="D").dt.date, "dates"),
        (lambda d: pd.to_datetime(d.age, unit="D").astype(str), "dates as text"),
        (lambda d: "P" + d.index.astype(str), "looks like an id: 200 different values"),
        (lambda d: d.arm.mask(d.age < 33, "n/a"), "may mean that the value is missing"),
    ],
)
def test_text_that_is_no_category_is_refused(d, make, message):
    d["v"] = make(d)
    with pytest.raises(PressError, match=message) as caught:
        press("y ~ x + v", d)
    assert "'v'" in str(caught.value) and "C(v)" in str(caught.value)
    assert len(press("y ~ C(v)", d, J=2).params) == d.v.nunique()


def test_bands_of_numbers_are_categories(d):
    bands = np.array(["<40", "40-59", ">60"])[d.age // 20 - 1]
    assert len(press("y ~ band", d.assign(band=bands), J=2).params) == 3


def test_blank_text_and_empty_rows_are_dropped(d):
    messy = d.assign(arm=d.arm.mask(d.index < 2, " ")).reindex(range(203))
    res = press("y ~ x + arm", messy, J=3)
    assert_same_fit(res, press("y ~ x + arm", d[2:], J=3))
    assert "198 used, 5 dropped" in words(res.summary())


def test_levels_that_differ_in_case_are_kept_apart_with_a_warning(d):
    d["sex"] = np.resize(["Male", "male", "female"], 200)
    with pytest.warns(PressWarning, match="'male', 'Male'") as caught:
        assert len(press("y ~ sex", d, J=2).params) == 3
    assert caught[0].filename == __file__


def test_unused_levels_are_dropped(d):
    declared = pd.Categorical(d.arm, ["z", "a", "b", "c"])
    res = press("y ~ x + arm", d.assign(arm=declared, x=d.x.mask(d.arm == "a")), J=2)
    assert list(res.params.index) == ["Intercept", "arm[T.c]", "x"]


@pytest.mark.parametrize("extra", ["one", "same", "copy", "I(3 * x - age)", "twin"])
def test_a_constant_or_repeated_column_takes_no_share_of_the_effect(d, extra):
    d = d.assign(one=0.1, same="s", copy=d.x, twin=d.arm.str.upper())
    res, plain = (press(f"y ~ x + age + arm{more}", d, J=3) for more in (f" + {extra}", ""))
    assert_allclose(res.params.loc[plain.params.index], plain.params, atol=1e-6)
    assert f"earlier terms: {extra}." in words(res.summary())


def test_a_repeated_column_is_found_when_columns_outnumber_rows():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 40))).add_prefix("v")
    res = press("y ~ .", wide.assign(again=-2 * wide.v3, y=wide.v3 > 0), J=2)
    assert "earlier terms: again." in words(res.summary())


def test_a_level_with_no_events_is_finite_and_named(d):
    d.loc[d.index[d.y == 0][:3], "arm"] = "z"
    res = press("y ~ x + arm", d, J=3, cov_type="robust")
    assert np.isfinite(res.params).all(axis=None) and res.pvalues.loc["arm[T.z]"].min() > 0.1
    assert "arm = z (n = 3, all 0)" in words(res.summary())


def test_values_that_are_not_finite_are_counted(d):
    with pytest.raises(
        PressError, match=f"log\\(x\\) is infinite or undefined in {(d.x <= 0).sum()} "
    ):
        press("y ~ log(x)", d)
    with pytest.raises(PressError, match="in 2 of 200 rows, first where x = inf"):
        press("y ~ x", d.assign(x=d.x.mask(d.index < 2, np.inf)))


def test_small_integers_do_not_overflow(d):
    assert_same_fit(*(press("y ~ I(age**2)", f, J=2) for f in (d, d.astype({"age": "int8"}))))


def test_weights_and_clusters_follow_their_rows(d):
    d = d.assign(w=d.index % 3 + 1, x=d.x.mask(d.index % 17 == 0))
    expected = press("y ~ x", d.dropna(), J=2, weights="w", cluster="site")
    shuffled = d.sample(frac=1, random_state=0)
    for weights, cluster in (
        ("w", "site"),
        (shuffled.w, shuffled.site),
        (list(d.w), d.site.values),
    ):
        res = press("y ~ x", d, J=2, weights=weights, cluster=cluster)
        assert_allclose(res.bse, expected.bse)
    assert "w" not in press("y ~ .", d[["y", "x", "w"]], J=2, weights="w").params.index


def test_bad_weights_and_clusters(d):
    for options, message in (
        ({"weights": d.x}, "missing, negative or infinite in"),
        ({"weights": d.age.mask(d.index == 0)}, "in 1 rows, such as nan"),
        ({"weights": "arm"}, "must be numbers"),
        ({"weights": np.zeros(200)}, "nothing to fit"),
        ({"weights": np.ones(10)}, "each of the 200 rows"),
        ({"weights": d.age[5:]}, "index of weights does not match"),
        ({"cluster": d.site.mask(d.index == 0)}, "cluster is missing in 1 rows"),
        ({"cluster": np.ones(200)}, "one value"),
    ):
        with pytest.raises(PressError, match=message):
            press("y ~ x", d, **options)


@pytest.mark.parametrize("twin", ["low.", "ｌｏｗ", "<b>low</b>", "**low**", "lo w", "low\x1b[0m"])
def test_a_level_with_stray_marks_gets_a_warning(d, twin):
    with pytest.warns(PressWarning, match="kept apart"):
        press("y ~ dose", d.assign(dose=["high", "low", twin, "low"] * 50), J=2)


def test_accents_are_one_level_however_they_are_encoded(d):
    d["town"] = np.resize(["Bern", "Z\u00fcrich", "Zu\u0308rich"], 200)
    assert len(press("y ~ town", d, J=2).params) == 2


def test_losing_most_rows_to_one_column_gets_a_warning(d):
    with pytest.warns(PressWarning, match="'age' is missing in most rows.* 50 of 200"):
        press("y ~ x + age", d.assign(age=d.age.mask(d.index >= 50)), J=2)
