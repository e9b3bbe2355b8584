import pickle
import subprocess
import sys
import warnings

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import words
from numpy.testing import assert_allclose
from scipy import stats

from pressglm import PressError, PressWarning, datasets, load, press, press_bayes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def patients():
    frame = datasets.simulate_surgery(600)
    return frame.assign(tumor_size=frame.tumor_size.round())


@pytest.fixture(scope="module")
def res(patients):
    return press_bayes("died ~ tumor_size + smoking", patients, J=2)


def test_one_state_has_the_beta_posterior(d):
    row = press_bayes("y ~ 1", d, J=1, state_prior=2).state_table().loc[("state1", "P(1)")]
    exact = stats.beta(2 + d.y.sum(), 202 - d.y.sum())
    assert_allclose(row, [exact.mean(), exact.std(), *exact.interval(0.95)], atol=0.006)


def test_every_figure_comes_from_the_draws(res, patients):
    draws = res.draws
    assert res.converged and not jax.config.jax_enable_x64
    assert (draws["state1:P(1)"] < draws["state2:P(1)"]).all()
    assert_allclose(res.params.unstack(), draws.iloc[:, :6].mean())
    assert_allclose(res.conf_int(0.2), draws.iloc[:, :6].quantile([0.1, 0.9]).T)
    assert_allclose(res.state_probs[1], draws[["state1:P(1)", "state2:P(1)"]].mean())
    weight = stats.logistic.cdf(2 * draws.iloc[:, 3:6] @ [1, 3, 1])
    risk = draws["state1:P(1)"] * (1 - weight) + draws["state2:P(1)"] * weight
    new = {"tumor_size": [3], "smoking": [1]}
    assert_allclose(res.predict(new), risk.mean())
    assert_allclose(
        res.get_prediction(new).summary_frame().iloc[0],
        [risk.mean(), risk.std(), *risk.quantile([0.025, 0.975])],
    )
    assert_allclose(res.effects().estimate, press(res.formula, patients, J=2).effects().estimate)
    low, mean, high = res.importance().iloc[0][["conf_low", "importance", "conf_high"]]
    assert low < mean < high and "R-hat" in str(res.summary())


def test_stick_breaking_samples_the_same_posterior(res):
    with warnings.catch_warnings(action="ignore"):
        other = res.update(ordering="stick")
    assert (abs(other.draws.mean() - res.draws.mean()) < 0.2 * res.draws.std()).all()


def test_arviz_agrees_on_the_diagnostics_and_loo_prefers_two_states(res):
    import arviz

    data = res.to_arviz()
    ours = res.diagnostics()[:6]
    assert_allclose(arviz.rhat(data)["params"].to_numpy().ravel(), ours.r_hat, atol=1e-3)
    assert_allclose(arviz.ess(data)["params"].to_numpy().ravel(), ours.ess, rtol=0.1)
    compared = res.loo(res.update(J=1))
    assert (
        compared.J.tolist() == [2, 1] and compared.difference[1] < -4 * compared.difference_error[1]
    )


def test_a_predictive_check_finds_what_the_model_lacks(res):
    assert res.predictive_check("smoking").pvalue.min() > 0.01
    assert len(res.predictive_check()) == 5
    assert res.update("~ 1", J=1).predictive_check("tumor_size").pvalue.min() < 0.01


def test_plots(res):
    plt.switch_backend("agg")
    for kind in (
        "simplex",
        "states",
        "coefficients",
        "importance",
        "roc",
        "calibration",
        "smoother",
    ):
        assert getattr(res, f"plot_{kind}")().has_data()
    assert res.plot_effects("tumor_size").has_data()
    plt.close("all")


def test_a_saved_model_opens_without_jax(res, tmp_path):
    res.save(tmp_path / "model")
    script = (
        "import sys, pressglm; sys.modules['jax'] = sys.modules['numpyro'] = None\n"
        "res = pressglm.load('model'); print(res.summary(), "
        "res.predict({'tumor_size': 3, 'smoking': 1})[0])\n"
        "try: pressglm.press_bayes('y ~ 1', {'y': [0, 1]})\n"
        "except ImportError as error: print(error)"
    )
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert f"{res.summary()} {res.predict({'tumor_size': 3, 'smoking': 1})[0]}" in out
    assert 'pip install ".[bayes]"' in out
    for twin in (
        pickle.loads(pickle.dumps(res)),
        pickle.loads(pickle.dumps(load(tmp_path / "model"))),
    ):
        assert twin.summary() == res.summary()


def test_defaults_converge_on_surgery(surgery):
    assert press_bayes("died ~ .", surgery).converged


def test_defaults_converge_on_iris_with_a_state_for_each_species():
    res = press_bayes("Species ~ .", datasets.load_iris())
    assert res.converged and (np.diag(res.state_probs) > 0.9).all()


def test_separate_modes_are_never_shown_as_converged():
    with pytest.warns(PressWarning):
        res = press_bayes(
            "survived ~ .", datasets.load_titanic(), draws=300, warmup=300, target_accept=0.8
        )
    assert not res.converged and "the chains disagree" in words(res.summary())[:200]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"J": "auto"}, "J must be"),
        ("y ~ x", {"draw": 9}, "Did you mean 'draws'"),
        ("y ~ x", {"state_prior": 0}, "above 0"),
        ("y ~ x", {"target_accept": 1}, "target_accept"),
        ("k ~ x", {"ordering": "stick"}, "two classes"),
    ],
)
def test_bad_options(d, formula, options, message):
    with pytest.raises(PressError, match=message):
        press_bayes(formula, d, **options)
