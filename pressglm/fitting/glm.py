"""The GLM that a numeric model starts from. It sets the origin and the units of the priors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from pressglm.arrays import Array
from pressglm.fitting.problem import Columns, Problem
from pressglm.fitting.search import Stages
from pressglm.model.distributions import NegativeBinomial, Poisson
from pressglm.model.family import Linear
from pressglm.model.numeric import NumericFamily
from pressglm.model.rows import Rows, Sums
from pressglm.parallel import one_blas_thread

LOG_SLOPE_SD = 10.0  # It keeps the rate finite at a level without events.

_SLIGHT = 1e-9  # The prior's share of the information. It settles columns that repeat others.
_FEW_COLUMNS, _RIDGE_ROUNDS = 20, 30
_FIRST_BEND_SD = 0.3
_STRAIGHTENING = 0.1  # In degrees of freedom. A bend with less to show for itself goes to zero.
_STIFFEST = 100.0  # The prior's precision over the information, for a bend that is gone.
_DOUBT = 0.01, 0.2  # The range of the p-value below which counts are taken as overdispersed.


@one_blas_thread()
def with_linear_part(problem: Problem) -> Problem:
    """The problem with a linear part, whose family is centred on the GLM."""
    family, rows = problem.family, problem.rows
    assert isinstance(family, NumericFamily)
    first, p = int(problem.columns.is_intercept.any()), rows.n_columns
    precision, absorbed = _SLIGHT * rows.nobs, 0.0
    if family.link == "log":
        precision = max(_SLIGHT * rows.nobs * family.mean, LOG_SLOPE_SD**-2)
    lines = p - int(problem.columns.is_bend.sum())
    if problem.sampling.size < lines + (lines if lines > _FEW_COLUMNS else family.has_scale):
        precision, absorbed = 2.0 * lines, problem.sampling.size / 2
    if not first:
        mean = 1.0 if family.link == "log" else 0.0
        family = replace(family, mean=mean, sd=family.sd / (family.mean if mean else 1))
    linear = Linear(first, precision, absorbed, is_ridge=absorbed > 0)
    start = replace(family, has_prior=True, linear=linear)
    problem = _centred(replace(problem, family=start, glm=np.zeros(p)))
    if family.has_prior:
        return problem
    found = problem.family
    assert isinstance(found, NumericFamily)
    return replace(problem, family=replace(found, has_prior=False, linear=Linear(first, 0.0)))


@one_blas_thread()
def with_dispersion(problem: Problem) -> Problem:
    """Negative binomial states in place of Poisson's, if the GLM leaves too much variance.

    Poisson states would need to be dozens to cover the range of large counts. Few rows can't show a
    mild excess, so they need less evidence of one.
    """
    family, slopes = problem.family, problem.glm
    if type(family) is not Poisson or not (family.linear and family.has_prior):
        return problem
    mixture, rows = problem.mixture(1), Stages(problem, 1, 1.0).searched[0].problem.rows
    theta = mixture.pack(np.zeros((1, rows.n_columns)), np.zeros((1, 1)), slopes)

    def sums(block: Rows) -> Sums:
        mean = mixture.predict(theta, block)[0] + 1e-300
        return (block.y - mean) ** 2 / mean @ block.weight, mean @ block.weight

    (squares, total), left = rows.total(sums), rows.nobs - mixture.linear_df - 1
    if left < 1 or special.chdtrc(left, squares) > np.clip(5 / left, *_DOUBT):
        return problem
    spread = float(np.sqrt((squares / left - 1) * rows.nobs / total))
    wider = NegativeBinomial(family.mean, family.mean * min(spread, 2), True, linear=family.linear)
    return _centred(replace(problem, family=wider))


def with_own_bends(problem: Problem) -> Problem:
    """The problem of some resampled rows, with the linear part's bends tuned on those alone."""
    part = problem.family.linear
    return _centred(problem) if part and part.bends else problem


def _centred(problem: Problem) -> Problem:
    """Fit one state, and move the family there. MacKay's fixed point tunes a ridge and bends."""
    stage = Stages(problem, 1, 1.0).searched[0]
    size, family, glm = stage.problem.rows.nobs, problem.family, problem.glm
    assert isinstance(family, NumericFamily) and family.linear
    linear, columns = family.linear, problem.columns
    if columns.is_bend.any():
        bends = tuple((columns.is_bend / _FIRST_BEND_SD**2).tolist())
        linear = replace(linear, bends=bends, absorbed=min(len(bends), size / 2))
        family = replace(family, linear=linear)
    for _ in range(_RIDGE_ROUNDS):
        own = replace(stage, problem=replace(stage.problem, family=family))
        objective, precision = own.problem.objective(1), columns.precision(1.0)
        mixture, coef = objective.mixture, np.zeros((1, len(precision)))
        start = mixture.pack(coef, family.start(1), glm)
        theta = own.converged(objective, start[None], precision[None], 1e-8).theta[0]
        edf = np.ones(len(precision))
        if linear.absorbed:
            edf[linear.first :] = own.curvature(objective, theta, precision).linear_edf
        moved = family.recentred(mixture.phi(theta)[0], size, edf.sum())
        glm, before = mixture.slopes(theta) * family.unit / moved.unit, linear
        if linear.absorbed:
            linear = replace(linear, absorbed=max(float(edf.sum()) - linear.first, 1e-3))
        if linear.is_ridge:
            linear = _ridged(linear, glm, size)
        if linear.bends:
            information = size * (moved.mean if moved.link == "log" else 1)
            linear = _bent(linear, columns, glm, edf, information)
        family, change = replace(moved, linear=linear), np.log(linear.precision / before.precision)
        if abs(change) < 0.1 and (
            not linear.bends or abs(linear.absorbed - before.absorbed) < 0.02
        ):
            break
    return replace(problem, family=family, glm=glm)


def _bent(linear: Linear, columns: Columns, glm: Array, edf: Array, information: float) -> Linear:
    """With the precision that each smooth's slopes, and their degrees of freedom, call for."""
    # Among many smooths some would find a bend by chance, so each must show more for itself.
    pull = _STRAIGHTENING + np.log(len(columns.bends)) / 2
    wanted = (columns.term_sums(edf) + pull) / (columns.term_sums(glm**2) + 1e-30)
    bends = np.minimum(wanted, _STIFFEST * information)[columns.term] * columns.is_bend
    return replace(linear, bends=tuple(bends.tolist()))


def _ridged(linear: Linear, slopes: Array, size: float) -> Linear:
    wanted = linear.absorbed / (slopes @ slopes + 1e-300)
    return replace(linear, precision=float(np.clip(wanted, LOG_SLOPE_SD**-2, size * len(slopes))))
