"""Bayesian PRESS (section 3.1). Only `density` and `sampler` import JAX."""
