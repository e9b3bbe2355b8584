import csv
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import logistic, words
from numpy.testing import assert_allclose

from pressglm import press
from pressglm.fitting.problem import Search
from pressglm.inference.diagnostics import about_search
from pressglm.report.numbers import number, pvalue

HOSTILE = ["<b>&_%{x}", "a|b", "=1+1", "$x^2$ \\ ~ *y* [z]\nnext"]


def test_says_what_a_reader_needs(d):
    d.loc[:2, "x"] = np.nan
    res = press("y ~ x + arm", d, J=3)
    text = words(res.summary())
    for phrase in (
        f"y = 1 (against 0); {d.y[3:].sum()} events",
        "197 used, 3 dropped (missing: x 3)",
        "chosen by marginal likelihood",
        "Converged: yes",
        "not log odds of the event",
        f"x {number(res.params.loc['x', 'state3'])} {number(res.bse.loc['x', 'state3'])}",
    ):
        assert phrase in text
    assert repr(res.summary()) == res.summary().as_text()
    assert res.summary()._repr_html_().count("<table") == 5


def test_prints_what_the_methods_give(fitted):
    facts, effects, states, _, terms = fitted.summary().tables
    assert facts.rows[0][0] == "Overall" and "are related to died" in facts.rows[0][1]
    odds = fitted.effects(kind="odds")
    expected = np.log(odds[["estimate", "conf_low", "conf_high"]])
    assert_allclose(np.array(effects.rows)[:, [1, 5, 6]].astype(float), expected, atol=6e-4)
    assert [row[-1] for row in terms.rows] == [
        pvalue(fitted.drop1().pvalue[row[0]]) for row in terms.rows
    ]
    assert states.header[-2:] == ("assigned", "observed")


@pytest.mark.parametrize(("response", "family"), [("y", None), ("k", None), ("x", "gaussian")])
def test_assigned_rows_are_those_of_the_likeliest_state(d, response, family):
    res = press(f"{response} ~ age + v", d.assign(v=d.x + np.sin(d.age)), J=3, family=family)
    found, state = res.state_table().estimate.unstack(), res.predict(kind="states").idxmax(axis=1)
    outcomes = pd.get_dummies(d.k) if response == "k" else d[[response]]
    assert found.assigned[found.assigned > 0].to_dict() == state.value_counts().to_dict()
    assert_allclose(found.filter(like="observed").dropna(), outcomes.groupby(state).mean())


def test_says_so_when_there_is_no_signal(d):
    summary = press("y ~ x + age", d.assign(y=np.random.default_rng(0).permutation(d.y))).summary()
    assert (
        summary.alerts[0].startswith("No evidence") and "no signal" in summary.tables[0].rows[0][1]
    )


def test_the_overall_test_is_raos_in_the_logistic_case(d):
    null = smf.glm("y ~ 1", d, family=sm.families.Binomial()).fit()
    rao = null.score_test(exog_extra=d[["age", "site"]].to_numpy())[0][0]
    assert f"chi2 = {rao:.2f} on 2 df" in words(logistic("y ~ age + site", d).summary())


def test_two_states_print_b_once(d):
    assert [row[0] for row in press("y ~ x", d, J=2).summary().tables[3].rows] == [
        "state2",
        "  Intercept",
        "  x",
    ]


@pytest.mark.parametrize("response", ["y", "k", "C(site)"])
def test_fits_80_columns(d, response):
    name = "a_very_long_name_" * 6
    d = d.assign(**{name: d.x * 1e-9, "k": d.k * 12})
    summary = press(f"{response} ~ {name} * arm + age", d, J=3).summary()
    assert max(map(len, str(summary).splitlines())) <= 80


def test_names_what_is_wrong(d):
    d["rare"] = (d.index == d.index[d.y == 0][0]).astype(int)
    text = words(press("y ~ x + rare", d, J=3, prior_scale=0.2).summary())
    assert "same outcome at rare = 1 (n = 1, all 0)" in text
    assert "Only the prior pins down rare" in text
    table = [[0.9, 0.1], [0.1, 0.9], [0.11, 0.89]]
    assert "alike in outcome: state2 and state3" in words(
        press("y ~ x", d, state_probs=table).summary()
    )
    unused = press("I(x > 0) ~ x", d, state_probs=[[1, 0], [0, 1], [0.5, 0.5]], prior_scale=50)
    assert "weight of under 5 rows: state3" in words(unused.summary())


def test_a_close_rival_optimum_is_named(fitted):
    assert "1 of 5" in about_search(replace(fitted._model.fit, search=Search(5, 1, 0.4)))[0]
    assert not about_search(replace(fitted._model.fit, search=Search(5, 4, 30.0)))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (-0.4567, "-0.457"),
        (0.00234, "0.0023"),
        (12.345, "12.35"),
        (98765.4, "98765"),
        (3.21e-8, "3.21e-08"),
        (4.5e9, "4.50e+09"),
        (np.nan, ""),
    ],
)
def test_numbers_keep_their_digits_at_any_magnitude(value, text):
    assert number(value) == text


def test_small_pvalues():
    assert [pvalue(p) for p in (0, 0.00099, 0.001, np.nan)] == ["<0.001", "<0.001", "0.001", ""]


def test_users_text_stays_text(d):
    d["g"] = np.resize(HOSTILE, len(d))
    summary = press(
        "y ~ `=cmd` + g", d.rename(columns={"x": "=cmd"}).assign(g=d.g.mask(d.index < 9, "!")), J=2
    ).summary()
    assert "<b>&" not in summary.as_html() and "&lt;b&gt;&amp;_%{x}" in summary.as_html()
    assert r"\textless{}b\textgreater{}\&\_\%\{x\}" in summary.as_latex()
    assert r"\$x\textasciicircum{}2\$ \textbackslash{} \textasciitilde{}" in summary.as_latex()
    assert r"a\|b" in summary.as_markdown() and "<b>" not in summary.as_markdown()
    cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
    assert "'=cmd" in cells and not any(cell.lstrip().startswith("=") for cell in cells)
