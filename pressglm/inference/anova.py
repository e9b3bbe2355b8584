"""Comparing two nested models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pressglm import limits
from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit
from pressglm.formula.design import Design
from pressglm.formula.sample import Sample
from pressglm.inference.analysis import Analysis
from pressglm.inference.resampling import NullRefits
from pressglm.parallel import map_tasks


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two models that are compared."""

    design: Design
    analysis: Analysis

    @property
    def fit(self) -> Fit:
        return self.analysis.fit

    @cached_property
    def x(self) -> Array:
        x = self.analysis.problem.rows.in_memory("anova()").x
        limits.check(len(x) * x.width, limits.DENSE_CELLS, "The size of the design", "Use drop1().")
        return x.dense()


@dataclass(frozen=True)
class Test:
    statistic: float
    df: float
    pvalue: float
    test: str


def is_nested(small: Side, large: Side) -> bool:
    """Whether `large` can give every prediction that `small` can."""
    a, b = small.fit.mixture, large.fit.mixture
    states = a.n_states <= b.n_states if b.family.n_params else _same_states(small, large)
    if a.family.linear and not b.family.linear:
        return False
    return states and (not a.has_slopes or _spans(large.x, small.x))


def check_same_rows(one: Sample, other: Sample) -> None:
    if one.response.family != other.response.family:
        raise PressError("The models have different families, so their likelihoods don't compare.")
    if one.rows.n_rows != other.rows.n_rows:
        raise PressError(
            f"The models were fitted to different samples, of {one.census.n_used:,} and "
            f"{other.census.n_used:,} rows. Drop the incomplete rows first, then fit both."
        )
    first, second = (0.0 if s.rows.offset is None else s.rows.offset for s in (one, other))
    if not np.allclose(first, second):
        raise PressError("The models have different offsets, so neither is nested in the other.")
    indexes = [sample.table.frame.index[sample.source] for sample in (one, other)]
    pairs = (
        (getattr(one.rows, n), getattr(other.rows, n))
        for n in ("y", "weight", "cluster", "stratum")
    )
    if not indexes[0].equals(indexes[1]) or not all(np.array_equal(a, b) for a, b in pairs):
        raise PressError(
            "The models were fitted to different samples: their rows, responses, weights or "
            "clusters differ. Fit both to one frame."
        )


def compare(small: Side, large: Side, draws: int, run: Options) -> Test:
    """The test that holds for this pair."""
    ratio = 2 * (small.fit.loss - large.fit.loss)
    sampling = large.analysis.problem.sampling
    if _same_states(small, large):
        if (same := _spans(small.x, large.x)) and not _same_law(small, large):
            return _bootstrapped(small, large, ratio, draws, run)
        if same and large.fit.mixture.n_states == 1:
            return Test(0.0, 0.0, 1.0, "none: both are the GLM")
        if same:
            raise PressError("The two models have the same states and terms: nothing to test.")
        plain = not (large.fit.is_penalized or small.fit.is_penalized)
        if plain and not sampling.uses_sandwich and not large.fit.mixture.family.n_params:
            df = len(large.fit.theta) - len(small.fit.theta)
            return Test(ratio, df, float(special.chdtrc(df, ratio)), "likelihood ratio")
        known = small.design.tested_terms
        extra = [c for t, c in large.design.tested_terms.items() if t not in known]
        dropped = np.concatenate([np.empty(0, int), *extra])
        rest = np.delete(large.x, dropped, axis=1)
        if _spans(rest, small.x) and _spans(small.x, rest):
            statistic, df, pvalue = large.analysis.tests([dropped])[0]
            return Test(statistic, df, pvalue, "score")
    return _bootstrapped(small, large, ratio, draws, run)


def _bootstrapped(small: Side, large: Side, ratio: float, draws: int, run: Options) -> Test:
    if large.analysis.problem.sampling.has_units:
        raise PressError(
            "This comparison needs a parametric bootstrap, which can't reproduce clusters or "
            "sampling weights. Compare the models with validate(), which allows for them."
        )
    a, b = small.analysis, large.analysis
    task = NullRefits(small.fit, (a.problem, b.problem), (a.own_options, b.own_options), run.seed)
    null = map_tasks(task, range(draws), "anova", run.n_jobs, run.progress)
    pvalue = (1 + np.count_nonzero(np.array(null) >= ratio)) / (1 + draws)
    return Test(ratio, np.nan, pvalue, f"parametric bootstrap ({draws} draws)")


def _same_states(small: Side, large: Side) -> bool:
    a, b = small.fit.mixture, large.fit.mixture
    if a.family.linear or b.family.linear:
        return a.n_states == b.n_states and bool(a.family.linear and b.family.linear)
    if (a.n_states, a.family.n_params) != (b.n_states, b.family.n_params):
        return False
    return bool(a.family.n_params) or np.array_equal(small.fit.means, large.fit.means)


def _same_law(small: Side, large: Side) -> bool:
    return type(small.fit.mixture.family) is type(large.fit.mixture.family)


def _spans(basis: Array, columns: Array) -> bool:
    residual = columns - basis @ np.linalg.lstsq(basis, columns, rcond=None)[0]
    return bool(np.abs(residual).max(initial=0) < 1e-6)
