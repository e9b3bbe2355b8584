"""The plots of a fit. Each takes `ax=` and returns the Axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pressglm.arrays import Array
from pressglm.errors import PressError, check_choice
from pressglm.fitting.options import check_whole
from pressglm.formula.columns import Coded, Table, as_levels, clean
from pressglm.formula.selection import aligned
from pressglm.report import numbers
from pressglm.report.plots import performance, states, terms
from pressglm.report.plots.canvas import label, spaced
from pressglm.results import coefficients, likelihood
from pressglm.results.effects import curves
from pressglm.results.fitted import Model
from pressglm.results.members import standardized_profiles
from pressglm.results.states import importance, ranked_terms, smoother, state_profiles, state_table
from pressglm.results.subgroups import cohort_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS, _MOST_TRAITS = 600, 30


def plot_simplex(model: Model, data: object = None, ax: Axes | None = None) -> Axes:
    """The rows in the space of state weights (figure 1a).

    Three states make a triangle and more a polygon; two give a histogram.
    """
    weights = _complete_weights(model, data)
    predicted = model.predictor.means(model.or_sample(data))[0][model.family.outputs].T
    predicted = predicted[~np.isnan(predicted[:, 0])]
    outcome = model.output_labels
    if len(outcome) == 1:
        shade = pd.Series(predicted[:, 0], name=outcome[0])
        about = [numbers.number(v) for v in model.fit.means[:, model.family.outputs[0]]]
    else:
        likeliest = pd.Categorical.from_codes(
            predicted.argmax(axis=1), pd.Index(list(map(str, model.family.classes)))
        )
        shade = pd.Series(likeliest, name="likeliest class")
        about = [label(model.family.classes[k], 14, 1) for k in model.fit.means.argmax(axis=1)]
    return states.simplex(
        ax, weights, shade, [f"{s}\n({a})" for s, a in zip(model.states, about, strict=True)]
    )


def plot_states(model: Model, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
    """Each state's latent size and outcome (figure 1b), beside what its assigned rows show."""
    table, census, outputs = state_table(model, alpha), model.spec.census, model.family.outputs
    wide: Any = table.unstack("quantity", sort=False)
    names = [model.family.state_labels[k] for k in outputs]
    value, low, high = (
        wide[c][names].set_axis(model.output_labels, axis=1)
        for c in ("estimate", "conf_low", "conf_high")
    )
    overall = (
        np.divide(census.class_counts, census.nobs)[outputs]
        if census.class_counts
        else [
            table["estimate"].xs("size", level=1) @ value.iloc[:, 0]
            if model.spec.design.offsets
            else census.mean
        ]
    )
    rows = wide["estimate"].filter(regex="^(size|assigned|observed)")
    return states.outcomes(ax, (value, low, high), rows, np.array(overall))


def plot_weights(model: Model, data: object = None, ax: Axes | None = None) -> Axes:
    """The matrix W of state weights (figures 4a and 8c)."""
    weights = _complete_weights(model, data)
    return states.weight_matrix(
        ax, weights.iloc[_by_state(weights.to_numpy())] if len(weights) > 20 else weights
    )


def plot_smoother(model: Model, ax: Axes | None = None) -> Axes:
    """The kernel matrix S, for up to 600 rows (figure 4b)."""
    own = smoother(model)
    return states.smoother_matrix(ax, own.toarray(_by_state(own.weights)))


def plot_profiles(model: Model, shape: Sequence[int] | None = None, ax: Axes | None = None) -> Axes:
    """`describe_states()` as each state's distance from all rows, in sds of each variable.

    With a `shape`, the columns are pixels, and `state_profiles()` is drawn as pictures (figure 7b).
    """
    if shape is None:
        table = standardized_profiles(model)
        largest = table.abs().max(axis=1).rank(ascending=False, method="first") <= _MOST_TRAITS
        title = "mean of the assigned rows, in sds from that of all rows"
        return terms.coefficients(ax, table[largest], table[largest] * 0, table[largest], title)
    profiles = state_profiles(model).drop(index="Intercept", errors="ignore")
    return states.images(ax, profiles, shape, "mean of the column", signed=False)


def plot_importance(
    model: Model, kind: str = "importance", top: int = 20, ax: Axes | None = None
) -> Axes:
    """The leading terms, as bars.

    Parameters
    ----------
    kind
        "importance" or "risk_importance", the columns of `importance()`.
    """
    titles = {
        "importance": "importance" if model.family.linear else "importance to the states",
        "risk_importance": "mean change in the prediction",
    }
    check_choice("kind", kind, titles)
    check_whole("top", top, 1)
    _check_terms(model)
    return terms.importance(ax, importance(model)[kind].nlargest(top), titles[kind])


def plot_effects(
    model: Model,
    variable: str,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    data: object = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean outcome when all rows get each value of a variable, as `effects()` has it.

    Parameters
    ----------
    variable
        The variable along the x axis.
    by
        A column whose groups each get a curve. If it is a predictor, all rows get each of its
        levels in turn, so that the curves are adjusted for the other predictors.
    at
        Values to set in all rows first, as in `{"age": [50, 70]}`. Each gets a curve.
    """
    found = curves(model, variable, by, at, alpha, data)
    outcome = model.output_labels[0] if len(model.family.outputs) == 1 else "probability"
    return terms.curves(ax, found.table, variable, outcome, found.joined)


def plot_roc(
    model: Model,
    data: object = None,
    y: ArrayLike | None = None,
    others: Mapping[str, ArrayLike] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """ROC curves on the fitted rows or on `data` (figure 6); one for each of several classes.

    Parameters
    ----------
    others
        Other models' probabilities of the event for `data`, as in `{"GLM": risks}`.
    """
    return performance.roc(
        ax, _curves(model, data, y, {} if others is None else others), _which_rows(data)
    )


def plot_calibration(
    model: Model,
    data: object = None,
    y: ArrayLike | None = None,
    bins: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Observed shares against predicted probabilities, in groups of equal size."""
    check_whole("bins", bins, 1)
    return performance.calibration(ax, _curves(model, data, y, {}), _which_rows(data), bins)


def plot_coefficients(
    model: Model, top: int = 20, scaled: bool = True, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The `top` columns' coefficients and intervals, sorted by importance (figure 2).

    They are those of state membership, or with one state those of the GLM.

    Parameters
    ----------
    scaled
        Whether a numeric variable's are per standard deviation, so that all share one axis.
    """
    check_whole("top", top, 1)
    _check_terms(model)
    design = model.spec.design
    shown = np.concatenate([design.listed_columns[t] for t in ranked_terms(model)])[:top]
    if not len(shown):
        raise PressError("All terms are smooth, and have no one coefficient. Use plot_effects().")
    found = model.inference.estimates(coefficients.quantity(model, shown), alpha, quick=True)
    names, unit = [design.column_names[k] for k in shown], design.sd_units[shown] if scaled else 1.0
    parts, drawn, title = coefficients.parts(model), model.states, "coefficient of state membership"
    if model.fit.mixture.is_glm:
        drawn, title = ["linear"], "coefficient"
    tables = (
        pd.DataFrame((v.reshape(len(parts), -1) * unit).T, names, parts)[drawn]
        for v in (found.value, found.low, found.high)
    )
    title += " (numeric terms per sd)" if scaled else ""
    value, low, high = tables
    return terms.coefficients(ax, value, low, high, title)


def plot_images(model: Model, shape: Sequence[int], ax: Axes | None = None) -> Axes:
    """Each state's coefficients as a picture, when the columns are pixels (figure 7a)."""
    slopes = coefficients.params(model).drop(index="Intercept", errors="ignore")
    return states.images(ax, slopes, shape, "coefficient", signed=True)


def plot_path(model: Model, ax: Axes | None = None) -> Axes:
    """`path`, with the choice that was made."""
    if (path := likelihood.path(model)) is None:
        raise PressError("There is no path: nothing was tuned along one in this fit.")
    return (performance.training if "step" in path else performance.tuning)(ax, path)


def _curves(model: Model, data: object, y: Any, others: Mapping[str, Any]) -> performance.Curves:
    model.need_classes("This plot", "See plot_effects().")
    if not isinstance(others, Mapping):
        raise PressError("others must name its models, as in others={'GLM': probabilities}.")
    if others and (data is None or len(model.family.outputs) > 1):
        raise PressError("others= needs two classes, and the data that they predict.")
    cohort, family = cohort_of(model, data) if data is not None else model.sample, model.family
    table, source = cohort.table, cohort.source
    probs = model.predictor.means(model.or_sample(data))[0]
    probs = probs[:, model.sample.row_numbers if data is None else source]
    more = {
        name: aligned(name, given, table).to_numpy(float)[source] for name, given in others.items()
    }
    if data is not None and (y is not None or cohort.y is None):
        codes = _observed_classes(model, table, y)[source]
    else:
        codes = np.where(
            True if cohort.observed is None else cohort.observed, np.asarray(cohort.y), -1
        )
    seen = (codes >= 0) & ~np.isnan([probs[0], *more.values()]).any(axis=0)
    names = ["PRESS"] if len(family.outputs) == 1 else map(str, family.classes)
    risks = {name: (probs[k], k) for name, k in zip(names, family.outputs, strict=True)}
    risks |= {name: (risk, family.outputs[0]) for name, risk in more.items()}
    return {
        n: (risk[seen], codes[seen] == k, cohort.weight[seen]) for n, (risk, k) in risks.items()
    }


def _observed_classes(model: Model, table: Table, y: Any) -> Array:
    name = model.spec.response.name
    if y is None and name not in table:
        raise PressError(f"Pass the observed classes as y=, since no column is named {name!r}.")
    given: Coded = as_levels(clean(aligned("y", name if y is None else y, table), name))
    codes = given.recoded(model.spec.response.classes).codes
    if (unknown := (codes < 0) & (given.codes >= 0)).any():
        raise PressError(f"{given.levels[given.codes[unknown][0]]!r} is not a class of {name}.")
    return codes


def _complete_weights(model: Model, data: object) -> pd.DataFrame:
    weights = model.predictor.predict(model.or_sample(data), "states").dropna()
    if weights.empty:
        raise PressError("data has no complete row to draw.")
    return weights


def _check_terms(model: Model) -> None:
    if not model.spec.design.tested_terms or not model.fit.mixture.has_slopes:
        raise PressError("There is nothing to draw: the model has no term, or just one state.")


def _by_state(weights: Array) -> Array:
    """Up to 600 rows, in the order of their mean state."""
    order = np.argsort(weights @ np.arange(weights.shape[1]), kind="stable")
    return order[spaced(len(order), _MOST_ROWS)]


def _which_rows(data: object) -> str:
    return "fitted rows" if data is None else "given rows"
