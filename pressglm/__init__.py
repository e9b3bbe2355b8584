"""R-style modelling with Predictive State Smoothing: `press("y ~ x", df).summary()`."""

from pressglm import datasets
from pressglm.api import load, press, press_bayes
from pressglm.errors import PressError, PressWarning
from pressglm.model.numeric import NumericFamily
from pressglm.report.frames import summary_col, table
from pressglm.results.classes import BayesResults, NeuralResults, PressResults

__all__ = [
    "BayesResults",
    "NeuralResults",
    "NumericFamily",
    "PressError",
    "PressResults",
    "PressWarning",
    "datasets",
    "load",
    "press",
    "press_bayes",
    "summary_col",
    "table",
]
__version__ = "0.1.0"
