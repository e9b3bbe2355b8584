"""Who is in each state: the rows whose likeliest state it is, and how stable that is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.formula.cohort import Cohort
from pressglm.formula.columns import Coded, Column, as_levels, is_missing
from pressglm.formula.splines import weighted_quantiles
from pressglm.inference.population import Population, levels_of
from pressglm.inference.resampling import Bootstrap
from pressglm.report import numbers
from pressglm.results.effects import as_names
from pressglm.results.fitted import Fitted, Model
from pressglm.results.subgroups import cohort_of

_MOST_LEVELS = 20


@dataclass(frozen=True, eq=False)
class _Trait:
    """A number's `values`, or with a `level` whether each row has it; NaN where it is missing."""

    variable: str
    level: str | None
    values: Array


def describe_states(
    model: Model,
    variables: str | Sequence[str] | None = None,
    data: object = None,
    soft: bool = False,
) -> pd.DataFrame:
    """A "Table 1" of the rows by their likeliest state, as text for `pressglm.table`.

    A number gets its mean (sd) and median (quartiles), and a level its count (percent).

    Parameters
    ----------
    variables
        Any columns of the data. By default, the predictors and then the response.
    soft
        Whether each row counts towards every state, by its state weights. That also describes a
        state which is nobody's likeliest.
    """
    traits, groups = _traits(model, variables, data, soft)
    sizes, shares_only = groups.sum(axis=1), model.spec.census.sampled

    def counted(count: float, total: float) -> str:
        share = f"{count / total:.1%}"
        return share if shares_only else f"{count:,.0f} ({share})"

    rows = {("rows", ""): [counted(size, sizes[0]) for size in sizes]}
    for trait in traits:
        known = ~np.isnan(trait.values)
        values, each = trait.values[known], groups[:, known]
        if trait.level is not None:
            rows[trait.variable, trait.level] = [
                counted(values @ w, w.sum()) if w.any() else "" for w in each
            ]
        else:
            cells = zip(*(_centre_and_spread(values, weight) for weight in each), strict=True)
            rows[trait.variable, "mean (sd)"], rows[trait.variable, "median (quartiles)"] = map(
                list, cells
            )
    index = pd.MultiIndex.from_tuples(list(rows), names=["variable", ""])
    return pd.DataFrame(list(rows.values()), index, ["all", *model.states])


def standardized_profiles(model: Model) -> pd.DataFrame:
    """How far each state's mean of each trait lies from that of all rows, in sds."""
    traits, groups = _traits(model, None, None, False)
    found = {}
    for trait in traits:
        known = ~np.isnan(trait.values)
        values, each = trait.values[known], groups[:, known]
        means = each @ values / np.where(each.any(axis=1), each.sum(axis=1), np.nan)
        if (sd := np.sqrt(np.average((values - means[0]) ** 2, weights=each[0]))) > 0:
            name = trait.variable if trait.level is None else f"{trait.variable} = {trait.level}"
            found[name] = (means[1:] - means[0]) / sd
    return pd.DataFrame(found, model.states).T


def stability(model: Fitted[Bootstrap]) -> pd.DataFrame:
    """How firmly rows belong to their likeliest state, over the refits.

    `kept` is the share of a state's `assigned` rows that a refit assigns to it too. `jaccard` is
    the share of the rows that either assigns to it which both do. Both are means over the refits.
    """
    rows, fit = model.sample.rows, model.fit

    def members(theta: Array) -> Array:
        likeliest = np.concatenate(
            [fit.mixture.weights(theta, b).argmax(axis=0) for b in rows.blocks]
        )
        found: Array = likeliest == np.arange(len(model.states))[:, None]
        return found

    own = members(fit.theta)
    each = map(members, (refit.theta for refit in model.inference.refits))
    both, either = np.swapaxes([np.array([own & m, own | m]) @ rows.weight for m in each], 0, 1)
    counts = own @ rows.weight
    size = np.where(counts > 0, counts, np.nan)
    table = {
        "kept": both.mean(axis=0) / size,
        "jaccard": (both / np.maximum(either, size)).mean(axis=0),
    }
    return pd.DataFrame(
        {"assigned": counts.round().astype(int)} | table, pd.Index(model.states, name="state")
    )


def _traits(
    model: Model, variables: str | Sequence[str] | None, data: object, soft: bool
) -> tuple[list[_Trait], Array]:
    """What to describe, and each row's weight in all rows and then in each state."""
    cohort, design = cohort_of(model, data), model.spec.design
    population, weight = Population.of(design, cohort, "identity"), cohort.weight
    share = np.hstack([model.predictor.weights(block) for _, block in population.blocks()])
    if not soft:
        share = share.argmax(axis=0) == np.arange(len(share))[:, None]
    traits: list[_Trait] = []
    for name in as_names(variables) or design.variables:
        discrete = name in design.variables and levels_of(population, name)
        traits += _of_column(
            name, as_levels(cohort.column(name)) if discrete else cohort.column(name), weight
        )
    if variables is None and cohort.y is not None:
        traits += _of_column(model.spec.response.name, _response(model, cohort), weight)
    return traits, np.vstack([weight, share * weight])


def _response(model: Model, cohort: Cohort) -> Column:
    y, known = np.asarray(cohort.y), True if cohort.observed is None else cohort.observed
    if model.family.classes:
        return Coded(np.where(known, y, -1), model.family.classes)
    return np.where(known, y, np.nan)


def _of_column(name: str, column: Column, weight: Array) -> Iterator[_Trait]:
    absent = is_missing(column)
    if isinstance(column, pd.Series) and column.dtype.kind in "mM":
        start = column.min() if column.dtype.kind == "M" else pd.Timedelta(0)
        name += f", days from {start:%Y-%m-%d}" if column.dtype.kind == "M" else ", days"
        column = (
            pd.to_timedelta(column - start).dt.total_seconds().to_numpy(float, na_value=np.nan)
            / 86_400
        )
    if isinstance(column, np.ndarray) and len(np.unique(column[~absent])) > 2:
        yield _Trait(name, None, column.astype(float))
    else:
        coded = as_levels(column).observed()
        sizes = np.bincount(coded.codes[~absent], weight[~absent], len(coded.levels))
        shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])
        for k in shown:
            yield _Trait(name, str(coded.levels[k]), np.where(absent, np.nan, coded.codes == k))
        if hidden := len(sizes) - len(shown):
            yield _Trait(
                name,
                f"{hidden:,} rarer levels",
                np.where(absent, np.nan, ~np.isin(coded.codes, shown)),
            )
    if absent.any():
        yield _Trait(name, "missing", 1.0 * absent)


def _centre_and_spread(values: Array, weight: Array) -> tuple[str, str]:
    if not weight.any():
        return "", ""
    mean, size, kept = np.average(values, weights=weight), weight.sum(), weight > 0
    sd = np.sqrt((values - mean) ** 2 @ weight / (size - 1)) if size > 1 else 0.0
    each = weighted_quantiles(weight[kept], values[kept], np.array([0.5, 0.25, 0.75]))
    mean_text, sd_text, *shown = (numbers.brief(v, sd) for v in (mean, sd, *each))
    return f"{mean_text} ({sd_text})", "{} ({} to {})".format(*shown)
