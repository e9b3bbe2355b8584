import numpy as np
import pytest
from helpers import gradient
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from pressglm.matrix import Matrix
from pressglm.model.mixture import Mixture
from pressglm.model.numeric import Gaussian, Poisson
from pressglm.model.objective import Objective
from pressglm.model.rows import Block, Rows

FAMILIES = [Gaussian(3.0, 2.0, True), Poisson(3.0, 2.0, True)]


@pytest.mark.parametrize("family", FAMILIES)
@given(st.integers(1, 4), st.integers(0, 999))
def test_derivatives_match_finite_differences(family, states, seed):
    rng, mixture = np.random.default_rng(seed), Mixture(family, states, 2)
    rows = Rows(Matrix(rng.normal(size=(12, 2))), rng.poisson(3.0, 12) * 1.0, rng.uniform(1, 3, 12))
    objective, theta = Objective(mixture, rows), rng.normal(0, 0.5, mixture.n_params)
    penalty = mixture.spread(np.ones((1, 2)))
    for order, exact in enumerate(objective.penalized(theta[None], penalty, 2)[1:]):
        numeric = gradient(lambda t, k=order: objective.penalized(t[None], penalty, k)[k], theta)
        assert_allclose(exact, numeric, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("family", [*FAMILIES, Poisson(400.0, 20.0, True)])
def test_information_is_near_the_integral(family):
    mixture, rng = Mixture(family, 3, 1), np.random.default_rng(1)
    theta = rng.normal(0, 0.5 if family.mean < 9 else 0.05, mixture.n_params)
    y, width = (np.arange(-30, 40, 0.01), 0.01) if family.n_params == 2 else (np.arange(900.0), 1)
    grid = Block(Matrix(np.ones((len(y), 1))), y, np.ones(len(y)))
    scores, mass = (
        mixture.row_scores(theta, grid),
        width * np.exp(mixture.posterior(theta[None], grid)[2][0]),
    )
    exact = (scores * mass) @ scores.T
    found = mixture.information(
        theta[None], Block(Matrix(np.ones((1, 1))), np.zeros(1), np.ones(1))
    )[0][0]
    assert_allclose(mass.sum(), 1)
    assert (
        np.abs((found - exact) / np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))).max() < 0.05
    )


def test_quantiles_of_one_state_are_scipys():
    one = np.ones((1, 1))
    for level in (0.01, 0.3, 0.99):
        assert_allclose(
            FAMILIES[0].quantile(np.zeros((1, 2)), one, level), stats.norm.ppf(level, 3, 2)
        )
        assert FAMILIES[1].quantile(np.zeros((1, 1)), one, level) == stats.poisson.ppf(level, 3)
