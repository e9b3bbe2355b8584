import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import words
from numpy.testing import assert_allclose
from truths import NUMERIC_STATES, Cell

from pressglm import PressError, load, press
from pressglm.distributed import reading
from pressglm.sklearn import PressRegressor

families = pytest.mark.parametrize("family", ["gaussian", "poisson"])


@families
def test_one_state_without_a_linear_part_is_the_intercept_only_glm(d, family):
    kind = sm.families.Poisson() if family == "poisson" else sm.families.Gaussian()
    ours, theirs = (
        press("age ~ x", d, J=1, family=family, linear=False),
        smf.glm("age ~ 1", d, family=kind).fit(),
    )
    assert_allclose([ours.llf, ours.llnull], theirs.llf)
    assert_allclose(ours.predict(), theirs.predict())
    errors = ours.get_prediction().summary_frame().mean_se
    assert_allclose(errors, theirs.get_prediction().se_mean, rtol=0.003)  # The MLE divides by n.
    assert_allclose(ours.resid_response, theirs.resid_response, atol=1e-8)


@families
def test_recovers_the_truth_with_all_defaults(family):
    cell = Cell("press", 3000, twist=family)
    frame, new = cell.draw(0), Cell("press", 20_000, twist=family).draw(1)
    res = press("y ~ x1 + x2 + x3 + x4", frame, family=family)
    assert res.J == 3
    means = res.state_table().xs("mean", level="quantity")
    assert (abs(means.estimate - NUMERIC_STATES[family]) < 3.5 * means.std_error).all()
    slope = res.effects("x1").iloc[0]
    assert abs(slope.estimate - cell.slope(frame, "x1")) < 3.5 * slope.std_error
    assert res.drop1().pvalue["x2"] < 1e-6 < 0.01 < res.drop1().pvalue["x4"]
    bounds = res.get_prediction(new).summary_frame(0.1)
    inside = new.y.between(bounds.obs_ci_lower, bounds.obs_ci_upper).mean()
    assert 0.885 < inside < (0.915 if family == "gaussian" else 0.97)  # Counts have ties.
    assert_allclose(res.log_density(frame, "y").sum(), res.llf)
    assert_allclose(res.resid_pearson.var(), 1, atol=0.08)


def test_the_responses_units_do_not_matter(d):
    a, b = (
        press("x ~ y + age", f, J=3, family="gaussian") for f in (d, d.assign(x=1e6 + 1e-2 * d.x))
    )
    assert_allclose((b.predict() - 1e6) * 100, a.predict(), atol=1e-4)
    assert_allclose(a.drop1(), b.drop1(), rtol=1e-3)


def test_ties_do_not_collapse_a_state(d):
    res = press("v ~ x", d.assign(v=np.maximum(d.x + np.sin(d.age), 0)), J=3, family="gaussian")
    assert res.converged and res.state_table().xs("sd", level="quantity").estimate.min() > 0.01
    few = press("x ~ age", d[:12], J=4, family="gaussian")
    assert few.state_table().xs("sd", level="quantity").conf_low.min() > 0


@families
def test_the_rest_of_the_package_works(family, tmp_path, monkeypatch):
    frame, formula = Cell("press", 400, twist=family).draw(0), "y ~ x1 + x2"
    res = press(formula, frame, J=3, family=family)
    assert "not effects on the mean" in words(res.summary())
    res.save(tmp_path / "model")
    assert load(tmp_path / "model").summary() == res.summary()
    assert load(tmp_path / "model").quantiles([0.5], frame).equals(res.quantiles([0.5]))
    plt.switch_backend("agg")
    for kind in ("simplex", "states", "coefficients", "importance", "smoother", "path"):
        assert getattr(res, f"plot_{kind}")().has_data()
    assert res.plot_effects("x1").get_ylabel() == "mean y"
    plt.close("all")
    assert res.anova(res.update(J=1), draws=4).pvalue[1] == 0.2
    assert res.bootstrap(5).bse.notna().all(axis=None) and ".resid" in res.augment()
    assert (res.update("~ . + x5", l1=0.2).params.loc["x5"] == 0).all()
    x = frame[["x1", "x2"]]
    assert_allclose(
        PressRegressor(3, family=family).fit(x, frame.y).predict(x), res.predict(), atol=1e-6
    )
    monkeypatch.setattr(reading, "_MOST_COLLECTED_CELLS", 0)
    assert press(
        formula, dd.from_pandas(frame, npartitions=2), J=1, family=family, linear=False
    ).llf == pytest.approx(res.llnull)
    assert_allclose(
        press(formula, dd.from_pandas(frame, npartitions=2), J=2, family=family).params,
        res.update(J=2).params,
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x ~ age", {}, "Pass family='gaussian'\\."),
        ("age ~ x", {}, "for counts, family='poisson'"),
        ("x ~ age", {"family": "poisson"}, "negative or fractional in 200 rows"),
        ("I(age - 40) ~ x", {"family": "poisson"}, "negative or fractional"),
        ("arm ~ x", {"family": "gaussian"}, "needs numbers"),
        ("I(0 * x) ~ age", {"family": "gaussian"}, "0 in every row"),
        ("x ~ age", {"family": "gausian"}, "Did you mean 'gaussian'"),
        ("x ~ age", {"family": "gaussian", "state_probs": "kernel"}, "is for classes"),
    ],
)
def test_bad_input(d, formula, options, message):
    with pytest.raises(PressError, match=message):
        press(formula, d, **options)


def test_what_is_for_classes_says_so(d):
    res = press("x ~ y", d, J=2, family="gaussian")
    for call in (
        res.validate(folds=2).plot_roc,
        res.plot_roc,
        lambda: res.state_probs,
        lambda: res.predict(kind="class"),
    ):
        with pytest.raises(PressError, match="is for classes"):
            call()


def test_too_few_states_for_the_counts_get_an_alert(d):
    d["n"] = np.random.default_rng(1).poisson(1000 * np.exp(0.5 * d.x))
    assert (
        "times as much as these states allow"
        in press("n ~ x", d, J=3, family="poisson", linear=False).summary().alerts[0]
    )
    assert (
        not press(
            "y ~ x",
            Cell("press", 400, twist="poisson").draw(0).assign(x=lambda f: f.x1),
            family="poisson",
        )
        .summary()
        .alerts
    )


def test_families_are_not_compared_and_scores_need_counts(d):
    counts = press("site ~ x", d, J=2, family="poisson")
    with pytest.raises(PressError, match="different families"):
        counts.anova(counts.update(". ~ . + age", family="gaussian"))
    with pytest.raises(PressError, match="negative or fractional"):
        counts.log_density(d, "x")
