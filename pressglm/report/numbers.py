"""Numbers as a table prints them."""

from __future__ import annotations

import math

BLANK = ""


def number(value: float, digits: int = 3) -> str:
    """Three decimals where they show at least two digits, and else three significant ones."""
    if math.isnan(value):
        return BLANK
    size = abs(value)
    if size == 0 or math.isinf(size):
        return f"{value + 0:g}"
    if size < 1e-4 or size >= 1e6:
        return f"{value:.{digits - 1}e}"
    magnitude = math.floor(math.log10(size))
    decimals = (
        max(digits, digits - 2 - magnitude)
        if magnitude < 1
        else max(magnitude < 4, digits - magnitude)
    )
    return f"{value:.{decimals:d}f}"


def fixed(value: float, decimals: int = 2) -> str:
    return BLANK if math.isnan(value) else f"{value:z.{decimals}f}"


def pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value, 3)


def count(value: float) -> str:
    """A number of rows, which weights can make fractional."""
    return f"{value:,.0f}" if value == round(value) else f"{value:,.2f}"


def interval(low: float, high: float) -> str:
    return BLANK if math.isnan(low) else f"{number(low)} to {number(high)}"
