"""A formula and a table, read into the rows of a fit."""

from __future__ import annotations

import ast
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError, outside_frame
from pressglm.formula.aliasing import profile_of
from pressglm.formula.columns import Coded, Column, Table, as_levels, clean, is_missing, take
from pressglm.formula.design import Design, fitted_matrix, learn_design
from pressglm.formula.expressions import Context
from pressglm.formula.factors import Factor, learn_factor, needs_complete
from pressglm.formula.parse import Parsed, parse
from pressglm.formula.response import Response, read_classes, read_counts
from pressglm.formula.scaling import Spread, fitted_products, spread_of
from pressglm.formula.terms import UserCoding, code_terms
from pressglm.matrix import Matrix


@dataclass(frozen=True)
class Request:
    """What the user asked of the formula layer. See `fitted_products` for `one_hot`."""

    formula: str
    caller: Mapping[str, Any]
    event: object = None
    weights: object = None
    cluster: object = None
    one_hot: int = 1 << 30


@dataclass(frozen=True)
class Census:
    """What the summary says about the rows."""

    n_rows: int
    n_used: int
    nobs: float
    missing: dict[str, int]
    class_counts: tuple[float, ...]
    one_sided: tuple[str, ...]
    n_clusters: int | None
    simulated: bool


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a fit: `x` (n, p), `y`, `weight` and `clusters`.

    `source` gives each one's row of `table`. A row of counts is the source of one row per class.
    """

    request: Request
    design: Design
    response: Response
    census: Census
    user: UserCoding
    table: Table
    columns: tuple[str, ...]
    source: Array
    x: Matrix
    y: Array
    weight: Array
    clusters: Array | None

    def column(self, name: str) -> Column:
        """A column of the table, row for row with `x`."""
        return take(self.table.column(name), _as_slice(self.source, len(self.table)))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the columns in use, and no variable of the caller's."""
        table = self.table.snapshot(self.columns)
        return vars(self) | {"table": table, "request": replace(self.request, caller={})}


def caller_names() -> Mapping[str, Any]:
    """The variables that the code which called into this package can see."""
    frame, _ = outside_frame()
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def read_sample(request: Request, data: object) -> Sample:
    """Drop incomplete rows, freeze the formula on the rest and build their design."""
    table = Table(data).snapshot()
    if not len(table):
        raise PressError("The data have no rows. Check the filter or file that made them.")
    named = [name for name in (request.weights, request.cluster) if isinstance(name, str)]
    parsed = _split_cbind(parse(request.formula, table, named))
    codes = list(dict.fromkeys(code for term in parsed.terms for code in term))
    _refuse_response_as_term(parsed, codes)
    columns, source, missing = _complete_rows(parsed, [*parsed.response, *codes], table)

    weight = _weights(request.weights, table, source)
    context = Context(columns, weight, table.names, request.caller)
    if not weight.all():
        context, source = _select(context, weight > 0), source[weight > 0]
    if len(parsed.response) == 1:
        response, y = read_classes(parsed, context, request.event)
    else:
        response, counts = read_counts(parsed, context, request.event)
        rows, y = counts.nonzero()
        context, source = _select(context, rows), source[rows]
        context = replace(context, weight=context.weight * counts[rows, y])
    weight = context.weight

    learned = [learn_factor(code, parsed, context) for code in codes]
    factors, values = [item[0] for item in learned], [item[1] for item in learned]
    position = {code: i for i, code in enumerate(codes)}
    terms = [tuple(position[code] for code in term) for term in parsed.terms]
    user = code_terms(terms, factors, [item[2] for item in learned])
    spreads = [None if f.levels else spread_of(v, weight) for f, v, _ in learned]
    products = fitted_products(user, factors, spreads, request.one_hot)
    raw = fitted_matrix(products, values, len(y))
    design = learn_design(user, factors, products, profile_of(raw, weight, len(y)))
    x = design.finished(raw)
    clusters = _clusters(request.cluster, table, source)
    census = Census(
        n_rows=len(table),
        n_used=int(np.count_nonzero(np.diff(source))) + 1,
        nobs=float(weight.sum()),
        missing=missing,
        class_counts=tuple(np.bincount(y, weight).tolist()),
        one_sided=tuple(
            note
            for factor, value, spread in zip(factors, values, spreads, strict=True)
            for note in _one_sided(factor, value, spread, response, y, weight)
        ),
        n_clusters=None if clusters is None else int(clusters.max()) + 1,
        simulated=table.frame.attrs.get("simulated") is True,
    )
    used = tuple(dict.fromkeys([*columns, *named]))
    # Only what the formula names is kept, not all the caller's variables.
    mentioned = set(re.findall(r"\w+", request.formula)) - set(table.names) | {"__name__"}
    request = replace(
        request, caller={k: request.caller[k] for k in mentioned & set(request.caller)}
    )
    return Sample(
        request, design, response, census, user, table, used, source, x, y, weight, clusters
    )


def _split_cbind(parsed: Parsed) -> Parsed:
    """R's `cbind(a, b)` is patsy's `a + b`."""
    if len(parsed.response) > 1 or not parsed.response[0].startswith("cbind("):
        return parsed
    try:
        call = ast.parse(parsed.response[0], mode="eval").body
    except SyntaxError:
        return parsed
    if isinstance(call, ast.Call) and len(call.args) > 1:
        return replace(parsed, response=tuple(ast.unparse(arg) for arg in call.args))
    return parsed


def _refuse_response_as_term(parsed: Parsed, codes: list[str]) -> None:
    if both := [code for code in parsed.response if code in codes]:
        raise PressError(f"{parsed.name(both[0])} stands on both sides of the ~. Remove the term.")


def _complete_rows(
    parsed: Parsed, codes: list[str], table: Table
) -> tuple[dict[str, Column], Array, dict[str, int]]:
    """The columns in use on the complete rows, those rows' positions, and what was missing."""
    columns: dict[str, Column] = {}
    missing: dict[str, int] = {}
    lost = np.zeros(len(table), dtype=bool)
    for code in codes:
        for name in parsed.uses(code).values():
            if name not in columns:
                columns[name] = table.column(name)
            if needs_complete(code) and (absent := is_missing(columns[name])).any():
                missing[name] = int(absent.sum())
                lost |= absent
    missing = dict(sorted(missing.items(), key=lambda item: -item[1]))
    if lost.all():
        worst = ", ".join(f"{name} in {count:,}" for name, count in list(missing.items())[:5])
        raise PressError(
            f"No row is complete. Of {len(table):,} rows, values are missing for {worst}. Leave "
            "such a column out of the formula, or fill it in."
        )
    source = np.flatnonzero(~lost)
    if missing:
        columns = {name: take(column, source) for name, column in columns.items()}
    return columns, source, missing


def _select(context: Context, rows: Array) -> Context:
    data = {name: take(column, rows) for name, column in context.data.items()}
    return replace(context, data=data, weight=context.weight[rows])


def _as_slice(source: Array, n: int) -> Array | slice:
    return slice(None) if len(source) == n and (np.diff(source) == 1).all() else source


def aligned(option: str, given: Any, table: Table) -> pd.Series[Any]:
    """`weights=` or `cluster=` as one value for each row of the table, in its order."""
    if isinstance(given, str):
        return table.series(given)
    index = table.frame.index
    if isinstance(given, pd.Series) and not given.index.equals(index):
        if not given.index.is_unique or not index.isin(given.index).all():
            raise PressError(
                f"The index of {option} does not match the data's, so its rows can't be lined up. "
                f"Make it a column, and pass {option}='its name'."
            )
        return given.reindex(index)
    if np.shape(given) != (len(table),):
        raise PressError(
            f"{option} must be a column's name or have one value for each of the {len(table):,} "
            f"rows, but has shape {np.shape(given)}."
        )
    return given if isinstance(given, pd.Series) else pd.Series(np.asarray(given))


def _weights(given: object, table: Table, source: Array) -> Array:
    if given is None:
        return np.ones(len(source))
    column = take(clean(aligned("weights", given, table), "weights"), source)
    if not isinstance(column, np.ndarray):
        shown = column.levels[0] if isinstance(column, Coded) else column.iloc[0]
        raise PressError(f"weights must be numbers, not values such as {shown!r}. Convert them.")
    bad = ~np.isfinite(column) | (column < 0)
    if bad.any():
        raise PressError(
            f"weights is missing, negative or infinite in {bad.sum():,} rows, such as "
            f"{column[bad][0]}. A weight counts how often a row occurs: correct or drop those rows."
        )
    if not column.any():
        raise PressError("weights is 0 for every complete row, so there is nothing to fit.")
    return column


def _clusters(given: object, table: Table, source: Array) -> Array | None:
    if given is None:
        return None
    series = aligned("cluster", given, table)
    # Long integer ids would collide as floats.
    exact = series.astype("category") if pd.api.types.is_integer_dtype(series) else series
    column = as_levels(take(clean(exact, "cluster"), source))
    if (absent := column.codes < 0).any():
        raise PressError(f"cluster is missing in {absent.sum():,} rows. Fill it in or drop them.")
    column = column.observed()
    if len(column.levels) < 2:
        raise PressError(f"cluster has one value, {column.levels[0]!r}. It needs many groups.")
    return column.codes.astype(np.intp)


def _one_sided(
    factor: Factor, value: Array, spread: Spread | None, response: Response, y: Array, weight: Array
) -> list[str]:
    """Levels, or values of a dummy, whose rows all fall in one class."""
    if spread is not None and not spread.two_valued:
        return []
    levels = factor.levels or (f"{value.min():g}", f"{value.max():g}")
    codes = value if spread is None else value[:, 0] > spread.center[0]
    k = len(response.classes)
    counts = np.bincount(codes.astype(np.intp) * k + y, weight, len(levels) * k).reshape(-1, k)
    return [
        f"{factor.name} = {levels[i]} (n = {counts[i].sum():g}, all "
        f"{response.classes[counts[i].argmax()]})"
        for i in np.flatnonzero(np.count_nonzero(counts, axis=1) == 1)
    ]
