"""A factor's Python code, frozen at the fit so that each row's value depends on that row alone.

Freezing replaces the caller's variables, summaries such as `x.mean()` and whatever a transform
learns by literals. What remains is text, plus any functions of the caller's own.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError, suggest
from pressglm.formula.columns import Coded, Column, as_series, clean, take, unknown_column
from pressglm.formula.transforms import TRANSFORMS
from pressglm.formula.vocabulary import CATEGORICAL, CONTRASTS, FUNCTIONS, MODULES

_LOGIC = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(&[&\s]*)|(\|[|\s]*)""")
_MOST_REPEATS = 50_000_000
_SCOPES = (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


@dataclass(frozen=True, eq=False)
class Expression:
    """`code`, in which the keys of `columns` stand for columns and those of `own` for functions."""

    name: str
    code: str
    columns: Mapping[str, str]
    own: Mapping[str, Any] = field(default_factory=dict)
    learned: bool = False  # Whether freezing looked at more than one row at a time.

    @property
    def bare(self) -> str | None:
        """The column's name, if the expression is nothing more."""
        return self.columns.get(self.code)

    def evaluate(self, data: Mapping[str, Column]) -> Column:
        """The value for complete rows: a column, or numbers of shape (n, k)."""
        if self.bare is not None:
            return data[self.bare]
        names = {key: as_series(data[column]) for key, column in self.columns.items()}
        n = len(next(iter(names.values())))
        value = _run(self.name, _compiled(self.code), {**self.own, **names})
        if np.ndim(value) not in (1, 2) or len(value) != n:
            raise PressError(
                f"{self.name} must give one value for each of {n} rows, not shape "
                f"{np.shape(value)}."
            )
        if np.ndim(value) == 1:
            return clean(pd.Series(value), self.name)
        matrix: Array = _run(self.name, _compiled("np.asarray(x, dtype=float)"), {"x": value})
        return matrix


@dataclass(frozen=True)
class Categorize:
    """What `C()`, `factor()` or `relevel()` asked for."""

    contrast: Any = None
    levels: Any = None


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
        tree = ast.parse(_LOGIC.sub(_as_word, code).strip(), mode="eval").body
        if any(isinstance(node, ast.Starred | ast.NamedExpr) for node in ast.walk(tree)):
            raise SyntaxError("* and := have no place in a term")
        freezer = _Freezer(name, columns, context)
        tree, categorize = freezer.unwrap(tree)
        tree = freezer.visit(tree)
        code = ast.unparse(tree)
    except (SyntaxError, RecursionError) as error:
        raise PressError(f"Cannot read {name} in the formula: {error.args[0]}.") from None
    used = {key: columns[key] for key in _names(tree) if key in columns}
    if not used:
        raise PressError(f"{name} is the same for every row: a term must use a column.")
    return Expression(name, code, used, freezer.own, freezer.learned), categorize


def check_row_wise(expression: Expression, data: Mapping[str, Column], value: Column) -> None:
    """Refuse an expression whose value for a row changes with the other rows, such as a rank."""
    if expression.bare is not None:
        return
    n = len(value)
    # Rows alone and out of order show ranks, lags and centring inside a function.
    for rows in (
        [0],
        [n - 1],
        np.unique(np.linspace(0, n - 1, 25).astype(int))[::-1][: n // 2 + 1],
    ):
        index = np.asarray(rows)
        some = {name: take(data[name], index) for name in expression.columns.values()}
        try:
            again, expected = expression.evaluate(some), take(value, index)
            if isinstance(again, np.ndarray) and isinstance(expected, np.ndarray):
                slack = 1e-9 * np.abs(np.nan_to_num(expected)).max()
                same = np.allclose(again, expected, rtol=1e-9, atol=slack, equal_nan=True)
            else:
                same = _labels(again) == _labels(expected)
        except ValueError:
            same = False
        if not same:
            raise PressError(
                f"A row's value of {expression.name} depends on the other rows, so predictions "
                "would too. Use center(), standardize() or fixed cut points, or compute the column "
                "before the fit."
            )


def _labels(column: Column) -> list[Any]:
    return as_series(column).tolist() if isinstance(column, Coded) else column.tolist()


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
        inner, _ = self.unwrap(tree.args[0])
        self.in_option = True
        args = [self._value(self.visit(arg)) for arg in tree.args[1:]]
        options = {str(k.arg): self._value(self.visit(k.value)) for k in tree.keywords}
        self.in_option = False
        self.own.clear()
        build = {
            "C": Categorize,
            "factor": lambda levels=None: Categorize(levels=levels),
            "relevel": lambda ref: Categorize(CONTRASTS["Treatment"](ref)),
        }[_called(tree)]
        return inner, _run(
            self.name, _compiled("f(*a, **k)"), {"f": build, "a": args, "k": options}
        )

    def visit(self, node: Any) -> Any:
        if isinstance(node, _SCOPES):
            for name in _names(node):
                if name not in self.series and name in self.context.caller:
                    self._keep(name, self.context.caller[name])
            return node
        node = super().visit(node)
        is_summary = isinstance(node, ast.Call | ast.Subscript) and _called(node) not in FUNCTIONS
        is_summary |= _called(node) in ("mean", "median", "sd", "float", "int", "c")
        is_constant = isinstance(node, ast.Call | ast.BinOp) and not self._reads_rows(node)
        return self._fold(node) if is_summary or is_constant else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, caller = node.id, self.context.caller
        if name in self.series or (self.in_option and name in CONTRASTS):
            return node
        if name not in caller:
            if name in MODULES or name in ("inf", "nan", "float", "int", "str", "bool"):
                return node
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
        self.generic_visit(node)
        # NumPy's True + True is True; a formula's author is counting.
        is_sum = isinstance(node.op, ast.Add | ast.Sub) and self._reads_rows(node.right)
        if is_sum and getattr(self._value(node.left), "dtype", None) == np.dtype(bool):
            node.left = ast.BinOp(ast.Constant(1), ast.Mult(), node.left)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        return reduce(lambda a, b: _numpy(name, a, b), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _numpy("logical_not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if isinstance(node.ops[0], ast.In):
            return self.visit_Call(ast.Call(ast.Attribute(node.left, "isin"), node.comparators, []))
        self.generic_visit(node)
        return node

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
        """Ours, unless the caller wrote a function of that name; an import doesn't count."""
        caller = self.context.caller
        theirs = caller.get(name)
        wrote = isinstance(theirs, FunctionType) and theirs.__module__ == caller.get("__name__")
        if (name in FUNCTIONS or name in CONTRASTS) and (name == "I" or not wrote):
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
        return any(name in self.series for name in _names(node))

    def _value(self, node: ast.expr, **more: Any) -> Any:
        code = _compiled(ast.unparse(node))
        return _run(self.name, code, {**CONTRASTS, **self.own, **self.series, **more})


def _as_word(match: re.Match[str]) -> str:
    """R's & and | bind less tightly than a comparison, as Python's `and` and `or` do."""
    return " and " if match[1] else " or " if match[2] else match[0]


def _numpy(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("np"), function), list(arguments), [])


def _run(name: str, code: CodeType, names: Mapping[str, Any]) -> Any:
    try:
        with np.errstate(all="ignore"):  # Values that are not finite are counted afterwards.
            return eval(code, {**FUNCTIONS, **MODULES, **names})
    except Exception as error:  # A formula's code can raise anything.
        raise PressError(f"Cannot compute {name}: {type(error).__name__}: {error}") from error


@lru_cache(maxsize=1024)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def _parse(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _names(node: ast.AST) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]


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
