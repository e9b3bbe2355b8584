"""The saved fields of a design: the recipe that turns new rows into the fitted columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from pressglm import limits
from pressglm.errors import PressError
from pressglm.formula.design import Design
from pressglm.formula.expressions import Expression
from pressglm.formula.factors import Factor
from pressglm.formula.scaling import level_basis, product_of
from pressglm.formula.terms import Part
from pressglm.formula.vocabulary import unlisted
from pressglm.storage.fields import SCALAR, Maybe, Numbers, Record, expect


def foreign(expression: Expression) -> str | None:
    """The first part of an expression that a saved model may not run."""
    if expression.bare is not None:
        return None
    columns = frozenset(expression.columns)
    return next(iter(expression.own), None) or unlisted(expression.code, columns)


def _code(expression: Expression) -> str:
    if found := foreign(expression):
        raise PressError(
            f"Cannot save {expression.name}: it uses {found}, and a saved model may not run code "
            "of your own. Compute that column in the data frame and fit again, or use pickle."
        )
    return expression.code


def _expression(name: str, code: str, columns: Any) -> Expression:
    expression = Expression(name, code, dict(columns))
    if found := foreign(expression):
        raise ValueError(
            f"its formula uses {found[:100]!r}, which is not a column, a number or a known "
            "function. Nothing in the file was run."
        )
    expect(expression.columns, "A factor's columns")
    return expression


def _part(factors: tuple[Factor, ...], factor: int, one_hot: bool, **scaling: Any) -> Part:
    levels = factors[factor].levels
    if levels is None:
        expect({len(v) for v in scaling.values()} == {factors[factor].width}, "A factor's scales")
        return Part(factor, None, *(np.array(scaling[name], float) for name in ("center", "scale")))
    expect(0 < len(set(levels)) == len(levels) <= limits.LEVELS, "A factor's levels")
    return Part(factor, level_basis(len(levels), one_hot))


def _design(products: Any, to_user: Any, **fields: Any) -> Design:
    built, factors, terms = [], fields["factors"], range(len(fields["terms"]))
    for product in products:
        parts = tuple(_part(factors, **part) for part in product["parts"])
        built.append(product_of(product["term"], parts, factors))
    kept, user_term = fields["kept"].tolist(), fields["user_term"].tolist()
    width = sum(product.width for product in built)
    expect(kept == sorted(set(kept)) and 0 <= kept[0] <= kept[-1] < width, "The kept columns")
    expect(set(terms) >= {*user_term, *(p.term for p in built)}, "The terms")
    expect(len(user_term) == len(fields["column_names"]), "The column names")
    entries = to_user["data"], (to_user["row"], to_user["col"])
    to_user = sparse.csr_array(entries, shape=(len(user_term), len(kept)))
    return Design(products=tuple(built), to_user=to_user, **fields)


EXPRESSION = Record(
    _expression,
    {"code": _code, "columns": lambda expression: expression.columns.items()},
    name=str, code=str, columns=[[str]],
)  # fmt: skip
_PART = Record(dict, factor=int, one_hot=bool, center=Maybe([float]), scale=Maybe([float]))
_ENTRIES = Numbers("entries", dtype=int)
DESIGN = Record(
    _design,
    {"to_user": lambda design: design.to_user.tocoo()},
    terms=[str],
    column_names=[str],
    user_term=Numbers("user columns", dtype=int),
    sd_units=Numbers("user columns"),
    factors=[
        Record(
            Factor,
            expression=EXPRESSION,
            levels=Maybe([SCALAR]),
            width=int,
            compared=Maybe([SCALAR]),
        )
    ],
    products=[Record(dict, term=int, parts=[_PART])],
    kept=Numbers("columns", dtype=int),
    shift=Numbers("columns"),
    to_user=Record(dict, data=Numbers("entries"), row=_ENTRIES, col=_ENTRIES),
    collinear=[str],
    offsets=[Record(Factor, expression=EXPRESSION)],
)
