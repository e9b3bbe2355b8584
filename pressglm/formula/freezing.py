"""Freezing a factor's code at the fit, so that each row's value depends on that row alone.

Freezing replaces the caller's variables, summaries such as `x.mean()` and whatever a transform
learns by literals. What remains is text, plus any functions of the caller's own.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError, suggest
from pressglm.formula.columns import Column, as_series, unknown_column
from pressglm.formula.expressions import Expression, compiled, missing_rows, names_in, run
from pressglm.formula.rsyntax import as_python
from pressglm.formula.transforms import TRANSFORMS
from pressglm.formula.vocabulary import (
    CATEGORICAL,
    CONSTANTS,
    CONTRASTS,
    FUNCTIONS,
    MODULES,
    SUMMARIES,
)

_MOST_REPEATS = 50_000_000
_SCOPES = (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


@dataclass(frozen=True)
class Categorize:
    """What `C()`, `factor()` or `relevel()` asked for.

    `reference` is a level to put first. A number is its position from 1, if `of_factor`.
    """

    contrast: Any = None
    levels: Any = None
    reference: Any = None
    of_factor: bool = False


@dataclass(frozen=True, eq=False)
class Context:
    """What freezing can look at: the rows, their weights, all column names, the caller's names.

    `frozen` holds code that was frozen already, on more rows than these.
    """

    data: Mapping[str, Column]
    weight: Array
    names: list[str]
    caller: Mapping[str, Any]
    frozen: Mapping[str, tuple[Expression, Categorize | None]] = field(default_factory=dict)


def freeze(
    name: str, code: str, columns: Mapping[str, str], context: Context
) -> tuple[Expression, Categorize | None]:
    """Freeze a factor's code on the training rows."""
    if code in columns:
        return Expression(name, code, columns), None
    if code in context.frozen:
        return context.frozen[code]
    try:
        tree = as_python(code)
        freezer = _Freezer(name, columns, context)
        tree, categorize = freezer.unwrap(tree)
        tree = freezer.visit(tree)
        code = ast.unparse(tree)
    except (SyntaxError, RecursionError) as error:
        raise PressError(f"Cannot read {name} in the formula: {error.args[0]}.") from None
    used = {key: columns[key] for key in names_in(tree) if key in columns}
    if not used:
        raise PressError(f"{name} is the same for every row: a term must use a column.")
    return Expression(name, code, used, freezer.own, freezer.learned), categorize


def wrote(caller: Mapping[str, Any], name: str) -> bool:
    """Whether the caller defined a function of this name; an import doesn't count."""
    theirs = caller.get(name)
    return isinstance(theirs, FunctionType) and theirs.__module__ == caller.get("__name__")


def missing_before_freezing(
    name: str, code: str, columns: Mapping[str, str], context: Context
) -> Any:
    """`Expression.missing`, for the rows that freezing will then learn from."""

    def truth(part: str) -> Column:
        return freeze(name, part, columns, context)[0].evaluate(context.data)

    with suppress(SyntaxError, RecursionError):  # Freezing reports those.
        return missing_rows(code, columns, context.data, truth)
    return np.False_


@dataclass(frozen=True)
class _Module:
    """A module of the caller's, held by name so that the results can be pickled."""

    module_name: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "module_name":
            raise AttributeError(name)
        return getattr(import_module(self.module_name), name)


class _Freezer(ast.NodeTransformer):
    def __init__(self, name: str, columns: Mapping[str, str], context: Context) -> None:
        self.name, self.context = name, context
        self.series = {key: as_series(context.data[column]) for key, column in columns.items()}
        self.own: dict[str, Any] = {}
        self.in_option = self.learned = False

    def unwrap(self, tree: ast.expr) -> tuple[ast.expr, Categorize | None]:
        """Split `C(x, ...)` into x and its options."""
        if not (isinstance(tree, ast.Call) and _called(tree) in CATEGORICAL and tree.args):
            return tree, None
        inner, before = self.unwrap(tree.args[0])
        self.in_option = True
        args = [self._value(self.visit(arg)) for arg in tree.args[1:]]
        options = {str(k.arg): self._value(self.visit(k.value)) for k in tree.keywords}
        self.in_option = False
        self.own.clear()
        own = before or Categorize()

        def factor(levels: Any = None, labels: Any = None) -> Categorize:
            nonlocal inner
            if labels is None:
                return own if levels is None else Categorize(levels=levels)
            if levels is None:
                raise ValueError("labels= needs the levels= that they stand for")
            table = _parse(_source(dict(zip(levels, labels, strict=True))))
            inner = ast.Call(ast.Attribute(inner, "map"), [table], [])
            return Categorize(levels=labels)

        build: dict[str, Callable[..., Categorize]] = {
            "C": lambda contrast=None, levels=None: replace(factor(levels), contrast=contrast),
            "factor": factor,
            "relevel": lambda ref: replace(own, reference=ref, of_factor=before is not None),
        }
        found = run(
            self.name, compiled("f(*a, **k)"), {"f": build[_called(tree)], "a": args, "k": options}
        )
        return inner, found

    def visit(self, node: Any) -> Any:
        if isinstance(node, _SCOPES):
            for name in names_in(node):
                if name not in self.series and name in self.context.caller:
                    self._keep(name, self.context.caller[name])
            return node
        node = super().visit(node)
        is_summary = isinstance(node, ast.Call | ast.Subscript) and _called(node) not in FUNCTIONS
        is_summary |= _called(node) in SUMMARIES
        is_constant = isinstance(node, ast.Call | ast.BinOp) and not self._reads_rows(node)
        return self._fold(node) if is_summary or is_constant else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, caller = node.id, self.context.caller
        if name in self.series or (self.in_option and name in CONTRASTS):
            return node
        if name not in caller:
            if name in MODULES or name in ("inf", "nan", "float", "int", "str", "bool"):
                return node
            if name in CONSTANTS:
                return _parse(_source(CONSTANTS[name]))
            raise unknown_column(name, self.context.names)
        value = caller[name]
        if isinstance(value, ModuleType) or callable(value):
            return self._keep(name, value)
        # A stray array that shares a missing column's name would be matched to rows by position.
        if not pd.api.types.is_scalar(value) and not self.in_option:
            raise unknown_column(name, self.context.names)
        return self._literal(value) or self._keep(name, value)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        node.value = self.visit(node.value)
        return node if self._reads_rows(node) else self._fold(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        is_r = any(_called(part) in ("c", "seq", "quantile") for part in ast.walk(node))
        self.generic_visit(node)
        if is_r:  # Arithmetic on R's vectors is by element. On lists it would join or repeat them.
            sides = (
                _numpy("array", s) if isinstance(s, ast.List) else s
                for s in (node.left, node.right)
            )
            node.left, node.right = sides
        # NumPy's True + True is True; a formula's author is counting.
        is_sum = isinstance(node.op, ast.Add | ast.Sub) and self._reads_rows(node.right)
        if is_sum and getattr(self._value(node.left), "dtype", None) == np.dtype(bool):
            node.left = ast.BinOp(ast.Constant(1), ast.Mult(), node.left)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        each = (_logical(self.visit(value)) for value in node.values)
        return reduce(partial(_numpy, name), each)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return (
            _numpy("logical_not", _logical(node.operand)) if isinstance(node.op, ast.Not) else node
        )

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left, is_in = self.visit(node.left), isinstance(node.ops[0], ast.In)
        outer, self.in_option = self.in_option, self.in_option or is_in
        others = [self.visit(each) for each in node.comparators]
        self.in_option = outer
        if not self._reads_rows(others[0]) and isinstance(node.ops[0], ast.In | ast.Eq | ast.NotEq):
            others[0] = self._literal(_like(self._value(left), self._value(others[0]))) or others[0]
        if is_in and self._reads_rows(others[0]):
            raise PressError(f"In {self.name}, the right of %in% must list values, not a column.")
        if is_in:
            return ast.Call(ast.Name("is_in"), [left, others[0]], [])
        return ast.Compare(left, node.ops, others)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = _called(node)
        node.func = self._function(name) if name else self.visit(node.func)
        outer, is_method = self.in_option, self._reads_rows(node.func)
        for i, arg in enumerate(node.args):
            self.in_option = outer or i > 0 or is_method
            node.args[i] = self.visit(arg)
        self.in_option = True
        for keyword in node.keywords:
            keyword.value = self.visit(keyword.value)
        self.in_option = outer
        if _called(node) in TRANSFORMS and node.args:
            learn = ast.Call(ast.Name("_learn"), [ast.Name("_weight"), *node.args], node.keywords)
            found = self._value(learn, _learn=TRANSFORMS[name][0], _weight=self.context.weight)
            node.args, self.learned = node.args[:1], True
            node.keywords = [ast.keyword(k, _parse(_source(v))) for k, v in found.items()]
        return node

    def _function(self, name: str) -> ast.expr:
        """Ours, unless the caller `wrote` one of that name."""
        caller = self.context.caller
        theirs = caller.get(name)
        if (name in FUNCTIONS or name in CONTRASTS) and (name == "I" or not wrote(caller, name)):
            return ast.Name(name)
        if name in CATEGORICAL:
            raise PressError(f"In {self.name}, {name}() must be the outermost call.")
        function = theirs if callable(theirs) else getattr(builtins, name, None)
        if not callable(function):
            raise PressError(
                f"{self.name} calls {name}(), which is not defined. "
                + suggest(name, [*CATEGORICAL, *FUNCTIONS])
            )
        return self._keep(name, function)

    def _keep(self, name: str, value: Any) -> ast.expr:
        for alias, module in MODULES.items():
            if value is module:
                return ast.Name(alias)
        if isinstance(value, np.ufunc) and any(value is own for own in vars(np).values()):
            return ast.Attribute(ast.Name("np"), value.__name__)
        if name in FUNCTIONS:
            name = f"your_{name}"
        self.own[name] = _Module(value.__name__) if isinstance(value, ModuleType) else value
        return ast.Name(name)

    def _fold(self, node: ast.expr) -> ast.expr:
        """A literal in place of code whose value is not one for each row."""
        value = self._value(node)
        per_row = hasattr(value, "shape") and value.shape[:1] == self.context.weight.shape
        if self._reads_rows(node):
            if per_row:
                return node
            self.learned = True
            if (self.context.weight != 1).any():
                value = self._value(node, **self._repeated())
        return self._literal(value) or node

    def _repeated(self) -> dict[str, Any]:
        """The columns with each row as often as its weight says, for a summary to see."""
        weight = self.context.weight
        if (weight % 1).any() or weight.sum() > _MOST_REPEATS:
            raise PressError(
                f"{self.name} summarizes a column, which can't allow for these weights. Use "
                "center() or standardize(), or write the number itself."
            )
        rows = np.repeat(np.arange(len(weight)), weight.astype(np.intp))
        return {key: series.iloc[rows] for key, series in self.series.items()}

    def _literal(self, value: Any) -> ast.expr | None:
        n = len(self.context.weight)
        if n > 12 and isinstance(value, np.ndarray | pd.Series | list) and len(value) >= n:
            raise PressError(
                f"{self.name} uses values for each row from outside the data, which may not line "
                "up with its rows. Add them to the data as a column."
            )
        try:
            return _parse(_source(value))
        except TypeError:
            return None

    def _reads_rows(self, node: ast.AST) -> bool:
        return any(name in self.series for name in names_in(node))

    def _value(self, node: ast.expr, **more: Any) -> Any:
        code = compiled(ast.unparse(node))
        return run(self.name, code, {**CONTRASTS, **self.own, **self.series, **more})


def _logical(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Compare) else ast.Call(ast.Name("as_logical"), [node], [])


def _like(column: Any, value: Any) -> Any:
    """A constant as the column holds its values. In R, 1 equals "1"."""
    if isinstance(value, list | tuple):
        return [_like(column, item) for item in value]
    kind = pd.api.types.infer_dtype(np.asarray(column).ravel()[:1000], skipna=True)
    if isinstance(value, str) and kind in ("floating", "integer"):
        with suppress(ValueError):
            return float(value)
    if type(value) in (int, float) and kind == "string" and value == value:
        return f"{value:.15g}"
    return value


def _numpy(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("np"), function), list(arguments), [])


def _parse(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _called(node: ast.AST) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _source(value: Any) -> str:
    """A value as code. Raises TypeError for anything but numbers, text and their containers."""
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        items = "".join(f"{_source(item)}, " for item in value)
        return f"({items})" if isinstance(value, tuple) else f"[{items}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_source(k)}: {_source(v)}' for k, v in value.items())}}}"
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    raise TypeError(type(value).__name__)
