"""Shapley values of the original variables for a row's prediction.

A variable that is left out takes its value from a row of the background. The logits and the linear
part are sums over the terms, so only terms of several variables need mixed rows built.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from pressglm.arrays import Array, evenly, mixed, softmax
from pressglm.fitting.problem import Fit
from pressglm.formula.columns import Coded, Column, sort_levels, take
from pressglm.formula.design import Design, fitted_matrix
from pressglm.inference.population import Population

MOST_VARIABLES = 500

_MOST_EXACT, _MOST_ORDERS, _MOST_CELLS = 300_000, 1000, 10_000_000


@dataclass(frozen=True, eq=False)
class Coalitions:
    """S mixed rows: which variables are the explained row's (v, S), and their `background` rows.

    `parts` (S, 1 + v) turns their predictions into the baseline and the Shapley values.
    """

    own: Array
    background: Array
    parts: Array

    @classmethod
    def of(cls, count: int, weight: Array) -> Coalitions:
        exact = count < 30 and 2**count * len(weight) <= _MOST_EXACT
        return cls._every(count, weight) if exact else cls._sampled(count, weight)

    @classmethod
    def _every(cls, count: int, weight: Array) -> Coalitions:
        own = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
        size = own.sum(axis=1, keepdims=True)
        others = size - own
        shares = np.where(own, 1, -1) * special.beta(others + 1, count - others)
        parts = np.kron(np.hstack([size == 0, shares]), weight[:, None])
        return cls(
            np.repeat(own, len(weight), axis=0).T, np.tile(np.arange(len(weight)), len(own)), parts
        )

    @classmethod
    def _sampled(cls, count: int, weight: Array) -> Coalitions:
        """Each background row walks to the explained one in a random order, and in its reverse."""
        orders = min(_MOST_ORDERS, _MOST_CELLS // (2 * count**2))
        if len(weight) <= orders:
            rows = np.tile(np.arange(len(weight)), orders // len(weight))
            share = weight[rows] / (orders // len(weight))
        else:
            rows = np.searchsorted(np.cumsum(weight)[:-1], evenly(1, orders))
            share = np.full(orders, 1 / orders)
        turn = np.random.default_rng(0).permuted(np.tile(np.arange(count), (len(rows), 1)), axis=1)
        turn, steps = np.vstack([turn, count - 1 - turn])[:, None], np.arange(count + 1)[:, None]
        first = np.broadcast_to(steps == 0, (len(turn), count + 1, 1))
        parts = np.concatenate([first, 1.0 * (steps == turn + 1) - (steps == turn)], axis=2)
        parts *= np.tile(share / 2, 2)[:, None, None]
        own = (turn < steps).reshape(-1, count).T
        return cls(own, np.repeat(np.tile(rows, 2), count + 1), parts.reshape(-1, count + 1))


@dataclass(frozen=True, eq=False)
class Explainer:
    """A fit, and the `background` that a prediction is compared with."""

    fit: Fit
    background: Population

    @property
    def design(self) -> Design:
        return self.background.design

    def explain(self, data: Mapping[str, Column], n: int, offset: Array | None) -> Array:
        """The baseline and each variable's part for n complete rows, (n, outputs, 1 + v)."""
        family, plan, found = self.fit.mixture.family, self._plan, []
        values, own = self.design.values(data), 1.0 * plan.own
        alone = self._alone(values, n)
        for i in range(n):
            sums = self._others + alone[:, :, i].T @ own
            if self._joint:
                sums += self._sums(self._joint, self._mixed(data, values, i), len(plan.background))
            shift = sums[-1] + (0 if offset is None else offset[i])
            means = family.means(
                self.fit.phi, shift if family.linear or offset is not None else None
            )
            each = mixed(means[0][:, family.outputs], softmax(sums[:-1], axis=0))
            found.append(each @ plan.parts)
        parts = np.reshape(found, (n, len(family.outputs), plan.parts.shape[1]))
        parts[..., 0] += family.origin
        return parts

    @cached_property
    def _plan(self) -> Coalitions:
        return Coalitions.of(len(self.design.variables), self.background.weight)

    @cached_property
    def _coef(self) -> tuple[list[Array], Array]:
        """The logits' and the linear part's coefficients on each product, and their constant."""
        fit, design = self.fit, self.design
        coef, ends = (
            np.vstack([fit.coef, fit.mixture.family.unit * fit.slopes]),
            np.cumsum([p.width for p in design.products]),
        )
        every = np.zeros((len(coef), ends[-1]))
        every[:, design.kept] = coef
        return np.split(every, ends[:-1], axis=1), coef @ (design.is_intercept - design.shift)

    @cached_property
    def _joint(self) -> list[int]:
        return [k for k, names in enumerate(self.design.variables_of) if len(names) > 1]

    @cached_property
    def _others(self) -> Array:
        """What the variables that stay the background's add to each mixed row."""
        plan = self._plan
        alone = self._alone(self.background.values, len(self.background.weight))
        total = np.tile(self._coef[1][:, None], len(plan.background))
        for each, own in zip(alone, plan.own, strict=True):
            total += each[:, plan.background] * ~own
        return total

    def _alone(self, values: Sequence[Array], n: int) -> Array:
        """What the terms of each single variable add, (v, J + 1, n)."""
        uses = list(enumerate(self.design.variables_of))
        each = ([k for k, names in uses if names == {name}] for name in self.design.variables)
        found = [self._sums(products, values, n) for products in each]
        return np.reshape(found, (len(found), len(self._coef[1]), n))

    def _sums(self, products: list[int], values: Sequence[Array], n: int) -> Array:
        coef = np.hstack([np.empty((len(self._coef[1]), 0)), *(self._coef[0][k] for k in products)])
        if not coef.size:
            return np.zeros((len(coef), n))
        return fitted_matrix([self.design.products[k] for k in products], values, n).project(coef)

    def _mixed(self, data: Mapping[str, Column], values: Sequence[Array], i: int) -> list[Array]:
        """The values of the factors of the joint terms in the mixed rows."""
        design, plan, found = self.design, self._plan, [np.empty(0)] * len(values)
        rows, masks = plan.background, dict(zip(design.variables, plan.own, strict=True))
        for f in {part.factor for k in self._joint for part in design.products[k].parts}:
            names = set(design.factors[f].expression.columns.values())
            if len(names) > 1:
                pairs = {
                    n: _either(
                        take(data[n], np.array([i])), self.background.data[n], rows, masks[n]
                    )
                    for n in names
                }
                found[f] = design.factors[f].values(pairs)
            else:
                both = np.concatenate([values[f][[i]], self.background.values[f]])
                found[f] = both[np.where(masks[names.pop()], 0, rows + 1)]
        return found


def _either(one: Column, others: Column, rows: Array, own: Array) -> Column:
    """The value `one` where `own` is true, and else that of some `rows` of the `others`."""
    if isinstance(one, Coded) and isinstance(others, Coded):
        levels = others.levels if others.ordered else sort_levels({*one.levels, *others.levels})
        codes = np.concatenate([each.recoded(levels).codes for each in (one, others)])
        both: Column = replace(others, codes=codes, levels=levels)
    elif isinstance(others, pd.Series):
        both = pd.concat([pd.Series(one), others])
    else:
        both = np.concatenate([np.asarray(one), np.asarray(others)])
    return take(both, np.where(own, 0, rows + 1))
