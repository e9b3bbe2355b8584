import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from pressglm import press
from pressglm.formula import plain
from pressglm.sklearn import PressClassifier, PressRegressor


@pytest.mark.slow
@parametrize_with_checks([PressClassifier(), PressRegressor(J=4)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("options", [{}, {"J": 4, "l1": 0.01}, {"J": 3, "standardize": False}])
def test_is_the_same_fit_as_the_formula(d, options):
    x = d[["x", "age"]].assign(flag=d.site % 2, constant=3.0, copy=2 * d.x)
    ours = PressClassifier(**options).fit(x, d.k, sample_weight=d.site % 3)
    theirs = press("k ~ .", x.assign(k=d.k), weights=d.site % 3, **options)
    assert_allclose(ours.predict_proba(x), theirs.predict(x), atol=1e-6)
    assert_allclose(ours.transform(x), theirs.predict(x, "states"), atol=1e-6)
    assert_allclose(np.vstack([ours.intercept_, ours.coef_.T]), theirs.params, atol=1e-5)


@pytest.mark.parametrize("store", [np.asarray, np.float32, np.asfortranarray, sparse.csc_matrix])
@pytest.mark.parametrize("options", [{}, {"l1": 0.01}])
def test_large_arrays_are_fitted_in_place_to_the_same_answer(d, store, options, monkeypatch):
    x = np.column_stack([np.maximum(d.x, 0), d.age, d.site % 2, np.zeros(200)])
    expected = PressClassifier(3, **options).fit(x, d.y).predict_proba(x)
    monkeypatch.setattr(plain, "_MOST_COPIED_CELLS", 0)
    assert_allclose(
        PressClassifier(3, **options).fit(store(x), d.y).predict_proba(store(x)),
        expected,
        atol=1e-4,
    )


def test_in_a_pipeline_and_a_grid_search(d):
    x = d[["x", "age"]]
    search = GridSearchCV(PressClassifier(), {"J": [1, 2]}, scoring="neg_log_loss", cv=3).fit(
        x, d.y
    )
    assert search.best_params_ == {"J": 2}
    assert make_pipeline(PressClassifier(3), LogisticRegression()).fit(x, d.y).score(x, d.y) > 0.65
    framed = PressClassifier(2).set_output(transform="pandas").fit(x, d.y)
    assert isinstance(framed.transform(x), pd.DataFrame) and framed.predict(x).shape == (200,)


@pytest.mark.slow
def test_mnist(mnist):
    model = PressClassifier(10, standardize=False).fit(mnist.x_train, mnist.y_train)
    assert model.score(mnist.x_test, mnist.y_test) >= 0.925
