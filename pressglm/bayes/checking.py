"""Checking and comparing posteriors: the way to ArviZ, LOO, and replicated data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.arrays import Array
from pressglm.bayes.posterior import Posterior
from pressglm.errors import PressError, require
from pressglm.formula.columns import Coded
from pressglm.model.rows import Rows

_REPLICATES = 1000


def to_arviz(
    posterior: Posterior, draws: dict[str, Array], coords: dict[str, Any], rows: Rows | None
) -> Any:
    """An `InferenceData` on ArviZ 0, and a `DataTree` on ArviZ 1."""
    arviz = require("arviz", "bayes")
    groups = {"posterior": draws, "sample_stats": {"diverging": posterior.diverging}}
    if rows is not None:
        each = np.repeat(np.arange(rows.n_rows), _whole(rows.weight))
        limits.check(
            len(each) * len(posterior.thetas),
            limits.DENSE_CELLS // 4,
            "Draws times observations",
            "Use fewer draws.",
        )
        logs = [
            np.concatenate([posterior.mixture.posterior(t[None], b)[2][0] for b in rows.blocks])
            for t in posterior.thetas
        ]
        groups["log_likelihood"] = {
            "y": np.array(logs)[:, each].reshape(*posterior.scales.shape, -1)
        }
        groups["observed_data"] = {"y": rows.y[each]}
    dims = {"params": ["state", "column"], "state_probs": ["state", "class"], "y": ["observation"]}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, coords=coords, dims=dims)
    return arviz.from_dict(groups, coords=coords, dims=dims)


def loo(models: Sequence[Any]) -> pd.DataFrame:
    """Each model's `elpd`, and its `difference` from the best, with their standard errors."""
    found = [require("arviz", "bayes").loo(model, pointwise=True) for model in models]
    each = np.array(
        [np.asarray(f["loo_i"] if isinstance(f, pd.Series) else f.elpd_i) for f in found]
    )
    gaps, n = each - each[each.sum(axis=1).argmax()], each.shape[1]
    return pd.DataFrame(
        {
            "elpd": each.sum(axis=1),
            "std_error": np.sqrt(n * each.var(axis=1)),
            "difference": gaps.sum(axis=1),
            "difference_error": np.sqrt(n * gaps.var(axis=1)),
            "max_pareto_k": [float(np.nanmax(np.asarray(f.pareto_k))) for f in found],
        }
    )


def predictive_counts(
    posterior: Posterior, rows: Rows, groups: Coded, alpha: float, seed: int
) -> pd.DataFrame:
    """A row for each group and class."""
    rng, mixture = np.random.default_rng(seed), posterior.mixture
    k, rows = len(mixture.family.classes), replace(rows, weight=_whole(rows.weight))

    def counts(source: Array, y: Array, weight: Array) -> Array:
        group = groups.codes[source].astype(np.intp)
        return np.bincount((group * k + y)[group >= 0], weight[group >= 0], len(groups.levels) * k)

    def replicate(theta: Array) -> Array:
        weights = np.hstack([mixture.weights(theta, block) for block in rows.blocks])
        return counts(*mixture.family.simulate(mixture.phi(theta), weights, rows, rng))

    flat = posterior.thetas
    simulated = np.array([replicate(theta) for theta in flat[:: max(1, len(flat) // _REPLICATES)]])
    observed = counts(np.arange(rows.n_rows), rows.y, rows.weight)
    low, high = np.quantile(simulated, [alpha / 2, 1 - alpha / 2], axis=0)
    tail = np.minimum((simulated <= observed).mean(axis=0), (simulated >= observed).mean(axis=0))
    table = {
        "observed": observed.astype(int),
        "expected": simulated.mean(axis=0),
        "low": low,
        "high": high,
    }
    return pd.DataFrame(table | {"pvalue": np.minimum(2 * tail, 1)})


def _whole(weight: Array) -> Array:
    if (weight % 1).any():
        raise PressError("This treats a weight as that many observations, so it must be whole.")
    return weight.astype(np.intp)
