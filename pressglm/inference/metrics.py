"""Measures of predictions, under frequency weights.

A prediction is the class probabilities (K, n), or for a number its mean and log density (2, n).
"""

from __future__ import annotations

import numpy as np

from pressglm.arrays import Array, softmax
from pressglm.inference.uncertainty import wilson

NAMES = ("log_loss", "brier", "auc", "calibration_slope")
NUMERIC_NAMES = ("log_loss", "rmse", "mae", "calibration_slope")


def numeric_measures(predicted: Array, y: Array, weight: Array) -> Array:
    """`NUMERIC_NAMES`. The slope is that of y on the predicted mean."""
    (mean, log_p), share = predicted, weight / weight.sum()
    error, centred = y - mean, mean - mean @ share
    spread = centred**2 @ share
    slope = (
        1 + (error * centred) @ share / spread if spread > 1e-18 * (error**2 @ share) else np.nan
    )
    return np.array([-log_p @ share, np.sqrt(error**2 @ share), abs(error) @ share, slope])


def measures(probs: Array, y: Array, weight: Array) -> Array:
    """`NAMES` for probabilities (K, n).

    With two classes the Brier score is the event's squared error. With more, it sums over the
    classes, and the AUC is the mean of each class against the rest.
    """
    k, share = len(probs), weight / weight.sum()
    happened = y == np.arange(k)[:, None]
    brier = ((probs - happened) ** 2).sum(axis=0) @ share / (2 if k == 2 else 1)
    slope = calibration_slope(probs, y, weight)
    return np.array([losses(probs, y) @ share, brier, auc(probs, y, weight), slope])


def auc(probs: Array, y: Array, weight: Array) -> float:
    """The mean area of each class against the rest; NaN if the rows hold one class."""
    seen = [c for c in range(len(probs)) if 0 < (y == c).sum() < len(y)]
    areas = [roc_curve(probs[c], y == c, weight)[2] for c in seen]
    return float(np.mean(areas)) if areas else np.nan


def losses(probs: Array, y: Array) -> Array:
    """Each row's negative log-likelihood."""
    return -np.log(np.maximum(probs[y, np.arange(len(y))], 1e-300))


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


def calibration_slope(probs: Array, y: Array, weight: Array) -> float:
    """The slope of a logistic regression of y on the predicted log odds; 1 is ideal.

    With more classes it is one slope for all, with an intercept for each.
    """
    from scipy.optimize import minimize

    logs, share = np.log(np.maximum(probs, 1e-300)), weight / weight.sum()
    logs -= (logs @ share)[:, None]
    size = np.sqrt(logs.var(axis=0) @ share)
    if size < 1e-9:
        return np.nan
    happened = y == np.arange(len(probs))[:, None]

    def objective(b: Array) -> tuple[float, Array]:
        fitted = softmax(b[0] * logs / size + b[1:, None], axis=0)
        residual = (fitted - happened) * share
        return losses(fitted, y) @ share, np.r_[
            (residual * logs).sum() / size, residual.sum(axis=1)
        ]

    start = np.r_[size, np.zeros(len(probs))]
    return float(minimize(objective, start, jac=True, options={"gtol": 1e-9}).x[0] / size)
