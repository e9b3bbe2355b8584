"""R's operators as Python syntax, with R's precedence.

Python can't parse `%in%`, `%%`, `%/%` or `:`, so the scanner writes each as `% _name_ %`. That is a
chain of remainders to Python, and is taken apart here.
"""

from __future__ import annotations

import ast
import re
from contextlib import suppress

SIGNS = {"%in%": "_in_", "%%": "_mod_", "%/%": "_div_", ":": "_to_"}

_SHOWN = {"_in_": " in ", "_mod_": " %% ", "_div_": " %/% ", "_to_": ":"}
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LOGIC = re.compile(rf"{_TEXT}|(&[&\s]*)|(\|[|\s]*)")
_SPELLED = re.compile(rf"{_TEXT}|\s*% (_[a-z]+_) %\s*|\b(is_na|as_numeric|as_integer)\b")
_PRODUCTS = (ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)


def as_python(code: str) -> ast.expr:
    """The tree of a factor's code. It raises `SyntaxError`."""
    tree = ast.parse(_LOGIC.sub(_as_word, code).strip(), mode="eval")
    if any(isinstance(node, ast.Starred | ast.NamedExpr) for node in ast.walk(tree)):
        raise SyntaxError("* and := have no place in a term")
    found: ast.expr = _Regrouper().visit(tree.body)
    return found


def as_typed(code: str) -> str:
    """A factor's code with R's operators back in place, to print."""
    return _SPELLED.sub(lambda m: m[2].replace("_", ".") if m[2] else _SHOWN.get(m[1], m[0]), code)


def _as_word(match: re.Match[str]) -> str:
    """R's & and | bind less tightly than a comparison, as Python's `and` and `or` do."""
    return " and " if match[1] else " or " if match[2] else match[0]


class _Regrouper(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not isinstance(node.op, _PRODUCTS):
            return self.generic_visit(node)
        operands, signs = list[ast.expr](), list[ast.operator | str]()
        for sign, operand in _chain(node):
            if isinstance(operand, ast.Name) and operand.id in _SHOWN:
                signs.append(operand.id)
                continue
            if len(signs) < len(operands):
                signs.append(sign)
            operands.append(self.visit(operand))
        for level in (("_to_",), tuple(_SHOWN), None):
            i = 0
            while i < len(signs):
                if level is None or signs[i] in level:
                    operands[i : i + 2] = [_applied(signs.pop(i), *operands[i : i + 2])]
                else:
                    i += 1
        return operands[0]


def _chain(node: ast.BinOp) -> list[tuple[ast.operator, ast.expr]]:
    """The operands of a run of products, each after its sign. Brackets end the run."""
    left = node.left
    inside = (left.lineno, left.col_offset) != (node.lineno, node.col_offset)
    if isinstance(left, ast.BinOp) and isinstance(left.op, _PRODUCTS) and not inside:
        return [*_chain(left), (node.op, node.right)]
    return [(node.op, left), (node.op, node.right)]


def _applied(sign: ast.operator | str, left: ast.expr, right: ast.expr) -> ast.expr:
    if sign == "_to_":
        return ast.Call(ast.Name("seq"), [left, right], [])
    if sign == "_in_":
        return ast.Compare(left, [ast.In()], [ast.Call(ast.Name("c"), [right], [])])
    if isinstance(sign, str):
        sign = ast.Mod() if sign == "_mod_" else ast.FloorDiv()
    return ast.BinOp(left, sign, right)


def call_of(function: str, code: str) -> ast.Call | None:
    """The call, if all of `code` is one of this function."""
    with suppress(SyntaxError):
        call = ast.parse(code, mode="eval").body if code.startswith(f"{function}(") else None
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            return call
    return None
