"""Rows of a table as a model sees them: which ones, their weights, and their response if known."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pressglm.arrays import Array, evenly
from pressglm.errors import PressError
from pressglm.formula.columns import Column, Table, take
from pressglm.formula.design import Design
from pressglm.formula.response import Response, counts_of, response_values, shares_of
from pressglm.formula.selection import read_weights
from pressglm.formula.weighting import Weights, in_units

MOST_AVERAGED = 20_000  # The rows that a summary, or a Dask fit, averages its effects over.


@dataclass(frozen=True, eq=False, kw_only=True)
class Cohort:
    """`source` gives each row's place in `table`. A row of counts is the source of one per class.

    `y` is known where `observed` is true. The rows are a `share` of those that they stand for.
    """

    table: Table
    source: Array
    weight: Array
    y: Array | None = None
    observed: Array | None = None
    share: float = 1.0

    def column(self, name: str) -> Column:
        """A column of the table, row for row with `weight`."""
        every = len(self.source) == len(self.table) and (np.diff(self.source) == 1).all()
        return take(self.table.column(name), slice(None) if every else self.source)

    def offset(self, design: Design) -> Array | None:
        names = {name for each in design.offsets for name in each.expression.columns.values()}
        return design.offset({name: self.column(name) for name in names})

    def thinned(self, most: int) -> Cohort:
        """About `most` of the rows, spread evenly over all."""
        if (rate := most / len(self.source)) >= 1:
            return self
        kept = np.flatnonzero(evenly(0, len(self.source)) < rate)
        table, y = Table(self.table.frame.iloc[self.source[kept]]), self.y
        return Cohort(
            table=table,
            source=np.arange(len(kept)),
            weight=self.weight[kept],
            y=None if y is None or self.observed is not None else y[kept],
            share=self.share * rate,
        )

    def with_outcomes(self) -> Cohort | None:
        """The rows whose response is known, if there are any."""
        known = slice(None) if self.observed is None else self.observed
        if self.y is None:
            return None
        return Cohort(
            table=self.table, source=self.source[known], weight=self.weight[known], y=self.y[known]
        )


def read_cohort(
    design: Design, response: Response, table: Table, weights: object, sampled: bool
) -> Cohort:
    """The rows of a user's table that can be predicted, weighted as the fit weighted its own."""
    source = np.flatnonzero(design.complete_rows(table)[1])
    names = {name for each in response.expressions for name in each.columns.values()}
    known = np.zeros(len(source), dtype=bool)
    if names and all(name in table for name in names):
        own = {name: take(table.column(name), source) for name in names}
        known = ~reduce(np.logical_or, (each.missing(own) for each in response.expressions), known)
    weight = read_weights(weights, table, source, may_lack=~known & known.any())
    source, weight, known = (values[weight > 0] for values in (source, weight, known))
    if not len(source):
        raise PressError("data has no complete row with a weight above zero.")
    if sampled:
        weight = in_units(weight, Weights.of(weight).unit)
    cohort = Cohort(table=table, source=source, weight=weight)
    if not known.any():
        return cohort
    columns = {name: take(table.column(name), source[known]) for name in names}
    counts = None
    if response.classes == (0, 1) and weights is not None:
        with suppress(PressError):
            counts = shares_of(response.expressions[0].evaluate(columns))
    if len(response.expressions) > 1:
        counts = np.hstack(
            [counts_of(e.evaluate(columns), e, columns) for e in response.expressions]
        )
    if counts is not None:
        counted, y = counts.nonzero()
        if not len(y):
            raise PressError(f"Every row of data has {response.name} = 0, so none counts.")
        weight = weight[known][counted] * counts[counted, y]
        return replace(cohort, source=source[known][counted], weight=weight, y=y)
    with suppress(PressError):  # Most uses need no response, so a placeholder does no harm.
        values = response_values(response, response.expressions[0], columns)
        y = np.zeros(len(source), values.dtype)
        y[known] = values
        return replace(cohort, y=y, observed=None if known.all() else known)
    return cohort
