"""Standard errors, tests and effects of a fitted model."""
