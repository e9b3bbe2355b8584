"""A fitted model as its parts, and the way that a function of them becomes a method."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar

from pressglm.docstrings import documented
from pressglm.errors import PressError
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit
from pressglm.formula.cohort import Cohort
from pressglm.formula.sample import Request, Sample
from pressglm.inference.analysis import Analysis
from pressglm.inference.optimum import Inference, Optimum
from pressglm.model.family import Family
from pressglm.model.rows import Source
from pressglm.results.predictor import Predictor
from pressglm.specification import Specification, fit_or_warn, pose, specify, state_names

Kind = TypeVar("Kind", bound=Inference, covariant=True)
P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Fitted(Generic[Kind]):
    """What was fitted, the fit, its uncertainty, and its `cohort`: all rows, or for Dask some."""

    spec: Specification
    fit: Fit
    inference: Kind
    cohort: Cohort | None = None

    @property
    def held(self) -> Sample | None:
        """The rows of the fit, if they are in memory."""
        return self.cohort if isinstance(self.cohort, Sample) else None

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.spec, self.fit.mixture, self.inference.thetas)

    @property
    def family(self) -> Family:
        return self.fit.mixture.family

    @property
    def states(self) -> list[str]:
        return state_names(self.fit.mixture.n_states)

    @property
    def output_labels(self) -> list[str]:
        if self.spec.design.offsets and self.family.link == "log":
            return [f"rate of {self.spec.response.name}"]
        return self.family.output_labels(self.spec.response.name)

    @property
    def sample(self) -> Sample:
        if self.held is None:
            raise without_rows()
        return self.held

    def or_sample(self, data: object) -> object:
        """`data`, or if there is none the rows of the fit."""
        return self.sample if data is None else data

    def need_classes(self, what: str, instead: str) -> None:
        if not self.family.classes:
            raise PressError(f"{what} is for classes, and this response is numeric. {instead}")

    def __getstate__(self) -> dict[str, Any]:
        """The rows of a Dask fit stay out of a pickle, as they stay out of a file."""
        own = self.inference
        if self.held is None and isinstance(own, Optimum):
            return vars(self) | {
                "inference": replace(own, findings=own.findings.kept()),
                "cohort": None,
            }
        return vars(self)


Model: TypeAlias = Fitted[Inference]


def fit_rows(spec: Specification, rows: Source, cohort: Cohort) -> Fitted[Optimum]:
    problem = pose(spec, rows)
    fit = fit_or_warn(problem, spec.options)
    analysis = Analysis(problem, fit, spec.options, spec.design, cohort)
    return Fitted(spec, fit, Optimum(fit, analysis), cohort)


def fit_formula(request: Request, data: object, options: Options) -> Fitted[Optimum]:
    spec, sample = specify(request, data, options)
    return fit_rows(spec, sample.rows, sample)


def analysis_of(model: Fitted[Optimum]) -> Analysis:
    if not isinstance(findings := model.inference.findings, Analysis):
        raise without_rows()
    return findings


def without_rows() -> PressError:
    return PressError(
        "This needs the rows of the fit in memory, and a saved or Dask model holds none. "
        "For predictions and effects, pass data=; otherwise call press() on a pandas frame."
    )


def method(function: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """`function` of a `Fitted`, as a method of the results that hold one."""

    @wraps(function)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return function(self._model, *args, **kwargs)

    signature = inspect.signature(function)
    first, *rest = signature.parameters.values()
    own = first.replace(name="self", annotation=first.empty)
    call.__dict__["__signature__"] = signature.replace(parameters=[own, *rest])
    return documented(call)


def attribute(function: Callable[[Any], Any]) -> Any:
    """`function` of a `Fitted`, as a property of the results that hold one."""
    return property(lambda self: function(self._model), doc=function.__doc__)
