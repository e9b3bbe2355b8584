"""The design that is fitted.

A prior on the user's own columns would make the fit depend on units and on the reference level.
The fitted design spans the same space, but numeric factors are centred and scaled, and categorical
ones use orthonormal contrasts, which treat all levels alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from itertools import product as cross
from math import prod

import numpy as np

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
    owners = owners_of(user, factors)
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


def _part(i: int, factor: Factor, spread: Spread | None, centred: bool, one_hot: int) -> Part:
    if spread is None:
        n = len(factor.levels or ())
        return Part(i, level_basis(n, n > one_hot and centred))
    center, scale = (spread.center, spread.scale) if centred else (0.0, spread.size)
    # Bends come centred, and their sizes are their prior's.
    return Part(i, None, np.where(factor.bends, 0.0, center), np.where(factor.bends, 1.0, scale))


def owners_of(user: UserCoding, factors: Sequence[Factor]) -> dict[Key, int]:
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
