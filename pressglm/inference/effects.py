"""Average effects of the original variables, read from the unshrunk model.

Each effect compares the same rows under two settings of one variable, so all the terms that hold
the variable move together. It is a function of two means over the rows, `first` and `second`.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from pressglm.arrays import Array, contrasts, diagonal
from pressglm.errors import PressError
from pressglm.inference.covariance import covariance_times
from pressglm.inference.population import Comparison, Population, comparisons
from pressglm.inference.uncertainty import degrees, joint_tail
from pressglm.inference.unshrunk import Unshrunk
from pressglm.model.family import Family

KINDS = ("difference", "ratio", "odds")
LINK_KINDS = {"identity": "difference", "log": "ratio", "logit": "odds"}

_MOST_LINES = 30


@dataclass(frozen=True, eq=False)
class Measured:
    """q numbers on the scale of their intervals, and their `jacobian` in the model's params.

    `noise` is the variance that comes from averaging over only some of the rows.
    """

    value: Array
    jacobian: Array | None
    noise: Array


@dataclass(frozen=True)
class Line:
    """An effect on the link's scale, as a summary prints it. `output` numbers the class or mean."""

    variable: str
    contrast: str
    output: int
    value: float
    se: float
    df: float = np.inf


def outputs(family: Family, kind: str) -> Array:
    """The classes that effects are for. With three or more, odds are against the first.

    An ordered class stands for itself and all higher ones.
    """
    skips = family.ordered or (kind == "odds" and family.event is None)
    return family.outputs[1:] if skips else family.outputs


def class_label(family: Family, output: int) -> Any:
    return f">= {family.classes[output]}" if family.ordered else family.classes[output]


def _reported(family: Family, eta: Array) -> tuple[Array, Array]:
    """The link's inverse, summed from the top if the classes are ordered."""
    mean, slopes = family.glm.inverse(eta)
    if not family.ordered:
        return mean, slopes
    return np.cumsum(mean[::-1], axis=0)[::-1], np.cumsum(slopes[::-1], axis=0)[::-1]


def covariance(model: Unshrunk, measured: Sequence[Measured]) -> Array:
    """The joint covariance of m measures, for each of their q numbers: (q, m, m)."""
    m, noise = len(measured), np.array([each.noise for each in measured]).T
    if model.covariance is None:
        return np.full((len(noise), m, m), np.nan)
    rows = np.array([each.jacobian for each in measured]).swapaxes(0, 1)
    half = covariance_times(rows.reshape(-1, rows.shape[2]), model.covariance).reshape(rows.shape)
    joint = half @ rows.swapaxes(1, 2)
    diagonal(joint)[:] += noise
    return joint


def degrees_of(model: Unshrunk, measured: Sequence[Measured]) -> Array:
    """The degrees of freedom of their errors, (m, q)."""
    if model.covariance is None:
        return np.full((len(measured), len(measured[0].value)), np.inf)
    return degrees(np.array([each.jacobian for each in measured]), model.df, model.param_df)


def errors(joint: Array, df: Array) -> Array:
    """Standard errors (m, q); NaN for what the model can't move, or the clusters can't show."""
    variance = np.einsum("qmm->mq", joint)
    return np.sqrt(np.where((variance > 0) & (df > 0), variance, np.nan))


def equality_pvalues(estimates: Array, joint: Array, df: Array) -> Array:
    """For each of the q numbers, Wald's test that all `estimates` (m, q) that exist are equal."""
    found = np.full(len(joint), np.nan)
    for k, values in enumerate(estimates.T):
        if len(known := np.flatnonzero(np.isfinite(joint[k].diagonal()))) > 1:
            basis, values = contrasts(len(known)), values[known]
            variance, axes = np.linalg.eigh(basis.T @ joint[k][np.ix_(known, known)] @ basis)
            if variance[0] > 1e-12 * variance[-1] > 0:
                statistic = ((values @ basis @ axes) ** 2 / variance).sum()
                found[k] = joint_tail(statistic, len(variance), df[known, k].min())
    return found


def lines(rows: Population, name: str, model: Unshrunk) -> list[Line]:
    """A variable's effects on the link's scale, unless it has too many or can't be moved."""
    family = model.fit.mixture.family
    kind, shown = LINK_KINDS[family.link], outputs(family, LINK_KINDS[family.link])
    with suppress(PressError):
        if 0 < len(planned := comparisons(rows, name)) * len(shown) <= _MOST_LINES:
            measured = [effect(model, each, rows, kind) for each in planned]
            se = errors(covariance(model, measured), df := degrees_of(model, measured))
            df = np.nan_to_num(df, nan=np.inf, posinf=np.inf)
            return [
                Line(name, each.label(False), output, measured[i].value[k], se[i, k], df[i, k])
                for (i, each), (k, output) in product(enumerate(planned), enumerate(shown.tolist()))
            ]
    return []


def level(model: Unshrunk, rows: Population) -> Measured:
    """The mean prediction of the rows, less the family's origin."""
    family, value, jacobian = model.fit.mixture.family, np.zeros(()), np.zeros(())
    shown = outputs(family, "difference")
    for _, block in rows.blocks():
        local = model.local(block, rows.group)
        mean, slopes = (part[shown] for part in _reported(family, local.eta))
        value = value + mean @ block.weight
        if model.covariance is not None:
            jacobian = jacobian + model.gradient(local, slopes * block.weight)
    return Measured(value, jacobian, np.zeros(len(shown)))


def effect(model: Unshrunk, comparison: Comparison, rows: Population, kind: str) -> Measured:
    """A difference, or the log of a ratio or of an odds ratio."""
    family, rows = model.fit.mixture.family, comparison.movable(rows)
    if rows.group < 0 or not len(rows.weight):
        none = np.full(len(outputs(family, kind)), np.nan)
        return Measured(none, np.zeros((len(none), np.asarray(model.params).size)), none)
    high, low, distance = comparison.sides(rows)
    parts, gradient = [], np.zeros(())
    for (cut, above), (_, below) in zip(high.blocks(), low.blocks(), strict=True):
        sides = model.local(above, rows.group), model.local(below, rows.group)
        apart = None if distance is None else distance[cut]
        both, pulls = _by_row(family, kind, sides[0].eta, sides[1].eta, apart)
        parts.append(both)
        if model.covariance is not None:
            for side, pull in zip(sides, pulls, strict=True):
                gradient = gradient + model.gradient(side, np.vstack(pull) * above.weight)
    each = np.concatenate(parts, axis=-1)
    means, q = each @ rows.weight, each.shape[1]
    value, partials = _combined(family, kind, means[0], means[1], distance is not None)
    influence = np.einsum("sq,sqn->qn", partials, each - means[..., None]) * rows.weight
    noise = (1 - rows.share) * np.einsum("qn,qn->q", influence, influence)
    if model.covariance is None:
        return Measured(value, None, noise)
    if kind == "difference" and distance is None and model.fit.is_penalized:
        variance = np.einsum("sp,sp->s", covariance_times(gradient, model.covariance), gradient)
        partials = partials * _rare_factor(family, means, variance.reshape(2, q))
    return Measured(value, np.einsum("sq,sqp->qp", partials, gradient.reshape(2, q, -1)), noise)


def _by_row(
    family: Family, kind: str, high: Array, low: Array, distance: Array | None
) -> tuple[Array, list[tuple[Array, Array]]]:
    """Each row's part in `first` and `second` (2, q, n), and their slopes in each side's eta."""
    shown, per_unit = outputs(family, kind), 1.0 if distance is None else 1 / distance
    (above, up), (below, down) = _reported(family, high), _reported(family, low)
    if kind != "odds":
        above, up, below, down = above[shown], up[shown], below[shown], down[shown]
        if distance is None:
            return np.array([above, below]), [(up, 0 * up), (0 * down, down)]
        both = np.array([(above - below) * per_unit, (above + below) / 2])
        return both, [(up * per_unit, up / 2), (-down * per_unit, down / 2)]
    # Rows count by p (1 - p), so that those whose risk is all but 0 or 1 don't decide.
    if family.ordered:
        return _cumulative_odds(
            np.array([above, below])[:, shown], np.array([up, down])[:, shown], per_unit
        )
    other, basis = 0 if family.event is None else 1 - family.event, contrasts(len(above))
    to_odds = basis[shown] - basis[other]
    change, weight, bends = to_odds @ (high - low) * per_unit, 0.0, []
    for mean, slopes in ((above, up), (below, down)):
        share = (mean[shown] / (mean[shown] + mean[other] + 1e-300))[:, None]
        weight = weight + share[:, 0] * mean[other] / 2
        bends.append(((1 - share) ** 2 * slopes[shown] + share**2 * slopes[other]) / 2)
    direct = to_odds[:, :, None] * np.asarray(weight * per_unit)[:, None]
    pulls = [(s * direct + change[:, None] * b, b) for s, b in zip((1, -1), bends, strict=True)]
    return np.array([weight * change, weight]), pulls


def _cumulative_odds(
    risks: Array, slopes: Array, per_unit: Array | float
) -> tuple[Array, list[tuple[Array, Array]]]:
    """`_by_row` for the odds of both sides' `risks` (2, q, n), which have these `slopes` in eta."""
    risks = np.clip(risks, 1e-12, 1 - 1e-12)
    spread, logits = risks * (1 - risks), special.logit(risks)
    weight, change = spread.mean(axis=0), (logits[0] - logits[1]) * per_unit
    bends, direct = (
        (0.5 - risks)[:, :, None] * slopes,
        (weight * per_unit / spread)[:, :, None] * slopes,
    )
    pulls = [
        (s * d + change[:, None] * b, b) for s, d, b in zip((1, -1), direct, bends, strict=True)
    ]
    return np.array([weight * change, weight]), pulls


def _combined(
    family: Family, kind: str, first: Array, second: Array, is_slope: bool
) -> tuple[Array, Array]:
    """The effect from the two means, and its derivatives in them (2, q)."""
    one = np.ones_like(first)
    if kind == "difference":
        return (
            (first, np.array([one, 0 * one]))
            if is_slope
            else (first - second, np.array([one, -one]))
        )
    quotient, second = is_slope or kind == "odds", second + family.origin
    if (
        family.link == "identity"
        and min(second[0], 1 if quotient else first[0] + family.origin) <= 0
    ):
        raise PressError("A ratio needs means above 0, and these are not. Use differences.")
    second = second + 1e-300
    if quotient:
        return first / second, np.array([1 / second, -first / second / second])
    first = first + family.origin + 1e-300
    return np.log(first / second), np.array([1 / first, -1 / second])


def _rare_factor(family: Family, means: Array, variance: Array) -> Array:
    """How far the delta method understates the errors of two means, if few rows decide one.

    With no event in five rows the risk is near 0, where the link is flat, and the error seems tiny.
    This is the link's slope averaged over the error on its own scale, over the slope at the mean.
    As in a score test, the less certain a mean is, the nearer to the other that average is taken.
    """
    if family.link == "identity":
        return np.ones_like(means)
    is_risk = family.link == "logit"
    means = np.clip(means, 1e-12, 1 - 1e-12 if is_risk else None)
    eta, slope = (special.logit(means), means * (1 - means)) if is_risk else (np.log(means), means)
    spread = variance / slope**2
    shift = (eta.mean(axis=0) - eta) * spread / (1 + spread)
    if not is_risk:
        return np.exp(np.clip(shift + spread / 2, 0, 10))
    flatter = (1 + np.pi / 8 * spread) ** -0.5  # MacKay's probit approximation.
    blurred = special.expit(flatter * (eta + shift))
    return np.maximum(flatter * blurred * (1 - blurred) / slope, 1)
