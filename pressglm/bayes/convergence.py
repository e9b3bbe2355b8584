"""Rank-normalized split R-hat and bulk effective sample size (Vehtari and others, 2021)."""

from __future__ import annotations

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy import special, stats

from pressglm.arrays import Array


def diagnose(draws: Array) -> Array:
    """R-hat and ESS (2, q) of draws (chains, n, q); NaN for a constant."""
    half = draws.shape[1] // 2
    varies = np.ptp(draws, axis=(0, 1)) > 0
    split = np.concatenate([draws[:, :half], draws[:, -half:]])[..., varies]
    bulk, tails = (
        _normal_scores(split),
        _normal_scores(np.abs(split - np.median(split, axis=(0, 1)))),
    )
    found = np.full((2, len(varies)), np.nan)
    with np.errstate(all="ignore"):
        found[:, varies] = (
            np.fmax(gelman_rubin(bulk), gelman_rubin(tails)),
            effective_sample_size(bulk),
        )
    return found


def _normal_scores(draws: Array) -> Array:
    n = draws.shape[0] * draws.shape[1]
    ranks = stats.rankdata(draws.reshape(n, -1), axis=0)
    return special.ndtri((ranks - 0.375) / (n + 0.25)).reshape(draws.shape)
