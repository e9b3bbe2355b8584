"""Which fit the options ask for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError, listing
from pressglm.fitting.gaussian import fit_chosen_scale, fit_given_scale, fit_unpenalized
from pressglm.fitting.options import Options, is_word
from pressglm.fitting.problem import Fit, Problem
from pressglm.model.families import Categorical, FixedCategorical
from pressglm.parallel import one_blas_thread

PSEUDO_ROWS = 1.0


def categorical_family(
    counts: Array, classes: Sequence[object], event: int | None, options: Options
) -> Categorical:
    """The family of a response with these class counts."""
    shares = counts / counts.sum()
    if isinstance(options.state_probs, str):
        # One state is the null model, which needs no help to exist.
        plain = options.unpenalized or options.J == 1
        return Categorical(shares, 0.0 if plain else PSEUDO_ROWS, event)
    table = _fixed_table(options.state_probs, classes, options.J)
    return FixedCategorical(shares, 0.0, event, table=table)


@one_blas_thread()
def estimate(problem: Problem, options: Options) -> Fit:
    """Fit a problem, with whatever tuning the options leave open."""
    problem = replace(problem, rows=problem.rows.merged())
    family = problem.family
    assert isinstance(family, Categorical)
    if isinstance(family, FixedCategorical):
        n_states = len(family.table)
    else:
        n_states = max(3, len(family.shares)) if is_word(options.J, "auto") else int(options.J)
    if options.unpenalized:
        return fit_unpenalized(problem, n_states)
    if is_word(options.prior_scale, "auto"):
        return fit_chosen_scale(problem, n_states)
    return fit_given_scale(problem, n_states, float(options.prior_scale))


def _fixed_table(given: Any, classes: Sequence[object], n_states: Any) -> Array:
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        labels = given.columns.tolist()
        if set(labels) != set(classes):
            raise PressError(
                f"The columns of state_probs are {listing(labels)}, but the classes are "
                f"{listing(classes)}. Name them alike."
            )
        given = given.iloc[:, [labels.index(label) for label in classes]]
    try:
        table = np.array(given, dtype=float)
    except (TypeError, ValueError):
        table = np.empty(0)
    states = len(np.atleast_1d(table)) if is_word(n_states, "auto") else n_states
    if table.shape != (states, len(classes)) or not states:
        raise PressError(
            f"A state_probs table needs a row of numbers for each of J = {n_states} states and a "
            f"column for each of the classes {listing(classes)}, but has shape {table.shape}."
        )
    if not (table >= 0).all() or not np.allclose(table.sum(axis=1), 1, rtol=0, atol=1e-6):
        raise PressError("Each row of state_probs must hold probabilities that sum to 1.")
    if not table.any(axis=0).all():
        impossible = classes[int(table.any(axis=0).argmin())]
        raise PressError(
            f"state_probs gives the class {impossible!r} probability 0 in every state."
        )
    normalized: Array = table / table.sum(axis=1, keepdims=True)
    return normalized
