"""Wald tests of linear hypotheses about the coefficients, under their sum-to-zero constraint."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.formula.constraints import read_constraints
from pressglm.inference.covariance import covariance_times
from pressglm.inference.uncertainty import degrees, joint_tail

_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The labelled coefficients `base + jacobian @ theta`, and the covariance of theta.

    There are `height` of them for each state, and then perhaps for a linear part.
    """

    labels: list[str]
    jacobian: sparse.csr_array
    theta: Array
    covariance: Any
    n_states: int
    height: int
    base: Array
    df: float
    param_df: Array | None

    def degrees(self, rows: Array) -> float:
        return float(degrees(rows, self.df, self.param_df).min())

    def hypothesis(self, given: Any) -> tuple[Array, Array, Array]:
        """`R b = q` as rows over theta, q, and the part of `R b` that is constant."""
        matrix, target = read_constraints(given, self.labels)
        free = matrix.reshape(len(matrix), -1, self.height).copy()
        own = free[:, : self.n_states]
        # The part of a row that is equal over the states weighs a sum that is always zero.
        largest = np.abs(own).max(axis=1, keepdims=True)
        own -= own.mean(axis=1, keepdims=True)
        own[np.abs(own) <= 1e-12 * largest] = 0
        rows: Array = free.reshape(matrix.shape) @ self.jacobian
        return rows, target, matrix @ self.base


def t_test(coefficients: Coefficients, hypothesis: Any) -> Any:
    """A z or t test of each row of a hypothesis, as statsmodels' `ContrastResults`."""
    from statsmodels.stats.contrast import ContrastResults

    rows, target, base = coefficients.hypothesis(hypothesis)
    if not rows.any(axis=1).all():
        raise _untestable(bool(target[~rows.any(axis=1)].any()))
    effect = base + rows @ coefficients.theta
    sd = np.sqrt(np.einsum("qn,qn->q", covariance_times(rows, coefficients.covariance), rows))
    found = {"effect": effect, "sd": sd}
    if (df := coefficients.degrees(rows)) != np.inf:
        return ContrastResults(t=(effect - target) / sd, df_denom=df, **found)
    return ContrastResults(statistic=(effect - target) / sd, distribution="norm", **found)


def restrictions(coefficients: Coefficients, hypothesis: Any) -> tuple[Array, Array]:
    """A joint hypothesis as independent rows over theta, and their values."""
    rows, target, base = coefficients.hypothesis(hypothesis)
    rows, target = _independent(rows, target - base)
    if not len(rows):
        raise _untestable(False)
    return rows, target


def as_contrast(statistic: float, df: float) -> Any:
    """A chi-square test as statsmodels' `ContrastResults`."""
    from statsmodels.stats.contrast import ContrastResults

    return ContrastResults(statistic=statistic, distribution="chi2", df_denom=df)


def term_tests(coefficients: Coefficients | None, terms: dict[str, Array]) -> pd.DataFrame:
    """For each term, the test that its user columns are zero in every state; NaN without any."""
    found, df = np.full(len(terms), np.nan), np.zeros(len(terms), dtype=int)
    if coefficients is not None:
        jacobian = coefficients.jacobian
        small = jacobian.shape[0] * jacobian.shape[1] < 1_000_000
        lookup = jacobian.toarray() if small else jacobian
        # The last state follows from the others.
        starts = np.arange(0, len(coefficients.labels), coefficients.height)
        offsets = np.delete(starts, coefficients.n_states - 1)[:, None]
        for i, columns in enumerate(terms.values()):
            rows = lookup[(offsets + columns).ravel()]
            rows, zero = _independent(rows if small else rows.toarray(), np.zeros(rows.shape[0]))
            if len(rows):
                found[i], df[i] = statistic(rows, zero, coefficients), len(rows)
    table = {"statistic": found, "df": df, "pvalue": special.chdtrc(df, found)}
    return pd.DataFrame(table, index=pd.Index(list(terms), name="term"))


def _independent(rows: Array, target: Array) -> tuple[Array, Array]:
    """The same hypothesis in orthonormal rows. Rank is judged in scaled units, not the user's."""
    size = np.linalg.norm(rows, axis=1)
    if target[size == 0].any():
        raise _untestable(True)
    used = rows.any(axis=0)
    if not used.any():
        return rows[:0], target[:0]
    target = target[size > 0] / size[size > 0]
    left, singular, right = np.linalg.svd(
        rows[size > 0][:, used] / size[size > 0, None], full_matrices=False
    )
    rank = int((singular > _RANK_TOLERANCE * singular[0]).sum())
    left, singular = left[:, :rank], singular[:rank]
    if np.abs(target - left @ (left.T @ target)).max() > 1e-8 * np.abs(target).max():
        raise _untestable(True)
    basis = np.zeros((rank, rows.shape[1]))
    basis[:, used] = right[:rank]
    return basis, left.T @ target / singular


def statistic(rows: Array, target: Array, coefficients: Coefficients) -> float:
    """Wald's; or where the law is F, the chi-square that has its tail."""
    used, matrix = np.flatnonzero(rows.any(axis=0)), coefficients.covariance
    if isinstance(matrix, np.ndarray):
        covariance = rows[:, used] @ matrix[used[:, None], used] @ rows[:, used].T
    else:
        covariance = covariance_times(rows, matrix) @ rows.T
    variance, axes = np.linalg.eigh(covariance)
    if variance[0] <= 1e-14 * variance[-1]:  # Fewer clusters than restrictions.
        return np.nan
    found = float(((axes.T @ (rows @ coefficients.theta - target)) ** 2 / variance).sum())
    tail = joint_tail(found, len(rows), df := coefficients.degrees(rows))
    return float(special.chdtri(len(rows), tail)) if df != np.inf and tail else found


def _untestable(contradicts: bool) -> PressError:
    fault = "contradicts itself or the model" if contradicts else "is true by construction"
    return PressError(
        f"This hypothesis {fault}: each column's coefficients sum to zero over the states, and "
        "those of a column that was left out are zero. Compare states instead, as in "
        "'state2:x = state1:x'."
    )
