import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pressglm import PressError, press


@pytest.mark.parametrize("kind", ["prob", "class", "states", "entropy"])
@pytest.mark.parametrize("response", ["y", "k"])
def test_one_row_out_for_each_row_in(d, response, kind):
    res = press(f"{response} ~ bs(x, df=4) + arm", d, J=3)
    new = d[:4].set_axis([7, 7, 2, 0]).assign(x=[*d.x[:2], np.nan, d.x[3]])
    found, expected = res.predict(new, kind), res.predict(kind=kind)
    assert list(found.index) == [7, 7, 2, 0]
    assert np.all(pd.isna(found.iloc[2]))
    check = np.testing.assert_array_equal if kind == "class" else assert_allclose
    check(found.iloc[[0, 1, 3]], expected.iloc[[0, 1, 3]])
    check(res.predict(d[3:4], kind), expected[3:4])
    assert res.predict(d[:0], kind).shape == (0, *expected.shape[1:])
    assert np.all(pd.isna(res.predict({"x": [None], "arm": [None]}, kind)))


def test_levels_are_matched_by_value(d):
    res = press("y ~ x + arm + C(site // 7)", d, J=2)
    new = d[d.arm != "a"].astype({"arm": pd.CategoricalDtype(["c", "q", "b"]), "site": float})
    assert_allclose(res.predict(new), res.fittedvalues[new.index])


def test_bad_new_rows(d):
    res = press("y ~ log(age) + x + arm", d, J=2)
    for new, message in (
        (d.assign(arm="z"), "level 'z', which the model has not seen"),
        (d.assign(x="high"), "must be numeric"),
        (d.assign(age=0), "undefined in 200"),
        (d.drop(columns="arm"), "'arm' is not a column"),
    ):
        with pytest.raises(PressError, match=message):
            res.predict(new)


def test_an_unseen_level_never_fails_a_refit(d):
    d.loc[0, "arm"] = "alone"
    assert np.isfinite(press("y ~ bs(x, df=4) + arm", d, J=2).bootstrap(10).draws).all(axis=None)


def test_splines_continue_outside_their_range(d):
    res = press("y ~ bs(x, df=4)", d, J=2)
    inside, outside = res.predict({"x": d.x.max() + np.array([0, 1e-3])})
    assert 0 < abs(outside - inside) < 1e-3


def test_editing_the_frame_afterwards_changes_nothing(d):
    expected, res = press("y ~ x + arm", d.copy(), J=3), press("y ~ x + arm", d, J=3)
    d.loc[:, "x"] = 0.0
    d.loc[:99, ["arm", "y"]] = ["a", 1]
    d.index += 5
    assert str(res.summary()) == str(expected.summary())
    assert res.effects().equals(expected.effects()) and res.predict().equals(expected.predict())
