"""`average=`: the mean of varied fits."""

import numpy as np
import pandas as pd
import pytest
from helpers import words
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from truths import Cell, boosting_study

from pressglm import AverageResults, PressError, load, press
from pressglm.fitting import averaging
from pressglm.matrix import Matrix
from pressglm.model.average import Average
from pressglm.model.categorical import Categorical
from pressglm.model.distributions import Gaussian, Poisson
from pressglm.model.family import Linear
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows
from pressglm.sklearn import PressClassifier, PressRegressor

FAMILIES = [
    Categorical(np.array([0.2, 0.3, 0.5]), 1.0, (0, 1, 2)),
    Gaussian(1.0, 2.0, True, linear=Linear(1, 0.0)),
    Poisson(1.0, 2.0, True, linear=Linear(1, 0.0)),
    Gaussian(1.0, 2.0, True),
]
KINDS = {"": None, "gaussian": "gaussian", "poisson": "poisson"}
FORMULA = "y ~ s(x1) + x2 + x3"


@given(
    st.integers(0, 10_000),
    st.sampled_from(FAMILIES),
    st.lists(st.integers(1, 4), min_size=2, max_size=4),
)
def test_its_mean_and_density_are_the_means_of_its_fits(seed, family, counts):
    rng = np.random.default_rng(seed)
    mixtures = [Mixture(family, count, 3) for count in counts]
    thetas = [0.3 * rng.normal(size=each.n_params) for each in mixtures]
    offset = None if family.classes else rng.normal(size=7)
    x, y = Matrix(rng.normal(size=(7, 3))), rng.integers(3, size=7)
    rows = Rows(x=x, y=y, weight=np.ones(7), offset=offset)

    def outcome(mixture, theta):
        density = np.exp(mixture.posterior(theta[None], rows)[2])
        return np.vstack([mixture.predict(theta, rows), density])

    each = list(map(outcome, mixtures, thetas))
    assert_allclose(outcome(*Average.of(mixtures, thetas)), np.mean(each, axis=0))


def test_it_predicts_interactions_better_than_one_fit():
    new, frames = boosting_study(20_000, True, 9), [boosting_study(500, True, s) for s in range(6)]
    one, mean = (
        sum(log_loss(new.y, press("y ~ .", frame, average=n).predict(new)) for frame in frames)
        for n in (1, 4)
    )
    assert mean < 0.998 * one


def test_all_rows_count_alike_and_clusters_stay_together(monkeypatch):
    frame, seen = Cell("logistic", 200, twist="clustered").draw(0), []
    member = averaging._member

    def recording(problem, options, estimator, number):
        def fit(own, *rest):
            seen.append(own.rows.weight)
            return estimator(own, *rest)

        return member(problem, options, fit, number)

    monkeypatch.setattr(averaging, "_member", recording)
    press(FORMULA, frame, average=4, cluster="site", n_jobs=1)
    assert_allclose(np.mean(seen, axis=0), np.mean(seen))
    assert len(np.unique(seen, axis=0)) == 4
    assert (pd.DataFrame(seen).T.groupby(frame.site).nunique() == 1).all(axis=None)


def test_the_seed_moves_it_and_cores_and_row_order_do_not():
    frame = Cell("press", 300).draw(0)
    first = press(FORMULA, frame, average=4, n_jobs=1)
    for other in (first.update(n_jobs=2), first.update(data=frame[::-1])):
        assert_allclose(other.predict(frame), first.predict(frame), atol=1e-5)
    assert 1e-3 < abs(first.update(seed=1).predict(frame) - first.predict(frame)).max() < 0.2


@pytest.mark.parametrize("twist", KINDS)
def test_it_saves_validates_and_has_no_coefficients(twist, tmp_path):
    frame = Cell("press", 200, twist=twist).draw(0)
    res = press(FORMULA, frame, 2, family=KINDS[twist], average=3)
    res.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert isinstance(loaded, AverageResults) and loaded.J == 6
    assert loaded.predict(frame).equals(res.predict(frame))
    assert words(loaded.summary()) == words(res.summary())
    assert "3 fits to reweighted rows, with J = 2" in words(res.summary())
    assert res.validate(folds=2).table.log_loss["PRESS"] > -res.llf / res.nobs
    with pytest.raises(PressError, match="fit without average="):
        res.drop1()
    assert not hasattr(res, "params") and hasattr(res.update(average=1), "params")


def test_its_prediction_intervals_cover():
    cell = Cell("press", 500, twist="gaussian")
    res, new = press(FORMULA, cell.draw(0), family="gaussian", average=4), cell.draw(1)
    bounds = res.get_prediction(new).summary_frame(alpha=0.2)
    assert abs(new.y.between(bounds.obs_ci_lower, bounds.obs_ci_upper).mean() - 0.8) < 0.06
    assert_allclose(res.log_density(cell.draw(0), "y").sum(), res.llf)


def test_scikit_learn_gives_the_formulas_average():
    for twist, estimator in (("", PressClassifier), ("gaussian", PressRegressor)):
        frame = Cell("press", 200, twist=twist).draw(0)[["x1", "x2", "y"]]
        x, theirs = frame[["x1", "x2"]], press("y ~ s(.)", frame, family=KINDS[twist], average=4)
        ours = estimator(smooth=True, average=4).fit(x, frame.y)
        found = ours.predict(x) if twist else ours.predict_proba(x)[:, 1]
        assert_allclose(found, theirs.predict(x), atol=1e-5)
        assert not hasattr(ours, "coef_") and not hasattr(ours, "linear_coef_")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"average": 0}, "average must be a whole number from 1 up"),
        ({"average": True}, "average must be a whole number"),
        ({"average": 65}, "the limit is 64"),
        ({"average": 8, "l1": "cv"}, "takes no l1"),
        ({"average": 8, "state_probs": "kernel"}, "takes no l1"),
        ({"average": 8, "cov_type": "robust"}, "no standard errors"),
    ],
)
def test_errors_name_the_cause(d, options, message):
    with pytest.raises(PressError, match=message):
        press("y ~ x", d, **options)
