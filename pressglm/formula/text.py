"""Telling real categories from text that only landed in a text column."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict

from pressglm.errors import PressError, listing
from pressglm.formula.columns import Coded

_NUMBER = re.compile(
    r"[<>≤≥~=]*\s*\(?[-+−]?[$€£¥]?\s*[-+−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£¥]?[-)]?"
)
_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s*[^\W\d]{1,8}\.?")
_RANGE = re.compile(r"\d[\d.]*\s*(-|–|to)\s*\d[\d.]*")
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[-\s][a-z]{3,9}\.?[-\s]\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4})([T\s,].*)?",
    re.IGNORECASE,
)
_DECORATION = re.compile(r"\x1b\[[\d;]*m|</?[a-z]+>|[\s\x00-\x1f\u200b]|\*\*|(?<=\w)[.,;]$")
_STANDS_FOR_MISSING = {"na", "n/a", "#n/a", "nan", "null", "?", ".", "-", "--"}
_FEW_LEVELS = 20


def check_categories(column: Coded, name: str, written: str) -> None:
    """Refuse text that holds numbers, dates or an id, unless the user declared it categorical.

    `written` is the column as a formula names it.
    """
    if column.declared or not isinstance(column.levels[0], str):
        return
    levels = [str(level) for level in column.levels]
    meant = f"If each value is a category, write C({written})."
    sample = levels[:: max(1, len(levels) // 500)]
    dates = [text for text in sample if _DATE.fullmatch(text)]
    if len(levels) > 2 and len(dates) > len(sample) / 2:
        raise PressError(
            f"{name!r} holds dates as text, such as {dates[0]!r}. Turn them into a number, such "
            f"as days since the start, or leave the column out. {meant}"
        )
    numbers = [text for text in sample if _NUMBER.fullmatch(text)]
    if len(levels) > _FEW_LEVELS:
        numbers += [text for text in sample if _NUMBER_WITH_UNIT.fullmatch(text)]
    bands = len(levels) <= _FEW_LEVELS and any(map(_RANGE.fullmatch, levels))
    if len(levels) > 2 and len(numbers) > len(sample) / 2 and not bands:
        odd = [text for text in levels if not re.fullmatch(r"-?\d+(\.\d+)?", text)]
        raise PressError(
            f"{name!r} holds numbers as text, such as {listing(odd or levels, 3)}. Convert it with "
            f"pd.to_numeric, or read the file with decimal=, thousands= or na_values=. {meant}"
        )
    if len(levels) > max(_FEW_LEVELS, len(column) / 2) or len(levels) == len(column) >= 10:
        raise PressError(
            f"{name!r} looks like an id: {len(levels):,} different values in {len(column):,} rows, "
            f"such as {levels[0]!r}. Leave it out, as in 'y ~ . - {written}'. {meant}"
        )
    blanks = [text for text in levels if text.casefold() in _STANDS_FOR_MISSING]
    if blanks and len(levels) > 2 and "+" not in levels:
        raise PressError(
            f"{name!r} holds {blanks[0]!r}, which may mean that the value is missing. If so, read "
            f"the file with na_values=[{blanks[0]!r}]. {meant}"
        )


def twins(column: Coded) -> list[str]:
    """The first set of levels, if any, that differ only in case, spacing or stray markup."""
    groups = defaultdict(list)
    for level in column.levels:
        if isinstance(level, str):
            bare = _DECORATION.sub("", unicodedata.normalize("NFKC", level).casefold())
            groups[bare].append(level)
    return next((group for group in groups.values() if len(group) > 1), [])
