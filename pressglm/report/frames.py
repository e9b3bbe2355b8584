"""Any data frame, or several models side by side, as a table for a manuscript."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from pressglm.errors import PressError
from pressglm.report import numbers
from pressglm.report.document import Table
from pressglm.report.summary import Summary

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
_STATISTICS = {"nobs": "observations", "llf": "log-likelihood", "aic": "AIC", "bic": "BIC"}


def table(frame: pd.DataFrame, title: str = "", note: str = "") -> Summary:
    """Format a frame, such as `effects()` or `drop1()`, for printing or export.

    An `estimate` and its interval get as many digits as its `std_error` needs, and a column named
    `pvalue` prints `<0.001`.

    Parameters
    ----------
    frame, title, note
        Any pandas frame, and the text to print above and below it.
    """
    if not isinstance(frame, pd.DataFrame):
        raise PressError(f"table() takes a data frame, not {type(frame).__name__}.")
    return Summary(title, (frame_table(frame, note=note),))


def frame_table(frame: pd.DataFrame, title: str = "", note: str = "") -> Table:
    index = frame.index
    counted = pd.api.types.is_integer_dtype(index) and index.name is None
    columns = [] if counted else [index.get_level_values(k) for k in range(index.nlevels)]
    header = ["" if column.name is None else str(column.name) for column in columns]
    cells = [[str(value) for value in column] for column in columns]
    labels, none = len(columns), [np.nan] * len(frame)
    known = {name: c.to_numpy() for name, c in frame.items() if c.dtype == np.float64}
    ends = (known.get(name, np.array(none)) for name in ("conf_high", "conf_low"))
    errors = known.get("std_error", np.subtract(*ends) / 4).tolist()
    for name, column in frame.items():
        labels += labels == len(header) and not pd.api.types.is_numeric_dtype(column)
        header.append(" ".join(map(str, name)) if isinstance(name, tuple) else str(name))
        own = errors if name in ("estimate", "conf_low", "conf_high") else none
        is_pvalue = name in ("pvalue", "p_interaction")
        cells.append([_cell(v, is_pvalue, e) for v, e in zip(column.tolist(), own, strict=True)])
    if columns and labels == len(header):
        labels = len(columns)  # A table of nothing but text holds its values as text.
    if not labels or len(header) < 2:
        header, cells, labels = ["", *header], [[""] * len(frame), *cells], labels + 1
    return Table(title, tuple(header), tuple(zip(*cells, strict=True)), labels, note)


def summary_col(
    models: Sequence[Any], model_names: Sequence[str] = (), stars: bool = False
) -> Summary:
    """PRESS and statsmodels results side by side, with standard errors in parentheses.

    Parameters
    ----------
    models, model_names
        The fitted models, and a heading for each.
    stars
        Whether to mark p-values below 0.05, 0.01 and 0.001.
    """
    models = models if isinstance(models, Sequence) else [models]
    names = list(model_names) or [f"({i + 1})" for i in range(len(models))]
    if len(names) != len(models) or not models:
        raise PressError(f"summary_col() got {len(models)} models and {len(names)} names.")
    columns = [_entries(model, stars) for model in models]
    rows: list[tuple[str, ...]] = []
    keys = list(dict.fromkeys(key for column in columns for key in column))
    for block in dict.fromkeys(block for block, _ in keys):
        rows.append((block,))
        for key in (key for key in keys if key[0] == block):
            estimates, errors = zip(*(column.get(key, ("", "")) for column in columns), strict=True)
            rows += [(f"  {key[1]}", *estimates), *[("", *errors)] * any(errors)]
    rows.append(("fit",))
    for name, shown in _STATISTICS.items():
        values = (float(getattr(model, name, np.nan)) for model in models)
        rows.append(
            (f"  {shown}", *map(numbers.count if name == "nobs" else numbers.fixed, values))
        )
    note = "Standard errors in parentheses. A state's coefficients are not log odds of the event."
    note += " * p < 0.05, ** p < 0.01, *** p < 0.001." * stars
    return Summary("Models", (Table("", ("", *names), tuple(rows), note=note),))


def _entries(model: Any, stars: bool) -> dict[tuple[str, str], tuple[str, str]]:
    """Estimate and error by block (a state or an equation) and column."""
    if not hasattr(model, "params"):
        raise PressError(f"summary_col() takes fitted models, not {type(model).__name__}.")
    params, errors = pd.DataFrame(model.params), np.reshape(model.bse, (len(model.params), -1))
    pvalues = np.reshape(getattr(model, "pvalues", np.nan * errors), errors.shape)
    found, design = {}, model._model.spec.design if hasattr(model, "_model") else None
    shown = np.concatenate([*design.listed_columns.values()]) if design else range(len(params))
    blocks = list(params.columns) if np.ndim(model.params) == 2 else ["coefficients"]
    # MNLogit numbers its equations from 0, and keeps the classes' names only here.
    if classes := list(getattr(getattr(model, "model", None), "_ynames_map", {}).values()):
        blocks = [f"{name} against {classes[0]}" for name in classes[1:]]
    for j, block in enumerate(blocks):
        for k, name in zip(shown, params.index[shown], strict=True):
            p, se = np.asarray(pvalues)[k, j], numbers.number(np.asarray(errors)[k, j])
            mark = next((mark for level, mark in _STARS if stars and p < level), "")
            found[str(block), str(name)] = (
                numbers.number(params.to_numpy()[k, j]) + mark,
                se and f"({se})",
            )
    return found


def _cell(value: object, is_pvalue: bool, error: float) -> str:
    if value is None or value is pd.NA:
        return numbers.BLANK
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    if is_pvalue:
        return numbers.pvalue(float(value))
    return numbers.precise(float(value), error)
