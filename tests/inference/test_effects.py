from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import gradient, logistic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from pressglm import PressError, PressWarning, datasets, load, press, table
from pressglm.inference import quantities
from pressglm.inference.effects import KINDS, effect
from pressglm.inference.population import Population, comparisons
from pressglm.inference.unshrunk import Unshrunk


def test_equal_statsmodels_marginal_effects(d):
    d["old"] = (d.age > 55).astype(int)
    ours = logistic("y ~ x + old", d).effects()
    theirs = smf.logit("y ~ x + old", d).fit(disp=0).get_margeff(dummy=True)
    assert ours.contrast.tolist() == ["slope", "1 - 0"]
    assert_allclose(ours.iloc[:, 2:], theirs.summary_frame().drop(columns="z"), rtol=1e-5)


def test_equal_statsmodels_for_three_classes(d):
    ours = logistic("k ~ x + age", d, 3).effects()
    coded = d.assign(k=d.k.astype("category").cat.codes)
    theirs = smf.mnlogit("k ~ x + age", coded).fit(disp=0).get_margeff()
    assert ours["class"].tolist() == ["lo", "mid", "up"] * 2
    assert_allclose(ours.estimate, theirs.margeff.ravel(), rtol=1e-5)
    assert_allclose(ours.std_error, theirs.margeff_se.ravel(), rtol=1e-5)


def test_prediction_intervals_equal_statsmodels(d):
    ours = logistic("y ~ x + arm", d).get_prediction(d[:9]).summary_frame(0.1)
    theirs = smf.logit("y ~ x + arm", d).fit(disp=0).get_prediction(d[:9]).summary_frame(0.1)
    assert_allclose(ours, theirs, rtol=1e-6)


def test_prediction_intervals_stay_in_range(d):
    res = press("k ~ x + age", d, J=4)
    new = d[:4].assign(x=[-1e3, 0, np.nan, 50])
    frame = res.get_prediction(new).summary_frame()
    assert_allclose(frame["mean"], res.predict(new))
    low, mean, high = (frame[c].dropna() for c in ("mean_ci_lower", "mean", "mean_ci_upper"))
    assert len(low) == 3 and ((low >= 0) & (low <= mean) & (mean <= high) & (high <= 1)).all(
        axis=None
    )


def test_a_risk_ratio_has_the_textbook_interval(d):
    d["b"] = d.x > 0
    risk, n = d.groupby("b").y.mean(), d.groupby("b").size()
    margin = 1.959964 * np.sqrt(((1 - risk) / (n * risk)).sum())
    row = logistic("y ~ b", d).effects(kind="ratio").iloc[0]
    expected = risk[True] / risk[False] * np.exp([0, -margin, margin])
    assert_allclose(row[["estimate", "conf_low", "conf_high"]].astype(float), expected, rtol=1e-6)


def test_all_terms_of_a_variable_move_together(d):
    res, rows = logistic("y ~ x * arm + I(x**2) + age", d), d[d.site == 3].assign(age=70)
    found = res.effects(["x", "arm"], at={"age": [40, 70]}, data=d[d.site == 3]).query("age == 70")

    def mean(**changes):
        return res.predict(rows.assign(**changes)).mean()

    slope = (mean(x=rows.x + 1e-4) - mean(x=rows.x - 1e-4)) / 2e-4
    assert found.contrast.tolist() == ["slope", "b - a", "c - a"]
    expected = [slope, mean(arm="b") - mean(arm="a"), mean(arm="c") - mean(arm="a")]
    assert_allclose(found.estimate, expected, rtol=1e-5)


@pytest.mark.parametrize("term", ["I(age > 50)", "I((age > 50) * age)", "sqrt(age - 30)"])
def test_a_step_is_compared_between_quartiles(d, term):
    res = logistic(f"y ~ x + {term}", d)
    low, high = np.quantile(d.age, [0.25, 0.75], method="inverted_cdf")
    row = res.effects("age").iloc[0]
    assert row.contrast == f"{high:g} - {low:g}"
    assert_allclose(
        row.estimate, (res.predict(d.assign(age=high)) - res.predict(d.assign(age=low))).mean()
    )


def test_every_gradient_matches_finite_differences(d):
    res = press("k ~ x + arm", d, J=4)
    mixture, theta = res._model.fit.mixture, res._model.fit.theta
    rows = res._model.sample.rows
    sizes = gradient(lambda t: mixture.state_totals(t, rows) / 200, theta)
    assert_allclose(quantities.size_jacobian(mixture, theta, rows), sizes, atol=1e-7)
    for quantity in (
        quantities.state_outcomes(mixture),
        quantities.predictions(mixture, rows.take(slice(5))),
    ):
        numeric = gradient(lambda t, q=quantity: q.values(t[None])[0], theta)
        assert_allclose(quantity.jacobian(theta), numeric, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["x", "arm"])
def test_an_effects_gradient_matches_finite_differences(d, kind, name):
    fitted = press("k ~ x + arm", d, J=4)._model
    rows, model = (
        Population.of(fitted.spec.design, fitted.sample, "logit"),
        fitted.inference.unshrunk,
    )
    comparison, exact = comparisons(rows, name)[0], replace(model, covariance=0 * model.covariance)
    numeric = gradient(
        lambda params: effect(Unshrunk(model.fit, params), comparison, rows, kind).value,
        model.params,
        1e-3,
    )
    assert_allclose(effect(exact, comparison, rows, kind).jacobian, numeric, atol=1e-6)


def test_odds_ratios_equal_statsmodels(d):
    ours = logistic("y ~ arm + x + age", d).effects(kind="odds", step={"age": 10}, alpha=0.1)
    glm = smf.logit("y ~ arm + x + age", d).fit(disp=0)
    per = np.array([[1], [1], [1], [10]])
    expected = np.exp(per * np.column_stack([glm.params, glm.conf_int(0.1)])[1:])
    assert ours.contrast.tolist() == ["b / a", "c / a", "per unit", "+10"]
    assert_allclose(ours[["estimate", "conf_low", "conf_high"]], expected, rtol=1e-6)
    assert_allclose(ours.pvalue, glm.pvalues[1:], rtol=1e-5)


def test_odds_of_three_classes_equal_statsmodels(d):
    ours = logistic("k ~ x + age", d, 3).effects(kind="odds")
    theirs = smf.mnlogit("k ~ x + age", d.assign(k=d.k.astype("category").cat.codes)).fit(disp=0)
    assert ours["class"].tolist() == ["mid", "up"] * 2
    assert_allclose(np.log(ours.estimate), theirs.params[1:].to_numpy().ravel(), rtol=1e-5)
    assert_allclose(ours.std_error / ours.estimate, theirs.bse[1:].to_numpy().ravel(), rtol=1e-5)


@pytest.mark.parametrize("step", ["sd", "iqr", {"age": -5}])
def test_a_step_lies_around_each_row_and_inside_the_data(d, step):
    res, glm = logistic("y ~ x + age", d), smf.logit("y ~ x + age", d).fit(disp=0)
    iqr = np.diff(np.quantile(d.age, [0.25, 0.75], method="inverted_cdf"))[0]
    size = {"sd": d.age.std(ddof=0), "iqr": iqr}.get(str(step), -5)
    middle = d.age.clip(d.age.min() + abs(size) / 2, d.age.max() - abs(size) / 2)
    above, below = (glm.predict(d.assign(age=middle + s * size / 2)).mean() for s in (1, -1))
    assert_allclose(res.effects("age", step=step).estimate, above - below, rtol=1e-6)
    assert_allclose(res.effects("age", step=step, kind="ratio").estimate, above / below)


@given(st.sampled_from(KINDS), st.floats(0.001, 0.5))
def test_an_interval_is_z_errors_wide_and_agrees_with_its_pvalue(fitted, kind, alpha):
    found, z = fitted.effects(kind=kind, alpha=alpha), stats.norm.isf(alpha / 2)
    scaled, se = found[["estimate", "conf_low", "conf_high"]], found.std_error
    if kind != "difference":
        scaled, se = np.log(scaled), se / found.estimate
    assert_allclose(scaled, scaled[["estimate"]].to_numpy() + np.outer(se, [0, -z, z]))
    assert_allclose(found.pvalue, 2 * stats.norm.sf(abs(scaled.estimate / se)))


@pytest.mark.parametrize(
    "term", ["relevel(arm, 'c')", "C(arm, Treatment('c'))", "C(arm, levels=['c', 'a', 'b'])"]
)
def test_the_formulas_reference_is_the_effects(d, term, tmp_path):
    press(f"y ~ {term}", d, J=2).save(tmp_path / "model")
    found = load(tmp_path / "model").effects(data=d[d.arm == "a"])
    assert found.contrast.tolist() == ["a - c", "b - c"]
    assert_allclose(
        found.estimate, (d.groupby("arm").y.mean() - d.y[d.arm == "c"].mean())[:2], atol=0.003
    )


def test_slopes_survive_skew_and_a_far_origin(d):
    skew = d.assign(cost=np.exp(8 + 3 * d.x))
    glm, at = smf.logit("y ~ np.log(cost)", skew).fit(disp=0), np.array([500, 50_000])
    risk = glm.predict({"cost": at})
    found = logistic("y ~ log(cost)", skew).effects("cost", at={"cost": at})
    assert_allclose(found.estimate, glm.params.iloc[1] * risk * (1 - risk) / at, rtol=1e-5)
    d["v"] = d.x + np.sin(d.age)
    near, *far = (
        press("v ~ x", frame, J=3, family="gaussian").effects().estimate
        for frame in (d, d.assign(v=d.v + 1e11), d.assign(x=d.x + 1e11))
    )
    assert_allclose(far, [near, near], rtol=1e-3)


def test_data_carries_counts_and_weights(d, tmp_path):
    cells = pd.DataFrame(
        {"t": [0, 1] * 2, "site": list("aabb"), "k": [500, 900, 3, 4], "f": [1500, 1100, 97, 96]}
    )
    d["w"] = np.where(d.x > 0, 9, 1)
    for res, data in (
        (press("cbind(k, f) ~ t + site", cells, J=2), cells),
        (press("y ~ x", d, J=2, weights="w"), d),
    ):
        res.save(tmp_path / "model")
        for model in (res, load(tmp_path / "model")):
            pd.testing.assert_frame_equal(model.effects(data=data), res.effects())
    by_position = press("y ~ x", d, J=2, weights=d.w.to_numpy())
    assert_allclose(by_position.effects(data=d[50:]).estimate, res.effects(data=d[50:]).estimate)
    with pytest.warns(PressWarning, match="no column 'w', so each of its rows counts once"):
        assert abs(res.effects(data=d[["x"]] + 1e-9).estimate[0] - res.effects().estimate[0]) > 0.01


def test_a_filled_variable_keeps_its_slope_and_its_reference(d):
    d = d.assign(x=d.x.mask(d.index % 2 == 0), arm=d.arm.mask(d.index < 20))
    found = logistic("y ~ x.fillna(0) + relevel(arm.fillna('none'), 'c')", d).effects(kind="odds")
    filled = d.fillna({"x": 0, "arm": "none"})
    glm = smf.logit("y ~ x + C(arm, Treatment('c'))", filled).fit(disp=0).params
    assert found.contrast.tolist() == ["per unit", "a / c", "b / c"]
    assert_allclose(np.log(found.estimate), glm.iloc[[4, 1, 2]], rtol=1e-5)


def test_what_the_data_cannot_tell_is_nan(d):
    d["t"] = (d.x > 0) | (d.arm == "a")
    res = press("y ~ t + age + copy", d.assign(copy=2 * d.age), J=2)
    found = res.effects("t", by="arm")
    assert (
        found.estimate.isna().tolist() == [True, False, False] and found.p_interaction.notna().all()
    )
    assert res.effects("copy").estimate.isna().all()
    with pytest.raises(PressError, match="one value in 200 of the 200 subgroups"):
        res.effects("t", by="x")


def test_a_ratio_near_one_keeps_its_digits(d):
    found = press("y ~ dose", d.assign(dose=d.x * 1e4), J=2).effects(kind="ratio")
    printed = np.array(table(found).tables[0].rows[0])[[2, 5, 6]].astype(float)
    assert_allclose(
        printed, found[["estimate", "conf_low", "conf_high"]].iloc[0], atol=found.std_error[0] / 10
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "ag"}, "Did you mean 'age'"),
        ({"at": {"arm": "z"}}, "no level 'z'"),
        ({"at": {"age": "old"}}, "can't be set"),
        ({"at": "mean"}, "must be a dict"),
        ({"at": {"age": 3}, "by": "age"}, "both at and by"),
        ({"by": "sight"}, "Did you mean 'site'"),
        ({"kind": "odd"}, "Did you mean 'odds'"),
        ({"step": 10}, "step must be 'sd', 'iqr' or a dict"),
        ({"step": "SD"}, "Did you mean 'sd'"),
        ({"step": {"arm": 1}}, "takes no step"),
        ({"step": {"ag": 1}}, "Did you mean 'age'"),
        ({"step": {"age": 0}}, "step of age is 0"),
        ({"step": {"age": None}}, "must be a number"),
        ({"alpha": 95}, "between 0 and 1"),
    ],
)
def test_bad_requests(d, options, message):
    with pytest.raises(PressError, match=message):
        press("y ~ age + arm", d, J=2).effects(**options)


def test_a_step_beyond_the_quartiles_is_still_crossed(d):
    res = logistic("y ~ I(age > 75)", d)
    assert_allclose(res.effects().estimate, np.diff(res.predict({"age": [40, 79]})))


def test_a_risk_near_zero_gets_an_interval_that_its_rows_support():
    res = press("Species ~ Petal.Length", datasets.load_iris(), J=3)
    bounds = res.get_prediction({"Petal.Length": [1.5]}).summary_frame().iloc[0]
    assert bounds["mean_ci_lower"]["setosa"] > 0.7 and bounds["mean_ci_upper"]["virginica"] < 0.3
