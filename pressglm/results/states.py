"""What a fit says about its states, and about which terms shape them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pressglm.arrays import CHUNK_CELLS, cuts
from pressglm.formula.design import bends_in, build
from pressglm.inference import quantities
from pressglm.inference.uncertainty import Estimates
from pressglm.results.fitted import Model

if TYPE_CHECKING:
    from pressglm.inference.smoother import Smoother

_COLUMNS = {"estimate": "value", "std_error": "se", "conf_low": "low", "conf_high": "high"}


def state_probs(model: Model) -> pd.DataFrame:
    """P(class | state), states by classes."""
    model.need_classes("state_probs", "See state_table().")
    return pd.DataFrame(model.fit.means, model.states, list(model.family.classes))


def state_sizes(model: Model) -> pd.Series[float]:
    """P(state): the mean state weight of the rows."""
    return pd.Series(model.inference.sizes, model.states, name="size", copy=True)


def state_table(model: Model, alpha: float = 0.05) -> pd.DataFrame:
    """Each state's latent size and outcome, with errors and intervals, and what its rows show.

    A state is a pure type, and a row is a mixture of them. `assigned` counts the rows whose
    likeliest state it is, and `observed` is their outcome.
    """
    both = model.inference.size_estimates(alpha), outcomes(model, alpha)
    states, family = model.states, model.family
    seen = (
        ["observed"] if len(family.outputs) == 1 else [f"observed {n}" for n in family.state_labels]
    )
    unknown, assigned = np.full((len(states), 1 + len(seen)), np.nan), model.inference.assigned
    columns = {}
    for name, field in _COLUMNS.items():
        last = assigned if name == "estimate" and assigned is not None else unknown
        parts = (getattr(each, field).reshape(len(states), -1) for each in both)
        columns[name] = np.hstack([*parts, last]).ravel()
    labels = [states, ["size", *family.state_labels, "assigned", *seen]]
    return pd.DataFrame(columns, pd.MultiIndex.from_product(labels, names=["state", "quantity"]))


def outcomes(model: Model, alpha: float) -> Estimates:
    """What describes each state. What follows a mean, such as an sd, is positive."""
    quantity, inference = quantities.state_outcomes(model.fit.mixture), model.inference
    found, width = inference.estimates(quantity, alpha, quick=True), len(model.family.state_labels)
    if width > 1 and not model.family.classes:
        logs = inference.estimates(replace(quantity, scale="log"), alpha, quick=True)
        later = np.arange(len(found.value)) % width > 0
        found = replace(
            found,
            low=np.where(later, logs.low, found.low),
            high=np.where(later, logs.high, found.high),
        )
    return found


def state_profiles(model: Model) -> pd.DataFrame:
    """E(X | state): each design column's mean over the rows, weighted by their state weights."""
    sample, design, n_states = model.sample, model.spec.design, len(model.states)
    values = design.values({name: sample.column(name) for name in design.variables})
    totals, sizes = np.zeros((n_states, len(design.column_names))), np.zeros((n_states, 1))
    for cut in cuts(sample.rows.n_rows, max(1, CHUNK_CELLS // len(design.column_names))):
        block = sample.rows.take(cut)
        mass = model.predictor.weights(block) * block.weight
        totals += mass @ build(sample.user.products, [v[cut] for v in values], block.n_rows)
        sizes += mass.sum(axis=1, keepdims=True)
    table = pd.DataFrame((totals / sizes).T, list(design.column_names), model.states)
    return table.loc[~bends_in(sample.user.products, design.factors)]


def smoother(model: Model) -> Smoother:
    """Eq. 18 for the rows of the fit, as a SciPy `LinearOperator`.

    With `state_probs="kernel"`, `smoother() @ y` gives the fitted values.
    """
    from pressglm.inference.smoother import Smoother

    weights = model.predictor.predict(model.sample, "states")
    frequency = np.bincount(model.sample.source, model.sample.rows.weight)
    return Smoother(weights.to_numpy(), frequency[frequency > 0], weights.index)


def importance(model: Model) -> pd.DataFrame:
    """The terms, ranked by eq. 24 on standardized columns, or without a B by permutation.

    With a linear part, `importance` is the root of twice the loss in mean log-likelihood when the
    term is held at its mean in both parts.

    Eq. 24 also rewards telling apart two states of equal risk. `risk_importance` does not: it is
    the mean absolute change in the prediction when the term is held at its mean.
    """
    index = pd.Index(list(model.spec.design.tested_terms), name="term")
    table = pd.DataFrame(model.inference.importances.T, index, ["importance", "risk_importance"])
    return table.sort_values("importance", ascending=False, kind="stable")


def ranked_terms(model: Model) -> list[str]:
    names = list(model.spec.design.tested_terms)
    return [names[i] for i in np.argsort(-model.inference.importances[0], kind="stable")]
