"""The parts of a Bayesian summary that a likelihood fit has no use for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.bayes.posterior import Posterior
from pressglm.fitting.problem import Fit
from pressglm.inference.uncertainty import Estimates
from pressglm.report import numbers, sections
from pressglm.report.document import Table
from pressglm.specification import Specification

MOST_R_HAT = 1.01
_SEPARATE_MODES = 1.05


def alerts(names: Sequence[str], diagnostics: Array, divergences: int) -> tuple[str, ...]:
    """Why the draws can't be trusted, and what to do."""
    found, worst = [], int(np.nanargmax(diagnostics[0]))
    if (r_hat := diagnostics[0, worst]) > MOST_R_HAT:
        remedy = "Run more draws."
        if r_hat > _SEPARATE_MODES:
            remedy = (
                "They have probably found different modes, which these figures mix in arbitrary "
                "shares. Try another J; more states often join the modes."
            )
        found.append(
            f"NOT CONVERGED: the chains disagree (R-hat {r_hat:.3f} for {names[worst]}). {remedy}"
        )
    if divergences:
        found.append(
            f"{divergences:,} transitions diverged, so part of the posterior may be missed. Raise "
            "target_accept, or give a prior_scale."
        )
    return tuple(found)


def facts(spec: Specification, fit: Fit, posterior: Posterior) -> sections.Facts:
    settings, units = posterior.settings, "scaled" if spec.options.standardize else "unscaled"
    slopes = f"Gaussian with sd {fit.scale:.3g}"
    if posterior.learns_scale:
        slopes = f"Student t with a lognormal scale (posterior mean {fit.scale:.3g})"
    prior = (
        f"{slopes} on {units} coefficients; sd {settings.intercept_scale:g} on intercepts; "
        f"Dirichlet({settings.state_prior:g}) on each state"
    )
    sampler = (
        f"NUTS, {settings.chains} chains of {settings.draws:,} draws after {settings.warmup:,} of "
        f"warm-up; {posterior.diverging.sum():,} divergences"
    )
    r_hat, ess = np.nanmax(posterior.diagnostics[0]), np.nanmin(posterior.diagnostics[1])
    mixing = f"largest R-hat {r_hat:.3f}; smallest ESS {ess:,.0f}"
    return [("Prior", prior), ("Sampler", sampler), ("Mixing", mixing)]


def cells(estimates: Estimates, diagnostics: Array, alpha: float) -> dict[str, list[str]]:
    names = {"coef": "mean", "std err": "sd"}
    found = {names.get(k, k): v for k, v in sections.estimate_cells(estimates, alpha).items()}
    found["R-hat"] = [numbers.fixed(v, 3) for v in diagnostics[0]]
    return found | {"ESS": [numbers.fixed(v, 0) for v in diagnostics[1]]}


def terms(table: pd.DataFrame, alpha: float) -> Table:
    (name, importance), (other, on_outcome) = sections.importance_cells(table).items()
    bounds = list(map(numbers.interval, table["conf_low"], table["conf_high"]))
    columns = {name: importance, f"{100 * (1 - alpha):g}% interval": bounds, other: on_outcome}
    return sections.terms_table(
        list(table.index), columns, "Importance is never negative, so its interval is no test."
    )
