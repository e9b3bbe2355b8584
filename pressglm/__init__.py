"""R-style modelling with Predictive State Smoothing: `press("y ~ x", df).summary()`."""

from pressglm import datasets
from pressglm.api import load, pool, press, press_bayes
from pressglm.errors import PressError, PressWarning
from pressglm.model.numeric import NumericFamily
from pressglm.report.frames import summary_col, table
from pressglm.results.classes import AverageResults, BayesResults, NeuralResults, PressResults
from pressglm.results.pooled import PooledResults

__all__ = [
    "AverageResults",
    "BayesResults",
    "NeuralResults",
    "NumericFamily",
    "PooledResults",
    "PressError",
    "PressResults",
    "PressWarning",
    "datasets",
    "load",
    "pool",
    "press",
    "press_bayes",
    "summary_col",
    "table",
]
__version__ = "0.1.0"
