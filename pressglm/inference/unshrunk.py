"""The model that effects are read from: the fit, freed of its shrinkage by a GLM on top of it.

On the link's scale, the fit is linearized in its parameters, under a looser form of their prior,
and the design's columns are added as linear terms under a weak one:

    eta = link(fit) + G shift + x linear

G is the derivative of link(fit) in theta. The parameters are `shift`, laid out like theta, and then
`linear` (L, p), row by row. Where the GLM is true, this gives its effects; where the truth bends,
the fit's part follows the bend. A fit with a linear part has those terms in its theta already.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from pressglm import limits
from pressglm.arrays import Array, contrasts, diagonal, inverse, pairs
from pressglm.fitting.glm import LOG_SLOPE_SD
from pressglm.fitting.newton import damped_step
from pressglm.fitting.problem import Fit, Problem
from pressglm.inference.covariance import Covariance
from pressglm.model.distributions import Poisson
from pressglm.model.objective import Objective
from pressglm.model.rows import Rows, Sums
from pressglm.parallel import one_blas_thread

LINEAR_SD = 2.5
LOOSER = 3.0  # In sds. Shrunken bends would leave some confounding that runs through them.
HELD = 1e8  # The precision that holds a parameter at zero.

# The precisions of a smooth's bends. Freer ones would add much noise, and spare little bias.
_TIED_BEND, _FREED_BEND, _LINEAR_PART_BEND = 2 / 0.01**2, 2 / 1.0**2, 0.4**-2
_STEPS, _CLOSE = 50, 1e-4
_CLOSE_ON_SAMPLE = 0.01  # A tenth of an error. The last step, taken unchecked, leaves far less.
_LEAST_DISPERSION = 1e-9


@dataclass(frozen=True, eq=False)
class Local:
    """Some rows under an `Unshrunk` model.

    `eta` is (L, n). It moves with phi by `states` (L, J d, n). It moves by `steps` (L, a, n) with
    the a predictors that are linear in x: the contrasts of the state logits, and then `linear`.
    """

    block: Rows
    eta: Array
    steps: Array
    states: Array


@dataclass(frozen=True, eq=False)
class Groups:
    """`count` subgroups, each with its own intercept and slopes on the `varying` columns."""

    varying: Array
    count: int

    def widened(self, rows: Rows, member: Array | int) -> Rows:
        own = np.column_stack([np.ones(rows.n_rows), rows.x.columns(self.varying).dense()])
        size = rows.n_rows * self.count * own.shape[1]
        limits.check(size, limits.DENSE_CELLS, "Rows times the columns of by=", "Use fewer groups.")
        extra = np.zeros((rows.n_rows, self.count, own.shape[1]))
        extra[np.arange(rows.n_rows), member] = own
        return replace(rows, x=rows.x.beside(extra.reshape(rows.n_rows, -1)))


@dataclass(frozen=True, eq=False)
class Unshrunk:
    """A `fit` with the `params` of its correction, and their `covariance` if there is one.

    Params of theta's length add no linear terms. Without any, this is the fit as it is. Intervals
    use Student's t, with `df` and `param_df` as in `Covariance`.

    The linear terms of the columns in `bends` are tied near zero. `bend_bread` holds their columns
    of the inverse information.
    """

    fit: Fit
    params: Array | None = None
    covariance: Any = None
    groups: Groups | None = None
    df: float = np.inf
    param_df: Array | None = None
    bends: tuple[int, ...] = ()
    bend_bread: Array | None = None

    def freeing(self, columns: Array) -> Unshrunk:
        """With the bends among some columns set free, by one scoring step.

        A variable's effect needs its own curve unshrunk. Freeing all curves at once would overfit,
        and so inflate every log odds ratio.
        """
        places = self._bend_places
        own = np.resize(np.isin(self.bends, columns), len(places))
        if self.params is None or self.bend_bread is None or not own.any():
            return self
        at, bread, lost = places[own], self.bend_bread[:, own], _TIED_BEND - _FREED_BEND
        gain = bread @ np.linalg.inv(np.eye(len(at)) / lost - bread[at])
        if (covariance := self.covariance) is not None:
            covariance = covariance - lost * bread @ bread.T
            covariance += gain @ covariance[at]
            covariance += covariance[:, at] @ gain.T
        params = self.params + gain @ self.params[at]
        return replace(self, params=params, covariance=covariance, bends=(), bend_bread=None)

    @property
    def _bend_places(self) -> Array:
        size = np.asarray(self.params).size
        starts = range(len(self.fit.theta), size, self.fit.mixture.n_columns)
        return np.add.outer(starts, self.bends).ravel().astype(int)

    def local(self, block: Rows, group: int = 0) -> Local:
        block = self.groups.widened(block, group) if self.groups else block
        mixture, theta, n = self.fit.mixture, self.fit.theta, block.n_rows
        link, every = mixture.family.glm, np.arange(len(mixture.family.classes) or 1)
        if self.params is None:
            mean = mixture.predict(theta, block) - mixture.family.origin
            return Local(block, link.forward(mean), np.empty(0), np.empty(0))
        mean, slopes = mixture.linearized(theta, block, every)
        eta, steps = link.forward(mean), contrasts(mixture.n_states).T @ slopes.logits
        steps = link.slopes(mean, steps)
        states = link.slopes(mean, slopes.states.reshape(len(every), mixture.states.size, n))
        if len(self.params) > len(theta) or mixture.family.linear:
            own = np.broadcast_to(np.eye(len(eta))[:, :, None], (len(eta), len(eta), n))
            steps = np.concatenate([steps, own], axis=1)
        flat = np.zeros(self._size)
        flat[self._order] = self.params
        coef, phi = np.split(flat, [len(flat) - mixture.states.size])
        moved = block.x.project(coef.reshape(-1, mixture.n_columns))
        return Local(
            block, eta + np.einsum("lan,an->ln", steps, moved) + phi @ states, steps, states
        )

    def laid_out(self, per_column: Array) -> Array:
        """One value for each column, laid out like the params."""
        extra = np.resize(per_column, np.asarray(self.params).size - len(self.fit.theta))
        return np.concatenate([self.fit.mixture.laid_out(per_column), extra])

    def gradient(self, local: Local, pull: Array) -> Array:
        """The sum over rows of `pull` (q, L, n) times the gradient of eta: (q, params)."""
        coef = local.block.x.gather(np.einsum("qln,lan->qan", pull, local.steps))
        phi = np.tensordot(pull, local.states, ((1, 2), (0, 2)))
        return np.hstack([coef.reshape(len(pull), -1), phi])[:, self._order]

    def by_row(self, local: Local, pull: Array) -> Array:
        """Each row's `pull` (L, n) times its gradient of eta: (params, n)."""
        coef = np.einsum("ln,lan->an", pull, local.steps)[:, None] * local.block.x.dense().T
        phi = np.einsum("ln,ldn->dn", pull, local.states)
        return np.vstack([coef.reshape(-1, local.block.n_rows), phi])[self._order]

    def sums(self, block: Rows, information: bool = True) -> Sums:
        """The GLM's loss, its sum of squared residuals, its gradient, and its `information`."""
        local = self.local(block)
        loss, residual, weight = self.fit.mixture.family.glm.loss(local.eta, block.y)
        gradient = -self.gradient(local, (residual * block.weight)[None])[0]
        squares = (residual[0] ** 2 / (weight[0, 0] + 1e-300)) @ block.weight
        more = (self._information(local, weight),) if information else ()
        return loss @ block.weight, squares, gradient, *more

    def _information(self, local: Local, weight: Array) -> Array:
        block = local.block
        steps, states, weighted = local.steps, local.states, weight * block.weight
        first, second, position = pairs(steps.shape[1])
        pushed = np.einsum("lmn,man->lan", weighted, steps)
        grams = block.gram(np.einsum("lan,lan->an", pushed[:, first], steps[:, second]))[position]
        k, m = steps.shape[1] * block.n_columns, states.shape[1]
        cross = block.x.gather(np.einsum("lan,ldn->dan", pushed, states)).reshape(m, k)
        own = np.tensordot(np.einsum("lmn,mdn->ldn", weighted, states), states, ((0, 2), (0, 2)))
        information = np.block([[grams.swapaxes(1, 2).reshape(k, k), cross.T], [cross, own]])
        return information[self._order][:, self._order]

    @cached_property
    def _size(self) -> int:
        """The coefficients of all a predictors and phi, with an intercept that theta may lack."""
        part = self.fit.mixture.family.linear
        return np.asarray(self.params).size + (part.first if part else 0)

    @cached_property
    def _order(self) -> Array:
        """Where each of the params stands among those."""
        mixture, index = self.fit.mixture, np.arange(self._size)
        if part := mixture.family.linear:
            return np.delete(index, mixture.linear.start + np.arange(part.first))
        k = self._size - mixture.states.size
        return np.insert(index[:k], mixture.membership.size, index[k:])


def one_step(fit: Fit, covariance: Covariance) -> Unshrunk:
    """For a model too large for `unshrink`: one scoring step towards the fit under a wide prior."""
    return Unshrunk(
        fit, covariance.wide_shift, covariance.wide_matrix, None, covariance.df, covariance.param_df
    )


@dataclass(frozen=True, eq=False)
class _Prior:
    """A Gaussian prior on the params, by its `gradient` at zero and its `precision`."""

    gradient: Array
    precision: Array

    @classmethod
    def of(cls, problem: Problem, fit: Fit, linear: Array | None) -> _Prior:
        objective, n = Objective(fit.mixture, problem.rows), len(fit.theta)
        k = len(problem.family.classes)
        # A difference of two classes' logits is sqrt(2) times a contrast.
        weak, p = (2 if k else 1) / LINEAR_SD**2, fit.mixture.n_columns
        free = np.eye(p) if linear is None else linear @ linear.T
        each = weak * free + HELD * (np.eye(p) - free)
        bends = np.flatnonzero(problem.columns.is_bend)
        each[bends, bends] = _TIED_BEND
        share = LOOSER**-2 if linear is None else 1.0
        own = share * objective.prior_information(fit.theta[None], fit.penalty[None])[0]
        # A state's sd does not move the mean, and may have no prior to hold it.
        diagonal(own)[fit.mixture.states.at] += 1e-9
        pull = share * objective.priors(fit.theta[None], fit.penalty[None], 1)[1][0]
        if part := problem.family.linear:
            weak, at = min(part.precision, LOG_SLOPE_SD**-2), fit.mixture.linear.at
            weak = weak if part.is_ridge else part.precision
            own[at, at] = (weak * free + part.precision * (np.eye(p) - free))[
                part.first :, part.first :
            ]
            diagonal(own)[:] += np.minimum(share * fit.mixture.bend_penalty, _LINEAR_PART_BEND)
            pull[at] = own[at, at] @ fit.theta[at]
            return cls(pull, own)
        precision = block_diag(own, *[each] * max(k - 1, 1))
        return cls(np.pad(pull, (0, len(precision) - n)), precision)


@one_blas_thread()
def unshrink(
    problem: Problem, fit: Fit, linear: Array | None = None, resamples: Iterable[Array] = ()
) -> Unshrunk:
    """Fit the correction. Its covariance is the sampling design's, or that over `resamples`.

    Where rows are scarce, `linear` (p, r) is an orthonormal basis of the few directions that get
    linear terms, and the fit's parameters keep their prior as it is.
    """
    prior, sampling = _Prior.of(problem, fit, linear), problem.sampling
    model, dispersion = Unshrunk(fit, np.zeros(len(prior.gradient))), 1.0
    family = problem.family
    numeric, is_glm = not family.classes, fit.mixture.is_glm
    # A GLM that was asked for plain, or that the evidence vouches for, gets its own errors.
    classical = (is_glm and not fit.is_penalized) or fit.glm_is_enough
    dispersed = numeric and not (classical and isinstance(family, Poisson))
    # How far a number's prior counts depends on its residual variance, and that on the solution.
    for _ in range((2 if is_glm else 3) if dispersed else 1):
        scale = dispersion
        model, information, squares = _solve(model, problem.merged(), prior, scale)
        if (found := inverse(information + prior.precision)) is None:
            return model
        bread = found
        edf = float((bread * information).sum())
        dispersion = max(squares / max(sampling.size - edf, 1), _LEAST_DISPERSION)
        if classical and not family.shift_invariant:
            # Pearson's estimate is noisy for skewed counts, and the likelihood has vouched for 1.
            dispersion = max(dispersion, sampling.size / max(sampling.size - edf, 1))

    def scores(block: Rows) -> Array:
        local = model.local(block)
        _, residual, weight = problem.family.glm.loss(local.eta, block.y)
        if sampling.uses_sandwich:
            return model.by_row(local, residual) / scale
        # The fit absorbs a share of each row's variance, its leverage, which is put back.
        each, variance = model.by_row(local, np.ones_like(residual)), scale * weight[0, 0]
        leverage = np.einsum("pn,pn->n", bread @ each, each) * variance / scale**2
        return each * np.sqrt(residual[0] ** 2 + leverage * variance) / scale

    # The prior stays in the meat. Without it, a dummy with no events gets an error near zero.
    refits = [_solve(model, problem.reweighted(w), prior, scale)[0].params for w in resamples]
    if refits:
        covariance = np.cov(np.array(refits).T) + bread @ prior.precision @ bread
    elif fit.is_penalized and sampling.is_few(len(bread)):
        meat = sampling.restored_meat(
            scores, lambda b: (model.sums(b)[3] / scale,), prior.precision
        )
        covariance = bread @ (meat + prior.precision) @ bread
    elif (numeric and not classical) or sampling.uses_sandwich:
        covariance = bread @ (sampling.meat(scores, edf) + prior.precision) @ bread
    else:
        covariance = bread
    df, param_df = (
        max(sampling.size - edf, 1.0) if dispersed and not sampling.study.sampled else np.inf,
        None,
    )
    if not fit.is_penalized:
        df = min(df, sampling.plain_df(round(edf)))
    elif (each := sampling.column_df) is not None:
        param_df = model.laid_out(each)
    if not family.linear and problem.columns.is_bend.any():
        model = replace(model, bends=tuple(np.flatnonzero(problem.columns.is_bend).tolist()))
        model = replace(model, bend_bread=bread[:, model._bend_places])
    return replace(
        model, covariance=None if sampling.failure else covariance, df=df, param_df=param_df
    )


def _solve(
    model: Unshrunk, problem: Problem, prior: _Prior, dispersion: float
) -> tuple[Unshrunk, Array, float]:
    """Newton's method with halved steps. Also gives the information and the squared residuals."""
    rows, gauge = problem.rows, problem.gauge(model.fit)

    def evaluate(params: Array) -> tuple[float, Array, Array, float]:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = replace(model, params=params).sums
            loss, squares, gradient, information = gauge.total(sums)
            if gauge is not rows:
                loss, squares, gradient = rows.total(partial(sums, information=False))
                information *= rows.nobs / gauge.nobs
        pull = prior.precision @ params
        value = loss / dispersion + (prior.gradient + pull / 2) @ params
        slope = gradient / dispersion + prior.gradient + pull
        return float(value), slope, information / dispersion, float(squares)

    params = np.asarray(model.params)
    value, gradient, information, squares = evaluate(params)
    step = damped_step(information + prior.precision, gradient, 0.0)[0]
    for _ in range(_STEPS):
        if step @ gradient < (_CLOSE if gauge is rows else _CLOSE_ON_SAMPLE * len(step)):
            break
        if (trial := evaluate(params - step))[0] <= value:
            params, (value, gradient, information, squares) = params - step, trial
            step = damped_step(information + prior.precision, gradient, 0.0)[0]
        else:
            step = step / 2
    return replace(model, params=params - step), information, squares
