"""The table of average effects: which rows it averages over, and how it is labelled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.errors import PressError, suggest
from pressglm.formula.columns import Column, as_levels
from pressglm.inference.effects import Population, comparisons, effect
from pressglm.inference.uncertainty import Estimates, Quantity

_FIELDS = {
    "estimate": "value",
    "std_error": "se",
    "pvalue": "pvalue",
    "conf_low": "low",
    "conf_high": "high",
}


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
