import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import assert_same_fit, logistic, words
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_info, threadpool_limits
from truths import Cell, large_study

from pressglm import PressError, limits, load, press, specification
from pressglm.fitting import search, solver
from pressglm.matrix import Matrix, Shifted
from pressglm.model.information import information, information_times
from pressglm.model.mixture import Mixture


@pytest.fixture(scope="module")
def many():
    return large_study(40_000)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("lead", [0, 1])
def test_a_shifted_matrix_acts_like_the_one_it_stands_for(store, lead):
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(9, 4)) * (rng.random((9, 4)) < 0.5)
    scale, shift = rng.normal(size=(2, 4 + lead))
    ours = Shifted(store(raw), scale, shift)
    plain = Matrix(np.column_stack([np.zeros((9, lead)), raw]) * scale - shift)
    coef, weights = rng.normal(size=(2, 3, 4 + lead)), rng.normal(size=(2, 9))
    for use in (
        lambda x: x.dense(),
        lambda x: x.project(coef),
        lambda x: x.gather(weights),
        lambda x: x.gram(weights),
        lambda x: x.column_squares(weights[0]),
        lambda x: x.row_squares(),
        lambda x: x.columns(np.array([0, 2])).rows(slice(3)).dense(),
        lambda x: x.columns(np.array([1, 3])).row_squares(),
    ):
        assert_allclose(use(ours), use(plain), atol=1e-12)


def test_tuning_on_a_subsample_gives_the_same_answer(many, monkeypatch):
    full = press("y ~ .", many, J=3)
    monkeypatch.setattr(search, "_FIRST_ROWS", 4000)
    quick = press("y ~ .", many, J=3)
    assert_allclose(press("y ~ .", many[::-1], J=3).predict(many), quick.predict(), atol=5e-4)
    assert (abs(quick.params - full.params) < 0.1 * full.bse).all(axis=None)
    assert_allclose(quick.drop1().pvalue, full.drop1().pvalue, atol=0.06)


@pytest.mark.parametrize("truth", ["logistic", "press", "neither"])
def test_gradient_passes_do_as_well_as_exact_hessians(truth, monkeypatch):
    cell = Cell(truth, 4000)
    frame, new = cell.draw(0), cell.draw(1)
    monkeypatch.setattr(solver, "_CHEAP_HESSIAN", 0)
    grown = press(cell.formula, frame)
    tests = grown.drop1().pvalue
    unused = press(cell.formula, frame)
    monkeypatch.setattr(solver, "_CHEAP_HESSIAN", np.inf)
    assert_allclose(tests, unused.drop1().pvalue, rtol=0.35, atol=0.001)
    started = press(cell.formula, frame)
    ours, theirs = (log_loss(new.y, res.predict(new)) for res in (grown, started))
    assert grown.converged and ours < theirs + 0.002


def test_the_seed_does_not_move_a_grown_fit():
    cell = Cell("neither", 4000)
    one, other = (press(cell.formula, cell.draw(0), seed=seed) for seed in (0, 1))
    assert_allclose(one.predict(), other.predict(), atol=1e-6)


def test_the_logistic_case_stays_exact_on_many_rows(many):
    ours, theirs = logistic("y ~ x0 + x1 + b", many), smf.logit("y ~ x0 + x1 + b", many).fit(disp=0)
    assert_allclose(2 * ours.params.state2, theirs.params, atol=1e-8)
    assert_allclose(2 * ours.bse.state2, theirs.bse, rtol=1e-7)


def test_threads_change_nothing(many):
    one, two = (press("y ~ .", many, J=2, n_jobs=n) for n in (1, 2))
    assert one.params.equals(two.params)


def test_a_sparse_factor_gives_the_dense_fit(monkeypatch):
    frame = Cell("logistic", 1000).draw(0)
    res = press("y ~ x1 + C(site)", frame, J=2)
    assert res._model.sample.rows.x.is_sparse
    monkeypatch.setattr(specification, "SPARSE_LEVELS", 1000)
    dense = press("y ~ x1 + C(site)", frame, J=2)
    assert_same_fit(res, dense, tol=1e-5)
    assert_allclose(res.conf_int(), dense.conf_int(), atol=1e-4)
    assert_allclose(res.drop1().pvalue, dense.drop1().pvalue, atol=0.01)
    assert_allclose(
        res.get_prediction(frame).summary_frame(), dense.get_prediction().summary_frame(), atol=1e-4
    )


def test_a_sparse_interaction_predicts_what_its_coefficients_say():
    import patsy

    frame = Cell("logistic", 700).draw(0).assign(arm=np.resize(list("abc"), 700))
    res = press("y ~ C(site) * (x1 + arm)", frame, J=2, prior_scale=0.5)
    logits = patsy.dmatrix("C(site) * (x1 + arm)", frame) @ res.params.to_numpy()
    assert_allclose(res.predict(frame, "states").state2, 1 / (1 + np.exp(-2 * logits[:, 1])))


def test_lbfgs_reaches_newtons_optimum(monkeypatch):
    cell = Cell("logistic", 1500, K=3)
    given, chosen = (press(cell.formula, cell.draw(0), J=3, prior_scale=s) for s in (0.5, "auto"))
    monkeypatch.setattr(limits, "DENSE_SEARCH_PARAMETERS", 0)
    monkeypatch.setattr(solver, "_CHEAP_HESSIAN", 0)
    assert_allclose(given.update().predict(), given.predict(), atol=2e-3)
    approximate = chosen.update()
    assert 0.5 < approximate.prior_scale / chosen.prior_scale < 2
    assert "approximate marginal likelihood" in words(approximate.summary())


def test_information_times_a_vector(d):
    res = press("k ~ x + arm", d, J=4)
    fit, block = res._model.fit, res._model.inference.findings.objective.rows.blocks[0]
    vectors = np.random.default_rng(0).normal(size=(3, len(fit.theta)))
    expected = vectors @ information(fit.mixture, fit.theta[None], block)[0][0]
    assert_allclose(information_times(fit.mixture, fit.theta, vectors, block)[0], expected)


def test_named_terms_get_their_errors_without_the_hessian(d, monkeypatch):
    options = {"state_probs": np.eye(3), "prior_scale": 0.5}
    dense = press("k ~ x + age + arm", d, **options)
    expected, effects = dense.summary(terms="arm").tables[-1], dense.effects("x")
    monkeypatch.setattr(limits, "HESSIAN_PARAMETERS", 3)
    large = press("k ~ x + age + arm", d, **options)
    assert "std err" not in str(large.summary()) and "terms=[...]" in words(large.summary())
    assert large.summary(terms="arm").tables[-1] == expected
    found = large.effects("x")
    assert (abs(found.estimate - effects.estimate) < 0.3 * effects.std_error).all()
    assert_allclose(found.std_error, effects.std_error, rtol=0.1)
    with pytest.raises(PressError, match="terms that you name"):
        _ = large.bse


def test_a_wide_model_leads_with_its_top_terms(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 2100))).add_prefix("v")
    res = press("y ~ .", frame.assign(y=3 * frame.v7 + rng.logistic(size=1500) > 0))
    summary = res.summary()
    assert res.J == 2
    assert summary.tables[2].rows[0][0] == "v7" and len(str(summary).splitlines()) < 120
    res.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.summary() == summary
    assert_allclose(loaded.get_prediction(frame[:2]).summary_frame()["mean"], res.predict()[:2])


def test_progress_shows_only_when_asked_or_watched(d, capsys):
    press("y ~ x", d)
    assert capsys.readouterr() == ("", "")
    press("y ~ x", d, progress=True)
    assert "fitting" in capsys.readouterr().err


def test_ctrl_c_leaves_no_thread_and_restores_the_thread_settings(many, monkeypatch, request):
    # A background job starts with SIGINT ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    loss = Mixture.loss

    def interrupted(*args, **kwargs):
        if threading.current_thread() is not threading.main_thread():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            monkeypatch.setattr(Mixture, "loss", loss)
        return loss(*args, **kwargs)

    with threadpool_limits(2):
        before = threadpool_info(), threading.active_count()
        monkeypatch.setattr(Mixture, "loss", interrupted)
        with pytest.raises(KeyboardInterrupt):
            press("y ~ .", many, J=2, n_jobs=2)
        time.sleep(0.3)  # A thread that was just starting has yet to see that there is no work.
        assert (threadpool_info(), threading.active_count()) == before
