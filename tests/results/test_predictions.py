import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import entropy

from pressglm import PressError, press


def test_every_kind_follows_from_the_printed_numbers(fitted, cohort):
    x = np.column_stack([np.ones(len(cohort)), cohort[["tumor_size", "smoking", "age"]]])
    weights = softmax(x @ fitted.params.to_numpy(), axis=1)
    risk = weights @ fitted.state_probs[1]
    assert_allclose(fitted.params.sum(axis=1), 0, atol=1e-12)
    assert_allclose(fitted.predict(cohort, kind="states"), weights)
    assert_allclose(fitted.predict(kind="entropy"), entropy(weights, axis=1))
    assert_allclose(fitted.fittedvalues, risk)
    assert_allclose(fitted.state_sizes, weights.mean(axis=0))
    assert (fitted.predict(kind="class") == (risk > 0.5)).all()
    assert_allclose(fitted.llf, np.log(np.where(cohort.died, risk, 1 - risk)).sum())
    assert_allclose((fitted.resid_deviance**2).sum(), -2 * fitted.llf)
    with pytest.raises(PressError, match="Did you mean 'prob'"):
        fitted.predict(kind="proba")


def test_importance_is_eq_24(fitted, cohort):
    columns = ["tumor_size", "smoking", "age"]
    scaled = fitted.params.loc[columns].mul(cohort[columns].std(ddof=0), axis=0)
    expected = (scaled.abs() @ fitted.state_sizes).sort_values(ascending=False)
    found = fitted.importance()
    assert list(found.index) == list(expected.index)
    assert_allclose(found["importance"], expected)
    held = fitted.predict(cohort.assign(smoking=cohort.smoking.mean()))
    assert_allclose(found.loc["smoking", "risk_importance"], (held - fitted.predict()).abs().mean())


def test_telling_apart_states_of_equal_risk_has_no_risk_importance(d):
    res = press("y ~ x", d, state_probs=[[0.5, 0.5], [0.5, 0.5]], prior_scale=1)
    res._model.fit.theta[:] = 1.0
    assert res.importance().iloc[0].tolist() == pytest.approx([np.sqrt(0.5), 0])


def test_editing_a_returned_table_changes_nothing(d):
    res = press("y ~ x", d, J=3)
    before = str(res.summary())
    for table in (res.params, res.bse, res.state_probs, res.drop1(), res.importance()):
        table.iloc[:] = 0
    assert str(res.summary()) == before


def test_update(d):
    res = press("y ~ 0 + x", d.assign(w=2), J=2, weights="w")
    larger = res.update(". ~ . + arm", J=3)
    direct = press("y ~ 0 + x + arm", d.assign(w=2), J=3, weights="w")
    assert larger.params.equals(direct.params)
    assert list(larger.update("~ . - x").params.index) == ["arm[a]", "arm[b]", "arm[c]"]
    assert res.update(data=d[:50].assign(w=1)).nobs == 50
    with pytest.raises(PressError, match="Did you mean 'seed'"):
        res.update(sed=1)


def test_update_does_not_carry_positions_over_to_new_rows(d):
    with pytest.raises(PressError, match="weights was given by position"):
        press("y ~ x", d, J=2, weights=d.age.to_numpy() / 7).update(data=d[::-1])
