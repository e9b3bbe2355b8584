import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from truths import large_study

from pressglm import PressError, load, press
from pressglm.distributed import reading
from pressglm.distributed.rows import PartitionedRows

FORMULA = "y ~ x0 + bs(x1, df=4) + I(x2 - x2.mean()) + a + b + C(year) + I(x3 > 1) + flag + x0:a"


@pytest.fixture(autouse=True)
def never_collected(monkeypatch):
    monkeypatch.setattr(reading, "_MOST_COLLECTED_CELLS", 0)


@pytest.fixture(scope="module")
def frame():
    """Sorted, so that no partition sees every level, and with one that has no complete row."""
    data = large_study(30_000).sort_values(["b", "x1"], ignore_index=True)
    data = data.assign(year=2000 + data.index // 9000, flag=data.index // 25_000, w=data.index % 3)
    return data.assign(x0=data.x0.mask((data.index < 5000) | (data.index % 97 == 0)))


def assert_same(ours, theirs):
    assert isinstance(ours._model.inference.findings.problem.rows, PartitionedRows)
    assert list(ours.params.index) == list(theirs.params.index)
    assert_allclose(ours.params, theirs.params, atol=1e-5)
    assert_allclose(ours.bse, theirs.bse, atol=1e-5)
    assert str(ours.summary()) == str(theirs.summary())


@pytest.mark.slow
def test_equals_the_fit_in_memory(frame, tmp_path):
    lazy = dd.from_pandas(frame, npartitions=6)
    ours, theirs = (
        press(FORMULA, data, J=2, weights="w", cov_type="robust") for data in (lazy, frame)
    )
    assert_same(ours, theirs)
    assert_allclose(ours.predict(lazy).compute(), theirs.predict(frame), atol=1e-6)
    ours.save(tmp_path / "model")
    for twin in (load(tmp_path / "model"), pickle.loads(pickle.dumps(ours))):
        assert str(twin.summary()) == str(theirs.summary())


@pytest.mark.slow
def test_survives_the_loss_of_a_worker(frame, tmp_path, monkeypatch):
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        total, passes = PartitionedRows.total, []

        def total_after_a_crash(rows, sums):
            passes.append(set(client.nthreads()))
            if len(passes) == 3:
                client.restart_workers([min(client.nthreads())])
            return total(rows, sums)

        monkeypatch.setattr(PartitionedRows, "total", total_after_a_crash)
        formula = "y ~ x0 + x1 + x2 + a + b"
        assert_same(press(formula, dd.read_parquet(tmp_path), J=3), press(formula, frame, J=3))
        assert passes[0] != passes[-1]


def test_few_distinct_rows_are_merged_and_fitted_here(cohort, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_COLLECTED_CELLS", 200)
    formula, cohort = (
        "died ~ tumor_size + smoking",
        cohort.assign(tumor_size=cohort.tumor_size // 2),
    )
    res = press(formula, dd.from_pandas(cohort, npartitions=3), J=3)
    assert res._model.inference.findings.objective.rows.n_rows == 16
    assert_allclose(res.params, press(formula, cohort, J=3).params, atol=1e-6)


def test_refusals(d):
    lazy = dd.from_pandas(
        d.assign(gone=np.nan, id=pd.Series(d.index).map("p{}".format)), npartitions=2
    )
    for formula, options, message in (
        ("y ~ x", {"cluster": "site"}, "needs the rows in memory"),
        ("y ~ x", {"weights": d.age}, "name of a column"),
        ("y ~ x", {"l1": 0.1, "J": 2}, "needs the rows in memory"),
        ("y + site ~ x", {}, "one row for each class"),
        ("y ~ gone", {}, "No row is complete"),
        ("y ~ id", {}, "looks like an id"),
        ("y ~ log(x)", {}, "infinite or undefined"),
        ("y ~ I(x.rank())", {}, "depends on the other rows"),
    ):
        with pytest.raises(PressError, match=message):
            press(formula, lazy, **options)
