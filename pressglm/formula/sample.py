"""A formula and a table, read into the rows of a fit."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import PressError, outside_frame, warn
from pressglm.formula.aliasing import profile_of
from pressglm.formula.census import Census, Register
from pressglm.formula.cohort import Cohort
from pressglm.formula.columns import Table
from pressglm.formula.design import Design, fitted_matrix, learn_design
from pressglm.formula.factors import Factor, learn_factor, learn_offset
from pressglm.formula.freezing import Context, wrote
from pressglm.formula.parse import Parsed, parse
from pressglm.formula.response import Response, read_classes, read_counts, read_numbers, read_shares
from pressglm.formula.scaling import fitted_products
from pressglm.formula.selection import Selection, nothing_usable, usable_rows
from pressglm.formula.spread import spread_of, typical_rows
from pressglm.formula.terms import UserCoding, code_terms
from pressglm.formula.text import check_numbers
from pressglm.formula.weighting import Weights, in_units, read_units
from pressglm.model.numeric import NumericFamily
from pressglm.model.rows import Rows


@dataclass(frozen=True)
class Request:
    """What the user asked of the formula layer. See `fitted_products` for `one_hot`."""

    formula: str
    caller: Mapping[str, Any]
    event: object = None
    weights: object = None
    cluster: object = None
    strata: object = None
    weight_type: str | None = None
    robust: bool = False
    binomial: bool = False
    family: type[NumericFamily] | None = None
    one_hot: int = 1 << 30
    n_jobs: int | None = None

    def parsed(self, table: Table) -> Parsed:
        return parse(self.formula, table, self.named_columns, not wrote(self.caller, "s"))

    def mentioned(self, table: Table) -> dict[str, Any]:
        """The caller's variables that the formula names."""
        names = set(re.findall(r"\w+", self.formula)) - set(table.names) | {"__name__"}
        return {name: self.caller[name] for name in names if name in self.caller}

    @property
    def named_columns(self) -> list[str]:
        return [name for name in (self.weights, self.cluster, self.strata) if isinstance(name, str)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Cohort):
    """The cohort of a fit, with its `rows` as the fit sees them."""

    request: Request
    design: Design
    response: Response
    census: Census
    user: UserCoding
    columns: tuple[str, ...]
    rows: Rows

    @property
    def row_numbers(self) -> Array:
        """Each row's position among the table's rows that were used."""
        return np.cumsum(np.diff(self.source, prepend=-1) > 0) - 1

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the columns in use, and no variable of the caller's."""
        table = self.table.snapshot(self.columns)
        return vars(self) | {"table": table, "request": replace(self.request, caller={})}


def caller_names() -> Mapping[str, Any]:
    """The variables that the code which called into this package can see."""
    frame, _ = outside_frame()
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@dataclass(frozen=True, eq=False)
class Reading:
    """A formula read against some rows, up to the point where its columns are scaled."""

    rows: Selection
    response: Response
    y: Array
    factors: list[Factor]
    values: list[Array]
    user: UserCoding
    offsets: tuple[Factor, ...]
    sampled: bool
    is_counted: bool  # Whether a row of the table holds several cases.


def read_sample(request: Request, data: object) -> Sample:
    """Drop incomplete rows, freeze the formula on the rest and build their design."""
    table = Table(data).snapshot()
    parsed = request.parsed(table)
    found = read_formula(request, parsed, table, {})
    rows, factors, values = found.rows, found.factors, found.values
    some = typical_rows(0, len(found.y), len(found.y))
    spreads = [
        None
        if factor.levels
        else spread_of(value, rows.weight, request.n_jobs).tamed(
            value[some], rows.weight[some], factor.name
        )
        for factor, value in zip(factors, values, strict=True)
    ]
    products = fitted_products(found.user, factors, spreads, request.one_hot)
    raw = fitted_matrix(products, values, len(found.y), request.n_jobs)
    profile = profile_of(raw, rows.weight, len(found.y))
    design = learn_design(found.user, factors, spreads, products, profile, found.offsets)
    by_row = found.is_counted and (request.robust or found.sampled)
    units = read_units(request.cluster, request.strata, table, rows.source, by_row)
    register = Register(found.response, factors, spreads)
    census = replace(
        register.census(register.tally(len(table), rows, found.y, values)),
        n_clusters=None if request.cluster is None else int(np.asarray(units.cluster).max()) + 1,
        strata=units.sizes if found.sampled else (),
        simulated=table.frame.attrs.get("simulated") is True,
    )
    x, offset = design.finished(raw), design.offset(rows.columns)
    fitted = Rows(x=x, y=found.y, weight=rows.weight, offset=offset, cluster=units.cluster)
    return Sample(
        request=replace(request, caller=request.mentioned(table)),
        design=design,
        response=found.response,
        census=census,
        user=found.user,
        table=table,
        columns=tuple(dict.fromkeys([*rows.columns, *request.named_columns])),
        source=rows.source,
        weight=rows.weight,
        y=found.y,
        rows=replace(fitted, stratum=units.stratum, n_jobs=request.n_jobs),
    )


def read_formula(
    request: Request, parsed: Parsed, table: Table, frozen: Mapping[str, Any]
) -> Reading:
    """The response and factors of a table's usable rows. See `Context` for `frozen`."""
    if parsed.offsets and request.family is None:
        raise PressError(
            f"{parsed.name(parsed.offsets[0])} needs a numeric family, such as family='poisson'. "
            "For classes, make it a term."
        )
    rows = usable_rows(parsed, table, request.weights, request.caller)
    if not len(rows.source):
        raise nothing_usable(len(table), rows.missing)
    if max(rows.missing.values(), default=0) > len(table) / 2:
        worst = max(rows.missing, key=rows.missing.__getitem__)
        warn(
            f"{worst!r} is missing in most rows, so the fit has only {len(rows.source):,} of "
            f"{len(table):,}."
        )
    for name, column in rows.columns.items():
        check_numbers(column, name)
    context = Context(rows.columns, rows.weight, table.names, request.caller, frozen)
    shares = None
    if request.weights is not None and request.family is None and len(parsed.response) == 1:
        shares = read_shares(parsed, context, request.event)
    rows, sampled = _weighted(request, rows, are_trials=bool(shares))
    context, counts = replace(context, weight=rows.weight), None
    if request.family is not None:
        response, y = read_numbers(parsed, context, request.event, request.family)
    elif len(parsed.response) == 1 and not shares:
        response, y = read_classes(parsed, context, request.event)
    else:
        response, counts = shares or read_counts(parsed, context, request.event)
        counted, y = counts.nonzero()
        rows = rows.taking(counted, counts[counted, y])
        rows = replace(rows, weight=np.maximum(rows.weight.round(9), 1e-12)) if shares else rows
        context = replace(context, data=rows.columns, weight=rows.weight)
    if request.binomial and len(response.classes) != 2:
        raise PressError(
            f"family='binomial' is for two classes, and {response.name} has "
            f"{len(response.classes)}. Leave family out to model them all."
        )
    learned = [learn_factor(code, parsed, context) for code in parsed.factors]
    factors, position = [item[0] for item in learned], {c: i for i, c in enumerate(parsed.factors)}
    terms = [tuple(position[code] for code in term) for term in parsed.terms]
    user = code_terms(terms, factors, [item[2] for item in learned])
    offsets = tuple(learn_offset(code, parsed, context) for code in parsed.offsets)
    values = [item[1] for item in learned]
    return Reading(rows, response, y, factors, values, user, offsets, sampled, counts is not None)


def _weighted(request: Request, rows: Selection, are_trials: bool) -> tuple[Selection, bool]:
    """The rows with the weights that a fit uses, and whether those are sampling weights."""
    weights = Weights.of(np.ones(1) if request.weights is None else rows.weight)
    kind, stratified = request.weight_type, request.strata is not None
    if are_trials and weights.whole and not stratified:
        kind = kind or "frequency"
    if weights.are_sampling(kind, stratified):
        return replace(rows, weight=in_units(rows.weight, weights.unit)), True
    if rows.weight.sum() < len(rows.source) / 2:
        warn(
            f"As frequencies, these {len(rows.source):,} rows count as "
            f"{rows.weight.sum():.3g} observations. Are they sampling weights?"
        )
    return rows, False
