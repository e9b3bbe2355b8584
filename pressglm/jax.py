"""The PRESS mixture in JAX, as a head for any network that ends in J logits.

`logits` (n, J) give the state weights, and `state_logits` (J, K) each state's class probabilities.
The Bayesian model and the neural state map both stand on these functions.
"""

from __future__ import annotations

from typing import Any

from pressglm.errors import require

require("jax", "neural")

import jax
import jax.numpy as jnp


def class_probs(logits: Any, state_logits: Any) -> jax.Array:
    """P(class | x) of eq. 7, (n, K)."""
    return jax.nn.softmax(logits) @ jax.nn.softmax(state_logits)


def log_likelihood(logits: Any, state_logits: Any, y: Any) -> jax.Array:
    """log P(y | x) for class numbers `y` (n,). Its negative mean is the loss to train on."""
    return mix(logits.T, jax.nn.softmax(state_logits) @ jax.nn.one_hot(y, state_logits.shape[1]).T)


def mix(logits: Any, densities: Any) -> jax.Array:
    """The log of the state-weighted mean of any `densities` of y.

    Both are (J, n) here, which is the quicker layout when J is small.
    """
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=0)))
    return jnp.log((weights * densities).sum(axis=0) / weights.sum(axis=0) + 1e-35)


def mix_logs(logits: Any, log_densities: Any) -> jax.Array:
    """`mix` for densities that are given as logs, (J, n), and may be tiny."""
    return jax.nn.logsumexp(jax.nn.log_softmax(logits, axis=0) + log_densities, axis=0)


def gaussian_log_density(mean: Any, log_sd: Any, y: Any) -> jax.Array:
    """(J, n), from the states' parameters as columns (J, 1)."""
    return jax.scipy.stats.norm.logpdf(y, mean, jnp.exp(log_sd))


def poisson_log_density(log_mean: Any, y: Any) -> jax.Array:
    """(J, n), from the states' parameter as a column (J, 1)."""
    return y * log_mean - jnp.exp(log_mean) - jax.scipy.special.gammaln(y + 1.0)
