"""What fits the model again: with changes, on resampled rows, or on folds."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm.errors import PressError, check_keywords, warn
from pressglm.fitting.options import Options, check_whole
from pressglm.formula.sample import Request, caller_names
from pressglm.formula.update import updated
from pressglm.inference.optimum import Optimum
from pressglm.inference.resampling import Bootstrap, Refit
from pressglm.parallel import map_tasks
from pressglm.results import coefficients, states
from pressglm.results.fitted import Fitted, Model, analysis_of
from pressglm.specification import Specification


def changed_call(
    model: Model, formula: str | None, data: object, changes: dict[str, Any]
) -> tuple[Request, object, Options]:
    """The call that made a fit, with changes."""
    old, spec = model.sample.request, model.spec
    about_rows = "event", "weights", "weight_type", "cluster", "strata"
    check_keywords("update", changes, [*vars(spec.options), *about_rows])
    for name in ("weights", "cluster", "strata"):
        by_position = not isinstance(getattr(old, name), str | pd.Series | None)
        if by_position and data is not None and name not in changes:
            raise PressError(f"{name} was given by position for the old rows. Pass it again.")
    request = replace(
        old,
        formula=spec.formula if formula is None else updated(spec.formula, formula),
        caller=ChainMap(dict(old.caller), dict(caller_names())),
        **{name: changes.pop(name) for name in about_rows if name in changes},
    )
    data = model.sample.table.frame if data is None else data
    return request, data, replace(spec.options, **changes)


def glm_spec(model: Model, **changes: Any) -> Specification:
    """The GLM on the same terms: one state for each class, or one with a linear part."""
    spec, k = model.spec, len(model.family.classes)
    changes |= {"hidden": None, "entropy_penalty": 0.0, "df_penalty": 0.0}
    changes |= {"average": 1, "progress": False}
    if k:
        changes |= {"J": k, "state_probs": np.eye(k)}
    else:
        changes |= {"J": 1, "linear": True} | (
            {} if spec.options.unpenalized else {"l1": None, "l2": None}
        )
    formula = f"{'logistic' if k else 'glm'}: {spec.formula}"
    return replace(spec, formula=formula, options=replace(spec.options, **changes))


def bootstrap(model: Fitted[Optimum], draws: int, run: Options) -> Fitted[Bootstrap]:
    check_whole("draws", draws, 2)
    sample, analysis = model.sample, analysis_of(model)
    task = Refit(analysis.problem, analysis.own_options, model.fit, run.seed)
    refits = map_tasks(task, range(draws), "bootstrap", run.n_jobs, run.progress)
    if failed := sum(not refit.converged for refit in refits):
        warn(f"{failed} of {draws} refits did not converge; they are kept where they stopped.")
    return Fitted(
        model.spec,
        model.fit,
        Bootstrap(model.fit, replace(analysis, bootstrap=(run.seed, draws)), refits),
        sample,
    )


def draws(model: Fitted[Bootstrap]) -> pd.DataFrame:
    """The coefficients of each refit."""
    values = model.inference.draws(coefficients.quantity(model))
    return pd.DataFrame(values, columns=coefficients.labels(model))


def importance(model: Fitted[Bootstrap], alpha: float = 0.05) -> pd.DataFrame:
    """Importance, each term's `rank`, an interval for it, and the share of refits that it leads."""
    terms = list(model.spec.design.tested_terms)
    each = pd.DataFrame([refit.importances[0] for refit in model.inference.each], columns=terms)
    ranks = each.rank(axis=1, ascending=False, method="min")
    return states.importance(model).assign(
        rank=np.arange(1, len(terms) + 1),
        rank_low=ranks.quantile(alpha / 2, interpolation="lower"),
        rank_high=ranks.quantile(1 - alpha / 2, interpolation="higher"),
        share_first=(ranks == 1).mean(),
    )
