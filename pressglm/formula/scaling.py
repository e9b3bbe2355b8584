"""The design that is fitted, and the map from its coefficients to the user's.

A prior on the user's own columns would make the fit depend on units and on the reference level.
The fitted design spans the same space, but numeric factors are centred and scaled, and categorical
ones use orthonormal contrasts, which treat all levels alike.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from itertools import product as cross
from math import prod

import numpy as np
from scipy import sparse

from pressglm.arrays import Array, contrasts
from pressglm.formula.factors import Factor
from pressglm.formula.spread import Spread
from pressglm.formula.terms import Part, Product, UserCoding

Key = tuple[int, ...]


def fitted_products(
    user: UserCoding, factors: Sequence[Factor], spreads: Sequence[Spread | None], one_hot: int
) -> tuple[Product, ...]:
    """The fitted design's products. A factor with over `one_hot` levels gets a column for each.

    That is one column too many, which a penalty resolves. It lets the lasso zero single levels, and
    keeps a factor of many levels sparse.
    """
    owners = _owners(user, factors)
    products = []
    for key, term in owners.items():
        centred: list[int] = []
        for i in key:
            # Centring a factor adds lower-order columns, which the model must already hold.
            margins = ({i, *more} for k in range(len(key)) for more in combinations(centred, k))
            if all(tuple(j for j in key if j not in gone) in owners for gone in margins):
                centred.append(i)
        parts = [_part(i, factors[i], spreads[i], i in centred, one_hot) for i in key]
        products.append(product_of(term, tuple(parts), factors))
    return tuple(products)


def product_of(term: int, parts: tuple[Part, ...], factors: Sequence[Factor]) -> Product:
    each = (factors[p.factor].width if p.basis is None else p.basis.shape[1] for p in parts)
    return Product(term, parts, prod(each))


def level_basis(n: int, one_hot: bool) -> Array:
    """The fitted columns of a factor with n levels, a row for each level."""
    return np.eye(n) if one_hot else contrasts(n)


def coefficient_map(
    user: UserCoding, fitted: Sequence[Product], factors: Sequence[Factor]
) -> sparse.csr_array:
    """T such that (the fitted columns) = (the user's columns) T, and so B_user = T B.

    Both designs are expanded in one basis, products of raw numbers and orthonormal contrasts. That
    makes T exact algebra, whatever the rows hold.
    """
    offsets, bucket_of = _layout(user, factors)
    inverses = _basis_in_user_columns(user, factors, offsets)
    rows, columns, entries = [], [], []
    start = 0
    for product in fitted:
        for key, block in _expand(product, factors):
            positions, inverse = inverses[bucket_of[key]]
            if inverse is not None:
                block = inverse[:, offsets[key] : offsets[key] + len(block)] @ block
                block[np.abs(block) < 1e-12 * np.abs(block).max(axis=0, initial=0)] = 0
            i, j = block.nonzero()
            rows.append(positions[i])
            columns.append(start + j)
            entries.append(block[i, j])
        start += product.width
    where = (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array((np.concatenate(entries), where), shape=(len(user.column_names), start))


def _part(i: int, factor: Factor, spread: Spread | None, centred: bool, one_hot: int) -> Part:
    if spread is None:
        n = len(factor.levels or ())
        return Part(i, level_basis(n, n > one_hot and centred))
    if centred:
        return Part(i, center=spread.center, scale=spread.scale)
    return Part(i, center=np.zeros_like(spread.center), scale=spread.size)


def _owners(user: UserCoding, factors: Sequence[Factor]) -> dict[Key, int]:
    """Each set of factors whose product the design spans, with the term that brings it."""
    owners: dict[Key, int] = {}
    for product in user.products:
        choices = []
        for part in product.parts:
            full = part.basis is not None and part.basis.shape[0] == part.basis.shape[1]
            choices.append([(), (part.factor,)] if full else [(part.factor,)])
        for chosen in cross(*choices):
            owners.setdefault(tuple(sorted(sum(chosen, ()))), product.term)
    return owners


def _layout(user: UserCoding, factors: Sequence[Factor]) -> tuple[dict[Key, int], dict[Key, Key]]:
    """Each key's offset in its bucket. Keys with the same numeric factors share a bucket."""
    offsets, bucket_of = {}, {}
    filled: dict[Key, int] = defaultdict(int)
    for key in _owners(user, factors):
        bucket = bucket_of[key] = tuple(i for i in key if factors[i].levels is None)
        offsets[key] = filled[bucket]
        filled[bucket] += prod(_dimension(factors[i]) for i in key)
    return offsets, bucket_of


def _basis_in_user_columns(
    user: UserCoding, factors: Sequence[Factor], offsets: dict[Key, int]
) -> dict[Key, tuple[Array, Array | None]]:
    """For each bucket: its user columns, and the basis in terms of them (None if the same)."""
    members: dict[Key, list[tuple[int, Product]]] = defaultdict(list)
    start = 0
    for product in user.products:
        bucket = tuple(sorted(p.factor for p in product.parts if p.basis is None))
        members[bucket].append((start, product))
        start += product.width
    found: dict[Key, tuple[Array, Array | None]] = {}
    for bucket, group in members.items():
        positions = np.concatenate([np.arange(at, at + product.width) for at, product in group])
        if len(positions) == 1 and all(p.basis is None for _, q in group for p in q.parts):
            found[bucket] = positions, None
            continue
        matrix, column = np.zeros((len(positions), len(positions))), 0
        for _, product in group:
            for key, block in _expand(product, factors):
                rows = slice(offsets[key], offsets[key] + len(block))
                matrix[rows, column : column + product.width] = block
            column += product.width
        found[bucket] = positions, np.linalg.inv(matrix)
    return found


def _expand(product: Product, factors: Sequence[Factor]) -> Iterator[tuple[Key, Array]]:
    """A product's columns as sums over sets of its factors: (key, basis columns x its columns)."""
    choices = []
    for part in product.parts:
        if part.basis is not None:
            level, varying = part.basis.mean(axis=0), contrasts(len(part.basis)).T @ part.basis
            level[np.abs(level) < 1e-14] = 0
        elif part.center is None or part.scale is None:
            level, varying = np.zeros(1), np.eye(factors[part.factor].width)
        else:
            level, varying = -part.center / part.scale, np.diag(1 / part.scale)
        choices.append([((part.factor,), varying)] + [((), level[None])] * bool(level.any()))
    for chosen in cross(*choices):
        kept = [i for factor, _ in chosen for i in factor]
        block = reduce(lambda a, b: np.kron(b, a), [m for _, m in chosen] or [np.ones((1, 1))])
        if kept != sorted(kept):
            # The basis lists a key's factors in sorted order, whichever order the term has.
            shape = [_dimension(factors[i]) for i in reversed(kept)]
            axes = [len(kept) - 1 - kept.index(i) for i in sorted(kept, reverse=True)]
            block = block[np.arange(len(block)).reshape(shape).transpose(axes).ravel()]
        yield tuple(sorted(kept)), block


def _dimension(factor: Factor) -> int:
    return factor.width if factor.levels is None else len(factor.levels) - 1
