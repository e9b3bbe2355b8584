import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_circles
from truths import Cell

from pressglm import PressError, press

pytestmark = pytest.mark.slow


def rings(seed):
    x, y = make_circles(1000, noise=0.08, factor=0.5, random_state=seed)
    return pd.DataFrame(x, columns=["a", "b"]).assign(
        y=y, noise=np.random.default_rng(seed).normal(size=1000)
    )


@pytest.fixture(scope="module")
def res():
    return press("y ~ .", rings(0), hidden=(32, 16))


def test_separates_rings_that_two_linear_states_cannot(res):
    new = rings(1)
    assert (res.predict(new, "class") == new.y).mean() > 0.95
    assert (res.update(hidden=None, J=2).predict(new, "class") == new.y).mean() < 0.65
    assert res.converged and res.state_probs[1].is_monotonic_increasing
    assert res.importance().index[-1] == "noise" and res.importance().importance.iloc[1] > 0.3


@pytest.mark.parametrize("family", [None, "gaussian", "poisson"])
def test_numpy_predicts_the_loss_that_jax_trained_on(family):
    frame = Cell("press", 600, twist=family or "").draw(0)
    res = press("y ~ x1 + x2", frame, J=4, hidden=(8,), family=family)
    held = frame[res._model.inference.findings.problem.sampling.folds(10, 0)[0] > 0]
    logs = res.log_density(held, "y") if family else np.log(abs(1 - held.y - res.predict(held)))
    assert_allclose(-logs.mean(), res.path.log_loss.min(), rtol=1e-4)
    assert res.llf > res.llnull + 30 and res.state_sizes.min() > 0.01


def test_penalties_do_what_they_say():
    frame = Cell("press", 600).draw(0)
    plain = press("y ~ x1 + x2", frame, J=4, hidden=(8,))
    entropy = plain.predict(kind="entropy").mean()
    assert plain.update(entropy_penalty=0.2).predict(kind="entropy").mean() < 0.7 * entropy
    spare_df = plain.smoother().trace() - 1  # The mean alone takes one.
    assert plain.update(df_penalty=0.5).smoother().trace() - 1 < 0.5 * spare_df
    assert np.ptp(plain.update(l1=1.0).predict()) < 0.5 * np.ptp(plain.predict())


def test_reports(res):
    frame = rings(0)
    slope = (
        res.predict(frame.assign(a=frame.a + 1e-6)) - res.predict(frame.assign(a=frame.a - 1e-6))
    ) / 2e-6
    assert_allclose(res.effects("a").estimate, slope.mean(), atol=1e-4)
    assert_allclose(res.smoother() @ np.ones(1000), 1)
    assert res.state_profiles().shape == (4, 2) and "hidden layers of 32, 16" in str(res.summary())
    assert "predicts better" in res.validate(folds=2, n_jobs=1).verdict
    plt.switch_backend("agg")
    for kind in ("simplex", "states", "importance", "roc", "calibration", "path", "smoother"):
        assert getattr(res, f"plot_{kind}")().has_data()
    assert res.plot_effects("a").has_data()
    plt.close("all")
    for name in ("drop1", "wald_test_terms", "params"):
        assert not hasattr(res, name)
        with pytest.raises(PressError, match="no coefficients"):
            getattr(res, name)


def test_a_saved_model_predicts_without_jax(res, tmp_path):
    res.save(tmp_path / "model")
    row = {"a": 0.7, "b": 0.2, "noise": 0}
    script = (
        "import sys, pressglm; sys.modules['jax'] = None; res = pressglm.load('model')\n"
        f"print(res.summary(), res.predict({row})[0])"
    )
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert out == f"{res.summary()} {res.predict(row)[0]}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": 64}, "list the layers' widths"),
        ({"hidden": (0,)}, "Each width"),
        ({"hidden": (4,), "l1": "cv"}, "takes no 'cv'"),
        ({"entropy_penalty": 1}, "Pass hidden="),
    ],
)
def test_bad_options(d, options, message):
    with pytest.raises(PressError, match=message):
        press("y ~ x", d, **options)
