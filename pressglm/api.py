"""The entry point: a formula and a table in, results out."""

from __future__ import annotations

import inspect
import os
from typing import Any, Literal

from numpy.typing import ArrayLike

from pressglm.distributed import is_partitioned
from pressglm.errors import check_keywords
from pressglm.fitting.options import Options
from pressglm.formula.sample import Request, caller_names
from pressglm.results.base import Results
from pressglm.results.frequentist import PressResults
from pressglm.specification import fit_formula, fit_or_warn, pose_rows, under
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
    cov_type: Literal["hessian", "robust"] = "hessian",
    cluster: str | ArrayLike | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | Literal["auto"] = "auto",
    **unknown: object,
) -> PressResults:
    """Fit a PRESS model by penalized maximum likelihood.

    Parameters
    ----------
    formula
        As in R, such as `"died ~ tumor_size + smoking"` or `"y ~ ."`.
    data
        A pandas, polars or Dask frame, an Arrow table, or a dict of columns. Incomplete rows are
        dropped and counted.
    J
        The number of states, or "auto" for the fewest that the data support.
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
    weights
        Frequency weights: a column's name, or a value for each row.
    cov_type, cluster
        "robust" gives sandwich errors; `cluster`, a column's name or values, cluster-robust ones.
    seed
        For starts and folds.
    n_jobs, progress
        How many cores to use (None: all), and whether to show a bar ("auto": on slow work, to a
        person).
    """
    check_keywords("press", unknown, list(inspect.signature(press).parameters)[:-1])
    options = Options(
        J, prior_scale, l1, l2, state_probs, standardize, cov_type, seed, n_jobs, progress
    )
    request = Request(formula, caller_names(), event, weights, cluster)
    if not is_partitioned(data):
        return PressResults(*fit_formula(request, data, options))
    from pressglm.distributed.reading import read_partitions

    spec, rows = read_partitions(under(request, options), data, options)
    problem = pose_rows(spec, rows)
    results = PressResults(spec, fit_or_warn(problem, options), None)
    results._problem = problem
    return results


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote. No code in the file is run."""

    def build(saved: dict[str, Any]) -> Results:
        kind = {"PressResults": PressResults}[saved["results"]]
        results = kind(*schema.decode(saved), None)
        results._restore(saved["kept"])
        return results

    return file.read(path, build)
