"""Why a row's prediction is what it is."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.errors import PressError
from pressglm.fitting.options import check_whole
from pressglm.formula.columns import Table
from pressglm.inference.population import Population
from pressglm.inference.shapley import MOST_VARIABLES, Explainer
from pressglm.parallel import one_blas_thread
from pressglm.report.plots import terms
from pressglm.results.fitted import Model
from pressglm.results.subgroups import cohort_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@one_blas_thread()
def explain(model: Model, rows: object, data: object = None) -> pd.DataFrame:
    """Each row's prediction as a `baseline` and a part for each variable: its Shapley value.

    They add up to `predict(rows)`. The baseline is the mean prediction in `data`, and a part is
    what the row's own value adds to it. With three or more classes, each has a block of columns.

    Parameters
    ----------
    rows
        The rows to explain. One with a missing predictor gets NaN.
    data
        The rows to compare them with. By default, those of the fit.
    """
    design, family, table = model.spec.design, model.family, Table(rows)
    names = [f"{name}_" if name == "baseline" else name for name in design.variables]
    limits.check(len(names), MOST_VARIABLES, "The number of variables to explain", "Use fewer.")
    background = Population.of(design, cohort_of(model, data), "identity")
    columns, complete = design.complete_rows(table)
    found = np.full((len(table), len(family.outputs), 1 + len(names)), np.nan)
    if n := int(complete.sum()):
        found[complete] = Explainer(model.fit, background).explain(
            columns, n, design.offset(columns)
        )
    header = pd.Index(["baseline", *names])
    if len(family.outputs) > 1:
        header = pd.MultiIndex.from_product([list(family.classes), header])
    return pd.DataFrame(found.reshape(len(table), len(header)), table.frame.index, header)


def plot_explanation(
    model: Model,
    row: object,
    data: object = None,
    top: int = 12,
    outcome: object = None,
    ax: Axes | None = None,
) -> Axes:
    """One row's `explain`, as steps from the baseline to its prediction.

    Parameters
    ----------
    row
        A frame of one row, or a dict of its values.
    data
        The rows to compare it with. By default, those of the fit.
    outcome
        With three or more classes, the one to explain. By default, the row's likeliest.
    """
    check_whole("top", top, 1)
    table, family = Table(row), model.family
    if len(table) != 1:
        raise PressError(f"This plot takes one row, not {len(table):,}. Write df.iloc[[0]].")
    found = explain(model, table.frame, data).to_numpy().reshape(len(family.outputs), -1)
    if np.isnan(found).any():
        raise PressError("This row lacks a predictor, so it has no prediction to explain.")
    if outcome is not None and (len(found) == 1 or outcome not in family.classes):
        raise PressError(f"outcome={outcome!r} is not one of three or more classes.")
    k = found.sum(axis=1).argmax() if outcome is None else family.classes.index(outcome)
    values = ((name, table.series(name).iloc[0]) for name in model.spec.design.variables)
    labels = [f"{name} = {f'{v:.4g}' if isinstance(v, float) else v}" for name, v in values]
    parts = pd.Series(found[k, 1:], labels).sort_values(key=abs, ascending=False, kind="stable")
    if len(parts) > top:
        parts = pd.concat(
            [
                parts[: top - 1],
                pd.Series({f"{len(parts) - top + 1} others": parts[top - 1 :].sum()}),
            ]
        )
    return terms.waterfall(ax, found[k, 0], parts, model.output_labels[k])
