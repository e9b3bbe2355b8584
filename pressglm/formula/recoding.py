"""The map from the fitted design's coefficients to the user's.

Both designs are expanded in one basis: products of raw numbers and of dummies for each level but
the first. That makes the map exact algebra, whatever the rows hold, and keeps it sparse.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from itertools import product as cross
from math import prod

import numpy as np
from scipy import sparse

from pressglm.arrays import CHUNK_CELLS, Array, cuts
from pressglm.formula.factors import Factor
from pressglm.formula.scaling import Key, owners_of
from pressglm.formula.terms import Part, Product, UserCoding

Entries = tuple[Array, Array, Array]  # Rows, columns and values.


def coefficient_map(
    user: UserCoding, fitted: Sequence[Product], factors: Sequence[Factor]
) -> sparse.csr_array:
    """T such that (the fitted columns) = (the user's columns) T, and so B_user = T B."""
    keys = owners_of(user, factors)
    sizes = (prod(_dimension(factors[i]) for i in key) for key in keys)
    offsets, size = (
        dict(zip(keys, accumulate(sizes, initial=0), strict=False)),
        len(user.column_names),
    )

    def in_basis(products: Sequence[Product]) -> Entries:
        starts = accumulate((product.width for product in products), initial=0)
        each = (
            (rows + offsets[key], columns + start, values)
            for product, start in zip(products, starts, strict=False)
            for key, (rows, columns, values) in _expanded(product, factors)
        )
        rows, columns, values = map(np.concatenate, zip(*each, strict=True))
        return rows, columns, values

    inverse = _matrix(_inverted(in_basis(user.products)), size, size)
    return inverse @ _matrix(in_basis(fitted), size, sum(product.width for product in fitted))


def _expanded(product: Product, factors: Sequence[Factor]) -> Iterator[tuple[Key, Entries]]:
    """A product's columns as sums over sets of its factors, each in that set's own basis."""
    for chosen in cross(*(_pieces(part, factors[part.factor]) for part in product.parts)):
        key = tuple(sorted(p.factor for p, c in zip(product.parts, chosen, strict=True) if c[0]))
        rows, columns, values, stride = np.zeros(1, int), np.zeros(1, int), np.ones(1), 1
        for part, (_, width, (i, j, entries)) in zip(product.parts, chosen, strict=True):
            step = prod(_dimension(factors[k]) for k in key if k < part.factor)
            rows, columns = (
                (rows + step * i[:, None]).ravel(),
                (columns + stride * j[:, None]).ravel(),
            )
            values, stride = (values * entries[:, None]).ravel(), stride * width
        yield key, (rows, columns, values)


def _pieces(part: Part, factor: Factor) -> Iterator[tuple[bool, int, Entries]]:
    """What varies in a part's columns, and what is constant, as (varies, width, entries)."""
    if part.basis is not None:
        level, varying = part.basis[0], part.basis[1:] - part.basis[0]
        i, j = varying.nonzero()
        yield True, len(level), (i, j, varying[i, j])
    else:
        each = np.arange(factor.width)
        scale = np.ones(factor.width) if part.scale is None else part.scale
        level = np.zeros(factor.width) if part.center is None else -part.center / scale
        yield True, len(level), (each, each, 1 / scale)
    if len(j := level.nonzero()[0]):
        yield False, len(level), (0 * j, j, level[j])


def _inverted(entries: Entries) -> Entries:
    """Of a square matrix. Under the default coding, each entry is alone in its row and column."""
    rows, columns, values = entries
    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    found = [(columns[alone], rows[alone], 1 / values[alone])]
    if not alone.all():
        from scipy.sparse.linalg import splu

        (used, i), (own, j) = (np.unique(a[~alone], return_inverse=True) for a in (rows, columns))
        n = len(used)
        factored = splu(sparse.csc_matrix((values[~alone], (i, j))))
        for cut in cuts(n, max(1, CHUNK_CELLS // n)):
            block = factored.solve(np.eye(len(used[cut]), n, cut.start).T)
            i, j = np.nonzero(abs(block) > 1e-12 * abs(block).max(axis=0))
            found.append((own[i], used[cut][j], block[i, j]))
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    return rows, columns, values


def _matrix(entries: Entries, *shape: int) -> sparse.csr_array:
    return sparse.csr_array((entries[2], entries[:2]), shape=shape)


def _dimension(factor: Factor) -> int:
    return factor.width if factor.levels is None else len(factor.levels) - 1
