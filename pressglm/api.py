"""The entry point: a formula and a table in, results out."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from pressglm.bayes.settings import Settings
from pressglm.distributed import is_partitioned
from pressglm.errors import PressError, check_keywords
from pressglm.fitting.options import Options, check_whole
from pressglm.formula.sample import Request, caller_names
from pressglm.inference.findings import Findings
from pressglm.inference.optimum import Optimum
from pressglm.model.numeric import NumericFamily
from pressglm.results.classes import BayesResults, PressResults, results_of
from pressglm.results.fitted import Fitted, fit_formula, fit_rows
from pressglm.results.pooled import PooledResults, check_alike
from pressglm.results.posterior import sample_formula
from pressglm.specification import under
from pressglm.storage import file, schema


def press(
    formula: str,
    data: object,
    J: int | Literal["auto"] = "auto",
    *,
    prior_scale: float | Literal["auto"] = "auto",
    l1: float | Literal["cv"] | None = None,
    l2: float | Literal["cv"] | None = None,
    state_probs: Literal["free", "kernel"] | ArrayLike = "free",
    standardize: bool = True,
    event: object = None,
    weights: str | ArrayLike | None = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
    cov_type: Literal["hessian", "robust"] = "hessian",
    cluster: str | ArrayLike | None = None,
    strata: str | ArrayLike | None = None,
    family: Literal["binomial", "gaussian", "poisson", "negbin"]
    | type[NumericFamily]
    | None = None,
    linear: bool | None = None,
    average: int = 1,
    hidden: Sequence[int] | None = None,
    entropy_penalty: float = 0.0,
    df_penalty: float = 0.0,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | Literal["auto"] = "auto",
    **unknown: object,
) -> PressResults:
    """Fit a PRESS model by penalized maximum likelihood.

    Parameters
    ----------
    formula
        As in R, such as `"died ~ tumor_size + smoking"` or `"y ~ ."`. `s(x)` is a smooth curve in
        x, and `s(.)` gives one to each numeric column.
    data
        A pandas, polars or Dask frame, an Arrow table, or a dict of columns. Incomplete rows are
        dropped and counted.
    J
        The number of states, or "auto" for the fewest that the data call for.
    prior_scale
        The prior sd of a scaled coefficient, or "auto" to choose it by marginal likelihood.
    l1, l2
        The state-weighted elastic net (eq. 23) in place of that prior: numbers or "cv".
        `l1=0, l2=0` is the plain MLE, which often does not exist.
    state_probs
        "free", "kernel" (eq. 16), or a fixed table of states by classes.
    standardize
        Whether the penalty applies to scaled columns. Results are always in your units.
    event
        Which of two classes is the event. By default it is the last level.
    weights, weight_type
        A column's name or a value for each row, and whether those are "frequency" or "sampling"
        weights. By default, whole numbers are frequencies and fractional ones sampling weights.
    cov_type, cluster
        "robust" gives sandwich errors; `cluster`, a column's name or values, cluster-robust ones.
    strata
        A survey's strata: a column's name, or a value for each row.
    family
        None for classes ("binomial" if there are two),
        "gaussian" for numbers, "poisson" or "negbin" for counts, or your own
        subclass of `NumericFamily`. If J is chosen, overdispersed counts get "negbin" states.
    linear
        Whether the states of a numeric response share a linear part, which makes one state the
        GLM. By default they do, except under the elastic net or with `hidden`.
    average
        Above 1, the number of varied fits to average, for better predictions. The result is then
        an `AverageResults`, which has no coefficients.
    hidden
        The widths of a neural state map's layers (extra `neural`). The result is then a
        `NeuralResults`, which has no coefficients.
    entropy_penalty, df_penalty
        For a neural map: penalties on the mean entropy of the state weights, and on the trace of
        the smoother.
    seed
        For folds, `average` and a network's weights. The default fit draws nothing at random.
    n_jobs, progress
        How many cores to use (None: all), and whether to show a bar ("auto": on slow work, to a
        person).
    """
    check_keywords("press", unknown, list(inspect.signature(press).parameters)[:-1])
    options = Options(
        J, prior_scale, l1, l2, state_probs, standardize, cov_type, seed, n_jobs, progress,
        family=family, hidden=hidden, entropy_penalty=entropy_penalty, df_penalty=df_penalty,
        linear=linear, average=average,
    )  # fmt: skip
    request = Request(formula, caller_names(), event, weights, cluster, strata, weight_type)
    if not is_partitioned(data):
        return results_of(fit_formula(request, data, options))
    from pressglm.distributed.reading import read_partitions

    return results_of(fit_rows(*read_partitions(under(request, options), data, options)))


def press_bayes(
    formula: str,
    data: object,
    J: int = 3,
    *,
    draws: int = 1000,
    chains: int = 4,
    warmup: int = 1000,
    target_accept: float = 0.97,
    prior_scale: float | Literal["auto"] = "auto",
    intercept_scale: float = 3.0,
    state_prior: float = 1.0,
    ordering: Literal["relabel", "stick"] = "relabel",
    standardize: bool = True,
    event: object = None,
    weights: str | ArrayLike | None = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | Literal["auto"] = "auto",
    **unknown: object,
) -> BayesResults:
    """Sample the posterior of a PRESS classifier with NUTS (section 3.1; extra `bayes`).

    Parameters
    ----------
    formula, data, J, standardize, event, weights, weight_type, seed, n_jobs, progress
        As in `press`, but J must be a number, and weights must be frequencies.
    draws, chains, warmup, target_accept
        Kept draws of each chain, chains, adaptation steps, and NUTS's target acceptance rate.
    prior_scale
        "auto" gives the slopes' sd a hyperprior; a number fixes it.
    intercept_scale, state_prior
        The intercepts' prior sd, and the Dirichlet concentration of each state's probabilities.
    ordering
        "relabel" samples unordered states and orders each draw. "stick" samples the
        stick-breaking form of eq. 22, which is the same posterior and mixes worse.
    """
    check_keywords("press_bayes", unknown, list(inspect.signature(press_bayes).parameters)[:-1])
    check_whole("J", J, 1)
    if is_partitioned(data):
        raise PressError("press_bayes needs the rows in memory. Pass data.compute(), or a sample.")
    options = Options(
        J, prior_scale, standardize=standardize, seed=seed, n_jobs=n_jobs, progress=progress
    )
    settings = Settings(
        draws, chains, warmup, target_accept, ordering, intercept_scale, state_prior
    )
    request = Request(formula, caller_names(), event, weights, weight_type=weight_type)
    return BayesResults(sample_formula(request, data, options, settings))


def pool(fits: Iterable[PressResults]) -> PooledResults:
    """Combine fits to several imputations of one data set, by Rubin's rules.

    Parameters
    ----------
    fits
        The results of one `press` call on each imputed frame.
    """
    each = list(fits) if isinstance(fits, Iterable) else [fits]
    for fit in each:
        if not isinstance(fit, PressResults):
            raise PressError(f"pool() takes a list of press() fits, not of {type(fit).__name__}.")
    check_alike(models := [fit._model for fit in each])
    return PooledResults(models)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote, in this release or an earlier one. No code in it is run.

    Parameters
    ----------
    path
        The file.
    """
    spec, fit, kept = file.read(path, schema.decode)
    return results_of(Fitted(spec, fit, Optimum(fit, kept) if isinstance(kept, Findings) else kept))
