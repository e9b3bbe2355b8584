"""Where an expression's value is missing, by R's rules.

NumPy would call a comparison with a missing value false. R calls it missing, unless the answer does
not depend on it: `NA | TRUE` is true, and `ifelse` looks only at the branch that it takes.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from pressglm.arrays import Array

_NEVER_MISSING = {
    *"is_na isna isnull notna notnull isnan nan_to_num isin is_in".split(),
    *"mean median sd std var min max sum mode quantile".split(),  # Summaries skip missing values.
}
_TESTS = {"is_na", "isna", "isnull", "notna", "notnull", "isnan"}
_DECIDING = {ast.Or: True, ast.And: False, "logical_or": True, "logical_and": False}


@dataclass(frozen=True, eq=False)
class Gaps:
    """`absent` marks the missing rows of each placeholder, and `truth` evaluates a condition."""

    absent: Mapping[str, Array]
    truth: Callable[[ast.expr], Array]

    def of(self, node: ast.AST) -> Any:
        """A mask of the rows, or False for none."""
        if isinstance(node, ast.Name):
            return self.absent.get(node.id, np.False_)
        if isinstance(node, ast.BoolOp):
            return self._decided(node.values, _DECIDING[type(node.op)])
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In):
            return np.False_
        if isinstance(node, ast.Call) and (found := self._of_call(node)) is not None:
            return found
        return reduce(np.logical_or, map(self.of, ast.iter_child_nodes(node)), np.False_)

    def _of_call(self, node: ast.Call) -> Any:
        name, args = _name(node.func), list(node.args)
        options = {each.arg: each.value for each in node.keywords}
        owner = node.func.value if isinstance(node.func, ast.Attribute) else None
        is_method = owner is not None and _name(owner) not in ("np", "pd")
        lambdas = (part for arg in args if isinstance(arg, ast.Lambda) for part in ast.walk(arg))
        if name in _NEVER_MISSING or any(_name(part) in _TESTS for part in lambdas):
            return np.False_
        if name in _DECIDING:
            return self._decided(args, _DECIDING[name])
        if owner is not None and name == "fillna":
            return self.of(owner) & self.of([*args, *options.values()][0])
        if (
            name in ("pmin", "pmax")
            and "na_rm" in options
            and ast.unparse(options["na_rm"]) not in ("False", "F")
        ):
            return reduce(np.logical_and, map(self.of, args))
        if name == "ifelse":
            args += [options[key] for key in ("test", "yes", "no") if key in options]
        if owner is not None and is_method and name in ("where", "mask") and len(args) == 2:
            args = [args[0], *([owner, args[1]] if name == "where" else [args[1], owner])]
        if name in ("ifelse", "where", "mask") and len(args) == 3:
            test, yes, no = map(self.of, args)
            return test | np.where(self.truth(args[0]), yes, no) if np.any(yes | no) else test
        return None

    def _decided(self, operands: list[ast.expr], deciding: bool) -> Any:
        """One operand that is known to have the `deciding` value settles the matter."""
        each = [self.of(operand) for operand in operands]
        lost = reduce(np.logical_or, each)
        for operand, own in zip(operands, each, strict=True):
            if np.any(lost):
                lost = lost & (own | (self.truth(operand) != deciding))
        return lost


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")
