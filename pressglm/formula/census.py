"""What the summary says about the rows, from counts that add up over partitions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pressglm.arrays import Array
from pressglm.formula.factors import Factor
from pressglm.formula.response import Response
from pressglm.formula.selection import Selection
from pressglm.formula.spread import Spread, spread_of

FEWEST_SHARING = 10  # A saved file keeps the outcome of no level with fewer rows.


def reportable(groups: Array) -> Array:
    """From rows of (count, outcomes...), the outcomes; NaN where too few share them to be shown."""
    return np.where(groups[:, :1] < FEWEST_SHARING, np.nan, groups[:, 1:])


@dataclass(frozen=True)
class OneSided:
    """A `level`, such as "asthma = 1", whose `nobs` observations all have one `outcome`.

    It is `private` if so few rows share it that the outcome could be traced to a person.
    """

    level: str
    nobs: float
    outcome: str
    private: bool = False


@dataclass(frozen=True)
class Census:
    """`nobs` is the sum of the weights. `withheld` counts `one_sided` levels that a file omits.

    Under sampling weights, `nobs` is the effective sample size, and `strata` holds the number of
    units in each stratum, of which there is at least one.
    """

    n_rows: int
    n_used: int
    nobs: float
    missing: dict[str, int]
    class_counts: tuple[float, ...]
    one_sided: tuple[OneSided, ...]
    mean: float | None  # Of a numeric response, like `sd`.
    sd: float | None
    n_clusters: int | None = None
    simulated: bool = False
    withheld: int = 0
    strata: tuple[int, ...] = ()

    @property
    def sampled(self) -> bool:
        return bool(self.strata)


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts of rows.

    `by_level` has a table for each factor or dummy: a row for each level, with its weight in each
    class and then its number of rows. `numbers` is the spread of a numeric response.
    """

    n_rows: int
    n_used: int
    nobs: float
    missing: Counter[str]
    by_class: Array
    by_level: dict[int, Array]
    numbers: Spread | None

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.n_rows + other.n_rows,
            self.n_used + other.n_used,
            self.nobs + other.nobs,
            self.missing + other.missing,
            self.by_class + other.by_class,
            {i: table + other.by_level[i] for i, table in self.by_level.items()},
            self.numbers + other.numbers if self.numbers and other.numbers else None,
        )


@dataclass(frozen=True, eq=False)
class Register:
    """What is needed to count a model's rows."""

    response: Response
    factors: Sequence[Factor]
    spreads: Sequence[Spread | None]

    def tally(self, n_rows: int, rows: Selection, y: Array, values: Sequence[Array]) -> Tally:
        k, by_level, weighted = len(self.response.classes), {}, (rows.weight != 1).any()
        for i, (factor, spread) in enumerate(zip(self.factors, self.spreads, strict=True)):
            if k and (spread is None or (factor.width == 1 and spread.two_valued[0])):
                codes = values[i] if spread is None else values[i][:, 0] > spread.center[0]
                n = len(factor.levels or "01")
                table = np.bincount(codes.astype(np.intp) * k + y, rows.weight, n * k).reshape(n, k)
                count = np.bincount(codes, minlength=n) if weighted else table.sum(axis=1)
                by_level[i] = np.column_stack([table, count])
        n_used = int(np.count_nonzero(np.diff(rows.source, prepend=-1)))
        by_class = np.bincount(y, rows.weight, k) if k else np.empty(0)
        numbers = None if k else spread_of(y[:, None], rows.weight)
        nobs = float(rows.weight.sum())
        return Tally(n_rows, n_used, nobs, Counter(rows.missing), by_class, by_level, numbers)

    def census(self, tally: Tally) -> Census:
        one_sided = []
        for i, table in tally.by_level.items():
            for level in np.flatnonzero(np.count_nonzero(table[:, :-1], axis=1) == 1).tolist():
                counts, name = table[level, :-1], self._label(i, level)
                nobs, outcome = float(counts.sum()), str(self.response.classes[counts.argmax()])
                private = bool(min(nobs, table[level, -1]) < FEWEST_SHARING)
                one_sided.append(OneSided(name, nobs, outcome, private))
        missing, by_class = dict(tally.missing.most_common()), tuple(tally.by_class.tolist())
        y = tally.numbers
        mean, sd = (y.mean.item(), y.sd.item()) if y else (None, None)
        rows = tally.n_rows, tally.n_used, tally.nobs
        return Census(*rows, missing, by_class, tuple(one_sided), mean, sd)

    def _label(self, i: int, level: int) -> str:
        factor, spread = self.factors[i], self.spreads[i]
        levels = (f"{spread.low[0]:g}", f"{spread.high[0]:g}") if spread else factor.levels or ()
        return f"{factor.name} = {levels[level]}"
