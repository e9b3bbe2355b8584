"""A formula as R users write it, turned into terms by patsy.

patsy reads a factor as Python code, so `bp.sys`, `class` and `tumor size` can't be names, and `^`
is an XOR. Every column is therefore swapped for a placeholder before patsy sees the formula, and
swapped back in the names that are printed.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby, product

import numpy as np
import pandas as pd
import patsy

from pressglm import limits
from pressglm.errors import PressError
from pressglm.formula.columns import Table, unknown_column
from pressglm.formula.rsyntax import SIGNS
from pressglm.formula.smooths import FEWEST_VALUES

_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | Q\(\s*(?P<quote>['"])(?P<quoted>.*?)(?P=quote)\s*\)
      | (?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | `(?P<ticked>[^`]*)`
      | (?P<smooths>s\(\s*\.\s*(?P<options>,[^()]*)?\))
      | (?P<package>(?:base|stats|splines|rms)::)
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
      | (?P<name>\.?[\w\u0300-\u036f\u0900-\u0dff]+(?:\.[\w\u0300-\u036f\u0900-\u0dff]*)*)
      | (?P<other>\*\*|%in%|%%|%/%|[=!<>]=|.)""",
    re.VERBOSE | re.DOTALL,
)
_NEXT = re.compile(r"\s*(\(|=(?!=))?")
PLACEHOLDER = re.compile(r"\b_(\d+)_\b")
_R_WORDS = {"TRUE": "True", "FALSE": "False", "as.factor": "factor", "is.na": "is_na"}
_R_WORDS |= {"as.numeric": "as_numeric", "as.integer": "as_integer"}
_R_SIGNS = {"!": " not "} | {sign: f" % {name} % " for sign, name in SIGNS.items()}
_GROUP = 40
Term = tuple[str, ...]


def has_smooth_dot(formula: object) -> bool:
    return any(match["smooths"] for match in _TOKEN.finditer(str(formula)))


@dataclass
class _Group:
    """One bracket of the formula's own algebra: a list of summands, each with its sign."""

    summands: list[str] = field(default_factory=list)
    current: str = ""
    # Upper bounds on the number of terms, so that (a + ... + z)^26 is refused before it is
    # expanded.
    finished: int = 0
    product: int = 0
    operand: int = 0
    operator: str = ""

    def size(self) -> int:
        a, b = self.product, self.operand
        return {"*": a * b + a + b, ":": a * b, "/": a + b}.get(self.operator, b)

    def text(self) -> str:
        """The summands, bracketed in runs: patsy's parser recurses once for each in a row."""
        out: list[str] = []
        for kind, run in groupby([*self.summands, self.current], _sign):
            summands = list(run)
            if kind and len(summands) > _GROUP:
                lead = "" if not out and kind == "+" else kind
                summands = [lead + _bracketed([s.strip().removeprefix(kind) for s in summands])]
            out += summands
        return "".join(out)


def _sign(summand: str) -> str:
    """Plus or minus; nothing for the intercept, whose meaning brackets would change."""
    if re.fullmatch(r"[-+\s]*[01]?\s*", summand):
        return ""
    return "-" if summand.lstrip().startswith("-") else "+"


def _bracketed(summands: list[str]) -> str:
    while len(summands) > _GROUP:
        starts = range(0, len(summands), _GROUP)
        summands = [f"({'+'.join(summands[i : i + _GROUP])})" for i in starts]
    return f"({'+'.join(summands)})"


class Scanner:
    """It writes each varied column of `s(.)` in this `form`, from its placeholder and options."""

    def __init__(
        self, formula: str, table: Table, not_in_dot: Collection[str], form: str = "s({0}{1})"
    ) -> None:
        self.formula, self.table, self.not_in_dot = formula, table, set(not_in_dot)
        self.form, self.has_smooth_dot = form, has_smooth_dot(formula)
        self.smoothed: dict[str, str] = {}  # The codes that were so written, and their columns'.
        self.columns: dict[str, str] = {}
        self.bundles: dict[str, list[str]] = {}
        self.groups = [_Group()]
        self.left: str | None = None
        self.open = ""  # The brackets that are open inside a factor's Python code.
        self.previous = ""

    def complaint(self, why: str) -> PressError:
        shown = self.formula if len(self.formula) < 200 else self.formula[:200] + "..."
        why = PLACEHOLDER.sub(lambda m: dict(enumerate(self.columns)).get(int(m[1]), m[0]), why)
        return PressError(f"Cannot read the formula {shown!r}: {why}.")

    def read(self) -> tuple[tuple[str, ...], list[Term]]:
        """The response's codes, and the terms."""
        text = self._run()
        try:
            description = patsy.ModelDesc.from_formula(text)
        except patsy.PatsyError as error:
            raise self.complaint(error.message.splitlines()[0]) from None
        except RecursionError:
            raise self.complaint("it is nested too deeply") from None
        except Exception as error:  # patsy lets the errors of Python's tokenizer through.
            raise self.complaint(str(error) or "it is not valid") from None
        left = description.lhs_termlist
        if not left or any(len(term.factors) != 1 for term in left):
            raise self.complaint("one response must stand left of the ~")
        return tuple(term.factors[0].code for term in left), [
            term
            for bundled in description.rhs_termlist
            for term in product(*(self.bundles.get(f.code, [f.code]) for f in bundled.factors))
        ]

    def _run(self) -> str:
        for match in _TOKEN.finditer(self.formula):
            if match["space"] or match["package"]:
                self.groups[-1].current += " "
                continue
            token = self._translate(match)
            if self.open or token in "[{" or (token == "(" and self._follows_value()):
                self.open = (
                    self.open[:-1] if token in ")]}" else self.open + token * (token in "([{")
                )
                self.groups[-1].current += token
            else:
                self._algebra(token, match)
            depth = len(self.groups) + len(self.open)
            limits.check(depth, limits.FORMULA_DEPTH, "The depth of brackets", "Use fewer.")
            self.previous = token
        if self.open or len(self.groups) > 1:
            raise self.complaint("a bracket is not closed")
        if self.left is None:
            raise self.complaint("it needs a response and a ~, as in 'y ~ x'")
        return f"{self.left}~{self._close()[0]}"

    def _follows_value(self) -> bool:
        return bool(re.search(r"[\w)\]]$", self.previous))

    def _translate(self, match: re.Match[str]) -> str:
        quoted = match["quoted"] if match["ticked"] is None else match["ticked"]
        if quoted is not None:
            return self._placeholder(quoted.strip())
        token = match[0]
        if match["smooths"] and self.open:
            raise self.complaint("s(.) stands for whole terms, so it can't be inside a function")
        if match["other"] and token in "#`'\"\\\0":
            raise self.complaint(f"it has a stray {token}")
        if token == ":" and (self.open[-1:] != "(" or "lambda" in self.formula):
            return token
        if not match["name"] or (token[0] == "." and self._follows_value()):
            return "**" if token == "^" else _R_SIGNS.get(token, token) if self.open else token
        following = _NEXT.match(self.formula, match.end())
        suffix = following[1] if following else None
        if suffix == "=":
            return token.replace(".", "_")
        if token == "Surv" and suffix == "(":
            raise self.complaint(
                "censored times are not supported. Model the event by a fixed time, or its rate "
                "with family='poisson' and offset(log(time))"
            )
        # The longest dotted prefix that is a column: `bp.sys.mean()` is a method of `bp.sys`.
        pieces = token.split(".")
        is_module = suffix == "(" and len(pieces) == 2 and pieces[0] in ("np", "pd")
        for end in range(0 if is_module else len(pieces) - (suffix == "("), 0, -1):
            if ".".join(pieces[:end]) in self.table and (end == len(pieces) or "(" in self.formula):
                return ".".join([self._placeholder(".".join(pieces[:end])), *pieces[end:]])
        if (suffix != "(" and not self.open) or PLACEHOLDER.search(token):
            raise self._unknown(token, match.start())
        return _R_WORDS.get(token, token)

    def _unknown(self, token: str, position: int) -> PressError:
        for name in self.table.names:
            if name.startswith(token) and self.formula.startswith(name, position):
                return self.complaint(f"write the column {name!r} in backticks, as `{name}`")
        return unknown_column(token, self.table.names)

    def _placeholder(self, name: str) -> str:
        if name not in self.table:
            raise unknown_column(name, self.table.names)
        return self.columns.setdefault(name, f"_{len(self.columns)}_")

    def _algebra(self, token: str, match: re.Match[str]) -> None:
        group = self.groups[-1]
        if token == "(":
            self.groups.append(_Group())
        elif token == ")":
            if len(self.groups) == 1:
                raise self.complaint("it has a ) too many")
            text, size = self._close()
            self.groups[-1].current += f"({text})"
            self.groups[-1].operand = size
        elif token == "~":
            if self.left is not None or len(self.groups) > 1:
                raise self.complaint("it must have exactly one ~")
            self.left = self._close()[0]
            self.not_in_dot |= set(self.columns)
            self.groups.append(_Group())
        elif token in ("+", "-") and self.previous not in ("*", ":", "/", "**", "+", "-"):
            group.summands.append(group.current)
            group.finished += group.size()
            group.current, group.operator, group.operand = token, "", 0
        elif token == ".":
            names = self._dot()
            group.current += _bracketed(self._bundled(names) or ["1"])
            group.operand = len(names)
        elif match["smooths"]:
            codes = [self._smoothed(name, match["options"] or "") for name in self._dot()]
            group.current += _bracketed(codes or ["1"])
            group.operand = len(codes)
        elif token in ("|", "%", "%in%", "%%", "%/%", "!"):
            raise self.complaint(
                f"{token} has no meaning between terms. For grouped rows pass cluster=; for "
                "arithmetic or logic write I(...)"
            )
        else:
            self._operate(group, token, bool(match["number"]))

    def _operate(self, group: _Group, token: str, is_number: bool) -> None:
        group.current += token
        if token == "**":
            if group.operand < 2:
                raise self.complaint(
                    "outside I(), ^ and ** cross terms and are no power. For a square, write "
                    "I(x^2) or poly(x, 2)"
                )
        elif token in ("*", ":", "/"):
            group.product, group.operator, group.operand = group.size(), token, 0
        elif is_number and self.previous == "**":
            # patsy crosses the terms with themselves once for each power, then drops repeats.
            crossed, count = 0, 1
            for k in range(1, int(min(float(token), group.operand, 20)) + 1):
                count = count * (group.operand - k + 1) // k
                crossed += count
            group.operand = crossed
        else:
            group.operand = max(group.operand, 1)

    def _close(self) -> tuple[str, int]:
        group = self.groups.pop()
        size = group.finished + group.size()
        limits.check(size, limits.TERMS, "The number of terms", "Cross fewer variables.")
        return group.text(), size

    def _smoothed(self, name: str, options: str) -> str:
        code, column = self._placeholder(name), self.table.column(name)
        if not isinstance(column, np.ndarray) or pd.Series(column).nunique() < FEWEST_VALUES:
            return code
        smooth = patsy.EvalFactor(self.form.format(code, options)).code
        self.smoothed[smooth] = code
        return smooth

    def _bundled(self, names: list[str]) -> list[str]:
        """Placeholders for a dot. Where it is not crossed, one stands for each run of columns that
        the formula does not name, which spares patsy thousands of tokens.
        """
        crossed = self.has_smooth_dot or bool(re.search(r"[*^/:]", self.formula))
        found = []
        for named, run in groupby(names, lambda name: crossed or name in self.formula):
            codes = [self._placeholder(name) for name in run]
            if not named:
                self.bundles[codes[0]] = codes
            found += codes if named else codes[:1]
        return found

    def _dot(self) -> list[str]:
        if self.left is None:
            raise self.complaint("a . can only stand right of the ~")
        names = [name for name in self.table.names if name not in self.not_in_dot]
        # A spreadsheet's trailing separators become unnamed, empty columns.
        blank = [
            n for n in names if n.startswith("Unnamed: ") and self.table.series(n).isna().all()
        ]
        return [name for name in names if name not in blank]
