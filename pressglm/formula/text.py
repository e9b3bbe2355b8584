"""Telling real values from those that a file or its reader made."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict

import numpy as np

from pressglm.errors import PressError, listing, warn
from pressglm.formula.columns import Coded, Column

_NUMBER = re.compile(
    r"[<>≤≥~=]*\s*\(?[-+−]?[$€£¥]?\s*[-+−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£¥]?[-)]?"
)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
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
_SAS_ZERO = 2.0**-260
_INTEGER_ENDS = (-(2.0**31), 2.0**31 - 1, -(2.0**63))


def check_categories(column: Coded, name: str, written: str) -> None:
    """Refuse text that holds numbers, dates or an id, unless the user declared it categorical.

    `written` is the column as a formula names it.
    """
    every, column = column.levels, column.observed()
    meant = f"If each value is a category, write C({written})."
    labels = [level for level in every if isinstance(level, str)]
    if labels and (plain := [level for level in every if not isinstance(level, str)]):
        raise PressError(
            f"{name!r} holds numbers such as {listing(plain, 2)} beside labels such as "
            f"{listing(labels, 2)}. Read the file with convert_categoricals=False. {meant}"
        )
    if column.declared or not labels:
        return
    levels = [str(level) for level in column.levels]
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
        # The value that made the column text may stand in a row that was dropped.
        odd = [text for text in labels if not _PLAIN_NUMBER.fullmatch(text)]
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


def check_numbers(column: Column, name: str) -> None:
    """Warn of the numbers that file readers leave in place of others."""
    if not isinstance(column, np.ndarray) or column.dtype != float:
        return
    if count := np.count_nonzero(column == _SAS_ZERO):
        warn(
            f"{name!r} is {_SAS_ZERO:.2g} in {count:,} rows, which is how read_sas gives a zero. "
            "Round those values to 0."
        )
    for end in (np.fmin.reduce(column), np.fmax.reduce(column)):
        if end in _INTEGER_ENDS:
            warn(
                f"{name!r} is {end:.0f} in {np.count_nonzero(column == end):,} rows, which is how "
                "some programs store a missing whole number. If so, make those values NaN."
            )


def twins(column: Coded) -> list[str]:
    """The first set of levels, if any, that differ only in case, spacing or stray markup."""
    groups = defaultdict(list)
    for level in column.levels:
        if isinstance(level, str):
            bare = _DECORATION.sub("", unicodedata.normalize("NFKC", level).casefold())
            groups[bare].append(level)
    return next((group for group in groups.values() if len(group) > 1), [])
