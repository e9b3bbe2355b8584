from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import gradient, rows_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Columns, Problem
from pressglm.model.distributions import Gaussian, NegativeBinomial, Poisson
from pressglm.model.family import Linear
from pressglm.model.information import information, information_times
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective

FAMILIES = [Gaussian(3.0, 2.0, True), Poisson(3.0, 2.0, True), NegativeBinomial(3.0, 2.0, True)]
LINEAR = [replace(family, linear=Linear(1, 0.3, 2.0)) for family in FAMILIES]


@pytest.mark.parametrize("family", FAMILIES + LINEAR)
@given(st.integers(1, 4), st.integers(0, 999), st.booleans())
def test_derivatives_match_finite_differences(family, states, seed, shifted):
    rng, mixture = np.random.default_rng(seed), Mixture(family, states, 2)
    rows = rows_of((rng.normal(size=(12, 2))), rng.poisson(3.0, 12) * 1.0, rng.uniform(1, 3, 12))
    rows = replace(rows, offset=rng.normal(0, 0.5, 12) if shifted else None)
    objective, theta = Objective(mixture, rows), rng.normal(0, 0.5, mixture.n_params)
    penalty = mixture.spread(np.ones((1, 2)))
    for order, exact in enumerate(objective.penalized(theta[None], penalty, 2)[1:]):
        numeric = gradient(lambda t, k=order: objective.penalized(t[None], penalty, k)[k], theta)
        assert_allclose(exact, numeric, atol=1e-5, rtol=1e-6)
    slopes = mixture.linearized(theta, rows, family.outputs)[1]
    numeric = gradient(lambda t: mixture.predict(t, rows), theta)
    assert_allclose(mixture.by_row(slopes, rows).swapaxes(1, 2), numeric, atol=1e-6)
    assert_allclose(mixture.summed(slopes, rows), rows.weight @ numeric, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_offset_moves_every_state_of_its_own_row(family):
    rng, mixture = np.random.default_rng(0), Mixture(family, 3, 2)
    rows = rows_of(rng.normal(size=(5, 2)), np.arange(5.0), np.arange(1.0, 6))
    theta, offset = rng.normal(0, 0.5, (1, mixture.n_params)), rng.normal(size=5)
    expected = 0
    for i in range(5):
        moved = theta.copy()
        mixture.phi(moved)[..., 0] += offset[i] / family.unit
        expected += information(mixture, moved, rows.take([i]))[0][0]
    shifted = replace(rows, offset=offset)
    assert_allclose(information(mixture, theta, shifted)[0][0], expected, atol=0.03)
    assert_allclose(
        information_times(mixture, theta[0], np.eye(len(expected)), shifted)[0], expected, atol=0.03
    )


@pytest.mark.parametrize("family", LINEAR)
@pytest.mark.parametrize("states", [1, 3])
def test_the_information_of_a_linear_part_is_the_variance_of_simulated_scores(family, states):
    rng, mixture, n = np.random.default_rng(0), Mixture(family, states, 3), 200_000
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    rows = rows_of(x, np.zeros(n), np.ones(n), offset=rng.normal(0, 0.5, n))
    theta = rng.normal(0, 0.4, mixture.n_params)
    moved, weights = mixture.shifted(theta, rows), mixture.weights(theta, rows)
    y = family.simulate(mixture.phi(theta), weights, moved, rng)[1]
    scores, (found,) = (
        mixture.scores(theta, replace(rows, y=y)),
        information(mixture, theta[None], rows),
    )
    unit = np.outer(*[found[0].diagonal() ** -0.5] * 2)
    assert_allclose(found[0] * unit, scores @ scores.T * unit, atol=0.05)
    product = information_times(mixture, theta, np.eye(len(theta)), rows)[0]
    assert_allclose(product * unit, found[0] * unit, atol=2e-3)


def test_one_state_with_an_offset_is_the_poisson_glm(d):
    offset, y = np.log(d.age.to_numpy() / 50), d.site.to_numpy(float)
    rows, family = (
        rows_of(np.ones((200, 1)), y, np.ones(200), offset=offset),
        Poisson(9.0, 5.0, False),
    )
    fit = estimate(Problem(rows, family, Columns(np.array([-1]), np.ones(1)), 0), Options(J=1))
    glm = sm.GLM(y, np.ones(200), sm.families.Poisson(), offset=offset).fit()
    assert_allclose(fit.mixture.predict(fit.theta, rows)[0], glm.predict())
    assert_allclose([-fit.loss, family.null_loglik(rows)], glm.llf)
    assert_allclose(
        information(fit.mixture, fit.theta[None], rows)[0] ** -0.5, [[glm.bse]], rtol=0.01
    )


@pytest.mark.parametrize("family", [*FAMILIES, Poisson(400.0, 20.0, True)])
def test_information_is_near_the_integral(family):
    mixture, rng = Mixture(family, 3, 1), np.random.default_rng(1)
    theta = rng.normal(0, 0.5 if family.mean < 9 else 0.05, mixture.n_params)
    y, width = (np.arange(-30, 40, 0.01), 0.01) if not family.discrete else (np.arange(900.0), 1)
    grid = rows_of((np.ones((len(y), 1))), y, np.ones(len(y)))
    scores, mass = (
        mixture.scores(theta, grid),
        width * np.exp(mixture.posterior(theta[None], grid)[2][0]),
    )
    exact = (scores * mass) @ scores.T
    found = information(mixture, theta[None], rows_of((np.ones((1, 1))), np.zeros(1), np.ones(1)))[
        0
    ][0]
    assert_allclose(mass.sum(), 1)
    assert (
        np.abs((found - exact) / np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))).max() < 0.05
    )


def test_quantiles_of_one_state_are_scipys():
    one = np.ones((1, 1))
    for level in (0.01, 0.3, 0.99):
        assert_allclose(
            FAMILIES[0].quantile([0 * one, 0 * one], one, level), stats.norm.ppf(level, 3, 2)
        )
        assert FAMILIES[1].quantile([0 * one], one, level) == stats.poisson.ppf(level, 3)
