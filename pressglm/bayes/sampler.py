"""NumPyro's NUTS, compiled once for each shape of problem, with the chains on threads."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc

from pressglm.arrays import Array
from pressglm.bayes.density import Data, Density
from pressglm.bayes.settings import Settings
from pressglm.fitting.options import Options
from pressglm.parallel import cores, progress_bar

_STRIDE = 50  # Steps between two looks at the progress bar and at Ctrl-C.


@dataclass(frozen=True, eq=False)
class Chains:
    """`thetas` (chains, draws, n_params), and each draw's common scale and divergence."""

    thetas: Array
    scales: Array
    diverging: Array


def sample(
    density: Density, data: Data, starts: Array, settings: Settings, options: Options
) -> Chains:
    """One chain from each start. Double precision is switched on for these threads alone."""
    strides, stopped = -(-(settings.warmup + settings.draws) // _STRIDE), threading.Event()
    with jax.enable_x64(True):
        data = jax.device_put(data)
        begin, advance = _compiled(density, settings.warmup, settings.target_accept)
        states = [
            begin(data, start, jax.random.PRNGKey(key))
            for start, key in zip(
                starts,
                np.random.SeedSequence(options.seed).generate_state(len(starts)),
                strict=True,
            )
        ]

    def run(count: Callable[[], object], state: Any) -> list[Array]:
        parts: list[Any] = []
        with jax.enable_x64(True):
            while len(parts) < strides and not stopped.is_set():
                state, found = advance(data, state)
                parts.append(jax.device_get(found))
                count()
        kept = slice(settings.warmup, settings.warmup + settings.draws)
        return [np.concatenate(field)[kept] for field in zip(*parts, strict=True)]

    bar = progress_bar("sampling", strides * len(starts), options.progress, f" x {_STRIDE} draws")
    with bar as count, ThreadPoolExecutor(cores(options.n_jobs)) as pool:
        try:
            chains = list(pool.map(partial(run, count), states))
        finally:
            stopped.set()
    return Chains(*(np.array(field) for field in zip(*chains, strict=True)))


@lru_cache(maxsize=8)
def _compiled(density: Density, warmup: int, target_accept: float) -> tuple[Any, Any]:
    first, step = hmc(potential_fn_gen=lambda data: partial(density.potential, data), algo="NUTS")

    @jax.jit
    def begin(data: Data, start: Any, key: Any) -> Any:
        settings = {"step_size": 0.1, "target_accept_prob": target_accept}
        state = first(start, warmup, model_args=(data,), rng_key=key, **settings)
        # Weakly typed constants would make the second stride compile again.
        return jax.tree.map(
            lambda leaf: jax.lax.convert_element_type(leaf, leaf.dtype),
            jax.tree.map(jax.numpy.asarray, state),
        )

    @jax.jit
    def advance(data: Data, state: Any) -> Any:
        def one(state: Any, _: None) -> Any:
            state = step(state, model_args=(data,))
            return state, (*density.theta(state.z, data), state.diverging)

        return jax.lax.scan(one, state, None, _STRIDE)

    return begin, advance
