"""Training a neural state map: AdamW on mini-batches, stopped early on held-out rows.

Each time the held-out loss, penalties included, stalls, training goes back to the best point at a
lower rate.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pressglm import limits
from pressglm.arrays import Array
from pressglm.fitting.options import Options, is_number
from pressglm.fitting.problem import Fit, Problem, Search
from pressglm.jax import mix_logs
from pressglm.model.family import Family
from pressglm.model.network import Network, forward
from pressglm.parallel import tick

_RATE, _DECAY, _CUT, _CUTS = 4e-3, 0.03, 0.25, 3
_STATE_PACE = 10.0  # The few state parameters have much further to go than any one weight.
_BATCH, _FEWEST_STEPS, _MOST_STEPS = 256, 50, 250
_PATIENCE, _MOST_CHECKS, _PROGRESS = 3, 200, 1e-4
_FOLDS, _MOST_HELD_ROWS = 10, 10_000


@dataclass(frozen=True, eq=False)
class Loss:
    """The mean negative log-likelihood, and the penalties on the first layer and the weights."""

    family: Family
    options: Options
    slopes: Array
    nobs: float

    def fit(self, params: Any, x: Any, y: Any, weight: Any) -> tuple[Any, Any]:
        (first, bias), *rest = params["layers"]
        logits = forward(first @ x.T + bias[:, None], rest)
        logs = mix_logs(logits, self.family.traced_density(self.phi(params), y))
        return -weight @ logs / weight.sum(), logits

    def total(self, params: Any, x: Any, y: Any, weight: Any) -> Any:
        value, logits = self.fit(params, x, y, weight)
        options, share = self.options, weight / weight.sum()
        first = params["layers"][0][0] * self.slopes
        ridge = options.l2 or (
            0.5 / (self.nobs * options.prior_scale**2) if is_number(options.prior_scale) else 0
        )
        if ridge:
            value += ridge * (first**2).sum()
        if options.l1:
            value += options.l1 * jnp.abs(first).sum()
        logs = jax.nn.log_softmax(logits, axis=0)
        w = jnp.exp(logs)
        value -= options.entropy_penalty * (w * logs).sum(axis=0) @ share
        return value + options.df_penalty * (w**2 @ share / (w @ share + 1e-9)).sum()

    def phi(self, params: Any) -> Any:
        return self.family.bounded(_STATE_PACE * params["phi"])


def fit_neural(problem: Problem, n_states: int, options: Options) -> Fit:
    rows, family = problem.rows.in_memory("hidden="), problem.family
    rng = np.random.default_rng(problem.seed)
    network = Network(family, n_states, rows.n_columns, tuple(options.hidden))
    limits.check(
        network.n_params, limits.PARAMETERS, "The number of parameters", "Use narrower layers."
    )
    held = problem.sampling.folds(_FOLDS if rows.nobs >= 500 else _FOLDS // 2, problem.seed)[0]
    held[np.flatnonzero(held)[_MOST_HELD_ROWS:]] = 0
    kept, unit = np.flatnonzero(rows.weight > held), problem.columns.unit
    y = (rows.y - family.origin) / family.unit

    def inputs(index: Array, weight: Array) -> tuple[Array, Array, Array]:
        """In the units of the penalty, which the initial weights also assume."""
        x = rows.x.rows(index.ravel()).single(unit).reshape(*index.shape, -1)
        return x, y[index].astype(np.float32), weight[index].astype(np.float32)

    loss = Loss(family, options, (problem.columns.is_slope).astype(np.float32), rows.nobs)
    params = _initial(network, family, rows.subsample(2000).x.single(unit), rng)
    optimizer = optax.adamw(1.0, weight_decay=_DECAY, mask={"layers": True, "phi": False})
    state, check = optimizer.init(params), jax.jit(lambda p, batch: loss.total(p, *batch))
    train = jax.jit(partial(_steps, loss, optimizer))
    validation = jax.device_put(inputs(np.flatnonzero(held), held))
    size = min(_BATCH, max(16, len(kept) // 8))
    steps = int(np.clip(len(kept) // size, _FEWEST_STEPS, _MOST_STEPS))

    best, best_params, rate, waited, cuts = float(check(params, validation)), params, _RATE, 0, 0
    path: dict[str, list[float]] = {"step": [0], "log_loss": [best], "rate": [rate]}
    while cuts <= _CUTS and len(path["step"]) <= _MOST_CHECKS:
        order = np.concatenate(
            [rng.permutation(kept) for _ in range(-(-steps * size // len(kept)))]
        )
        batches = inputs(order[: steps * size].reshape(steps, size), rows.weight - held)
        params, state = train(params, state, batches, rate)
        value = float(check(params, validation))
        tick()
        for name, entry in zip(path, (path["step"][-1] + steps, value, rate), strict=True):
            path[name].append(entry)
        waited = 0 if value < best - _PROGRESS else waited + 1
        if value < best:
            best, best_params = value, params
        if waited >= (_PATIENCE if not cuts else _PATIENCE - 1):
            params, rate, waited, cuts = best_params, rate * _CUT, 0, cuts + 1

    (first, bias), *rest = jax.device_get(best_params["layers"])
    parts = [
        first * unit,
        bias,
        *(part for layer in rest for part in layer),
        np.asarray(loss.phi(best_params)),
    ]
    theta = np.concatenate([part.ravel() for part in parts]).astype(float)
    path["log_loss"] = [value + np.log(family.unit) for value in path["log_loss"]]
    lost = float(rows.total(partial(network.loss, theta[None], order=0))[0][0])
    return Fit(
        network, theta, np.zeros(rows.n_columns), None, lost, cuts > _CUTS, Search(path=path)
    )


def _initial(network: Network, family: Family, sample: Array, rng: np.random.Generator) -> Any:
    """He's weights. The states start near the overall response, yet apart, so that none dies."""
    layers = [
        (rng.normal(0, np.sqrt(2 / inputs), (outputs, inputs)), np.zeros(outputs))
        for outputs, inputs in network.shapes
    ]
    layers[0][0][:] /= max(np.sqrt(np.mean(sample**2)), 1e-6) * 2
    layers[-1][0][:] /= 4
    spread = family.start(network.n_states)
    # A state that would start at the overall response leans part of the way to another.
    k = min(family.fewest_states, network.n_states) if family.classes else network.n_states
    towards = spread[rng.integers(k, size=len(spread) - k)]
    spread[k:] += rng.random((len(towards), 1)) * (towards - spread[k:])
    spread += 0.1 * rng.normal(size=spread.shape)
    return jax.tree.map(
        lambda a: jnp.asarray(a, jnp.float32), {"layers": layers, "phi": spread / _STATE_PACE}
    )


def _steps(loss: Loss, optimizer: Any, params: Any, state: Any, batches: Any, rate: Any) -> Any:
    def step(carry: Any, batch: Any) -> Any:
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss.total)(params, *batch), state, params)
        moved = jax.tree.map(lambda p, u: (p + rate * u).astype(p.dtype), params, updates)
        return (moved, state), None

    return jax.lax.scan(step, (params, state), batches)[0]
