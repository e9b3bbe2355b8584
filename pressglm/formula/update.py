"""R's `update()` for formulas."""

from __future__ import annotations

import re

from pressglm.errors import PressError
from pressglm.formula.scanner import has_smooth_dot

_QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
_DOT = re.compile(rf"{_QUOTED}|(?<![\w.)\]])(\.)(?![\w.])")


def updated(old: str, new: object) -> str:
    """`new` with each `.` replaced by that side of `old`."""
    if not isinstance(new, str) or len(sides := _sides(new)) != 2:
        raise PressError(f"The new formula must look like '. ~ . + x', not {new!r}.")
    if has_smooth_dot(new) and _sides(old)[-1] != ".":
        raise PressError(
            "In update(), a . stands for the old terms, and s() takes one column. Name each, as "
            "in '. ~ . + s(age)', or call press() with s(.)."
        )
    return " ~ ".join(map(_substitute, _sides(old), (side or "." for side in sides)))


def _sides(formula: str) -> list[str]:
    masked = re.sub(_QUOTED, lambda match: " " * len(match[0]), formula)
    at = masked.find("~")
    return [formula] if at < 0 else [formula[:at].strip(), formula[at + 1 :].strip()]


def _substitute(old: str, new: str) -> str:
    def replacement(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        # Brackets would undo a "0 +" or "- 1", so a leading dot gets none.
        leads = match.start() == 0 and new[1:].lstrip()[:1] in ("", "+", "-")
        return old if leads or old.isidentifier() or old == "." else f"({old})"

    return _DOT.sub(replacement, new)
