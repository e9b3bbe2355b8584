"""What the summary says about the rows, from counts that add up over partitions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from pressglm.arrays import Array
from pressglm.formula.factors import Factor
from pressglm.formula.response import Response
from pressglm.formula.selection import Selection
from pressglm.formula.spread import Spread, spread_of


@dataclass(frozen=True)
class Census:
    """`nobs` is the sum of the weights; `one_sided` describes levels that hold one class only."""

    n_rows: int
    n_used: int
    nobs: float
    missing: dict[str, int]
    class_counts: tuple[float, ...]
    one_sided: tuple[str, ...]
    llnull: float
    mean: float | None  # Of a numeric response, like `sd`.
    sd: float | None
    n_clusters: int | None = None
    simulated: bool = False


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts of rows. `by_level` has a table of levels by classes for each factor or dummy."""

    n_rows: int
    n_used: int
    nobs: float
    missing: Counter[str]
    by_class: Array
    by_level: dict[int, Array]
    numbers: Spread | None  # Of a numeric response and, for counts, its log factorial.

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
        k, by_level = len(self.response.classes), {}
        for i, (factor, spread) in enumerate(zip(self.factors, self.spreads, strict=True)):
            if k and (spread is None or (factor.width == 1 and spread.two_valued[0])):
                codes = values[i] if spread is None else values[i][:, 0] > spread.center[0]
                cells = len(factor.levels or "01") * k
                by_level[i] = np.bincount(
                    codes.astype(np.intp) * k + y, rows.weight, cells
                ).reshape(-1, k)
        n_used = int(np.count_nonzero(np.diff(rows.source, prepend=-1)))
        by_class = np.bincount(y, rows.weight, k) if k else np.empty(0)
        counts = y if self.response.family == "poisson" else 0 * y
        numbers = None if k else spread_of(np.column_stack([y, gammaln(counts + 1)]), rows.weight)
        return Tally(
            n_rows,
            n_used,
            float(rows.weight.sum()),
            Counter(rows.missing),
            by_class,
            by_level,
            numbers,
        )

    def census(self, tally: Tally) -> Census:
        one_sided = tuple(
            f"{self.factors[i].name} = {self._level(i, level)} (n = {counts[level].sum():g}, all "
            f"{self.response.classes[counts[level].argmax()]})"
            for i, counts in tally.by_level.items()
            for level in np.flatnonzero(np.count_nonzero(counts, axis=1) == 1).tolist()
        )
        missing, by_class = dict(tally.missing.most_common()), tuple(tally.by_class.tolist())
        mean = sd = None
        if tally.numbers is None:
            llnull = tally.by_class @ np.log(tally.by_class / tally.nobs)
        else:
            (mean, log_factorial), (sd, _) = tally.numbers.mean.tolist(), tally.numbers.sd.tolist()
            each = xlogy(mean, mean) - mean - log_factorial
            if self.response.family == "gaussian":
                each = -(1 + np.log(2 * np.pi)) / 2 - np.log(sd or 1.0)
            llnull = tally.nobs * each
        return Census(
            tally.n_rows,
            tally.n_used,
            tally.nobs,
            missing,
            by_class,
            one_sided,
            float(llnull),
            mean,
            sd,
        )

    def _level(self, i: int, level: int) -> object:
        levels, spread = self.factors[i].levels, self.spreads[i]
        if spread is None:
            return (levels or ())[level]
        return f"{(spread.low, spread.high)[level][0]:g}"
