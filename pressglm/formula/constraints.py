"""Linear hypotheses, as text or matrices, read by patsy."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
import patsy

from pressglm.arrays import Array
from pressglm.errors import PressError, suggest


def read_constraints(given: Any, labels: list[str]) -> tuple[Array, Array]:
    """R (rows, labels) and q of the hypothesis `R b = q`."""
    if isinstance(given, pd.Series):
        given = given.to_frame().T
    if isinstance(given, pd.DataFrame):
        _check_names(given.columns, labels)
        given = given.reindex(columns=labels, fill_value=0.0).to_numpy()
    try:
        # Not through statsmodels, where a global switch changes the formula engine.
        constraint = patsy.DesignInfo(labels).linear_constraint(given)
    except Exception as error:  # patsy reports bad shapes with whatever NumPy raises.
        if isinstance(given, str):
            longest_first = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
            rest = re.sub(rf"({longest_first})(?!\w)", " ", given)
            _check_names(re.findall(r"(?<![\w.])[^\W\d][^\s=,+*/-]*", rest), labels)
        reason = (getattr(error, "message", None) or str(error)).partition("\n")[0]
        raise PressError(
            f"Cannot read the hypothesis: {reason}. Write it as '{labels[-1]} = 0', or as a "
            f"matrix with the {len(labels)} columns of cov_params()."
        ) from None
    matrix, target = constraint.coefs, constraint.constants[:, 0]
    if not (np.isfinite(matrix).all() and np.isfinite(target).all()):
        raise PressError("The hypothesis holds a number that is missing or infinite.")
    return matrix, target


def _check_names(names: Any, labels: list[str]) -> None:
    for name in names:
        if name not in labels:
            raise PressError(f"{name!r} is not a coefficient. {suggest(name, labels)}") from None
