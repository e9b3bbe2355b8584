"""R-style modelling with Predictive State Smoothing: `press("y ~ x", df).summary()`."""

from pressglm import datasets
from pressglm.api import load, press, press_bayes
from pressglm.errors import PressError, PressWarning
from pressglm.report.frames import summary_col, table
from pressglm.results.bayesian import BayesResults
from pressglm.results.frequentist import PressResults
from pressglm.results.neural import NeuralResults

__all__ = [
    "BayesResults",
    "NeuralResults",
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
