import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pressglm import press
from pressglm.matrix import Matrix
from pressglm.model.rows import Rows


def logistic(formula, data, classes=2, **options):
    """The special case that is (multinomial) logistic regression."""
    return press(formula, data, J=classes, state_probs=np.eye(classes), l1=0, l2=0, **options)


def rows_of(x, y, weight, **more):
    return Rows(x=Matrix(x), y=y, weight=weight, **more)


def gradient(function, x, h=1e-5):
    """Central differences; the last axis runs over x."""
    steps = h * np.eye(len(x))
    return np.stack([(function(x + s) - function(x - s)) / (2 * h) for s in steps], axis=-1)


def assert_same_fit(a, b, tol=1e-6):
    assert a.J == b.J
    assert_allclose(a.llf, b.llf, atol=100 * tol)
    assert_allclose(a.state_probs, b.state_probs, atol=tol)
    assert_allclose(a.predict(), b.predict(), atol=tol)


def words(summary):
    """A summary's text without its line breaks."""
    return " ".join(str(summary).split())


def require_data(name):
    folder = os.environ.get("PRESSGLM_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"{name} is not in the folder that PRESSGLM_DATA names")
