"""The table of average effects: which rows it averages over, and how it is labelled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.errors import PressError, check_choice, suggest
from pressglm.formula.columns import Column, Table, as_levels, take
from pressglm.inference.effects import Population, comparisons, effect, mean_prediction
from pressglm.inference.uncertainty import Estimates, Quantity
from pressglm.results.fitted import Model

_FIELDS = {
    "estimate": "value",
    "std_error": "se",
    "pvalue": "pvalue",
    "conf_low": "low",
    "conf_high": "high",
}


def effects(
    model: Model,
    variables: str | Sequence[str] | None = None,
    *,
    kind: str = "difference",
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    data: object = None,
) -> pd.DataFrame:
    """The average effect of each original variable on the predicted probability.

    A numeric variable gets its mean slope, and any other each level against the first.

    Parameters
    ----------
    variables
        Which variables. By default, all.
    kind
        "difference" or "ratio".
    at, by
        Values to set in all rows first, as in `{"age": [50, 70]}`; and columns to group rows by.
    """
    check_choice("kind", kind, ("difference", "ratio"))
    if kind == "ratio" and model.fit.means.min() <= 0 and model.family.link == "identity":
        raise PressError("A ratio needs means above 0, and some state's is not. Use differences.")
    rows, groups = population_of(model, data, as_names(by))
    return effects_table(
        rows,
        as_names(variables) or list(rows.data),
        scenarios(rows, at, groups),
        kind == "ratio",
        model.family.classes if len(model.family.outputs) > 1 else (),
        lambda population: mean_prediction(model.fit.mixture, population),
        lambda quantity: model.inference.estimates(quantity, alpha),
    )


def population_of(
    model: Model, data: object, also: Sequence[str] = (), most: int | None = None
) -> tuple[Population, dict[str, Column]]:
    """The rows to average over, or a random `most` of them, and more of their columns."""
    design = model.spec.design
    if data is None:
        sample = model.sample
        columns = {name: sample.column(name) for name in design.variables}
        rows, more = (
            Population(design, columns, sample.rows.weight),
            {n: sample.column(n) for n in also},
        )
    else:
        table = Table(data)
        columns, complete = design.complete_rows(table)
        if not complete.any():
            raise PressError("data has no complete row to average over.")
        rows = Population(design, columns, np.ones(complete.sum()))
        more = {name: take(table.column(name), complete) for name in also}
    if most is None or len(rows.weight) <= most:
        return rows, more
    some = np.random.default_rng(0).choice(len(rows.weight), most, replace=False)
    return rows.where(some), {name: take(column, some) for name, column in more.items()}


def as_names(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return []
    return [str(name) for name in given] if pd.api.types.is_list_like(given) else [str(given)]


def check_variables(names: Sequence[str], rows: Population) -> None:
    for name in names:
        if name not in rows.data:
            raise PressError(f"{name!r} is not a variable of the model. {suggest(name, rows.data)}")


def scenarios(
    rows: Population, at: Mapping[str, Any] | None, by: Mapping[str, Column]
) -> Iterator[tuple[dict[str, Any], Population]]:
    """Each group of `by` under each combination of the values in `at`, with its labels."""
    if at is not None and not isinstance(at, Mapping):
        raise PressError(f"at must be a dict such as {{'age': [50, 70]}}, not {at!r}.")
    grid = {k: list(v) if pd.api.types.is_list_like(v) else [v] for k, v in (at or {}).items()}
    check_variables(list(grid), rows)
    if both := set(grid) & set(by):
        raise PressError(f"{both.pop()!r} is in both at and by. Choose one.")
    coded = {name: as_levels(column) for name, column in by.items()}
    codes = np.array([np.zeros(len(rows.weight), int), *(c.codes for c in coded.values())])
    keys, member = np.unique(codes, axis=1, return_inverse=True) if by else (codes[:, :1], None)
    count = keys.shape[1] * int(np.prod([len(values) for values in grid.values()]))
    limits.check(count, limits.LEVELS, "The number of at and by combinations", "Use fewer values.")
    for i, key in enumerate(keys[1:].T):
        group = rows if member is None else rows.where(np.flatnonzero(member.ravel() == i))
        labels = {
            name: column.levels[code] if code >= 0 else np.nan
            for (name, column), code in zip(coded.items(), key, strict=True)
        }
        for values in product(*grid.values()):
            setting, fixed = dict(zip(grid, values, strict=True)), group
            for name, value in setting.items():
                fixed = fixed.setting(name, fixed.constant(name, value))
            yield labels | setting, fixed


def effects_table(
    rows: Population,
    variables: Sequence[str],
    settings: Iterator[tuple[dict[str, Any], Population]],
    ratio: bool,
    classes: Sequence[object],
    mean: Callable[[Population], Quantity],
    estimate: Callable[[Quantity], Estimates],
) -> pd.DataFrame:
    """A row for each setting, comparison and, if `classes` are given, class."""
    check_variables(variables, rows)
    planned = [comparison for name in variables for comparison in comparisons(rows, name)]
    records = []
    taken = {"variable", "contrast", "class", *_FIELDS}
    for labels, population in settings:
        for comparison in planned:
            high, low = map(mean, comparison.sides(population))
            found = estimate(effect(high, low, comparison.step, ratio))
            for k in range(len(found.value)):
                record: dict[str, object] = {
                    "variable": comparison.variable,
                    "contrast": comparison.label(ratio),
                }
                record |= {name + "_" * (name in taken): v for name, v in labels.items()}
                record |= {"class": classes[k]} if classes else {}
                records.append(record | {c: getattr(found, f)[k] for c, f in _FIELDS.items()})
    return pd.DataFrame(records, columns=None if records else ["variable", "contrast", *_FIELDS])
