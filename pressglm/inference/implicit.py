"""The covariance of a model too large for its Hessian, applied by conjugate gradients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.fitting.curvature import Gram, Kronecker
from pressglm.fitting.problem import Fit, Problem
from pressglm.inference.covariance import Covariance, residual_df, widened
from pressglm.model.information import information_times
from pressglm.parallel import counting_passes, one_blas_thread

MOST_ROWS = 400
_TOLERANCE, _STEPS, _BATCH = 1e-3, 1000, 12


@dataclass(frozen=True, eq=False)
class Inverse:
    """The inverse of the expected information plus a prior `precision`, times a `factor`."""

    problem: Problem
    fit: Fit
    precision: Array
    progress: bool | str
    factor: float = 1.0

    @one_blas_thread()
    def solve(self, rows: Any) -> Array:
        if rows.shape[0] > MOST_ROWS:
            raise too_large(self.fit)
        rows = rows.toarray() if sparse.issparse(rows) else rows
        mixture, theta = self.fit.mixture, self.fit.theta
        steer = self._steer
        penalty = mixture.spread(self.precision) + mixture.linear_penalty
        states = mixture.family.prior_information(self.fit.phi[None])[0]

        def apply(vectors: Array) -> Array:
            (product,) = self.problem.rows.total(
                partial(information_times, mixture, theta, vectors)
            )
            in_phi = np.einsum("jde,mje->mjd", states, mixture.phi(vectors))
            product[:, mixture.states.at] += in_phi.reshape(len(vectors), -1)
            return product + penalty * vectors

        def precondition(vectors: Array) -> Array:
            return np.array([steer.forward(steer.backward(vector)) for vector in vectors])

        with counting_passes("standard errors", self.progress):
            batches = (rows[i : i + _BATCH] for i in range(0, len(rows), _BATCH))
            found = [_conjugate_gradients(apply, precondition, batch) for batch in batches]
        return self.factor * np.vstack(found)

    @cached_property
    def _steer(self) -> Kronecker:
        objective = self.problem.objective(self.fit.mixture.n_states)
        return Kronecker.at(objective, self.fit.theta, self.precision, Gram(self.problem.rows))


def implicit_covariance(problem: Problem, fit: Fit, progress: bool | str) -> Covariance:
    wide = widened(fit.precision, problem.columns)
    pull = fit.mixture.spread(fit.precision - wide) * fit.theta
    edf = fit.search.edf or np.nan
    df, factor = residual_df(problem.family, problem.sampling.size, edf)
    plain, loose = (Inverse(problem, fit, each, progress, factor) for each in (fit.precision, wide))
    return Covariance(edf, plain, loose, loose.solve(pull[None])[0], df=df)


def too_large(fit: Fit) -> PressError:
    return PressError(
        f"With {fit.mixture.n_params:,} parameters, standard errors come for the terms that you "
        f"name, up to {MOST_ROWS} numbers at a time: summary(terms=[...]), t_test() or "
        f"effects(name)."
    )


def _conjugate_gradients(
    apply: Callable[[Array], Array], precondition: Callable[[Array], Array], rows: Array
) -> Array:
    """One recursion for each row. SciPy's takes a single one, and they should share each pass."""
    solution, residual = np.zeros_like(rows), rows.copy()
    direction = precondition(residual)
    first = size = (residual * direction).sum(axis=1, keepdims=True) + 1e-300
    for _ in range(_STEPS):
        product = apply(direction)
        step = size / ((direction * product).sum(axis=1, keepdims=True) + 1e-300)
        solution += step * direction
        residual -= step * product
        turned = precondition(residual)
        before, size = size, (residual * turned).sum(axis=1, keepdims=True) + 1e-300
        if (size <= _TOLERANCE**2 * first + 1e-300).all():
            return solution
        direction = turned + size / before * direction
    raise PressError("The standard errors did not converge. Use a smaller prior_scale.")
