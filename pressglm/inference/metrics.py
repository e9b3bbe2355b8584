"""Measures of predictions, each with the influence of every row on it.

A prediction is the class probabilities (K, n), or for a number its mean and log density (2, n).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from pressglm.arrays import Array, softmax
from pressglm.formula.splines import ns
from pressglm.inference.uncertainty import wilson

_SEPARATED = 1e-6


@dataclass(frozen=True, eq=False)
class Measure:
    """A `value`, and each row's `influence`: its error is the weighted mean of those.

    Its interval is symmetric on `scale`.
    """

    value: float
    influence: Array
    scale: str = "identity"


def of_classes(probs: Array, y: Array, weight: Array, event: int | None) -> dict[str, Measure]:
    """With an `event`, the Brier score is its squared error.

    With three or more classes it sums over them, and the AUC is the mean of each against the rest.
    """
    k, share = len(probs), weight / weight.sum()
    happened = y == np.arange(k)[:, None]
    line = recalibration(probs, y, share, event)
    found = {
        "log_loss": _mean(losses(probs, y), share, "log"),
        "brier": _mean(
            ((probs - happened) ** 2).sum(axis=0) / (2 if k == 2 else 1),
            share,
            "logit" if k == 2 else "log",
        ),
        "auc": auc(probs, y, share),
        "calibration_slope": line[0],
    }
    if event is None:
        return found
    ratio = _ratio(happened[event], probs[event], share)
    return found | {"calibration_intercept": line[1], "observed_expected": ratio}


def of_numbers(predicted: Array, y: Array, weight: Array, are_counts: bool) -> dict[str, Measure]:
    """The slope and intercept are those of y on the predicted mean."""
    (mean, log_p), share = predicted, weight / weight.sum()
    error, centre = y - mean, mean @ share
    squares, spread = _mean(error**2, share), (mean - centre) ** 2 @ share
    lever = (mean - centre) / (spread if spread > 1e-18 * squares.value else np.nan)
    slope, root = 1 + (error * lever) @ share, np.sqrt(squares.value) + 1e-300
    left = error - error @ share - (slope - 1) * (mean - centre)
    found = {
        "log_loss": _mean(-log_p, share),
        "rmse": Measure(root, squares.influence / (2 * root), "log"),
        "mae": _mean(abs(error), share, "log"),
        "calibration_slope": Measure(slope, left * lever),
        "calibration_intercept": Measure(y @ share - slope * centre, left * (1 - centre * lever)),
    }
    return found | {"observed_expected": _ratio(y, mean, share)} if are_counts else found


def losses(probs: Array, y: Array) -> Array:
    """Each row's negative log-likelihood."""
    return -np.log(np.maximum(probs[y, np.arange(len(y))], 1e-300))


def auc(probs: Array, y: Array, weight: Array) -> Measure:
    """The mean area of each class against the rest, with DeLong's errors; NaN for one class."""
    share, areas, influences = weight / weight.sum(), [], []
    for k in (c for c in range(len(probs)) if 0 < (y == c).sum() < len(y)):
        event, (_, tie) = y == k, np.unique(probs[k], return_inverse=True)
        size = share @ event
        cases, others = np.bincount(tie, share * event) / size, np.bincount(tie, share * ~event)
        below = (np.cumsum(others) - others / 2) / (1 - size)
        above, area = 1 - np.cumsum(cases) + cases / 2, cases @ below
        areas.append(area)
        influences.append(
            np.where(event, (below[tie] - area) / size, (above[tie] - area) / (1 - size))
        )
    if not areas:
        return Measure(np.nan, np.nan * share)
    return Measure(float(np.mean(areas)), np.mean(influences, axis=0), "logit")


def recalibration(probs: Array, y: Array, share: Array, event: int | None) -> list[Measure]:
    """The slope, then the intercepts, of a logistic regression of y on the predicted log odds.

    With more classes it is one slope for all, with an intercept for each but the first.
    """
    k, logs = len(probs), np.log(np.maximum(probs, 1e-300))
    if np.ptp(logs, axis=1).max() < 1e-9 or len(np.unique(y)) < k:
        return [Measure(np.nan, np.nan * share)] * k
    own = np.eye(k)[[event]] if event is not None else np.eye(k)[1:]
    features = np.concatenate([logs[None], np.broadcast_to(own[..., None], (k - 1, *logs.shape))])
    coef, influence = _conditional_logit(features, y, share, np.eye(k)[0])
    return [Measure(*each) for each in zip(coef.tolist(), influence, strict=True)]


def smooth_calibration(risk: Array, event: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Predicted risks, the observed log odds there by a spline, and each row's influence on it."""
    logit, share = special.logit(np.clip(risk, 1e-9, 1 - 1e-9)), weight / weight.sum()
    quantiles = np.quantile(
        logit, [0.01, 0.05, 0.35, 0.65, 0.95, 0.99], weights=share, method="inverted_cdf"
    )
    knots, grid = (
        np.unique(quantiles[1:-1].round(6)),
        np.linspace(special.expit(quantiles[0]), special.expit(quantiles[-1]), 60),
    )

    def basis(values: Array) -> Array:
        bends = [ns(values, knots=knots.tolist()).T] if len(knots) > 1 else []
        return np.vstack([np.ones(len(values)), *bends])

    x = basis(logit)
    coef, influence = _conditional_logit(np.stack([0 * x, x], 1), 1 * event, share, 0 * x[:, 0])
    at = basis(special.logit(grid)).T
    return grid, at @ coef, at @ influence


def net_benefit(risk: Array, event: Array, weight: Array, thresholds: Array) -> Array:
    """Of treating from each threshold up: true positives, less false ones at its odds."""
    order, share = np.argsort(risk), weight / weight.sum()
    first = np.searchsorted(risk[order], thresholds)
    true, false = (
        np.cumsum(np.r_[0, (share * kind)[order][::-1]])[::-1][first] for kind in (event, ~event)
    )
    found: Array = true - false * thresholds / (1 - thresholds)
    return found


def roc_curve(risk: Array, event: Array, weight: Array) -> tuple[Array, Array, float]:
    """False and true positive rates at each distinct risk, and the area under them."""
    _, group = np.unique(-risk, return_inverse=True)
    totals = (np.cumsum(np.r_[0, np.bincount(group, weight * kind)]) for kind in (~event, event))
    with np.errstate(invalid="ignore"):
        false, true = (total / total[-1] for total in totals)
    return false, true, float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


def calibration_bins(risk: Array, event: Array, weight: Array, bins: int) -> tuple[Array, ...]:
    """In groups of about equal size: the mean risk, the observed share and its 95% interval."""
    _, tie = np.unique(risk, return_inverse=True)
    mass = np.bincount(tie, weight)
    _, group = np.unique(
        ((np.cumsum(mass) - mass / 2) / mass.sum() * bins).astype(int)[tie], return_inverse=True
    )
    size = np.bincount(group, weight)
    predicted, observed = (np.bincount(group, weight * value) / size for value in (risk, event))
    return predicted, observed, *wilson(observed, 1.96**2 / (size + 1.96**2))


def _mean(values: Array, share: Array, scale: str = "identity") -> Measure:
    return Measure(mean := float(values @ share), values - mean, scale)


def _ratio(observed: Array, expected: Array, share: Array) -> Measure:
    size = expected @ share + 1e-300
    return Measure(
        ratio := float(observed @ share / size), (observed - ratio * expected) / size, "log"
    )


def _conditional_logit(
    features: Array, y: Array, share: Array, start: Array
) -> tuple[Array, Array]:
    """The coefficients of class `features` (m, K, n), and each row's influence on them (m, n).

    Both are NaN if the features separate the classes.
    """
    from scipy.optimize import minimize

    def parts(coef: Array) -> tuple[Array, Array]:
        fitted = softmax(np.tensordot(coef, features, 1), axis=0)
        return fitted, features - (features * fitted).sum(axis=1, keepdims=True)

    def loss(coef: Array) -> tuple[float, Array]:
        fitted, centred = parts(coef)
        return float(losses(fitted, y) @ share), -centred[:, y, np.arange(len(y))] @ share

    def hessian(coef: Array) -> Array:
        fitted, centred = parts(coef)
        return np.tensordot(centred * (fitted * share), centred, ((1, 2), (1, 2)))

    options = {"gtol": 1e-10, "maxiter": 50}
    coef = minimize(loss, start, jac=True, hess=hessian, method="trust-exact", options=options).x
    if (
        np.linalg.eigvalsh(hessian(coef))[0]
        <= _SEPARATED * np.linalg.eigvalsh(hessian(0 * coef))[0]
    ):
        return np.nan * coef, np.full((len(coef), len(y)), np.nan)
    return coef, np.linalg.pinv(hessian(coef)) @ parts(coef)[1][:, y, np.arange(len(y))]
