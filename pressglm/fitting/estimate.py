"""Which fit the options ask for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError, listing, require
from pressglm.fitting.averaging import fit_average
from pressglm.fitting.crossval import fit_elastic
from pressglm.fitting.glm import with_dispersion, with_linear_part
from pressglm.fitting.options import Options, is_number, is_word
from pressglm.fitting.problem import Fit, Problem
from pressglm.fitting.search import fit_chosen_states, fit_unpenalized
from pressglm.fitting.tempering import design_effects, fit_tempered, tempered
from pressglm.model.categorical import PSEUDO_ROWS, Categorical, FixedCategorical
from pressglm.model.numeric import NumericFamily
from pressglm.parallel import counting_passes, one_blas_thread


def categorical_family(
    counts: Array, classes: Sequence[object], event: int | None, options: Options
) -> Categorical:
    """The family of a response with these class counts."""
    shares = counts / counts.sum()
    if isinstance(options.state_probs, str):
        # One state is the null model, which needs no help to exist.
        plain = options.unpenalized or options.J == 1 or options.state_probs == "kernel"
        return Categorical(shares, 0.0 if plain else PSEUDO_ROWS, tuple(classes), event)
    table = _fixed_table(options.state_probs, classes, options.J)
    return FixedCategorical(shares, 0.0, tuple(classes), event, table=table)


def numeric_family(mean: float, sd: float, options: Options) -> NumericFamily:
    """The family of a numeric response with this mean and sd."""
    if not sd > 1e-14 * abs(mean):
        raise PressError(f"The response is {mean:g} in every row, so there is nothing to model.")
    assert options.numeric is not None
    most = limits.OBSERVATIONS if options.numeric.discrete else limits.RESPONSE
    if not 1 / limits.RESPONSE < sd < most:
        raise PressError(
            f"The response has an sd of {sd:.3g}; it must be from {1 / limits.RESPONSE:g} to "
            f"{most:g}. Use other units."
        )
    plain = options.unpenalized or (options.J == 1 and not options.has_linear_part)
    return options.numeric(mean, sd, not plain)


def prepared(problem: Problem, options: Options) -> Problem:
    """The problem with the linear part and the dispersion that the options call for."""
    if not options.has_linear_part:
        return problem
    problem = with_linear_part(problem)
    return with_dispersion(problem) if is_word(options.J, "auto") else problem


@one_blas_thread()
def estimate(problem: Problem, options: Options, extra: int = 0) -> Fit:
    """Fit a problem, with whatever tuning the options leave open. A chosen J gets `extra` more."""
    what, remedy = "The sum of the weights", "For survey weights, pass weight_type='sampling'."
    limits.check(int(problem.rows.nobs), limits.OBSERVATIONS, what, remedy)
    if options.average > 1:
        return fit_average(problem, options, estimate)
    needs_units = problem.sampling.n_clusters or options.cross_validated or options.hidden
    if not (problem.sampling.has_units and needs_units):
        problem = problem.merged()
    family = problem.family
    with counting_passes("fitting", options.progress):
        if options.hidden is not None:
            return _fit_network(problem, options).ordered()
        if isinstance(family, FixedCategorical):
            return _fit_with(problem, options, len(family.table)).ordered()
        if is_word(options.J, "auto"):
            return _fit_choosing_states(problem, options, extra).ordered()
        return _fit_with(problem, options, int(options.J)).ordered()


def default_of(problem: Problem, options: Options) -> tuple[Problem, Options]:
    """The same model under the default estimator: free states and the Gaussian prior."""
    if isinstance(options.state_probs, str):
        options = replace(options, state_probs="free")
    problem = replace(problem, family=problem.family.with_prior(), kernel=False)
    return problem, replace(options, l1=None, l2=None)


def _check_size(problem: Problem, n_states: int) -> None:
    size = problem.mixture(n_states).n_params
    limits.check(size, limits.PARAMETERS, "The number of parameters", "Lower J.")


def _fit_with(
    problem: Problem, options: Options, n_states: int, effects: Array | None = None
) -> Fit:
    _check_size(problem, n_states)
    sloped = n_states > 1 and bool(problem.columns.is_slope.any())
    if options.elastic and not options.unpenalized and sloped:
        return fit_elastic(problem, n_states, options.l1 or 0.0, options.l2 or 0.0)
    if options.unpenalized:
        what, size = (
            "The number of parameters without a penalty",
            problem.mixture(n_states).n_params,
        )
        limits.check(size, limits.HESSIAN_PARAMETERS, what, "Use the default penalty.")
        return fit_unpenalized(problem, n_states)
    return fit_tempered(problem, n_states, _given_scale(options), effects)


def _given_scale(options: Options) -> float | None:
    return float(options.prior_scale) if is_number(options.prior_scale) else None


def _fit_network(problem: Problem, options: Options) -> Fit:
    """The layers give the flexibility, so J is not searched: one a class, or 8 for numbers."""
    for module in ("jax", "optax"):
        require(module, "neural")
    from pressglm.fitting.neural import fit_neural

    family, n_states = problem.family, options.J
    if isinstance(family, FixedCategorical):
        n_states = len(family.table)
    elif is_word(n_states, "auto"):
        n_states = len(family.classes) or 8
    return fit_neural(problem, int(n_states), options)


def _fit_choosing_states(problem: Problem, options: Options, extra: int) -> Fit:
    """The default estimator chooses J for all, on the lasso's columns if there are too many."""
    fewest, plain, first = problem.family.fewest_states, default_of(problem, options)[0], None
    _check_size(problem, fewest)
    if options.l1 and problem.mixture(fewest + 1).n_params > limits.NEWTON_PARAMETERS:
        first = _fit_with(problem, options, fewest)
        plain = plain.on(first.kept_columns(problem.columns))
    # The worst design effect counts, or further states would be spent on the luck of clusters.
    effects = design_effects(plain)
    chosen = fit_chosen_states(tempered(plain, float(effects.max())), _given_scale(options), extra)
    if not (options.elastic or problem.kernel or problem.sampling.n_clusters):
        return chosen
    n_states = chosen.mixture.n_states
    fit = first if first and n_states == fewest else _fit_with(problem, options, n_states, effects)
    path = fit.search.path if options.cross_validated else chosen.search.path
    return replace(
        fit, search=replace(fit.search, path=path, most_states=chosen.search.most_states)
    )


def _fixed_table(given: Any, classes: Sequence[object], n_states: Any) -> Array:
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        labels = given.columns.tolist()
        if set(labels) != set(classes):
            raise PressError(
                f"The columns of state_probs are {listing(labels)}, but the classes are "
                f"{listing(classes)}. Name them alike."
            )
        given = given[list(classes)]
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
