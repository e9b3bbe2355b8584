"""`average=`: varied fits of one problem, and their mean.

Each fit leans on a random half of the rows, and its partner on the other half, so all rows count
alike in the end. Where J is chosen, most fits also take one state more than they would choose: what
it adds in noise averages out, and what it adds in detail stays.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pressglm import limits
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.model.average import Average
from pressglm.parallel import map_tasks

Estimator = Callable[[Problem, Options, int], Fit]  # The last argument counts the extra states.

# Their mean is under 1: unequal weights add noise, which the tuning would take for signal.
_HEAVY, _LIGHT = 1.35, 0.45
_EXTRA_STATES = 1, 0, 1


def fit_average(problem: Problem, options: Options, estimator: Estimator) -> Fit:
    rows = problem.rows.in_memory("average=")
    member = partial(_member, problem, replace(options, average=1, progress=False), estimator)
    fits = map_tasks(member, range(options.average), "average", options.n_jobs, options.progress)
    mixture, theta = Average.of([fit.mixture for fit in fits], [fit.theta for fit in fits])
    loss = rows.total(partial(mixture.loss, theta[None], order=0))[0]
    converged = all(fit.converged for fit in fits)
    return Fit(mixture, theta, np.zeros(rows.n_columns), None, float(loss[0]), converged)


def _member(problem: Problem, options: Options, estimator: Estimator, number: int) -> Fit:
    pair, side = divmod(number, 2)
    halves = problem.sampling.folds(2, options.seed * limits.AVERAGED_FITS + pair)
    weight = _HEAVY * halves[side] + _LIGHT * halves[1 - side]
    return estimator(problem.reweighted(weight), options, _EXTRA_STATES[number % 3])
