import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, words
from numpy.testing import assert_allclose

from pressglm import PressError, press


@pytest.mark.parametrize(
    "labels", [(False, True), ("no", "yes"), ("no", "Yes"), ("F", "T"), (1, 2), (-1, 1), (0.0, 1.0)]
)
def test_the_event_is_the_last_level(d, labels):
    res = press("y ~ x", d.assign(y=np.array(labels)[d.y]), J=3)
    assert_same_fit(res, press("y ~ x", d, J=3))
    assert res.classes == list(labels) and res.event == labels[1]
    assert f"y = {res.event} (against" in words(res.summary())
    assert set(res.predict(kind="class")) == set(labels)


def test_a_categorical_or_event_chooses_the_event(d):
    text = np.array(["well", "ill"])[d.y]
    expected = press("y ~ x", d, J=3)
    ordered = press("y ~ x", d.assign(y=pd.Categorical(text, ["well", "unused", "ill"])), J=3)
    named = press("y ~ x", d.assign(y=text), J=3, event="ill")
    for res in (ordered, named):
        assert res.event == "ill"
        assert_allclose(res.params, expected.params, atol=1e-6)
        assert_allclose(res.predict(), expected.predict(), atol=1e-6)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [10, 20, 30]])
def test_three_classes_keep_their_labels(d, labels):
    res = press("k ~ x + age", d.assign(k=np.array(labels)[d.k.astype("category").cat.codes]))
    assert list(res.state_probs) == list(res.predict(d)) == res.classes == labels
    assert set(res.predict(kind="class")) == set(res.effects()["class"]) == set(labels)
    assert res.event is None and f"P({labels[1]})" in str(res.summary())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("I(age > 0) ~ x", "one class, True"),
        ("x ~ age", "looks continuous"),
        ("age ~ x", "looks continuous"),
        ("twins ~ x", "'yes', 'Yes'"),
        ("y + x ~ age", "x does not hold whole numbers"),
        ("y ~ y + x", "both sides"),
    ],
)
def test_bad_responses(d, formula, message):
    with pytest.raises(PressError, match=message):
        press(formula, d.assign(twins=np.resize(["Yes", "yes", "No"], 200)))


def test_event_needs_two_classes(d):
    with pytest.raises(PressError, match="one class against the rest"):
        press("k ~ x", d, event="up")


@pytest.mark.parametrize("left", ["deaths + survivors", "cbind(deaths, n - deaths)"])
def test_counts_are_the_expanded_rows(d, left):
    d["x"] = d.x.round()
    table = d.groupby(["x", "arm"]).y.agg(deaths="sum", n="size").reset_index()
    counted = press(f"{left} ~ x + arm", table.assign(survivors=table.n - table.deaths), J=3)
    expanded = press("y ~ x + arm", d, J=3)
    assert (counted.event, counted.nobs) == ("deaths", 200)
    assert_allclose(counted.conf_int(), expanded.conf_int(), atol=1e-5)
    assert_allclose(counted.fittedvalues, expanded.predict(table), atol=1e-6)
    assert_allclose(counted.resid_response, table.deaths / table.n - counted.fittedvalues)
