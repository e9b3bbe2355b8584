"""R-style modelling with Predictive State Smoothing: `press("y ~ x", df).summary()`."""

from pressglm import datasets
from pressglm.api import load, press
from pressglm.errors import PressError, PressWarning
from pressglm.results.frequentist import PressResults

__all__ = ["PressError", "PressResults", "PressWarning", "datasets", "load", "press"]
__version__ = "0.1.0"
