"""The tail of a weighted sum of chi-squares."""

from __future__ import annotations

import math

from scipy import special

from pressglm.arrays import Array


def upper_tail(statistic: float, weights: Array) -> float:
    """P(sum of weights_k chi2_1 > statistic), by Kuonen's (1999) saddlepoint approximation.

    Its small relative error is about the same for the nearest plain chi-square, where it is known
    and so can be divided out. Equal weights then give the exact answer.
    """
    if statistic <= 0:
        return 1.0
    top = float(weights.max())
    scaled, x = weights / top, statistic / top
    total, squares = float(scaled.sum()), float(scaled @ scaled)
    df, plain = total**2 / squares, x * total / squares
    exact = special.chdtrc(df, plain)
    if abs(x - total) < 1e-3 * total:
        return float(exact)
    deviance = df * (plain / df - 1 - math.log(plain / df))
    error = _normal_score(deviance, (plain - df) / math.sqrt(2 * df))
    # Newton's method on 1 / K'(t), which is concave, from the side where it can't overshoot.
    t = (1 - 1 / x) / 2
    for _ in range(100):
        terms = scaled / (1 - 2 * t * scaled)
        slope, bend = float(terms.sum()), 2 * float(terms @ terms)
        if abs(slope - x) < 1e-12 * x:
            break
        t += slope * (1 - slope / x) / bend
    cumulant = -float(special.log1p(-2 * t * scaled).sum()) / 2
    score = _normal_score(2 * (t * x - cumulant), t * math.sqrt(bend))
    correction = exact / special.ndtr(-error) if exact > 1e-290 else 1.0
    return float(min(1.0, special.ndtr(-score) * correction))


def _normal_score(deviance: float, v: float) -> float:
    """Barndorff-Nielsen's r*."""
    w = math.copysign(math.sqrt(deviance), v)
    return w + math.log(v / w) / w
