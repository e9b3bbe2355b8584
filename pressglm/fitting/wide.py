"""Many parameters: one start, L-BFGS, and a Kronecker stand-in for the Hessian.

The Hessian in B is taken to be the mean curvature in the logits times the columns' Gram matrix.
That needs one p x p eigendecomposition, or just its diagonal, and both preconditions the descent
and gives MacKay's fixed point for the scale that maximizes the evidence.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.problem import INTERCEPT_SD, Fit, Problem, Search
from pressglm.fitting.quasi_newton import Descent, Preconditioner, lbfgs
from pressglm.fitting.starts import class_start
from pressglm.model.mixture import Mixture
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Source

_GRAM_ROWS, _MOST_GRAM_COLUMNS = 3000, 2500
_CHEAP_PASS = 30_000_000  # Cells of the design times states.
_ROUNDS, _SAME_SCALE = 12, 0.15
_WINDOW, _HEAD_START, _HEAD_STEPS = 3, 6, 7
_TYPICAL_LOGIT = 3.0


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The Gram matrix of the slopes' columns in the prior's units: its eigenvalues and axes."""

    values: Array
    axes: Array | None
    slopes: Array
    unit: Array

    def turn(self, coef: Array, back: bool = False) -> Array:
        """From eigen-coordinates to slopes, or its transpose."""
        if back:
            coef = coef * self.unit
        if self.axes is not None:
            axes = self.axes if back else self.axes.T
            coef = (coef.astype(axes.dtype) @ axes).astype(float)
        return coef if back else coef * self.unit

    def determined(self, curvatures: Array, scale: float) -> float:
        """How many slopes the data determine: their effective degrees of freedom."""
        data = np.outer(curvatures, self.values)
        return float((data / (data + scale**-2)).sum())


def spectrum_of(problem: Problem, sample: Rows) -> Spectrum:
    slopes = np.flatnonzero(problem.columns.is_slope)
    unit, rows = problem.columns.unit[slopes], problem.rows
    squares = _column_squares(rows)[slopes] * unit**2
    if len(slopes) > _MOST_GRAM_COLUMNS or sample.x.is_sparse:
        return Spectrum(squares, None, slopes, unit)
    x = (
        sample.x.dense()[:, slopes]
        * unit
        * np.sqrt(sample.weight * rows.nobs / sample.nobs)[:, None]
    )
    x = x.astype(sample.x.values.dtype)
    gram = x.T @ x
    if sample.n_rows < rows.n_rows:
        # A rare column may be all but absent from the sample; its true size is known.
        np.fill_diagonal(gram, np.maximum(gram.diagonal(), squares))
    values, axes = np.linalg.eigh(gram)
    return Spectrum(np.maximum(values, 0).astype(float), axes, slopes, unit)


def fit_wide(problem: Problem, n_states: int, scale: float | None) -> Fit:
    """A Gaussian prior with sd `scale`, or with None the sd that the evidence favours."""
    objective, columns, rows = problem.objective(n_states), problem.columns, problem.rows
    mixture, sample = objective.mixture, rows.subsample(_GRAM_ROWS)
    spectrum, theta = spectrum_of(problem, sample), class_start(problem, mixture, sample)
    tunes = scale is None
    scale = scale or _TYPICAL_LOGIT / float(np.sqrt(spectrum.values.sum() / rows.nobs))
    # Costly passes stop where the rest of the way is a small fraction of a standard error.
    costly = rows.n_rows * mixture.n_columns * n_states > _CHEAP_PASS and not rows.is_sparse
    tol = min(5e-3 * mixture.n_params, 4e-3 * rows.nobs) if costly else 1e-7 * mixture.n_params

    def descend(
        part: Objective, theta: Array, scale: float, tol: float, steps: int = 1000
    ) -> Descent:
        share = part.rows.nobs / rows.nobs
        own = replace(spectrum, values=share * spectrum.values)
        steer = _preconditioner(
            part, own, scale, _curvatures(objective.full_mixture, part.full(theta), sample)
        )
        return lbfgs(
            part, theta, mixture.spread(columns.precision(scale)), steer, tol, _WINDOW, steps
        )

    if costly and rows.n_rows > _HEAD_START * _GRAM_ROWS:
        # The prior is thinned with the rows, or it would close states that all of them support.
        part = problem.subsample(rows.n_rows // _HEAD_START).objective(n_states)
        theta = descend(
            part, theta, scale * np.sqrt(_HEAD_START), tol / _HEAD_START, _HEAD_STEPS
        ).theta
    for left in reversed(range(_ROUNDS)):
        rough = max(tol, 1e-3 * mixture.n_params) if tunes and left else tol
        found = descend(objective, theta, scale, rough)
        theta, precision = found.theta, columns.precision(scale)
        curvatures = _curvatures(objective.full_mixture, objective.full(theta), sample)
        determined = spectrum.determined(curvatures, scale)
        size = ((mixture.coef(theta)[:, spectrum.slopes] / spectrum.unit) ** 2).sum()
        better = float(np.clip(np.sqrt(size / max(determined, 1e-9)), 1e-3, 16))
        tunes = tunes and abs(np.log(better / scale)) > _SAME_SCALE
        if tunes and left:
            scale = better
        elif rough == tol:
            break
    loss = found.value - objective.priors(theta[None], mixture.spread(precision)[None], 0)[0][0]
    edf = determined + mixture.n_params - len(spectrum.slopes) * (n_states - 1)
    full, theta = objective.full_mixture, objective.full(theta)
    return Fit(full, theta, precision, scale, float(loss), found.converged, Search(edf=edf))


def preconditioner_at(problem: Problem, fit: Fit, precision: Array) -> Preconditioner:
    """The same stand-in for the Hessian, at a finished fit and under some prior `precision`."""
    objective, sample = problem.objective(fit.mixture.n_states), problem.rows.subsample(_GRAM_ROWS)
    spectrum = spectrum_of(problem, sample)
    scale = np.median(precision[spectrum.slopes] ** -0.5 / spectrum.unit)
    return _preconditioner(
        objective, spectrum, float(scale), _curvatures(fit.mixture, fit.theta, sample)
    )


def _column_squares(rows: Source) -> Array:
    return rows.total(lambda block: (block.x.column_squares(block.weight),))[0]


def _curvatures(mixture: Mixture, theta: Array, sample: Rows) -> Array:
    """The eigenvalues of a row's mean information about its J - 1 logit contrasts."""
    (total,) = sample.total(lambda block: (mixture.logit_information(theta, block),))
    return np.maximum(np.linalg.eigvalsh(total / sample.nobs), 0)


def _preconditioner(
    objective: Objective, spectrum: Spectrum, scale: float, curvatures: Array
) -> Preconditioner:
    mixture, nobs = objective.mixture, objective.rows.nobs
    typical = max(float(curvatures.mean()), 1e-3 / mixture.n_states)
    root = 1 / np.sqrt(typical * spectrum.values + scale**-2)
    rest = np.full(mixture.n_params, (typical * nobs + INTERCEPT_SD**-2) ** -0.5)
    rest[mixture.states.at] = (1 + 0.1 * typical * nobs) ** -0.5

    def apply(vector: Array, back: bool) -> Array:
        out = vector * rest
        slopes = mixture.membership.of(vector)[:, spectrum.slopes]
        turned = spectrum.turn(slopes, True) * root if back else spectrum.turn(slopes * root)
        mixture.membership.of(out)[:, spectrum.slopes] = turned
        return out

    return Preconditioner(lambda z: apply(z, False), lambda g: apply(g, True))
