"""The posterior density, in the coordinates that are sampled.

Slopes are Gaussian. With the hyperprior, each term's sd is a common scale, lognormal about 0.5,
times a factor that makes the slopes Student t with 7 df. Both are sampled apart from the
standardized slopes, which avoids their funnel. Each state's probabilities are Dirichlet.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pressglm.arrays import Array, contrasts
from pressglm.jax import mix

# Heavier tails than these make NUTS diverge on data that are nearly separable.
SCALE_MEDIAN, SCALE_SPREAD, STUDENT_DF = 0.5, 0.6, 7.0


class Data(NamedTuple):
    """What varies between problems of one shape, so that one compilation serves them all.

    `x` is (p, n), and `y` one-hot (K, n). `term` numbers each column's term from 0, with -1 for
    the intercept. `sd` is each column's prior sd, which the hyperprior multiplies.
    """

    x: Any
    y: Any
    weight: Any
    term: Any
    sd: Any
    state_prior: Any


@dataclass(frozen=True)
class Density:
    """A vector holds standardized contrasts (J - 1, p), the states, then the logs of the scales.

    `n_terms` is 0 without the hyperprior. `stick_event` is the class whose probability eq. 22
    builds up, or None for unordered states.
    """

    n_states: int
    n_classes: int
    n_columns: int
    n_terms: int
    stick_event: int | None

    def split(self, vector: Any) -> tuple[Any, Any, Any]:
        a = (self.n_states - 1) * self.n_columns
        b = a + self.n_states * (self.n_classes - 1)
        return (
            vector[:a].reshape(-1, self.n_columns),
            vector[a:b].reshape(self.n_states, -1),
            vector[b:],
        )

    def column_sd(self, logs: Any, data: Data) -> Any:
        if not self.n_terms:
            return data.sd
        return data.sd * jnp.where(data.term < 0, 1, jnp.exp(logs[0] + logs[1:])[data.term])

    def states(self, raw: Any) -> tuple[Any, Any]:
        """Log class probabilities (J, K), and the log Jacobian of the way there."""
        if self.stick_event is None:
            logs = jax.nn.log_softmax(raw @ contrasts(self.n_classes).T)
            return logs, logs.sum()
        log_rho, log_rest = (
            jax.nn.log_sigmoid(raw[:, 0]),
            jnp.cumsum(jax.nn.log_sigmoid(-raw[:, 0])),
        )
        both = [log_rest, jnp.log(-jnp.expm1(log_rest))]
        return jnp.stack(both if self.stick_event else both[::-1], axis=1), (
            log_rho + log_rest
        ).sum()

    def theta(self, vector: Any, data: Data) -> tuple[Any, Any]:
        """The parameters as the NumPy model lays them out, and the common scale."""
        standard, raw, logs = self.split(vector)
        phi = self.states(raw)[0] @ contrasts(self.n_classes)
        theta = jnp.concatenate([(standard * self.column_sd(logs, data)).ravel(), phi.ravel()])
        return theta, jnp.exp(logs[0]) if self.n_terms else jnp.nan

    def potential(self, data: Data, vector: Any) -> Any:
        """Minus the log posterior density, up to a constant."""
        standard, raw, logs = self.split(vector)
        log_probs, log_jacobian = self.states(raw)
        coef = contrasts(self.n_states) @ (standard * self.column_sd(logs, data))
        total = data.weight @ mix(coef @ data.x, jnp.exp(log_probs) @ data.y)
        total += log_jacobian + (data.state_prior - 1) * log_probs.sum() - (standard**2).sum() / 2
        if self.n_terms:
            total -= ((logs[0] - np.log(SCALE_MEDIAN)) / SCALE_SPREAD) ** 2 / 2
            total -= STUDENT_DF * (logs[1:] + jnp.exp(-2 * logs[1:]) / 2).sum()
        return -total

    def start(self, free: Array, probs: Array, scale: float, data: Data) -> Array:
        """A vector for contrasts `free` (J - 1, p) and ordered class probabilities (J, K)."""
        logs = np.r_[np.log(scale), np.zeros(self.n_terms)] if self.n_terms else np.empty(0)
        sd = data.sd * (np.where(data.term < 0, 1, scale) if self.n_terms else 1)
        probs = 0.96 * probs + 0.04 / self.n_classes
        raw = np.log(probs) @ contrasts(self.n_classes)
        if self.stick_event is not None:
            rest = np.r_[1, 1 - probs[:, self.stick_event]]
            rho = np.clip(1 - rest[1:] / rest[:-1], 0.02, 0.98)
            raw = np.log(rho / (1 - rho))
        return np.concatenate([(free / sd).ravel(), raw.ravel(), logs])
