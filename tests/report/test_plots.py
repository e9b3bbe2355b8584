import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from truths import Treatment

from pressglm import PressError, press

plt.switch_backend("agg")
PLAIN = "simplex states weights smoother importance roc calibration coefficients path".split()


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.mark.parametrize(("response", "J"), [("y", 2), ("y", 3), ("k", 5), ("C(site // 3)", 9)])
def test_every_plot_draws_on_the_given_axes_and_keeps_text_as_text(d, response, J):
    name = "$\\oops$ and a very long name " * 4 + "x"
    hostile = {"lo": "_lo", "mid": "$\\bad$", "a": "$^$"}
    res = press(f"{response} ~ `{name}` + arm", d.replace(hostile).rename(columns={"x": name}), J=J)
    calls = [(getattr(res, f"plot_{kind}"), ()) for kind in PLAIN]
    for draw, args in [*calls, (res.plot_effects, (name,)), (res.plot_effects, ("arm",))]:
        ax = plt.subplots(figsize=(3, 2), dpi=30)[1]
        assert draw(*args, ax=ax) is ax and ax.has_data()
        ax.figure.savefig(io.BytesIO(), format="raw")  # Mathtext would fail here.


def test_the_simplex_puts_rows_at_their_weights(fitted):
    ax = fitted.plot_simplex()
    corners = ax.patches[0].get_xy()[:3]
    assert_allclose(ax.collections[0].get_offsets(), fitted.predict(kind="states") @ corners)


def test_coefficients_are_sorted_and_scaled(fitted, cohort):
    ax, order = fitted.plot_coefficients(), list(fitted.importance().index)
    assert [text.get_text() for text in ax.get_yticklabels()] == order
    unit = cohort[order].std(ddof=0).where(cohort[order].nunique() > 2, 1)
    assert_allclose(ax.lines[2].get_xdata(), fitted.params.state3[order] * unit)


def test_the_effect_curves_show_what_effects_says(fitted):
    low, high = fitted.plot_effects("smoking").lines[0].get_ydata()
    assert_allclose(high - low, fitted.effects("smoking").estimate)
    x, y = fitted.plot_effects("tumor_size", at={"age": 60}).lines[0].get_xydata()[[7, 9]].T
    step = fitted.effects(
        "tumor_size", step={"tumor_size": x[1] - x[0]}, at={"age": 60, "tumor_size": x.mean()}
    )
    assert_allclose(y[1] - y[0], step.estimate)


def test_curves_by_a_predictor_are_adjusted():
    study = Treatment(
        "sicker rows get a treatment that helps",
        2000,
        -1,
        -0.5,
        (1.5, -0.5),
        confounding=2,
        covariates=2,
    )
    frame = study.draw(0)
    res = press(study.formula, frame, J=2)
    untreated, treated = (line.get_ydata() for line in res.plot_effects("x2", by="t").lines)
    assert frame.groupby("t").y.mean().diff()[1] > 0.1
    assert abs((treated - untreated).mean() - res.effects("t").estimate[0]) < 0.01


def test_states_are_drawn_beside_their_rows(fitted):
    ax, table = fitted.plot_states(), fitted.state_table().estimate
    assert_allclose(ax.lines[0].get_ydata(), table[:, "observed"])
    assert f"{table['state1', 'assigned']:,.0f} rows" in ax.get_xticklabels()[0].get_text()


def test_a_state_of_a_few_rows_shows_no_observed_outcome():
    x = np.arange(200)
    frame = pd.DataFrame({"rare": x < 8, "y": (x < 8) | (x % 20 == 0)})
    res = press("y ~ rare", frame, J=2, prior_scale=4)
    assert res.state_table().estimate["state2", "assigned"] == 8
    assert_allclose(res.plot_states().lines[0].get_ydata(), [9 / 192, np.nan])


def test_roc_counts_the_weights_of_data(d):
    res = press("y ~ x", d, J=2, weights="age", weight_type="frequency")
    expected = roc_auc_score(d.y, res.predict(), sample_weight=d.age)
    assert f"{expected:.3f}" in res.plot_roc(d).get_legend().get_texts()[0].get_text()


def test_roc_reports_the_auc_of_each_model(fitted, cohort):
    test = cohort[:300]
    shown = fitted.plot_roc(test, others={"size": test.tumor_size[::-1]}).get_legend().get_texts()
    for text, risk in zip(shown, (fitted.predict(test), test.tumor_size), strict=True):
        assert f"{roc_auc_score(test.died, risk):.3f}" in text.get_text()
    with pytest.raises(PressError, match="Pass the observed classes"):
        fitted.plot_roc(test.drop(columns="died"))


def test_images():
    pixels = pd.DataFrame(np.random.default_rng(0).random((100, 6))).add_prefix("p")
    res = press("y ~ .", pixels.assign(y=pixels.p1 > 0.5), J=2)
    assert_allclose(
        res.plot_images((2, 3)).images[0].get_array()[1:, :3].ravel(), res.params.state1[1:]
    )
    assert_allclose(
        res.plot_profiles((2, 3)).images[0].get_array()[1:, 4:].ravel(),
        res.state_profiles().state2[1:],
    )
    with pytest.raises(PressError, match="for 6 columns"):
        res.plot_images((3, 3))
