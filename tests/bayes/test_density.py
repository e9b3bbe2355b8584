import jax
import numpy as np
import pytest
from helpers import gradient, rows_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from pressglm import jax as head
from pressglm.bayes.density import Data, Density
from pressglm.bayes.sampler import sample
from pressglm.bayes.settings import Settings
from pressglm.fitting.options import Options
from pressglm.matrix import Matrix
from pressglm.model.categorical import Categorical
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows


@settings(max_examples=8)
@given(st.integers(1, 4), st.integers(2, 3), st.integers(0, 999))
def test_the_jax_likelihood_equals_the_numpy_one(states, classes, seed):
    rng = np.random.default_rng(seed)
    mixture = Mixture(Categorical(np.full(classes, 1 / classes), 0.0), states, 3)
    theta, x, y = (
        rng.normal(size=mixture.n_params),
        rng.normal(size=(9, 3)),
        rng.integers(classes, size=9),
    )
    expected = mixture.posterior(theta[None], rows_of((x), y, np.ones(9)))[2][0]
    logits, state_logits = (
        x @ mixture.coef(theta).T,
        np.log(mixture.family.probs(mixture.phi(theta))),
    )
    with jax.enable_x64(True):
        assert_allclose(head.log_likelihood(logits, state_logits, y), expected, atol=1e-12)
        assert_allclose(
            np.log(head.class_probs(logits, state_logits))[np.arange(9), y], expected, atol=1e-12
        )


def test_stick_breaking_has_the_prior_of_sorted_uniforms():
    density, raw = Density(4, 2, 1, 0, 1), np.random.default_rng(0).normal(size=4)
    with jax.enable_x64(True):
        logs, log_jacobian = density.states(raw[:, None])
        numeric = gradient(lambda r: np.exp(density.states(r[:, None])[0][:, 1]), raw)
    rho = stats.logistic.cdf(raw)
    assert_allclose(np.exp(logs[:, 1]), 1 - np.cumprod(1 - rho))
    assert_allclose(log_jacobian, np.linalg.slogdet(numeric)[1], atol=1e-7)


@pytest.mark.slow
def test_simulation_based_calibration_gives_uniform_ranks():
    """Truths are drawn from the prior as the docs state it, not through the density's code."""
    rng, ranks = np.random.default_rng(0), []
    density, mixture = Density(2, 2, 2, 1, None), Mixture(Categorical(np.full(2, 0.5), 0.0), 2, 2)
    run = Settings(190, 1, 160, 0.9, "relabel", 3.0, 1.0)

    def features(theta, scale):
        risk = mixture.family.probs(mixture.phi(theta))[..., 1]
        sign = np.sign(risk[..., 1] - risk[..., 0])
        return np.stack(
            [risk.min(-1), risk.max(-1), sign * theta[..., 0], sign * theta[..., 1], scale], -1
        )

    for seed in range(200):
        scale, risk = 0.5 * np.exp(0.6 * rng.normal()), rng.random(2)
        phi = mixture.family.phi_of(np.column_stack([1 - risk, risk]))
        truth = np.r_[3 * rng.normal(), scale * rng.standard_t(7), phi.ravel()]
        x = np.column_stack([np.ones(40), 2 * rng.normal(size=40)])
        y = rng.binomial(1, risk @ mixture.weights(truth, Rows.of(Matrix(x))))
        data = Data(x.T, np.eye(2)[:, y], np.ones(40), np.array([-1, 0]), np.array([3.0, 1]), 1.0)
        chains = sample(density, data, rng.normal(size=(1, 6)) / 2, run, Options(seed=seed))
        draws = features(chains.thetas[0, ::10], chains.scales[0, ::10])
        ranks.append((draws < features(truth, scale)).sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 0.002
