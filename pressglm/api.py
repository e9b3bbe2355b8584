"""The entry point: a formula and a table in, results out."""

from __future__ import annotations

import inspect
import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from pressglm.errors import PressError, suggest, warn
from pressglm.fitting.estimate import estimate
from pressglm.fitting.options import Options
from pressglm.formula.sample import Request, read_sample
from pressglm.results.frequentist import PressResults
from pressglm.specification import Specification, pose


def press(
    formula: str,
    data: object,
    J: int | Literal["auto"] = "auto",
    *,
    prior_scale: float | Literal["auto"] = "auto",
    l1: float | None = None,
    l2: float | None = None,
    state_probs: Literal["free"] | ArrayLike = "free",
    standardize: bool = True,
    event: object = None,
    weights: str | ArrayLike | None = None,
    cov_type: Literal["hessian", "robust"] = "hessian",
    cluster: str | ArrayLike | None = None,
    seed: int = 0,
    **unknown: object,
) -> PressResults:
    """Fit a PRESS model by penalized maximum likelihood."""
    for name in unknown:
        known = list(inspect.signature(press).parameters)[:-1]
        raise PressError(f"press() has no option {name!r}. {suggest(name, known)}")
    options = Options(J, prior_scale, l1, l2, state_probs, standardize, cov_type, seed)
    sample = read_sample(Request(formula, _caller(), event, weights, cluster), data)
    fit = estimate(pose(sample, options), options)
    if not fit.converged:
        warn("The fit did not converge, so it has no standard errors. See summary() for the cause.")
    spec = Specification(formula, sample.design, sample.response, sample.census, options)
    return PressResults(spec, fit, sample)


def _caller() -> Mapping[str, Any]:
    """The names that the caller of our caller can see."""
    frame = sys._getframe(2)
    return ChainMap(dict(frame.f_locals), frame.f_globals)
