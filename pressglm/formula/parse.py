"""A formula's response, terms and offsets, once its dots and smooths are settled."""

from __future__ import annotations

import ast
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pressglm import limits
from pressglm.errors import PressError
from pressglm.formula.columns import Table
from pressglm.formula.rsyntax import as_typed, call_of
from pressglm.formula.scanner import PLACEHOLDER, Scanner, Term


@dataclass(frozen=True)
class Parsed:
    """Terms as tuples of factor code, in which `_3_` stands for `columns[3]`."""

    response: tuple[str, ...]
    terms: tuple[tuple[str, ...], ...]
    columns: tuple[str, ...]
    offsets: tuple[str, ...] = ()

    @property
    def codes(self) -> list[str]:
        """All that is computed for each row."""
        return [*self.response, *self.factors, *self.offsets]

    @cached_property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(code for term in self.terms for code in term))

    def uses(self, code: str) -> dict[str, str]:
        """The placeholders in a factor's code, with their columns."""
        found = (m for m in PLACEHOLDER.finditer(code) if int(m[1]) < len(self.columns))
        return {match[0]: self.columns[int(match[1])] for match in found}

    def name(self, code: str) -> str:
        """A factor as it is printed."""
        uses = self.uses(code)
        if code in uses:
            return uses[code]
        return PLACEHOLDER.sub(lambda m: written(uses.get(m[0], m[0])), as_typed(code))


def written(column: str) -> str:
    """A column's name as a formula must spell it."""
    return column if column.replace(".", "_").isidentifier() else f"`{column}`"


def parse(
    formula: object, table: Table, not_in_dot: Collection[str] = (), smooths: bool = True
) -> Parsed:
    """Split `response ~ terms`. `.` is every column but the response's and `not_in_dot`.

    Without `smooths`, s() is a function of the user's own.
    """
    if not isinstance(formula, str):
        raise PressError(
            f"The formula must be text such as 'y ~ x', not {type(formula).__name__}. "
            "The order is press(formula, data)."
        )
    limits.check(len(formula), limits.FORMULA_CHARACTERS, "The formula's length", "Use 'y ~ .'.")
    scanner = Scanner(formula, table, not_in_dot)
    response, terms = scanner.read()
    if scanner.has_smooth_dot:
        terms = _of_smooth_dot(scanner, terms)
    if smooths:
        terms = _without_lines(terms)
    offsets = tuple(term[0] for term in terms if len(term) == 1 and _is_offset(term[0]))
    terms = [term for term in terms if not (len(term) == 1 and term[0] in offsets)]
    if any(_is_offset(code) for term in terms for code in term):
        raise scanner.complaint("an offset() has no coefficient, so it can't be in an interaction")
    # A dot stands for the columns that are not the response, the weights or an offset.
    used = {name for code in offsets for name in PLACEHOLDER.findall(code)}
    if hidden := {name for name, code in scanner.columns.items() if code[1:-1] in used} - {
        *not_in_dot
    }:
        return parse(formula, table, {*not_in_dot, *hidden}, smooths)
    if not terms:
        raise scanner.complaint("it has no term; for an intercept alone, write 'y ~ 1'")
    parsed = Parsed(_without_cbind(response), tuple(terms), tuple(scanner.columns), offsets)
    if both := [code for code in parsed.response if code in parsed.factors]:
        raise PressError(f"{parsed.name(both[0])} stands on both sides of the ~. Remove the term.")
    return parsed


def _of_smooth_dot(scanner: Scanner, terms: list[Term]) -> list[Term]:
    """The terms of `s(., k=5)` give way to "- x" and "- s(x)" too, and to a term that names x."""

    def under(form: str) -> set[frozenset[str]]:
        other = Scanner(scanner.formula, scanner.table, scanner.not_in_dot, form)
        return set(map(frozenset, other.read()[1]))

    def written_as(form: str, term: Term) -> frozenset[str]:
        made = scanner.smoothed
        return frozenset(form.format(made[code]) if code in made else code for code in term)

    named, others = under("_"), {form: under(form) for form in ("{0}", "s({0})")}
    lines = {frozenset(map(_line, term)) for term in named}
    return [
        term
        for term in terms
        if frozenset(term) in named
        or (
            frozenset(map(_line, term)) not in lines
            and all(written_as(form, term) in own for form, own in others.items())
        )
    ]


def _without_lines(terms: list[Term]) -> list[Term]:
    """s(x) holds x, and so takes its place, as in "y ~ . + s(x)"."""
    held = {_line(code) for code, *more in filter(None, terms) if not more and _line(code) != code}
    return [term for term in terms if len(term) != 1 or term[0] not in held]


def _line(code: str) -> str:
    """What `code` is a smooth of, or else `code` itself."""
    if (call := call_of("s", code)) and call.args:
        return ast.get_source_segment(code, call.args[0]) or code
    return code


def _is_offset(code: str) -> bool:
    return call_of("offset", code) is not None


def _without_cbind(response: tuple[str, ...]) -> tuple[str, ...]:
    """R's `cbind(a, b)` is patsy's `a + b`."""
    if len(response) == 1 and response[0].startswith("cbind("):
        with suppress(SyntaxError):
            call = ast.parse(response[0], mode="eval").body
            if isinstance(call, ast.Call) and len(call.args) > 1:
                return tuple(ast.unparse(arg) for arg in call.args)
    return response
