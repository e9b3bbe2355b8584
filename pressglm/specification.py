"""Where the formula layer meets the fit: a sample as a problem, and what describes
it afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pressglm import limits
from pressglm.errors import warn
from pressglm.fitting.estimate import categorical_family, estimate, numeric_family
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Columns, Fit, Problem
from pressglm.formula.census import Census
from pressglm.formula.design import SPARSE_LEVELS, Design
from pressglm.formula.response import Response
from pressglm.formula.sample import Request, Sample, read_sample
from pressglm.model.families import Family
from pressglm.model.rows import Rows, Source


@dataclass(frozen=True, eq=False)
class Specification:
    """What was fitted, without its rows."""

    formula: str
    design: Design
    response: Response
    census: Census
    options: Options


def fit_formula(
    request: Request, data: object, options: Options
) -> tuple[Specification, Fit, Sample]:
    """Read the data and fit the model."""
    spec, sample = specify(request, data, options)
    return spec, fit_or_warn(pose(spec, sample), options), sample


def specify(request: Request, data: object, options: Options) -> tuple[Specification, Sample]:
    sample = read_sample(under(request, options), data)
    return Specification(
        request.formula, sample.design, sample.response, sample.census, options
    ), sample


def fit_or_warn(problem: Problem, options: Options) -> Fit:
    fit = estimate(problem, options)
    if not fit.converged:
        warn(
            "The fit did not converge, so it has no standard errors. Try the default penalty or "
            "a smaller J."
        )
    return fit


def under(request: Request, options: Options) -> Request:
    """The request with what the options imply for the design."""
    return replace(request, family=options.family, one_hot=_one_hot(options), n_jobs=options.n_jobs)


def pose(spec: Specification, sample: Sample) -> Problem:
    """The problem of fitting a sample."""
    rows = Rows(sample.x, sample.y, sample.weight, spec.options.n_jobs)
    return replace(pose_rows(spec, rows), clusters=sample.clusters)


def pose_rows(spec: Specification, rows: Source) -> Problem:
    design, response, census, options = spec.design, spec.response, spec.census, spec.options
    unit = np.ones(len(design.kept)) if options.standardize else design.user_units()
    columns = Columns(np.where(design.is_intercept, -1, design.fitted_term), unit)
    family: Family
    if census.mean is None or census.sd is None:
        family = categorical_family(
            np.array(census.class_counts), response.classes, response.event, options
        )
    else:
        family = numeric_family(census.mean, census.sd, options)
    return Problem(rows, family, columns, options.seed, options.kernel)


def _one_hot(options: Options) -> int:
    """Above how many levels a factor gets a column for each."""
    if options.unpenalized:
        return limits.LEVELS
    return 2 if options.l1 else SPARSE_LEVELS


def state_names(n_states: int) -> list[str]:
    return [f"state{j + 1}" for j in range(n_states)]
