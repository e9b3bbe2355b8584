import numpy as np
import pandas as pd
import pytest
from helpers import require_data
from hypothesis import settings

from pressglm import datasets, press

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def surgery():
    require_data("ThoraricSurgery.arff")
    return datasets.load_surgery()


@pytest.fixture(scope="session")
def mnist():
    require_data("mnist.npz")
    return datasets.load_mnist()


@pytest.fixture
def d():
    """A small trial: y depends on x alone, and k has three classes that depend on x and age."""
    rng = np.random.default_rng(7)
    n = 200
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "age": rng.integers(30, 80, n),
            "arm": rng.choice(list("abc"), n),
            "site": np.arange(n) // 10,
        }
    )
    frame["y"] = (rng.random(n) < 1 / (1 + np.exp(-1.5 * frame.x))).astype(int)
    utility = np.column_stack([np.zeros(n), frame.x, (frame.age - 55) / 15])
    frame["k"] = np.array(["lo", "mid", "up"])[(utility + rng.gumbel(size=(n, 3))).argmax(axis=1)]
    return frame


@pytest.fixture(scope="session")
def cohort():
    return datasets.simulate_surgery(1500, seed=1)


@pytest.fixture(scope="session")
def fitted(cohort):
    return press("died ~ tumor_size + smoking + age", cohort, J=3)
