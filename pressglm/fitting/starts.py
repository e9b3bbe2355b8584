"""Where the optimizer starts.

Equal states with B = 0 is a stationary point, so the states start apart. Random coefficients would
tie the starts, and so the optimum, to the order and coding of the columns. The directions here are
random functions of the rows instead, and turn with the design.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.problem import Problem
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Block, Sums

_FIRST_SPREAD = 0.05


def starting_points(problem: Problem, mixture: Mixture, count: int, batch: int = 0) -> Array:
    """`count` starts, (count, n_params). The first is near B = 0 and finds the monotone fit."""
    rng = np.random.default_rng([problem.seed, batch])
    rows, states = problem.rows, mixture.n_states
    waves = rng.uniform(3, 30, (count * states, 2))
    (coef,) = rows.total(partial(_noise, waves))
    # In a balanced design all rows look alike, and the noise can cancel.
    coef += 1e-9 * rows.nobs * rng.normal(size=coef.shape)
    coef[:, problem.columns.group < 0] = 0
    (squares,) = rows.total(lambda block: (block.project(coef) ** 2 @ block.weight,))
    coef /= np.sqrt(np.where(squares > 0, squares / rows.nobs, 1))[:, None]
    coef[:states] *= _FIRST_SPREAD
    phi = [problem.family.start(states, rng if i or batch else None) for i in range(count)]
    return mixture.pack(coef.reshape(count, states, -1), np.array(phi))


def _noise(waves: Array, block: Block) -> Sums:
    """Random frequencies turn a row's length, which no recoding changes, into noise."""
    length = np.sqrt(np.einsum("np,np->n", block.x, block.x))
    return (block.gather(np.sin(waves[:, :1] * length + waves[:, 1:]) * block.weight),)
