import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import gradient, logistic
from numpy.testing import assert_allclose

from pressglm import PressError, datasets, press
from pressglm.inference import quantities
from pressglm.inference.effects import Comparison, effect, mean_prediction
from pressglm.results.effects import population_of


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
    res = press("y ~ x * arm + I(x**2) + age", d, J=3)
    found = res.effects(["x", "arm"], at={"age": [40, 70]}, by="site").query(
        "site == 3 & age == 70"
    )
    rows = d[d.site == 3].assign(age=70)

    def mean(**changes):
        return res.predict(rows.assign(**changes)).mean()

    slope = (mean(x=rows.x + 1e-4) - mean(x=rows.x - 1e-4)) / 2e-4
    assert found.contrast.tolist() == ["slope", "b - a", "c - a"]
    expected = [slope, mean(arm="b") - mean(arm="a"), mean(arm="c") - mean(arm="a")]
    assert_allclose(found.estimate, expected, rtol=1e-5)


@pytest.mark.parametrize("term", ["I(age > 50)", "I((age > 50) * age)", "sqrt(age - 30)"])
def test_a_step_is_compared_between_quartiles(d, term):
    res = press(f"y ~ x + {term}", d, J=2)
    low, high = np.quantile(d.age, [0.25, 0.75], method="inverted_cdf")
    row = res.effects("age").iloc[0]
    assert row.contrast == f"{high:g} - {low:g}"
    assert_allclose(
        row.estimate, (res.predict(d.assign(age=high)) - res.predict(d.assign(age=low))).mean()
    )


def test_every_gradient_matches_finite_differences(d):
    res = press("k ~ x + arm", d, J=4)
    mixture, theta = res._model.fit.mixture, res._model.fit.theta
    population = population_of(res._model, None)[0]
    sides = [
        mean_prediction(mixture, side) for side in Comparison("arm", "b", "a").sides(population)
    ]
    rows = res._model.sample.rows
    sizes = gradient(lambda t: mixture.state_totals(t, rows) / 200, theta)
    assert_allclose(quantities.size_jacobian(mixture, theta, rows), sizes, atol=1e-7)
    for quantity in (
        quantities.state_outcomes(mixture),
        quantities.predictions(mixture, rows.take(slice(5))),
        effect(*sides, 0, False),
        effect(*sides, 0.25, True),
    ):
        numeric = gradient(lambda t, q=quantity: q.values(t[None])[0], theta)
        assert_allclose(quantity.jacobian(theta), numeric, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "ag"}, "Did you mean 'age'"),
        ({"at": {"arm": "z"}}, "no level 'z'"),
        ({"at": {"age": "old"}}, "can't be set"),
        ({"at": "mean"}, "must be a dict"),
        ({"at": {"age": 3}, "by": "age"}, "both at and by"),
        ({"by": "sight"}, "Did you mean 'site'"),
        ({"alpha": 95}, "between 0 and 1"),
    ],
)
def test_bad_requests(d, options, message):
    with pytest.raises(PressError, match=message):
        press("y ~ age + arm", d, J=2).effects(**options)


def test_a_step_beyond_the_quartiles_is_still_crossed(d):
    res = press("y ~ I(age > 75)", d, J=2)
    assert_allclose(res.effects().estimate, np.diff(res.predict({"age": [40, 79]})))


def test_a_risk_near_zero_gets_an_interval_that_its_rows_support():
    res = press("Species ~ Petal.Length", datasets.load_iris(), J=3)
    bounds = res.get_prediction({"Petal.Length": [1.5]}).summary_frame().iloc[0]
    assert bounds["mean_ci_lower"]["setosa"] > 0.7 and bounds["mean_ci_upper"]["virginica"] < 0.3
