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


def precise(value: float, error: float) -> str:
    """A number with enough decimals to show the first two digits of its `error`."""
    if not (0 < error < 0.01 * abs(value) < math.inf and 1e-4 <= abs(value) < 1e15):
        return number(value)
    shown, decimals = number(value), min(1 - math.floor(math.log10(error)), 12)
    enough = "e" not in shown and len(shown.partition(".")[2]) >= decimals
    return shown if enough else f"{value:.{max(decimals, 0)}f}"


def brief(value: float, spread: float) -> str:
    """A number with the decimals that give its `spread` three digits at most."""
    size = spread or abs(value) or 1
    if not 1e-4 <= size < 1e12:
        return f"{value:.3g}"
    return f"{value:z,.{max(0, 1 - math.floor(math.log10(size)) + (10 <= size < 100))}f}"


def fixed(value: float, decimals: int = 2) -> str:
    return BLANK if math.isnan(value) else f"{value:z.{decimals}f}"


def pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value, 3)


def count(value: float) -> str:
    """A number of rows, which weights can make fractional."""
    return BLANK if math.isnan(value) else f"{value:,.{0 if value == round(value) else 2}f}"


def interval(low: float, high: float) -> str:
    error = (high - low) / 4
    return BLANK if math.isnan(low) else f"{precise(low, error)} to {precise(high, error)}"
