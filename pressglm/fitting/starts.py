"""Where the optimizer starts.

Equal states with B = 0 is a stationary point, so the states start apart. Random coefficients would
tie the starts, and so the optimum, to the order and coding of the columns. The directions here are
random functions of the rows instead, and turn with the design.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.problem import Problem
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, Sums

_FIRST_SPREAD = 0.05


def cold_starts(problem: Problem, mixture: Mixture, count: int, batch: int = 0) -> Array:
    """`count` starts, (count, n_params). The first is near B = 0 and finds the monotone fit."""
    rng, states = np.random.default_rng([problem.seed, batch]), mixture.n_states
    coef = _directions(problem, count * states, rng).reshape(count, states, -1)
    # Every other start is bolder, and has states of unequal size.
    coef[1::2] = 2 * coef[1::2] + problem.columns.is_intercept * rng.normal(
        size=(count // 2, states, 1)
    )
    coef[0] *= _FIRST_SPREAD
    phi = [mixture.family.start(states, rng if i or batch else None) for i in range(count)]
    return mixture.pack(coef, np.array(phi))


def split_starts(problem: Problem, mixture: Mixture, theta: Array, count: int, batch: int) -> Array:
    """Starts that take one state from an optimum and split another in its place.

    The commonest poor optimum wastes a state. The split runs along a random direction, or along
    the one that leads away from a third state, which lines the states up from low risk to high.
    """
    rng, states = np.random.default_rng([problem.seed, batch]), mixture.n_states
    noise, intercept = _directions(problem, count, rng), problem.columns.is_intercept
    sizes = mixture.state_totals(theta, problem.rows)
    by_size = np.argsort(sizes.round(3), kind="stable")
    coef, phi = (
        np.repeat(part[None], count, 0) for part in (mixture.coef(theta), mixture.phi(theta))
    )
    for i in range(count):
        moved = by_size[0 if i < count / 2 else rng.integers(states)]
        rest = by_size[by_size != moved]
        chance = sizes[rest] + 1e-9
        donor = rest[-1] if i < 2 else rng.choice(rest, p=chance / chance.sum())
        third = rng.choice(rest[rest != donor])
        away = (coef[i, donor] - coef[i, third]) * ~intercept
        coef[i, moved] = (
            coef[i, donor] - intercept + (1.5 * noise[i] if i % 2 else away + noise[i] / 5)
        )
        phi[i, moved] = phi[i, donor]
        phi[i, donor] += 0.4 * (phi[i, third] - phi[i, donor])
    return mixture.pack(coef, phi)


def class_start(problem: Problem, mixture: Mixture, sample: Rows) -> Array:
    """The one start of a large problem: the states take turns over the classes."""
    rng, states = np.random.default_rng(problem.seed), mixture.n_states
    coef = _FIRST_SPREAD * _directions(replace(problem, rows=sample), states, rng)
    return mixture.pack(coef, mixture.family.sharp_start(states))


def _directions(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Random slopes (count, p) whose logits have unit size."""
    rows = problem.rows
    (coef,) = rows.total(partial(_noise, rng.uniform(3, 30, (count, 2))))
    # In a balanced design all rows look alike, and the noise can cancel.
    coef += 1e-9 * rows.nobs * rng.normal(size=coef.shape)
    coef[:, problem.columns.is_intercept] = 0
    (squares,) = rows.total(lambda block: (block.x.project(coef) ** 2 @ block.weight,))
    scaled: Array = coef / np.sqrt(np.where(squares > 0, squares / rows.nobs, 1))[:, None]
    return scaled


def _noise(waves: Array, block: Rows) -> Sums:
    """Random frequencies turn a row's length, which no recoding changes, into noise."""
    length = np.sqrt(np.abs(block.x.row_squares()))
    return (block.x.gather(np.sin(waves[:, :1] * length + waves[:, 1:]) * block.weight),)
