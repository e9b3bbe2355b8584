import numpy as np
from helpers import gradient, rows_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pressglm.model.categorical import Categorical
from pressglm.model.information import information
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective

shapes = st.tuples(st.integers(1, 5), st.integers(2, 4), st.integers(1, 4), st.integers(0, 999))


def case(states, classes, columns, seed, n=12):
    rng = np.random.default_rng(seed)
    mixture = Mixture(Categorical(rng.dirichlet(np.full(classes, 5)), 1.0), states, columns)
    rows = rows_of(
        (rng.normal(size=(n, columns))), rng.integers(classes, size=n), rng.uniform(1, 3, n)
    )
    theta = rng.normal(size=mixture.n_params)
    return Objective(mixture, rows), theta, mixture.spread(rng.random((1, columns)))


@given(shapes)
def test_gradient_and_hessian_match_finite_differences(shape):
    objective, theta, precision = case(*shape)
    _, slope, hessian = objective.penalized(theta[None], precision, 2)
    for order, exact in enumerate((slope, hessian)):
        numeric = gradient(lambda t, k=order: objective.penalized(t[None], precision, k)[k], theta)
        assert_allclose(exact, numeric, atol=1e-6)


@given(shapes)
def test_information_is_the_hessian_averaged_over_the_response(shape):
    objective, theta, _ = case(*shape)
    mixture, rows = objective.mixture, objective.rows
    probs = mixture.family.probs(mixture.phi(theta)).T @ mixture.weights(theta, rows.blocks[0])
    expected = sum(
        mixture.loss(theta[None], rows_of(rows.x.values, np.full(12, k), rows.weight * p), 2)[2]
        for k, p in enumerate(probs)
    )
    assert_allclose(objective.information(theta[None]), expected, atol=1e-10)


@given(shapes)
def test_scores_add_up_to_the_gradient(shape):
    objective, theta, _ = case(*shape)
    scores = objective.mixture.scores(theta, objective.rows.blocks[0])
    assert_allclose(
        -scores @ objective.rows.weight, objective.loss(theta[None], 1)[1][0], atol=1e-10
    )


def test_one_row_by_hand():
    """w = (1/4, 3/4) and risks (1/5, 3/5) give P(event) = 1/2 and r = (1/10, 9/10).

    In the logit difference t = sqrt(2) A, the gradient is w1 - r1 = 0.15 and the Hessian is
    w1 w2 - r1 r2 = 0.0975. The information is (w1 w2 (1/5 - 3/5))^2 / (1/4) = 0.0225.
    """
    family = Categorical(np.array([0.5, 0.5]), 0.0)
    mixture = Mixture(family, 2, 1)
    phi = family.phi_of(np.array([[0.8, 0.2], [0.4, 0.6]]))
    theta = mixture.pack(np.log([[1.0], [3.0]]), phi)[None]
    block = rows_of((np.ones((1, 1))), np.array([1]), np.ones(1))
    value, slope, hessian = mixture.loss(theta, block, 2)
    assert_allclose(value, np.log(2))
    assert_allclose(slope[0, 0], 0.15 * np.sqrt(2))
    assert_allclose(hessian[0, 0, 0], 0.0975 * 2)
    assert_allclose(information(mixture, theta, block)[0][0, 0, 0], 0.0225 * 2)


def test_batches_blocks_and_merged_rows_change_nothing():
    objective, theta, _ = case(3, 3, 2, 0, n=39_000)
    rows, mixture = objective.rows, objective.mixture
    rows = rows_of((rows.x.values.round()), rows.y, rows.weight)
    thetas = np.array([theta, -theta])
    whole = rows_of(rows.x.values, rows.y, rows.weight)
    expected = [mixture.loss(t[None], whole, 2)[2][0] for t in thetas]
    assert len(rows.blocks) > 1 and len(rows.merged().y) < 300
    for sample in (rows, rows.merged()):
        assert_allclose(Objective(mixture, sample).loss(thetas, 2)[2], expected, atol=1e-7)


def test_the_prior_does_not_depend_on_the_order_of_the_states():
    family = Categorical(np.array([0.6, 0.3, 0.1]), 1.0)
    phi = np.random.default_rng(0).normal(size=(1, 5, 2))
    assert_allclose(family.prior(phi)[0], family.prior(phi[:, [3, 0, 4, 2, 1]])[0])
