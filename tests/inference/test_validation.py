import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn import metrics as theirs
from truths import Cell

from pressglm import press
from pressglm.inference.metrics import measures


def test_measures_equal_scikit_learn_and_statsmodels():
    rng = np.random.default_rng(0)
    risk, weight = rng.uniform(0.1, 0.9, 300).round(1), rng.integers(1, 4, 300).astype(float)
    y = rng.binomial(1, risk**2)
    slope = sm.GLM(
        y, sm.add_constant(logit(risk)), sm.families.Binomial(), freq_weights=weight
    ).fit()
    scores = theirs.log_loss, theirs.brier_score_loss, theirs.roc_auc_score
    expected = [*(score(y, risk, sample_weight=weight) for score in scores), slope.params[1]]
    assert_allclose(measures(np.array([1 - risk, risk]), y, weight), expected, rtol=1e-6)
    probs, y = rng.dirichlet(np.ones(3), 300), rng.integers(3, size=300)
    assert_allclose(
        measures(probs.T, y, np.ones(300))[2], theirs.roc_auc_score(y, probs, multi_class="ovr")
    )


def test_cross_validation_is_a_refit_on_each_fold(d):
    options = {"standardize": False}
    res, risk = press("y ~ x", d, J=2, **options), np.empty(200)
    for held in res._model.inference.findings.problem.sampling.folds(4, 0) > 0:
        risk[held] = res.update(data=d[~held]).predict(d[held])
    found = res.validate(folds=4).table.loc["PRESS"]
    assert_allclose(
        found[["log_loss", "brier"]],
        [theirs.log_loss(d.y, risk), ((d.y - risk) ** 2).mean()],
        rtol=1e-3,
    )


@pytest.mark.parametrize("method", ["cv", "bootstrap"])
def test_the_verdict_and_the_estimate_match_new_data(method):
    cell = Cell("press", 1500)
    res, new = press(cell.formula, cell.draw(0), J=3), Cell("press", 50_000).draw(1)
    found = res.validate(method, folds=5, draws=10, n_jobs=1)
    assert "predicts better" in found.verdict
    assert -res.llf / 1500 < found.table.log_loss["PRESS"]
    assert_allclose(
        found.table.log_loss["PRESS"], theirs.log_loss(new.y, res.predict(new)), atol=0.03
    )


@pytest.mark.parametrize("terms", ["tumor_size + smoking", "."])
def test_says_plainly_that_press_adds_nothing_on_surgery(surgery, terms):
    assert "adds nothing" in str(press(f"died ~ {terms}", surgery, J=3).validate(repeats=2))
