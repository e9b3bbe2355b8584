"""The functions that every formula can use, which are also all that a saved one may."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np
import pandas as pd
import patsy

from pressglm.formula import rfunctions as r
from pressglm.formula.transforms import TRANSFORMS

CATEGORICAL = ("C", "factor", "relevel")
CONTRASTS = {name: getattr(patsy, name) for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")}
SUMMARIES = ("mean", "median", "sd", "min", "max", "quantile", "float", "int", "c")
CONSTANTS = {"T": True, "F": False, "Inf": np.inf, "NA": np.nan, "NULL": None, "pi": np.pi}
MODULES = {"np": np, "pd": pd}

_ELEMENTWISE = "log2 log10 log1p exp expm1 sqrt abs sin cos tan tanh floor ceil trunc sign"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _ELEMENTWISE.split()},
    **{name: function for name, (_, function) in TRANSFORMS.items()},
    "I": lambda x: x,
    "offset": lambda x: x,
    **{name: getattr(r, name) for name in ("c", "seq", "log", "ifelse", "as_logical", "quantile")},
    "is_in": lambda x, values: pd.Series(x).isin(values) if np.ndim(x) else x in values,
    "round": r.rounded,
    "as_numeric": r.as_numeric,
    "as_integer": lambda x: np.trunc(r.as_numeric(x)),
    "ceiling": np.ceil,
    "is_na": pd.isna,
    "cbind": lambda *columns: np.column_stack(columns),
    "pmin": r.parallel(np.minimum, np.fmin),
    "pmax": r.parallel(np.maximum, np.fmax),
    "mean": r.summary(np.nanmean),
    "median": r.summary(np.nanmedian),
    "sd": r.summary(np.nanstd, ddof=1),
    "min": r.summary(np.nanmin),
    "max": r.summary(np.nanmax),
    "float": float,
    "int": int,
    "str": str,
    "bool": bool,
    "inf": np.inf,
    "nan": np.nan,
}

_MODULE_FUNCTIONS = {
    "np": {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    | {"where", "clip", "round", "digitize", "isin", "nan_to_num", "column_stack", "interp"},
    "pd": {"cut", "isna", "notna", "to_numeric"},
}
_METHODS = frozenset(
    "abs astype between clip eq fillna ge gt isin isna isnull le lt map mask ne notna notnull "
    "replace round where str lower upper len startswith endswith dt year quarter month day hour "
    "dayofweek dayofyear days total_seconds".split()
)
_SYNTAX = (
    ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.keyword, ast.Load,
    ast.UnaryOp, ast.Compare, ast.Subscript, ast.Slice, ast.operator, ast.unaryop, ast.cmpop,
)  # fmt: skip


def unlisted(code: str, columns: frozenset[str]) -> str | None:
    """The first piece of `code` that is not a column, literal, operator or known function."""
    try:
        tree = ast.parse(code, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code
    owners = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            known = node.id in columns or node.id in FUNCTIONS
            fine = known or (node.id in MODULES and id(node) in owners)
        elif isinstance(node, ast.Attribute):
            owner = node.value.id if isinstance(node.value, ast.Name) else ""
            is_method = node.attr in _METHODS and _reads(node.value, columns)
            fine = node.attr in _MODULE_FUNCTIONS[owner] if owner in MODULES else is_method
        elif isinstance(node, ast.Call | ast.BinOp):
            # Fitting folds constants, so arithmetic without a column, such as 9**9**9, is foreign.
            fine = _reads(node, columns)
        else:
            fine = isinstance(node, _SYNTAX)
        if not fine:
            return ast.unparse(node)
    return None


def _reads(node: ast.AST, columns: frozenset[str]) -> bool:
    return any(isinstance(part, ast.Name) and part.id in columns for part in ast.walk(node))
