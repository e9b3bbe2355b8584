"""The left side of a formula: classes under the user's labels, and which is the event."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError, listing
from pressglm.formula.columns import Coded, Column, Level, as_levels
from pressglm.formula.expressions import Expression
from pressglm.formula.factors import Factor, finite_numbers, learn_value
from pressglm.formula.freezing import Context
from pressglm.formula.parse import Parsed, written
from pressglm.formula.text import twins
from pressglm.model.numeric import NumericFamily

_MOST_NUMERIC_CLASSES = 20


@dataclass(frozen=True)
class Response:
    """`event` is a position in `classes`, and None unless there are two. Numbers have none.

    `expressions` compute it from a table: one, or for counts one for each class.
    """

    name: str
    classes: tuple[Level, ...]
    event: int | None
    family: type[NumericFamily] | None = None
    expressions: tuple[Expression, ...] = ()
    ordered: bool = False  # Of three or more classes.


def read_classes(parsed: Parsed, context: Context, event: object) -> tuple[Response, Array]:
    """A response of one class a row, and each row's position in its classes."""
    expression, value, _ = learn_value(parsed.response[0], parsed, context)
    name = expression.name
    if not isinstance(value, Coded):
        numbers = finite_numbers(value, expression, context.data)
        if numbers.shape[1] > 1:
            raise PressError(f"The response {name} must be one column, or counts as 'a + b ~ x'.")
        value = as_levels(numbers[:, 0])
        whole = all(isinstance(level, int) for level in value.levels)
        if len(value.levels) > (_MOST_NUMERIC_CLASSES if whole else 2):
            counts = " or, for counts, family='poisson'" if whole and numbers.min() >= 0 else ""
            if not whole and numbers.min() >= 0 and numbers.max() <= 1:
                counts = " or, for a proportion, its number of trials as weights="
            raise PressError(
                f"The response {name} looks continuous: it has {len(value.levels):,} different "
                f"values, such as {listing(value.levels, 3)}. Pass family='gaussian'{counts}. If "
                f"each value is a class, write C({written(name)})."
            )
    if alike := twins(value):
        raise PressError(
            f"The response {name} has the classes {listing(alike)}, which differ only in case, "
            "spacing or punctuation. Recode them to one spelling."
        )
    response = _response(name, value.levels, event, default=1)
    ordered = value.ordered and len(value.levels) > 2
    return replace(response, expressions=(expression,), ordered=ordered), value.codes.astype(
        np.intp
    )


def read_numbers(
    parsed: Parsed, context: Context, event: object, family: type[NumericFamily]
) -> tuple[Response, Array]:
    """A numeric response, and its values."""
    if len(parsed.response) > 1 or event is not None:
        raise PressError(f"family={family.name!r} takes one numeric response, and no event=.")
    expression, value, _ = learn_value(parsed.response[0], parsed, context)
    if isinstance(value, Coded) and isinstance(value.levels[0], str):
        raise PressError(
            f"family={family.name!r} needs numbers, but {expression.name} holds "
            f"{listing(value.levels, 3)}. "
            "For classes, leave family out."
        )
    response = Response(expression.name, (), None, family, (expression,))
    return response, response_values(response, expression, context.data)


def read_counts(parsed: Parsed, context: Context, event: object) -> tuple[Response, Array]:
    """`deaths + survivors ~ x`, and its counts (n, K). As in R, the first column is the event."""
    expressions, counts = [], []
    for code in parsed.response:
        expression, value, _ = learn_value(code, parsed, context)
        expressions.append(expression)
        counts.append(counts_of(value, expression, context.data))
        if not counts[-1].any():
            raise PressError(f"{expression.name} is 0 in every row, so that class never occurs.")
    names = tuple(expression.name for expression in expressions)
    response = _response(" + ".join(names), names, event, default=0)
    return replace(response, expressions=tuple(expressions)), np.hstack(counts)


def read_shares(parsed: Parsed, context: Context, event: object) -> tuple[Response, Array] | None:
    """R's other binomial form, if the response is a proportion: each row's share of 0s and 1s."""
    expression, value, _ = learn_value(parsed.response[0], parsed, context)
    if (shares := shares_of(value)) is None:
        return None
    return replace(_response(expression.name, (0, 1), event, 1), expressions=(expression,)), shares


def shares_of(value: Column) -> Array | None:
    """Each row's share of 0s and of 1s (n, 2), if the values are proportions."""
    if not isinstance(value, np.ndarray) or value.ndim > 1:
        return None
    if not (((value >= 0) & (value <= 1)).all() and (value.round(9) % 1).any()):
        return None
    return np.column_stack([1 - value, value]).astype(float)


def counts_of(value: Column, expression: Expression, data: Mapping[str, Column]) -> Array:
    """One class's counts, (n, 1)."""
    column = None if isinstance(value, Coded) else finite_numbers(value, expression, data)
    if column is None or column.shape[1] > 1 or (column < 0).any() or (column % 1).any():
        raise PressError(
            f"With several columns left of the ~, each must count one class, but {expression.name} "
            "does not hold whole numbers from 0 up. Give counts, or one response."
        )
    return column


def response_values(
    response: Response, expression: Expression, data: Mapping[str, Column]
) -> Array:
    """`y` for more rows of a response that has been read."""
    if response.family is None:
        return Factor(expression, response.classes).values(data).astype(np.intp)
    numbers = Factor(expression).values(data)
    if numbers.shape[1] > 1:
        raise PressError(f"The response {response.name} must be one column.")
    response.family.check(numbers[:, 0], response.name)
    return numbers[:, 0].astype(float)


def _response(name: str, classes: tuple[Level, ...], event: object, default: int) -> Response:
    if len(classes) < 2:
        raise PressError(
            f"The response {name} has one class, {classes[0]!r}, in the rows that are complete. "
            "At least two are needed."
        )
    limits.check(len(classes), limits.CLASSES, f"The number of classes of {name}", "Merge some.")
    if event is None:
        return Response(name, classes, default if len(classes) == 2 else None)
    if np.ndim(event) or event not in classes:  # type: ignore[arg-type]
        raise PressError(f"event={event!r} is not a class of {name}. It has {listing(classes)}.")
    if len(classes) > 2:
        raise PressError(
            f"event= is for two classes, and {name} has {len(classes)}. For one class against the "
            f"rest, write 'I({written(name)} == {event!r}) ~ ...'."
        )
    return Response(name, classes, classes.index(event))
