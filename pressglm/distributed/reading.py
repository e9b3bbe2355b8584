"""A formula read against a Dask frame, with levels, transforms and scales agreed across it.

The first pass samples rows to freeze the formula on; a transform that learns, such as `bs(x)`, gets
its whole column. The second finds every level and each number's spread. A skeleton of rows that
shows all levels then goes through the in-memory reader. The third pass centres and counts.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from dask import base
from dask.dataframe.dispatch import concat
from dask.delayed import delayed

from pressglm import limits
from pressglm.arrays import Array, evenly
from pressglm.distributed.rows import PartitionedRows, compute
from pressglm.errors import PressError
from pressglm.fitting.options import Options
from pressglm.formula.aliasing import Profile, profile_of
from pressglm.formula.census import Register, Tally
from pressglm.formula.cohort import MOST_AVERAGED, Cohort
from pressglm.formula.columns import Coded, Table, as_levels
from pressglm.formula.design import Design, fitted_matrix, learn_design
from pressglm.formula.factors import finite_numbers
from pressglm.formula.freezing import Context, freeze
from pressglm.formula.parse import Parsed
from pressglm.formula.response import response_values
from pressglm.formula.sample import Request, read_formula
from pressglm.formula.scaling import fitted_products
from pressglm.formula.scanner import has_smooth_dot
from pressglm.formula.selection import Selection, nothing_usable, usable_rows
from pressglm.formula.smooths import FEWEST_VALUES
from pressglm.formula.spread import Spread, spread_of, typical_rows
from pressglm.formula.terms import Product
from pressglm.formula.weighting import Weights, in_units
from pressglm.model.rows import Rows, Source, stack
from pressglm.specification import Specification

_Measured = tuple[Spread, Array, Array]  # With the values and weights of some typical rows.

_ONE_CLASS_A_ROW = "With Dask, give counts as one row for each class, with weights=."
_SAMPLE_ROWS = 200
_MOST_COLLECTED_CELLS = 2_000_000
_LOCAL_BYTES = 2**31


@dataclass(frozen=True, eq=False)
class _Reader:
    """What a worker needs to read a partition. Each pass fills in more."""

    parsed: Parsed
    weights: object
    caller: Mapping[str, Any]
    frozen: Mapping[str, Any]
    register: Register | None = None
    unit: float | None = None  # Of sampling weights.

    def rows(self, frame: pd.DataFrame) -> Selection:
        rows = usable_rows(self.parsed, Table(frame), self.weights, self.caller)
        return replace(rows, weight=in_units(rows.weight, self.unit)) if self.unit else rows

    def glance(
        self, frame: pd.DataFrame
    ) -> tuple[int, int, Counter[str], pd.DataFrame, list[Weights]]:
        rows = self.rows(frame)
        return (
            len(frame),
            len(rows.source),
            Counter(rows.missing),
            frame.iloc[_some(rows.source, 0)],
            [Weights.of(rows.weight)] if len(rows.weight) else [],
        )

    def whole(self, names: list[str], frame: pd.DataFrame) -> pd.DataFrame:
        rows = self.rows(frame)
        chosen = Table(frame).snapshot(names).frame.iloc[rows.source]
        return chosen.set_index(pd.Index(rows.weight))

    def survey(
        self, n_used: int, frame: pd.DataFrame, start: int
    ) -> tuple[pd.DataFrame, dict[str, _Measured]]:
        """Rows that show every level, and the measures of each numeric factor."""
        rows, firsts, spreads = self.rows(frame), [], {}
        some = typical_rows(start, len(rows.source), n_used)
        for code, (expression, categorize) in self.frozen.items():
            value = expression.evaluate(rows.columns)
            is_number = not isinstance(value, Coded) and categorize is None
            if is_number:
                numbers = finite_numbers(value, expression, rows.columns)
                spreads[code] = spread_of(numbers, rows.weight), numbers[some], rows.weight[some]
            if not is_number or (code in self.parsed.response and np.ndim(value) == 1):
                distinct = np.flatnonzero(~pd.Series(as_levels(value).codes).duplicated())
                firsts.append(rows.source[distinct[: limits.LEVELS + 1]])
        padding = _some(rows.source, 3 * max(map(len, firsts), default=0))
        return frame.iloc[np.unique(np.concatenate([padding, *firsts]))], spreads

    def count(
        self, products: Sequence[Product], n_used: int, frame: pd.DataFrame, start: int
    ) -> tuple[Profile, Tally, int, list[tuple[pd.DataFrame, Array, Array]]]:
        assert self.register is not None
        rows, y, values = self._values(frame)
        raw = fitted_matrix(products, values, len(y))
        tally = self.register.tally(len(frame), rows, y, values)
        distinct = Rows(x=raw, y=y, weight=rows.weight, n_jobs=1).merged().n_rows
        some = evenly(start, len(y)) < MOST_AVERAGED / n_used
        kept = frame.iloc[rows.source[some]], rows.weight[some], y[some]
        return profile_of(raw, rows.weight, n_used, start), tally, distinct, [kept]

    def build(self, design: Design, frame: pd.DataFrame, start: int) -> Rows:
        rows, y, values = self._values(frame)
        x, offset = design.matrix(values, len(y)), design.offset(rows.columns)
        return Rows(x=x, y=y, weight=rows.weight, offset=offset, start=start, n_jobs=1)

    def _values(self, frame: pd.DataFrame) -> tuple[Selection, Array, list[Array]]:
        assert self.register is not None
        rows, expression = self.rows(frame), self.frozen[self.parsed.response[0]][0]
        y = response_values(self.register.response, expression, rows.columns)
        return rows, y, [factor.values(rows.columns) for factor in self.register.factors]


def read_partitions(
    request: Request, data: Any, options: Options
) -> tuple[Specification, Source, Cohort]:
    """The specification of a Dask frame's fit, its rows, and some to average effects over."""
    header = Table(data._meta)
    if has_smooth_dot(request.formula):
        header = Table(_joined(compute(_varied_rows, data.to_delayed())))
    parsed = request.parsed(header)
    _refuse_unsupported(request, parsed)
    names = dict.fromkeys(
        [*(n for c in parsed.codes for n in parsed.uses(c).values()), *request.named_columns]
    )
    parts = data[list(header.snapshot(names).frame.columns)].to_delayed()

    reader = _Reader(parsed, request.weights, request.mentioned(header), {})
    sizes, used, gaps, samples, weighed = zip(*compute(reader.glance, parts), strict=True)
    missing = reduce(add, gaps)
    if not sum(used):
        raise nothing_usable(sum(sizes), missing)
    weighting = reduce(add, reduce(add, weighed))
    sampled = weighting.are_sampling(request.weight_type, False)
    request = replace(request, weight_type="sampling" if sampled else "frequency")
    reader = replace(reader, unit=weighting.unit if sampled else None)
    parts = [part for part, n in zip(parts, used, strict=True) if n]
    reader = replace(reader, frozen=_freeze_all(reader, parts, _joined(samples), request, header))

    starts = np.cumsum([0, *(n for n in used if n)]).tolist()[:-1]
    surveys = compute(partial(reader.survey, sum(used)), parts, starts)
    skeletons, measured = zip(*surveys, strict=True)
    found = read_formula(request, parsed, Table(_joined(skeletons)), reader.frozen)
    if found.is_counted:
        raise PressError(_ONE_CLASS_A_ROW)
    spreads = [
        None if factor.levels else _pooled(measured, code, factor.name)
        for code, factor in zip(parsed.factors, found.factors, strict=True)
    ]
    register = Register(found.response, found.factors, spreads)
    reader = replace(reader, register=register)
    products = fitted_products(found.user, found.factors, spreads, request.one_hot)
    counted = compute(partial(reader.count, products, sum(used)), parts, starts)
    profile, tally, distinct, kept = (reduce(add, each) for each in zip(*counted, strict=True))
    design = learn_design(found.user, found.factors, spreads, products, profile, found.offsets)
    census = register.census(replace(tally, n_rows=sum(sizes), missing=missing))
    census = replace(census, strata=(sum(sizes),) if sampled else ())
    spec = Specification(request.formula, design, found.response, census, options).named_by(request)
    frames, weights, ys = zip(*kept, strict=True)
    weight, share = np.concatenate(weights), min(1.0, MOST_AVERAGED / sum(used))
    table, source = Table(_joined(frames)), np.arange(len(weight))
    cohort = Cohort(table=table, source=source, weight=weight, y=np.concatenate(ys), share=share)

    build, width = delayed(partial(reader.build, design)), len(design.kept)
    built = [build(part, start) for part, start in zip(parts, starts, strict=True)]
    if (sum(used) if design.offsets or sampled else distinct) * width <= _MOST_COLLECTED_CELLS:
        # Small data, or few distinct rows: each pass would cost more than holding them.
        return (
            spec,
            stack(compute(replace if sampled else Rows.merged, built), options.n_jobs),
            cohort,
        )
    some = reader.build(design, table.frame, 0)
    is_sparse = some.is_sparse
    if 8 * sum(used) * (width + 2) < _room():
        built = list(base.persist(*built))
    rows = PartitionedRows(built, (sum(used), width), census.nobs, is_sparse, options.n_jobs, some)
    return spec, rows, cohort


def _varied_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows that show which columns have enough values for `s(.)`."""
    firsts = (
        np.flatnonzero(~column.duplicated())[: FEWEST_VALUES + 1] for _, column in frame.items()
    )
    return frame.iloc[np.unique(np.concatenate(list(firsts)))]


def _refuse_unsupported(request: Request, parsed: Parsed) -> None:
    for name in ("cluster", "strata"):
        if getattr(request, name) is not None:
            raise PressError(f"{name}= needs the rows in memory. With Dask, use cov_type='robust'.")
    if not (request.weights is None or isinstance(request.weights, str)):
        raise PressError("With Dask, weights must be the name of a column.")
    if len(parsed.response) > 1:
        raise PressError(_ONE_CLASS_A_ROW)


def _freeze_all(
    reader: _Reader, parts: Sequence[Any], sample: pd.DataFrame, request: Request, header: Table
) -> dict[str, Any]:
    parsed, rows, frozen = reader.parsed, reader.rows(sample), {}
    context = Context(rows.columns, rows.weight, header.names, request.caller)
    for code in parsed.codes:
        name, uses = parsed.name(code), parsed.uses(code)
        frozen[code] = freeze(name, code, uses, context)
        if frozen[code][0].learned:
            table = Table(_joined(compute(partial(reader.whole, list(uses.values())), parts)))
            columns = {column: table.column(column) for column in uses.values()}
            whole = replace(context, data=columns, weight=table.frame.index.to_numpy())
            frozen[code] = freeze(name, code, uses, whole)
    return frozen


def _pooled(measured: Sequence[dict[str, _Measured]], code: str, name: str) -> Spread:
    if not all(code in spreads for spreads in measured):
        raise PressError(f"{name} is numeric in some partitions and not in others. Cast it.")
    each, values, weights = zip(*(spreads[code] for spreads in measured), strict=True)
    pooled: Spread = reduce(add, each)
    return pooled.tamed(np.vstack(values), np.concatenate(weights), name)


def _joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Dask's own `concat` unites the levels of a category, as `compute()` does."""
    joined: pd.DataFrame = concat([frame for frame in frames if len(frame)])
    return joined


def _some(source: Array, least: int) -> Array:
    return source[:: max(1, len(source) // max(least, _SAMPLE_ROWS))]


def _room() -> float:
    """How many bytes of design may stay in memory between passes."""
    client = getattr(base.get_scheduler(), "__self__", None)
    if not hasattr(client, "run"):
        return _LOCAL_BYTES
    limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit)  # type: ignore[union-attr]
    return float(sum(limit or _LOCAL_BYTES for limit in limits.values()) / 4)
