"""What a study's weights mean, and which of its rows were sampled together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError, check_choice
from pressglm.formula.columns import Coded, Table, as_levels, clean
from pressglm.formula.selection import aligned
from pressglm.formula.spread import Spread, spread_of

_MANY_ROWS, _SMALL_COUNT = 50, 10


@dataclass(frozen=True, eq=False)
class Weights:
    """The `spread` of some rows' weights, and whether they are all `whole` numbers."""

    spread: Spread
    whole: bool

    @classmethod
    def of(cls, weight: Array) -> Weights:
        whole = bool((abs(weight - weight.round()) <= 1e-12 * weight).all())
        return cls(spread_of(weight[:, None], np.ones(len(weight))), whole)

    def __add__(self, other: Weights) -> Weights:
        return Weights(self.spread + other.spread, self.whole and other.whole)

    def are_sampling(self, weight_type: str | None, stratified: bool) -> bool:
        """A frequency is a whole number, and a long table of frequencies has some small ones."""
        if weight_type is not None:
            check_choice("weight_type", weight_type, ("frequency", "sampling"))
            if stratified and weight_type == "frequency":
                raise PressError("strata= describes a survey, whose weights are no frequencies.")
            return weight_type == "sampling"
        if stratified or not self.whole:
            return True
        if self.spread.total >= _MANY_ROWS and (least := self.spread.low[0]) >= _SMALL_COUNT:
            raise PressError(
                f"All {self.spread.total:,.0f} weights are whole numbers from {least:g} up, so "
                "they may count equal rows or be survey weights. Say which: "
                "weight_type='frequency' or 'sampling'."
            )
        return False

    @property
    def unit(self) -> float:
        """Sampling weights in this unit add up to Kish's effective sample size."""
        mean, sd = self.spread.mean[0], self.spread.sd[0]
        return float(mean * (1 + (sd / mean) ** 2))


def in_units(weight: Array, unit: float) -> Array:
    """Rounded, so that the weights' own scale leaves no trace."""
    return np.maximum((weight / unit).round(12), 1e-12)


@dataclass(frozen=True, eq=False)
class Units:
    """Each row's `cluster` and `stratum`, if there are any, and how many units each stratum has.

    A unit is a cluster, or else a row of the table. Those that the fit does not use count too,
    since a survey's errors depend on all that it sampled.
    """

    cluster: Array | None
    stratum: Array | None
    sizes: tuple[int, ...]


def read_units(cluster: object, strata: object, table: Table, source: Array, by_row: bool) -> Units:
    """For the table's rows `source`. Clusters of one name in two strata are two clusters.

    A row of counts is the source of several, which `by_row` keeps together as a cluster.
    """
    if cluster is None and strata is None and not by_row:
        return Units(None, None, (len(table),))
    layers = None if strata is None else _groups("strata", strata, table, source)
    stratum = np.zeros(len(table), np.intp) if layers is None else layers.codes.astype(np.intp)
    if cluster is None:
        member = np.unique(source, return_inverse=True)[1] if by_row else None
        sizes = np.bincount(stratum[stratum >= 0])
    else:
        groups = _groups("cluster", cluster, table, source)
        known, count = (groups.codes >= 0) & (stratum >= 0), len(groups.levels)
        unit = stratum * count + groups.codes
        member = np.unique(unit[source], return_inverse=True)[1]
        sizes = np.bincount(np.unique(unit[known]) // count)
        if not member.any():
            only = groups.levels[groups.codes[source[0]]]
            raise PressError(f"cluster has one value, {only!r}. It needs many groups.")
    if layers is None:
        return Units(member, None, (int(sizes[0]),))
    used, stratum = np.unique(stratum[source], return_inverse=True)
    if (lonely := used[sizes[used] < 2]).size:
        name, kind = layers.levels[lonely[0]], "row" if cluster is None else "cluster"
        raise PressError(
            f"The stratum {name!r} has one {kind}, so its variance is unknown. Merge it with a "
            "like stratum."
        )
    return Units(member, stratum, tuple(sizes[used].tolist()))


def _groups(option: str, given: object, table: Table, source: Array) -> Coded:
    series = aligned(option, given, table)
    # Long integer ids would collide as floats.
    exact = series.astype("category") if pd.api.types.is_integer_dtype(series) else series
    column = as_levels(clean(exact, option))
    if (absent := column.codes[source] < 0).any():
        raise PressError(f"{option} is missing in {absent.sum():,} rows. Fill it in or drop them.")
    return column
