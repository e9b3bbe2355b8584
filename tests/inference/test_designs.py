from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from designs import STUDIES, study
from designs import logistic as peer
from helpers import logistic, words
from hypothesis import given, settings
from hypothesis import strategies as st
from inference.r.studies import imputations, survey
from numpy.testing import assert_allclose
from scipy import stats

from pressglm import PressError, load, pool, press, press_bayes
from pressglm.distributed import reading
from pressglm.inference.pooling import pooled_tests

R = pd.read_csv(Path(__file__).parent / "r" / "frozen.csv", index_col="case")
BOTH = {"weights": "w", "cluster": "site", "strata": "layer"}


@pytest.mark.parametrize(
    ("case", "formula", "options"),
    [
        ("weights", "y ~ x + t", {"weights": "w"}),
        ("clusters", "y ~ x + t", {"weights": "w", "cluster": "psu"}),
        ("strata", "y ~ x + t", {"weights": "w", "strata": "layer"}),
        ("both", "y ~ x + t", BOTH),
        ("missing", "y ~ gappy + t", BOTH),
    ],
)
def test_the_logistic_case_equals_svyglm(case, formula, options):
    res, theirs = (
        logistic(formula, survey(), **options),
        R.loc[case].to_numpy()[:, 1:].astype(float),
    )
    ours = np.column_stack([2 * res.params.state2, 2 * res.bse.state2, res.pvalues.state2])
    assert_allclose(ours, theirs, rtol=1e-5)
    effects = res.effects(kind="odds")
    assert_allclose(effects.std_error / effects.estimate, theirs[1:, 1], rtol=1e-4)
    assert_allclose(effects.pvalue, theirs[1:, 2], rtol=2e-3)


def test_least_squares_equals_svyglm():
    res = press("y ~ x + t", survey(), J=1, l1=0, l2=0, family="gaussian", **BOTH)
    ours = np.column_stack([res.params.linear, res.bse.linear, res.pvalues.linear])
    assert_allclose(ours, R.loc["gaussian"].to_numpy()[:, 1:].astype(float), rtol=1e-5)


def test_pooled_effects_equal_mice():
    ours = pool([logistic("y ~ x + t", frame) for frame in imputations()]).effects(kind="odds")
    found = np.column_stack([np.log(ours.estimate), ours.std_error / ours.estimate, ours.pvalue])
    assert_allclose(found, R.loc["pooled"].to_numpy()[1:, 1:].astype(float), rtol=1e-4)


@settings(max_examples=5)
@given(st.floats(-12, 12), st.sampled_from([{}, BOTH]))
def test_the_scale_of_sampling_weights_changes_nothing(power, options):
    frame, options = survey(), options | {"weights": "w", "weight_type": "sampling"}
    a, b = (press("y ~ x + t", frame.assign(w=frame.w * k), **options) for k in (1, 10**power))
    assert a.summary() == b.summary() and a.nobs == 360
    assert_allclose(a.drop1(), b.drop1(), rtol=1e-6)
    assert_allclose(a.bootstrap(3).draws, b.bootstrap(3).draws, atol=1e-6)
    assert_allclose(a.validate(folds=2).table, b.validate(folds=2).table, rtol=1e-6)


def test_the_summary_names_the_weights_and_a_saved_model_keeps_them(tmp_path):
    frame = survey()
    res = press("y ~ . - psu - gappy", frame, **BOTH)
    size = frame.w.sum() ** 2 / (frame.w**2).sum()
    assert f"sampling weights, in 6 strata; effective sample size {size:.0f}" in words(
        res.summary()
    )
    assert res.params.index.tolist() == ["Intercept", "x", "t"]
    res.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.summary() == res.summary()
    for call in ({}, {"by": "t"}):
        pd.testing.assert_frame_equal(
            loaded.effects("x", data=frame, **call), res.effects("x", **call)
        )
    assert "frequency weight" in words(press("y ~ x", frame, weights=frame.t + 1).summary())


@pytest.mark.parametrize("collected", [0, 10**6])
def test_dask_takes_sampling_weights(collected, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_COLLECTED_CELLS", collected)
    frame = survey().assign(x=lambda f: f.x.round())
    a, b = (
        press("y ~ x + t", f, weights="w") for f in (frame, dd.from_pandas(frame, npartitions=3))
    )
    assert_allclose(a.conf_int(), b.conf_int(), rtol=1e-4)
    assert_allclose(a.drop1(), b.drop1(), rtol=1e-3)


@pytest.mark.parametrize("options", [{"weights": "w"}, BOTH])
def test_the_bootstrap_and_the_folds_follow_the_design(options):
    res = logistic("y ~ x + t", survey(), **options)
    assert_allclose(res.bootstrap(300, n_jobs=1).bse, res.bse, rtol=0.2)
    sampling = res._model.inference.findings.problem.sampling
    folds = sampling.folds(3, 0)
    assert (np.count_nonzero(folds, axis=0) == 1).all()
    assert_allclose(folds.sum(axis=0), sampling.rows.weight)


def test_whole_weights_that_may_be_either_need_their_type():
    frame = survey().assign(w=lambda f: f.w.round())
    with pytest.raises(PressError, match="Say which: weight_type="):
        press("y ~ x", frame, weights="w")
    assert press("y ~ x", frame, J=2, weights="w", weight_type="frequency").nobs == frame.w.sum()
    assert press("y ~ x", frame, weights="w", weight_type="sampling").update(J=3).nobs == 360
    assert press("y ~ x", frame[:20], J=2, weights="w").nobs == frame.w[:20].sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w", "weight_type": "survey"}, "'frequency', 'sampling'"),
        ({"strata": "layer", "weight_type": "frequency"}, "no frequencies"),
        ({"strata": "layer", "cluster": "layer"}, "stratum 0 has one cluster"),
        ({"strata": "gappy"}, "strata is missing in 60 rows"),
    ],
)
def test_bad_designs(options, message):
    with pytest.raises(PressError, match=message):
        press("y ~ x", survey(), **options)


def test_what_cannot_allow_for_sampling_weights_refuses_them():
    with pytest.raises(PressError, match="takes no sampling weights"):
        press_bayes("y ~ x", survey(), weights="w")
    with pytest.raises(PressError, match="sampling weights"):
        press("y ~ x", survey(), weights="w").anova("glm")


def test_a_robust_error_takes_a_row_of_counts_as_its_unit():
    frame = STUDIES["60 rows of beta-binomial counts"](np.random.default_rng(0))[0]
    ours = logistic("cbind(y, others) ~ x + z", frame, cov_type="robust")
    x, trials = sm.add_constant(frame[["x", "z"]]).to_numpy(), frame.y + frame.others
    fit = sm.GLM(frame[["y", "others"]], x, sm.families.Binomial()).fit()
    pulls = (x.T * (frame.y - trials * fit.mu).to_numpy()).T @ np.asarray(fit.cov_params())
    assert_allclose(2 * ours.bse.state2, np.sqrt((pulls**2).sum(axis=0)), rtol=1e-5)


@pytest.mark.parametrize("name", ["12 clusters", "clusters of 400, 200 and 38 of 8"])
def test_few_clusters_get_the_errors_of_bell_and_mccaffrey(name):
    frame, options = STUDIES[name](np.random.default_rng(0))
    res = press("y ~ x + z + w", frame, state_probs=np.eye(2), prior_scale=1e3, **options)
    _, variance, df = peer(frame, options)
    assert_allclose(2 * res.bse.state2[1:], np.sqrt(variance[1:]), rtol=0.02)
    reach = (res.conf_int()[1].to_numpy()[-3:] - res.params.state2[1:]) / res.bse.state2[1:]
    # Ours allow for some correlation, which costs unequal clusters further degrees of freedom.
    ratio = reach / stats.t.isf(0.025, df[1:])
    assert ((ratio > 0.97) & (ratio < (1.1 if name == "12 clusters" else 1.4))).all()


def test_cluster_luck_does_not_buy_states():
    frame = STUDIES["60 rows of beta-binomial counts"](np.random.default_rng(1))[0]
    fits = [press("cbind(y, others) ~ x + z + w", frame, cov_type=c) for c in ("hessian", "robust")]
    assert fits[0].J > fits[1].J == 2


@pytest.mark.parametrize("seed", [64, 65, 84])
def test_cluster_luck_does_not_loosen_the_prior(seed):
    name = "60 rows of beta-binomial counts"
    frame, options = STUDIES[name](np.random.default_rng([*name.encode(), seed]))
    res = press("cbind(y, others) ~ x + z + w", frame, **options)
    slopes, variances, _ = peer(frame, options)
    gaps = np.log(res.effects(kind="odds").estimate) - slopes[1:]
    assert (gaps**2 < variances[1:]).all()


def test_whole_weights_equal_repeated_rows_under_a_centred_spline(d):
    d["w"], formula = np.arange(200) % 4 + 5 * (d.x > 1), "y ~ cr(x, df=4, constraints='center')"
    a, b = press(formula, d, J=2, weights="w"), press(formula, d.loc[d.index.repeat(d.w)], J=2)
    assert_allclose(a.params, b.params, atol=1e-5)


def test_pooled_results():
    frames = imputations()
    fits = [press("y ~ x + t", frame) for frame in frames]
    pooled, new = pool(fit for fit in fits), frames[0][:5]
    assert_allclose(pooled.predict(new), np.mean([fit.predict(new) for fit in fits], axis=0))
    own, each = pooled.get_prediction(new).summary_frame(), [f.get_prediction(new) for f in fits]
    means, errors = (np.array([p.summary_frame()[c] for p in each]) for c in ("mean", "mean_se"))
    assert_allclose(own.mean_se**2, (errors**2).mean(axis=0) + 1.25 * means.var(axis=0, ddof=1))
    assert (own.mean_ci_lower < np.mean([p.conf_int().iloc[:, 0] for p in each], axis=0)).all()
    assert pooled.drop1().pvalue["x"] < 0.01 and not hasattr(pooled, "params")
    assert "pooled over 4 imputations" in words(pooled.summary())
    assert pooled.effects("x", step="sd", by="t").p_interaction.notna().all()
    same = pool([fits[0]] * 3)
    assert_allclose(same.drop1().pvalue, fits[0].drop1().pvalue, rtol=1e-3)
    assert_allclose(same.effects().std_error, fits[0].effects().std_error)


@pytest.mark.parametrize("call", [("site ~ x", {}), ("w ~ x + t", {"family": "gaussian"})])
def test_several_classes_and_numbers_are_pooled(call):
    frames = [frame.assign(site=frame.site % 3) for frame in imputations()]
    pooled = pool([press(call[0], frame, **call[1]) for frame in frames])
    assert "Average effects" in words(pooled.summary())
    assert pooled.get_prediction().summary_frame().notna().all(axis=None)


def test_the_pooled_test_of_a_case_by_hand():
    # The roots 1, 2 and 3 have variance 1, so the rise is 4 / 3, and D2 is (14 - 8) / 7.
    tests = np.array([[[s, 1, stats.chi2.sf(s, 1)]] for s in (1, 4, 9)])
    assert_allclose(pooled_tests(tests)[0, 2], stats.f.sf(6 / 7, 1, 2 * (7 / 4) ** 2), rtol=1e-6)


def test_only_one_analysis_is_pooled():
    frame = survey()
    fit = press("y ~ x", frame)
    for fits, message in (
        ([fit], "at least two"),
        (fit, "at least two"),
        ([frame, frame], "not of DataFrame"),
        ([fit, press("y ~ t", frame)], "different formulas"),
        ([fit, press("y ~ x", frame[5:])], "different numbers of rows"),
        ([fit, press("y ~ x", frame, event=0)], "different responses"),
    ):
        with pytest.raises(PressError, match=message):
            pool(fits)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["lognormal weights of mean 1", "clusters of 400, 200 and 38 of 8"]
)
def test_a_slice_of_the_study_of_designs(name):
    found = study(name, 100, n_jobs=1)
    assert max(found["size, drop1"], found["size, effects"]) < 0.12
    assert found["power, drop1"] > 0.8 * found["power, calibrated GLM"]


@pytest.mark.parametrize("count", [12, 250])
@pytest.mark.parametrize("response", [("y", {}), ("v", {"family": "gaussian"})])
def test_a_term_that_singles_out_clusters_gets_no_errors(count, response):
    rng, site = np.random.default_rng(0), np.arange(count * 20) % count
    frame = pd.DataFrame({"site": site, "x": rng.normal(size=len(site))})
    frame = frame.assign(y=rng.logistic(frame.x) > 0, v=rng.normal(frame.x), one=site == 0)
    res = press(f"{response[0]} ~ x + C(site)", frame, cluster="site", **response[1])
    assert res.effects("site", data=frame[:50]).std_error.isna().all()
    assert res.effects("x").pvalue[0] < 0.01 and np.isnan(res.drop1().pvalue["C(site)"])
    assert "single out whole clusters" in words(res.summary())
    lone = press(f"{response[0]} ~ x + one", frame, cluster="site", **response[1])
    assert lone.effects().pvalue.isna().tolist() == [False, True]


def test_a_small_subgroup_does_not_cost_a_large_one_its_degrees_of_freedom():
    frame = survey().assign(rare=lambda f: f.psu.isin([0, 11]) & (f.index % 2 == 0))
    options = {"weights": "w", "cluster": "psu"}
    both = press("y ~ x + t", frame, **options).effects("x", by="rare").iloc[0]
    alone = press("y ~ x + t", frame[~frame.rare], **options).effects("x").iloc[0]
    reach = [(row.conf_high - row.estimate) / row.std_error for row in (both, alone)]
    assert_allclose(*reach, rtol=0.03)


def test_a_survey_keeps_its_degrees_of_freedom_under_a_huge_weight():
    frame = survey().assign(w=lambda f: f.w.mask(f.index == 0, 1e5))
    res = press("y ~ x + t", frame, J=1, l1=0, l2=0, family="gaussian", weights="w")
    assert_allclose(res.pvalues.linear, 2 * stats.t.sf(abs(res.tvalues.linear), 357))
    assert_allclose(res.effects().pvalue, res.pvalues.linear[1:], rtol=1e-3)
