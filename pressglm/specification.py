"""Where the formula layer meets the fit: rows as a problem, and what describes them later."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pressglm import limits
from pressglm.errors import PressError, warn
from pressglm.fitting.estimate import categorical_family, estimate, numeric_family, prepared
from pressglm.fitting.options import Options, is_word
from pressglm.fitting.problem import Columns, Fit, Problem
from pressglm.fitting.sampling import Study
from pressglm.formula.census import Census
from pressglm.formula.design import SPARSE_LEVELS, Design
from pressglm.formula.response import Response
from pressglm.formula.sample import Request, Sample, read_sample
from pressglm.model.family import Family
from pressglm.model.numeric import NumericFamily
from pressglm.model.rows import Source


@dataclass(frozen=True, eq=False)
class Specification:
    """What was fitted, without its rows.

    `weights`, `cluster` and `strata` are the names of those columns, if they were given by name.
    """

    formula: str
    design: Design
    response: Response
    census: Census
    options: Options
    weighted: bool = False
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None

    def named_by(self, request: Request) -> Specification:
        given = {name: getattr(request, name) for name in ("weights", "cluster", "strata")}
        names: dict[str, Any] = {name: v for name, v in given.items() if isinstance(v, str)}
        return replace(self, weighted=request.weights is not None, **names)


def specify(request: Request, data: object, options: Options) -> tuple[Specification, Sample]:
    sample = read_sample(under(request, options), data)
    if sample.design.offsets and options.hidden:
        raise PressError("A neural state map takes no offset(). Drop hidden=.")
    spec = Specification(request.formula, sample.design, sample.response, sample.census, options)
    return spec.named_by(request), sample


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
    return replace(
        request,
        robust=options.cov_type == "robust",
        binomial=is_word(options.family, "binomial"),
        family=options.numeric,
        one_hot=_one_hot(options),
        n_jobs=options.n_jobs,
    )


def pose(spec: Specification, rows: Source, family: Family | None = None) -> Problem:
    """The problem of fitting some rows, with the `family` of a fit if there is one already."""
    design, options = spec.design, spec.options
    unit = np.ones(len(design.kept)) if options.standardize else design.user_units()
    columns = Columns.of(
        np.where(design.is_intercept, -1, design.fitted_term), unit, design.is_bend
    )
    problem = Problem(
        rows, family or family_of(spec), columns, options.seed, options.kernel, study_of(spec)
    )
    if family:
        return problem
    if design.offsets and isinstance(own := problem.family, NumericFamily):
        problem = replace(problem, family=own.centred(rows))
    return prepared(problem, options)


def study_of(spec: Specification) -> Study:
    census, robust = spec.census, spec.options.cov_type == "robust"
    return Study(robust, census.sampled, census.strata, not census.n_clusters)


def family_of(spec: Specification) -> Family:
    response, census = spec.response, spec.census
    if census.mean is not None and census.sd is not None:
        return numeric_family(census.mean, census.sd, spec.options)
    counts = np.array(census.class_counts)
    family = categorical_family(counts, response.classes, response.event, spec.options)
    return replace(family, ordered=response.ordered)


def _one_hot(options: Options) -> int:
    """Above how many levels a factor gets a column for each."""
    if options.unpenalized:
        return limits.LEVELS
    return 2 if options.l1 else SPARSE_LEVELS


def state_names(n_states: int) -> list[str]:
    return [f"state{j + 1}" for j in range(n_states)]
