"""Which class holds a fit."""

from __future__ import annotations

from typing import Any

from pressglm.fitting.problem import Fit
from pressglm.formula.sample import Sample
from pressglm.results.bayesian import BayesResults
from pressglm.results.frequentist import PressResults
from pressglm.results.neural import NeuralResults
from pressglm.specification import Specification

BY_NAME: dict[str, Any] = {cls.__name__: cls for cls in (PressResults, BayesResults, NeuralResults)}


def results_of(spec: Specification, fit: Fit, sample: Sample | None) -> Any:
    """The results of `press`."""
    return (PressResults if spec.options.hidden is None else NeuralResults)(spec, fit, sample)
