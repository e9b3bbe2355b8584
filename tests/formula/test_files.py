import io
import subprocess
import sys

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pressglm import PressError, PressWarning, press
from pressglm.formula.columns import as_series, clean

FORMULA = "grade ~ x + I(a1c >= 5.7) + dose + arm + C(site)"


@pytest.fixture
def study(d):
    return d[["x", "arm"]].assign(
        x=d.x.mask(d.index % 9 == 0),
        a1c=np.array([5.6, 5.7, 5.8])[d.age % 3],
        dose=pd.Categorical.from_codes(d.age % 4 % 3, ["none", "low", "high"], ordered=True),
        grade=pd.Categorical.from_codes(d.y, ["mild", "bad"], ordered=True),
        site=d.site // 7,
    )


def stata(frame, path):
    frame.astype({"a1c": "f4"}).to_stata(path, write_index=False)
    return pd.read_stata(path)


def stata_with_its_missing_values(frame, path):
    frame.to_stata(path, write_index=False)
    return pd.read_stata(path, convert_missing=True)


def spss(frame, path):
    pyreadstat = pytest.importorskip("pyreadstat")
    labelled = frame.select_dtypes("category")
    labels = {name: dict(enumerate(own.cat.categories)) for name, own in labelled.items()}
    coded = frame.assign(**{name: own.cat.codes for name, own in labelled.items()})
    pyreadstat.write_sav(coded, path, variable_value_labels=labels)
    return pd.read_spss(path)


def excel(frame, path):
    pytest.importorskip("openpyxl")
    frame.to_excel(path := path.with_suffix(".xlsx"), index=False)
    return pd.read_excel(path)


def parquet(frame, path, **options):
    frame.astype({"a1c": "f4"}).to_parquet(path)
    return pd.read_parquet(path, **options)


def arrow(frame, path):
    return parquet(frame, path, dtype_backend="pyarrow")


def nullable(frame, path):
    return parquet(frame, path, dtype_backend="numpy_nullable")


@pytest.mark.parametrize(
    "through", [stata, stata_with_its_missing_values, spss, excel, parquet, arrow, nullable]
)
def test_a_file_gives_the_fit_of_the_original(study, through, tmp_path):
    read, expected = through(study, tmp_path / "file"), press(FORMULA, study, J=2)
    # These two readers keep no order of the levels, so the event must be named.
    res = press(FORMULA, read, J=2, event="bad" if through in (spss, excel) else None)
    assert res.event == "bad"
    assert_allclose(res.predict(), expected.predict(), atol=1e-6)
    assert_allclose(expected.predict(read), expected.predict(study))


@given(st.integers(-999_999, 999_999), st.integers(-12, 12), st.sampled_from([1, 10_000]))
def test_float32_gives_back_the_number_that_was_typed(digits, power, rows):
    typed = float(f"{digits}e{power}")
    assert as_series(clean(pd.Series([typed] * rows, dtype="f4"), "x"))[0] == typed


@pytest.mark.parametrize("copies", [1, 60])
@pytest.mark.parametrize("dtype", ["f4", "Float32", "float[pyarrow]"])
def test_float32_levels_keep_their_names(study, copies, dtype):
    data = pd.concat([study] * copies).astype({"a1c": dtype})
    res = press("grade ~ C(a1c)", data, J=2)
    assert res.params.index[1:].tolist() == ["C(a1c)[T.5.7]", "C(a1c)[T.5.8]"]
    assert res.predict({"a1c": 5.6}).notna().all()


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint64", object])
def test_long_ids_stay_apart(study, dtype):
    data = study.assign(site=(study.site + 10**17).astype(dtype))
    res, expected = (press("grade ~ x + C(site)", each, J=2) for each in (data, study))
    assert_allclose(res.predict(data), expected.predict(study))
    assert len(res.effects("site")) == 2 and res.summary()
    steps = data.assign(site=data.site + study.site * 10**15)
    assert_allclose(*(press("grade ~ site", each, J=2).predict() for each in (steps, study)), 1e-6)


def test_bytes_that_are_no_utf8_stay_apart(study):
    town = np.array([b"H\xe5r", b"H\xe4r", b"Hus"], object)[study.site]
    assert len(press("grade ~ town", study.assign(town=town), J=2).params) == 3


def test_a_number_with_some_labelled_values_is_refused(d):
    file = io.BytesIO()
    d.to_stata(file, value_labels={"age": {79: "79 or older"}})
    read = pd.read_stata(io.BytesIO(file.getvalue()))
    with pytest.raises(PressError, match="'79 or older'.*convert_categoricals=False"):
        press("y ~ age", read, J=2)
    assert len(press("y ~ C(age)", read, J=2).params) == d.age.nunique()


@pytest.mark.parametrize("culprit", ["\t?", "years"])
def test_the_value_that_made_a_column_text_is_shown_though_its_row_is_dropped(d, culprit):
    text = f"y,age\n,{culprit}\n" + d[["y", "age"]].to_csv(index=False, header=False)
    with pytest.raises(PressError, match=f"such as '\\{culprit.strip()}'".replace("\\y", "y")):
        press("y ~ age", pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(("value", "shown"), [(5.397605346934028e-79, "5.4e-79"), (-(2**31),) * 2])
def test_what_a_reader_leaves_in_place_of_a_value_gets_a_warning(d, value, shown):
    with pytest.warns(PressWarning, match=f"'age' is {shown} in 10 rows"):
        press("y ~ age", d.assign(age=d.age.astype(float).mask(d.index < 10, value)), J=2)


def test_polars_needs_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import polars as pl
from pressglm import press
y = pl.Series(["mild", "bad", "bad", None] * 9, dtype=pl.Enum(["mild", "bad"]))
frame = pl.DataFrame({"y": y, "x": [1, None, *range(34)], "g": ["a", "b", "c"] * 12})
res = press("y ~ x + g", frame, J=2)
print(res.event, res.nobs)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "bad 26\n", done.stderr


def test_polars_keeps_dates_flags_and_long_ids(study):
    day = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(study.site * 5, "h")
    data = study.assign(day=day, flag=study.site == 1, id=study.site + 10**17)
    formula = "arm ~ x + I(day.dt.hour) + flag:x + C(id):a1c"
    assert_allclose(*(press(formula, f, J=3).predict() for f in (pl.from_pandas(data), data)))


def test_dask_unites_the_levels_of_its_partitions(study):
    parts = [study[:100].query("arm != 'a'"), study[100:]]
    parts = [part[["grade", "x", "arm"]].astype({"arm": "category"}) for part in parts]
    lazy = dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    a, b = (press("grade ~ x + arm", data, J=2).params for data in (lazy, lazy.compute()))
    pd.testing.assert_frame_equal(a, b, atol=1e-6)


@pytest.mark.slow
def test_a_lazy_prediction_under_a_client_computes_nothing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(260_000, 8))).add_prefix("x")
    lazy = dd.from_pandas(frame.assign(y=rng.logistic(frame.x0) > 0), npartitions=2)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **settings) as cluster, Client(cluster):
        risks = press("y ~ .", lazy, J=2).predict(lazy)
        assert isinstance(risks, dd.Series) and abs(risks.mean().compute() - 0.5) < 0.01


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_bootstrap_runs_under_the_multiprocessing_backend(d):
    res = press("y ~ x", d, J=2)
    with joblib.parallel_config(backend="multiprocessing"):
        draws = res.bootstrap(4, n_jobs=2).draws
    assert_allclose(draws, res.bootstrap(4, n_jobs=1).draws)


def test_text_inside_an_expression_is_named(study):
    dirty = study.assign(a1c=study.a1c.astype(str).mask(study.index == 3, "#DIV/0!"))
    with pytest.raises(PressError, match="'a1c' holds numbers as text, such as '#DIV/0!'"):
        press(FORMULA, dirty)
