"""Terms as products of coded factors, and patsy's choice of those codings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import patsy

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError, listing
from pressglm.formula.factors import Factor

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Part:
    """One factor's columns in a product.

    A categorical factor looks its code up in `basis` (levels, k). A numeric one is
    `(x - center) / scale`.
    """

    factor: int
    basis: Array | None = None
    center: Array | None = None
    scale: Array | None = None

    @property
    def one_hot(self) -> bool:
        """In the fitted design, a square basis is the identity."""
        return self.basis is not None and self.basis.shape[0] == self.basis.shape[1]

    def columns(self, values: Array) -> Array:
        """(k, n)."""
        if self.basis is not None:
            return self.basis.T.take(values, axis=1)
        if self.center is None or self.scale is None:
            return values.T
        scaled: Array = values.T - self.center[:, None]
        scaled /= self.scale[:, None]
        return scaled


@dataclass(frozen=True, eq=False)
class Product:
    """Every product of one column from each part; as in patsy, the first part varies fastest."""

    term: int
    parts: tuple[Part, ...]
    width: int

    def columns(self, values: Mapping[int, Array], n: int) -> Array:
        """(width, n), from the values of its factors."""
        if not self.parts:
            return np.ones((1, n))
        first, *rest = (part.columns(values[part.factor]) for part in self.parts)
        for other in rest:
            first = (other[:, None] * first).reshape(len(other) * len(first), n)
        return first

    def entries(self, values: Mapping[int, Array], n: int) -> tuple[Array, Array]:
        """A fitted product's entries (k, n) and their columns, without one-hot parts' zeros."""
        data, index, stride = np.ones((1, n)), np.zeros((1, n), dtype=np.int32), 1
        for part in self.parts:
            if part.basis is not None and part.one_hot:
                index = index + stride * values[part.factor].astype(np.int32)
                stride *= len(part.basis)
                continue
            own = part.columns(values[part.factor])
            steps = stride * np.arange(len(own), dtype=np.int32)
            data = (own[:, None] * data).reshape(len(own) * len(data), n)
            index = (steps[:, None, None] + index).reshape(data.shape)
            stride *= len(own)
        return data, index


@dataclass(frozen=True, eq=False)
class UserCoding:
    """The design as the user reads it: patsy's terms, columns and contrasts."""

    terms: tuple[str, ...]
    column_names: tuple[str, ...]
    products: tuple[Product, ...]


def code_terms(
    terms: Sequence[tuple[int, ...]], factors: Sequence[Factor], contrasts: Sequence[Any]
) -> UserCoding:
    """Let patsy order the terms and choose contrasts that leave no column redundant."""
    sizes = [factor.width if factor.levels is None else len(factor.levels) for factor in factors]
    most = sum(prod(max(1, sizes[i] - (factors[i].levels is not None)) for i in t) for t in terms)
    limits.check(most, limits.COLUMNS, "The number of design columns", "Use fewer interactions.")
    stand_ins = [_StandIn(i, factor, contrasts[i]) for i, factor in enumerate(factors)]
    # A term with no categorical factor, and none beside it, leaves nothing to choose.
    buckets: dict[frozenset[int], list[tuple[int, ...]]] = {frozenset(): []}
    for term in terms:
        buckets.setdefault(frozenset(i for i in term if factors[i].levels is None), []).append(term)
    names, columns, products = list[str](), list[str](), list[Product]()
    for numeric, bucket in buckets.items():
        if not bucket:
            continue
        if (
            len(bucket) == 1
            and len(bucket[0]) == len(numeric)
            and all(sizes[i] == 1 for i in numeric)
        ):
            products.append(Product(len(names), tuple(map(Part, bucket[0])), 1))
            names.append(":".join(factors[i].name for i in bucket[0]) or INTERCEPT)
            columns.append(names[-1])
            continue
        info = _ask_patsy([patsy.Term([stand_ins[i] for i in term]) for term in bucket])
        for term, subterms in info.term_codings.items():
            products += [_product(len(names), subterm) for subterm in subterms]
            names.append(term.name())
        columns += info.column_names
    if len(set(columns)) < len(columns):
        twice = next(name for name in columns if columns.count(name) > 1)
        raise PressError(f"Two design columns would be named {twice!r}. Rename that column.")
    return UserCoding(tuple(names), tuple(columns), tuple(products))


def _ask_patsy(terms: list[Any]) -> Any:
    try:
        environment = patsy.EvalEnvironment([{}])
        return patsy.design_matrix_builders([terms], lambda: iter([{}]), environment)[0]
    except Exception as error:  # A contrast can be any object that the formula made.
        factors = dict.fromkeys(f.factor for t in terms for f in t.factors if f.factor.levels)
        known = "; ".join(f"{f.name} has the levels {listing(f.levels)}" for f in factors)
        raise PressError(f"Cannot code the contrasts: {error}. {known}.") from None


def _product(term: int, subterm: Any) -> Product:
    parts = []
    for stand_in in subterm.factors:
        contrast = subterm.contrast_matrices.get(stand_in)
        if contrast is not None and stand_in.contrast is not None:
            _check_contrast(contrast.matrix, stand_in.name())
        parts.append(Part(stand_in.index, None if contrast is None else contrast.matrix))
    return Product(term, tuple(parts), subterm.num_columns)


def _check_contrast(matrix: Array, name: str) -> None:
    n, k = matrix.shape
    spanned = matrix if k == n else np.column_stack([np.ones(n), matrix])
    if spanned.shape[1] != n or not np.isfinite(matrix).all() or np.linalg.matrix_rank(spanned) < n:
        raise PressError(
            f"The contrast of {name} must have one column fewer than there are levels, and tell "
            "all levels apart. For a single score, make a numeric column."
        )


class _StandIn:
    """A factor in patsy's protocol that shows its kind and levels, and no rows."""

    origin = None

    def __init__(self, index: int, factor: Factor, contrast: Any) -> None:
        self.index, self.factor, self.contrast = index, factor, contrast

    def name(self) -> str:
        return self.factor.name

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        levels = self.factor.levels
        if levels is None:
            return np.zeros((1, self.factor.width))
        return patsy.builtins.C(levels[:1], self.contrast, levels)
