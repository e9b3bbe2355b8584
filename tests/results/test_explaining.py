from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import words
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from pressglm import PressError, load, pool, press, table
from pressglm.inference import shapley

NAMES = ["x", "age", "arm"]


def by_definition(res, row, background, weight=None):
    """The mean gain of each variable over all orders, from predict() alone."""
    parts = dict.fromkeys(NAMES, 0.0)
    for order in permutations(NAMES):
        mixed = background
        for name in order:
            before, mixed = mixed, mixed.assign(**{name: row[name]})
            gain = np.average(res.predict(mixed) - res.predict(before), 0, weight)
            parts[name] += gain / 6
    return np.transpose(list(parts.values()))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + age + arm", {}),
        ("y ~ bs(x, df=4) + x:arm + I(x * age) + ifelse(arm == 'a', age, 0)", {}),
        ("y ~ 0 + arm + x + age", {"weights": "site"}),
        ("k ~ x * age + arm", {}),
        ("site ~ x + age + arm", {"family": "poisson"}),
        ("site ~ x + age * arm", {"family": "gaussian"}),
    ],
)
def test_parts_are_exact_shapley_values_and_add_up(d, formula, options):
    res = press(formula, d, J=3, **options)
    found, expected = (
        res.explain(d[:2]),
        by_definition(res, d.iloc[0], d, d.get(options.get("weights"))),
    )
    if res.classes and res.event is None:
        assert_allclose(found.T.groupby(level=0).sum().T, res.predict(d[:2]))
        assert_allclose([found[k][NAMES].iloc[0] for k in res.classes], expected, atol=1e-10)
    else:
        assert_allclose(found.sum(axis=1), res.predict(d[:2]))
        assert_allclose(found[NAMES].iloc[0], expected, atol=1e-10)


@pytest.mark.parametrize("orders", [100, 1000])
def test_sampled_orders_come_near_the_exact_values(d, monkeypatch, orders):
    res = press("y ~ x * age + arm", d, J=3)
    exact = res.explain(d[:10])
    monkeypatch.setattr(shapley, "_MOST_EXACT", 0)
    monkeypatch.setattr(shapley, "_MOST_ORDERS", orders)
    found = res.explain(d[:10])
    assert_allclose(found.sum(axis=1), res.predict(d[:10]))
    assert_allclose(found, exact, atol=0.003 if orders > 200 else 0.04)


def test_missing_rows_offsets_and_loaded_models(d, tmp_path):
    res = press("site ~ x + arm + offset(log(age))", d, J=2, family="poisson")
    rows = d[:3].assign(x=[0.5, np.nan, 1])
    assert_allclose(res.explain(rows).sum(axis=1, skipna=False), res.predict(rows))
    res.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").explain(rows, data=d), res.explain(rows))
    with pytest.raises(PressError, match="pass data="):
        load(tmp_path / "model").explain(rows)
    assert_allclose(press("y ~ 1", d).explain(rows).baseline, d.y.mean(), atol=0.01)


def test_the_plot_walks_from_the_baseline_to_the_prediction(d):
    plt.switch_backend("agg")
    res = press("y ~ x + age + arm", d, J=2)
    ax = res.plot_explanation(d[:1], top=2)
    assert_allclose(ax.lines[0].get_xdata(), [res.predict().mean(), res.predict()[0]])
    assert "2 others" in [label.get_text() for label in ax.get_yticklabels()]
    assert press("k ~ x", d).plot_explanation({"x": 1.0}, outcome="up").get_xlabel() == "P(up)"
    with pytest.raises(PressError, match="one row, not 200"):
        res.plot_explanation(d)
    assert res.plot_profiles().has_data()
    plt.close("all")


def test_the_table_of_states_counts_and_describes_their_rows(d):
    d["note"] = d.age.mask(d.index < 20)
    res = press("y ~ x + arm", d, J=2)
    found, own = res.describe_states(), d[res.predict(kind="states").state2 > 0.5]
    assert found.loc[("rows", "")].tolist()[::2] == [
        "200 (100.0%)",
        f"{len(own)} ({len(own) / 200:.1%})",
    ]
    assert found.state2["x", "mean (sd)"] == f"{own.x.mean():.2f} ({own.x.std():.2f})"
    assert found.state2["x", "median (quartiles)"] == "{:.2f} ({:.2f} to {:.2f})".format(
        *own.x.quantile([0.5, 0.25, 0.75])
    )
    assert found.state2["arm", "b"] == f"{(own.arm == 'b').sum()} ({(own.arm == 'b').mean():.1%})"
    assert (
        found.state2["y", "1"].startswith(f"{own.y.sum()} (")
        and "toprule" in table(found).as_latex()
    )
    assert res.describe_states("note")["all"]["note", "missing"] == "20 (10.0%)"
    timed = res.describe_states("stay", d.assign(stay=pd.to_timedelta(d.age, "D")))
    assert timed["all"]["stay, days", "mean (sd)"] == f"{d.age.mean():.1f} ({d.age.std():.1f})"
    assert any(line.count("%") == 3 for line in str(table(found.iloc[:1])).splitlines())
    soft = res.describe_states(soft=True).state2["rows", ""]
    assert soft.endswith(f"({res.state_sizes['state2']:.1%})")


def test_membership_is_stable_under_a_strong_signal_and_not_under_noise(d):
    strong, noise = (press(f, d, J=2).bootstrap(20) for f in ("y ~ x", "y ~ age"))
    assert strong.stability().jaccard.min() > 0.85 > noise.stability().jaccard.min()
    assert (strong.stability().kept >= strong.stability().jaccard).all()
    assert "Stability of membership" in words(strong.summary())


@pytest.fixture(scope="module")
def graded():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "t": rng.integers(2, size=4000)})
    score = rng.logistic(frame.x + 0.7 * frame.t)
    return frame.assign(
        grade=pd.cut(score, [-np.inf, -1, 1, np.inf], labels=["none", "mild", "bad"])
    )


def test_ordered_classes_get_cumulative_effects(graded, tmp_path):
    res = press("grade ~ x + t", graded, J=4)
    assert (np.diff(res.state_probs @ np.arange(3)) > 0).all()
    found = res.effects("t")
    assert found["class"].tolist() == [">= mild", ">= bad"]
    plain = res.update(data=graded.assign(grade=graded.grade.cat.as_unordered())).effects("t")
    assert_allclose(found.estimate, [-plain.estimate[0], plain.estimate[2]], atol=1e-5)
    assert_allclose(found.std_error, plain.std_error[[0, 2]], rtol=1e-3)
    odds = res.effects(kind="odds").set_index(["class", "variable"])
    for grade in ("mild", "bad"):
        theirs = smf.logit("y ~ x + t", graded.assign(y=1 * (graded.grade >= grade))).fit(disp=0)
        own = odds.loc[f">= {grade}"]
        assert (abs(np.log(own.estimate) - theirs.params[1:]) < theirs.bse[1:]).all()
        assert_allclose(own.std_error / own.estimate, theirs.bse[1:], rtol=0.15)
    res.save(tmp_path / "model")
    assert load(tmp_path / "model").summary() == res.summary()
    assert "bad or higher" in words(res.summary()) and "bad or higher" in words(
        pool([res, res]).summary()
    )
    plt.switch_backend("agg")
    top = res.plot_effects("x").lines[1].get_xydata()
    assert_allclose(
        logit(top[25, 1]), logit(expit(top[25, 0] - 1 + np.array([0, 0.7])).mean()), atol=0.15
    )
    plt.close("all")
