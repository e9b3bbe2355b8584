"""The recipe that turns rows into the fitted design matrix. It is plain data, and holds no row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from pressglm import limits
from pressglm.arrays import Array
from pressglm.formula.aliasing import Profile, aliased
from pressglm.formula.columns import Column, Table, take
from pressglm.formula.factors import Factor, total_offset
from pressglm.formula.recoding import coefficient_map
from pressglm.formula.spread import Spread, restrained
from pressglm.formula.terms import Part, Product, UserCoding
from pressglm.matrix import Matrix, Shifted
from pressglm.parallel import map_threads

SPARSE_LEVELS = 64

_CHUNK_CELLS = 250_000


@dataclass(frozen=True, eq=False)
class Design:
    """A formula's right side after the fit.

    The fitted columns are those of `products` that are `kept`, less `shift`. `to_user` maps their
    coefficients to those of the user's `column_names`. `user_term` and `fitted_term` give each
    column's position in `terms`. `sd_units` is the sd of a user column's continuous part, else 1.
    """

    terms: tuple[str, ...]
    column_names: tuple[str, ...]
    user_term: Array
    sd_units: Array
    factors: tuple[Factor, ...]
    products: tuple[Product, ...]
    kept: Array
    shift: Array
    to_user: sparse.csr_array
    collinear: tuple[str, ...] = ()
    offsets: tuple[Factor, ...] = ()

    @cached_property
    def fitted_term(self) -> Array:
        return self.per_column([product.term for product in self.products])

    @cached_property
    def is_intercept(self) -> Array:
        return self.per_column([not product.parts for product in self.products])

    @cached_property
    def smooth_terms(self) -> list[str]:
        """The terms that hold an `s()`."""
        smooth = {i for i, factor in enumerate(self.factors) if factor.expression.is_smooth}
        own = (p.term for p in self.products if any(part.factor in smooth for part in p.parts))
        return [self.terms[term] for term in dict.fromkeys(own)]

    @cached_property
    def is_bend(self) -> Array:
        return bends_in(self.products, self.factors)[self.kept]

    @cached_property
    def variables(self) -> list[str]:
        """The data's columns that the predictors use."""
        return _columns_of(self.factors)

    @cached_property
    def factors_of(self) -> dict[str, list[int]]:
        """The positions of the factors that use each variable."""
        found: dict[str, list[int]] = {name: [] for name in self.variables}
        for i, factor in enumerate(self.factors):
            for name in set(factor.expression.columns.values()):
                found[name].append(i)
        return found

    @cached_property
    def variables_of(self) -> list[set[str]]:
        """The variables that each product uses."""
        names = [set(factor.expression.columns.values()) for factor in self.factors]
        return [set().union(*(names[part.factor] for part in p.parts)) for p in self.products]

    def variables_in(self, terms: Iterable[str]) -> list[str]:
        """The variables of some terms, in the formula's order."""
        wanted = set(terms)
        each = zip(self.products, self.variables_of, strict=True)
        used = set().union(*(names for p, names in each if self.terms[p.term] in wanted))
        return [name for name in self.variables if name in used]

    def columns_of(self, variable: str, alone: bool = False) -> Array:
        """The fitted columns that move with a variable; if `alone`, with no other."""
        uses = [names == {variable} if alone else variable in names for names in self.variables_of]
        return np.flatnonzero(self.per_column(uses))

    @cached_property
    def tested_terms(self) -> dict[str, Array]:
        """The fitted columns of each term, but for the intercept and terms that were left out."""
        order = np.flatnonzero(~self.is_intercept)
        terms, starts = np.unique(self.fitted_term[order], return_index=True)
        pieces = np.split(order, starts[1:]) if len(order) else []
        return {self.terms[term]: piece for term, piece in zip(terms, pieces, strict=True)}

    @cached_property
    def user_columns(self) -> dict[str, Array]:
        """The user's columns of each term."""
        ends = np.searchsorted(self.user_term, np.arange(1, len(self.terms)))
        return dict(zip(self.terms, np.split(np.arange(len(self.user_term)), ends), strict=True))

    @cached_property
    def listed_columns(self) -> dict[str, Array]:
        """The same, as tables and pictures show them. A smooth's basis would tell nobody much."""
        return self.user_columns | dict.fromkeys(self.smooth_terms, np.empty(0, int))

    @property
    def left_out(self) -> list[str]:
        """Terms that are constant or repeat earlier ones."""
        used = set(self.fitted_term.tolist())
        return [name for i, name in enumerate(self.terms) if i not in used]

    def per_column(self, per_product: Sequence[object]) -> Array:
        repeated = np.repeat(np.array(per_product), [product.width for product in self.products])
        return repeated[self.kept]

    def complete_rows(self, table: Table) -> tuple[dict[str, Column], Array]:
        """The columns in use, cut to the rows that can be predicted, and a mask of those rows."""
        factors = [*self.factors, *self.offsets]
        data = {name: table.column(name) for name in _columns_of(factors)}
        complete = np.ones(len(table), dtype=bool)
        for factor in factors:
            complete &= ~factor.expression.missing(data)
        if not complete.all():
            data = {name: take(column, complete) for name, column in data.items()}
        return data, complete

    def values(self, data: Mapping[str, Column]) -> list[Array]:
        """Each factor's values for complete rows."""
        return [factor.values(data) for factor in self.factors]

    def offset(self, data: Mapping[str, Column]) -> Array | None:
        """The offset of complete rows, if the formula has one."""
        return total_offset(self.offsets, data)

    def matrix(self, values: Sequence[Array], n: int) -> Matrix:
        """The fitted design, (n, p)."""
        return self.finished(fitted_matrix(self.products, values, n))

    def finished(self, raw: Matrix) -> Matrix:
        """From all the products' columns, which this overwrites, to the kept and shifted ones."""
        x = raw.columns(self.kept) if len(self.kept) < raw.width else raw
        if x.is_sparse:
            return Shifted(x.values.tocsr(), np.ones(x.width), self.shift)
        if x.values.dtype == np.float32:
            return Shifted(x.values, np.ones(x.width), self.shift)
        np.subtract(x.values, self.shift, out=x.values)
        return x

    def user_units(self) -> Array:
        """How many of the user's units a fitted column's unit holds, for `standardize=False`."""

        def units(part: Part) -> Array:
            if part.basis is None:
                return np.asarray(part.scale)
            # Of two levels, the user's column is a 0/1 dummy.
            return (
                np.full(1, np.sqrt(0.5)) if len(part.basis) == 2 else np.ones(part.basis.shape[1])
            )

        return _multiplied(self.products, units)[self.kept]


def bends_in(products: Sequence[Product], factors: Sequence[Factor]) -> Array:
    """Which of the products' columns are a smooth's bend, or a product with one."""

    def straight(part: Part) -> Array:
        return ~factors[part.factor].bends if part.basis is None else np.ones(part.basis.shape[1])

    if not any(factor.expression.is_smooth for factor in factors):
        return np.zeros(sum(product.width for product in products), bool)
    return _multiplied(products, straight) == 0


def _multiplied(products: Sequence[Product], of_part: Callable[[Part], Array]) -> Array:
    """For each column of the products, the product of what its parts' columns are given."""
    each = (
        reduce(lambda own, part: np.outer(of_part(part), own).ravel(), p.parts, np.ones(1))
        for p in products
    )
    return np.concatenate(list(each))


def _columns_of(factors: Sequence[Factor]) -> list[str]:
    return list(dict.fromkeys(n for each in factors for n in each.expression.columns.values()))


def build(
    products: Sequence[Product], values: Sequence[Array], n: int, n_jobs: int | None = 1
) -> Array:
    """The columns of `products` side by side, each contiguous in memory."""
    width = sum(product.width for product in products)
    limits.check(
        n * width,
        limits.DENSE_CELLS,
        "The number of cells in the design matrix",
        "Use fewer rows or columns.",
    )
    # A model this wide is fitted without its Hessian, and then float32 is as good as its inputs.
    single = (
        width > limits.NEWTON_PARAMETERS
        and all(v.dtype != np.float64 for v in values)
        and any(v.ndim == 2 for v in values)
    )
    x = np.empty((width, n), np.float32 if single else np.float64)
    starts = np.cumsum([0, *(product.width for product in products)]).tolist()
    step = max(1, _CHUNK_CELLS // max(1, *(product.width for product in products)))

    def fill(at: int) -> None:
        some, size = {i: v[at : at + step] for i, v in enumerate(values)}, min(step, n - at)
        for product, start, end in zip(products, starts, starts[1:], strict=False):
            x[start:end, at : at + step] = product.columns(some, size)

    list(map_threads(fill, range(0, n, step), n_jobs))
    return x.T


def fitted_matrix(
    products: Sequence[Product], values: Sequence[Array], n: int, n_jobs: int | None = 1
) -> Matrix:
    """The fitted products' columns, sparse if a factor has many levels."""
    bases = (part.basis for product in products for part in product.parts if part.one_hot)
    if not any(basis is not None and len(basis) > SPARSE_LEVELS for basis in bases):
        return Matrix(build(products, values, n, n_jobs))
    starts = np.cumsum([0, *(product.width for product in products)], dtype=np.int32)
    entries = [product.entries(dict(enumerate(values)), n) for product in products]
    data = np.vstack([data for data, _ in entries])
    index = np.vstack([index + start for (_, index), start in zip(entries, starts, strict=False)])
    layout = data.T.ravel(), index.T.ravel(), np.arange(n + 1) * len(data)
    return Matrix(sparse.csr_array(layout, shape=(n, starts[-1])))


def learn_design(
    user: UserCoding,
    factors: Sequence[Factor],
    spreads: Sequence[Spread | None],
    products: tuple[Product, ...],
    profile: Profile,
    offsets: tuple[Factor, ...],
) -> Design:
    """The design whose products have this profile on the training rows."""
    to_user = coefficient_map(user, products, factors)
    means, shift = np.zeros((2, len(profile.sums)))
    if not products[0].parts:
        means[1:] = profile.sums[1:] / profile.sums[0]
        shift = restrained(means)
        to_user = _shifted(to_user, shift)
    owner = np.repeat(np.arange(len(products)), [product.width for product in products])
    gone, dependent = aliased(profile, means, owner)
    redundant = [any(part.one_hot for part in product.parts) for product in products]
    collinear = (products[i].term for i in owner[dependent] if not redundant[i])
    kept = np.flatnonzero(~gone)
    return Design(
        user.terms,
        user.column_names,
        np.repeat([p.term for p in user.products], [p.width for p in user.products]),
        np.concatenate([_sd_units(product, spreads) for product in user.products]),
        tuple(_with_compared(factors, spreads, user)),
        products,
        kept,
        shift[kept],
        to_user[:, kept] if gone.any() else to_user,
        tuple(dict.fromkeys(user.terms[term] for term in collinear)),
        offsets,
    )


def _with_compared(
    factors: Sequence[Factor], spreads: Sequence[Spread | None], user: UserCoding
) -> Iterator[Factor]:
    """A contrast's reference is the level whose row is all zeros."""
    references = {
        part.factor: int(part.basis.any(axis=1).argmin())
        for product in user.products
        for part in product.parts
        if part.basis is not None and not part.one_hot
    }
    for i, (factor, spread) in enumerate(zip(factors, spreads, strict=True)):
        if levels := factor.levels:
            k = references.get(i, 0)
            yield replace(factor, compared=(levels[k], *levels[:k], *levels[k + 1 :]))
        elif spread and factor.width == 1 and spread.two_valued[0] and spread.sd[0] > 0:
            yield replace(factor, compared=(spread.low.item(), spread.high.item()))
        else:
            yield factor


def _sd_units(product: Product, spreads: Sequence[Spread | None]) -> Array:
    unit = np.ones(1)
    for part in product.parts:
        if part.basis is not None:
            unit = np.tile(unit, part.basis.shape[1])
        elif spread := spreads[part.factor]:
            unit = (np.where(spread.two_valued, 1, spread.sd)[:, None] * unit).ravel()
    return unit


def _shifted(to_user: sparse.csr_array, shift: Array) -> sparse.csr_array:
    """Subtracting a constant from a column moves the coefficients that make up the constant."""
    entries = to_user.tocoo()
    first = entries.col == 0
    rows = np.concatenate([entries.row, np.repeat(entries.row[first], len(shift))])
    columns = np.concatenate([entries.col, np.tile(np.arange(len(shift)), first.sum())])
    data = np.concatenate([entries.data, -np.outer(entries.data[first], shift).ravel()])
    return sparse.csr_array((data, (rows, columns)), shape=to_user.shape)
