"""The kinds of field in a saved file. One description writes a field, and checks it when read.

A kind is `int` (from 0 up), `float`, `str`, `bool`, a list of one kind, or one of those below.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

SCALAR = str | int | float | bool | None
OR_NAN = object()  # A float that may be NaN, which JSON writes as null.
OR_INF = object()  # The same for a positive float that may be infinite.


@dataclass(frozen=True)
class Maybe:
    """A kind, or null."""

    kind: Any


class Numbers:
    """An array. Axes that share a name must have one length throughout the file."""

    def __init__(self, *axes: str | int, dtype: type = float, finite: bool = True) -> None:
        self.axes, self.dtype, self.finite = axes, dtype, finite


class Record:
    """Named fields, which are a value's attributes or items, and the arguments of `build`.

    `getters` give the fields that are neither.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        getters: dict[str, Callable[[Any], Any]] | None = None,
        /,
        **fields: Any,
    ) -> None:
        self.build, self.getters, self.fields = build, getters or {}, fields

    def get(self, value: Any, name: str) -> Any:
        if name in self.getters:
            return self.getters[name](value)
        return value[name] if isinstance(value, dict) else getattr(value, name)


def dump(kind: Any, value: Any) -> Any:
    """A value as plain data and arrays."""
    if (
        value is None
        or (kind is OR_NAN and np.isnan(value))
        or (kind is OR_INF and value == np.inf)
    ):
        return None
    if isinstance(kind, Maybe):
        return dump(kind.kind, value)
    if isinstance(kind, Record):
        return {name: dump(own, kind.get(value, name)) for name, own in kind.fields.items()}
    return [dump(kind[0], item) for item in value] if isinstance(kind, list) else value


def parse(kind: Any, plain: Any, where: str, lengths: dict[str | int, int]) -> Any:
    """The inverse of `dump`. A `ValueError` says `where` the data are not of their kind."""
    if isinstance(kind, Maybe):
        return None if plain is None else parse(kind.kind, plain, where, lengths)
    if isinstance(kind, Record):
        if isinstance(plain, dict) and plain.keys() == kind.fields.keys():
            each = kind.fields.items()
            return kind.build(**{n: parse(k, plain[n], f"{where}.{n}", lengths) for n, k in each})
    elif isinstance(kind, list):
        if isinstance(plain, list):
            return tuple(parse(kind[0], item, where, lengths) for item in plain)
    elif isinstance(kind, Numbers):
        if isinstance(plain, np.ndarray) and plain.ndim == len(kind.axes):
            axes = zip(kind.axes, plain.shape, strict=True)
            shape = tuple(a if isinstance(a, int) else lengths.setdefault(a, n) for a, n in axes)
            typed = (plain.dtype.kind == "f") == (kind.dtype is float)
            if shape == plain.shape and typed and (not kind.finite or np.isfinite(plain).all()):
                return plain.astype(kind.dtype, copy=False)
    elif kind is OR_NAN and (plain is None or plain != plain):
        return np.nan
    elif kind is OR_INF:
        if plain is None or (type(plain) in (int, float) and plain > 0):
            return np.inf if plain is None else float(plain)
    elif kind in (float, OR_NAN):
        if type(plain) in (int, float) and math.isfinite(plain):
            return float(plain)
    elif isinstance(plain, kind) and not (kind is int and (type(plain) is bool or plain < 0)):
        return plain
    raise ValueError(f"{where} does not hold what it should.")


def expect(holds: object, what: str) -> None:
    """Refuse fields that are each of their kind, but do not fit together."""
    if not holds:
        raise ValueError(f"{what} do not fit the rest of the model.")
