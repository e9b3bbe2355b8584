"""A report for a terminal, never wider than 80 columns."""

from __future__ import annotations

import textwrap
import unicodedata

from pressglm.report.document import Document, Table

WIDTH = 80
_GAP = "  "
_LEAST_LABEL = 20


def render(document: Document) -> str:
    lines = [*_wrap(document.title), "=" * WIDTH] if document.title else []
    for alert in document.alerts:
        lines += _wrap(alert, "! ", "  ")
    for table in document.tables:
        if table.title:
            lines += ["", *_wrap(table.title)]
        lines += _columns(table) if table.header else _facts(table)
        lines += _wrap(table.note)
    if document.notes:
        lines += ["", "Notes"]
        for note in document.notes:
            lines += _wrap(note, "- ", "  ")
    return "\n".join(line.rstrip() for line in lines)


def _facts(table: Table) -> list[str]:
    width = max(len(row[0]) for row in table.rows) + 3
    return [
        line
        for name, fact in table.rows
        for line in _wrap(fact, f"{name}:".ljust(width), " " * width)
    ]


def _columns(table: Table) -> list[str]:
    """Long labels get a line of their own, and columns that don't fit continue below."""
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(_size(row[k]) for row in rows if len(row) > 1) for k in range(table.width)]
    # The text columns become one label, which every continued block repeats.
    n = min(table.labels, table.width - 1)
    for row in (row for row in rows if len(row) > 1):
        padded = (_pad(cell, width, True) for cell, width in zip(row[:n], widths, strict=False))
        row[:n] = [_GAP.join(padded).rstrip()]
    widths = widths[n:]
    longest = max(_size(row[0]) for row in rows if len(row) > 1)
    lines: list[str] = []
    start = 0
    while start < len(widths):
        end, room = start + 1, WIDTH - widths[start] - len(_GAP)
        while end < len(widths) and room - widths[end] - len(_GAP) >= min(longest, _LEAST_LABEL):
            room -= widths[end] + len(_GAP)
            end += 1
        first = max(0, min(longest, room))
        rule = "-" * (WIDTH - room + first)
        for i, (label, *cells) in enumerate(rows):
            if not cells or _size(label) > first:
                lines += _wrap(label)
                label = ""
            if cells:
                shown = (_pad(cells[k], widths[k], k + n < table.labels) for k in range(start, end))
                lines.append(_GAP.join([_pad(label, first, True), *shown]))
            if i == 0:
                lines.append(rule[:WIDTH])
        start = end
        lines += [""] * (start < len(widths))
    return lines


def _pad(cell: str, width: int, left: bool) -> str:
    space = " " * (width - _size(cell))
    return cell + space if left else space + cell


def _size(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (c for c in text if not unicodedata.combining(c))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in shown)


def _printable(text: str) -> str:
    """Line breaks and terminal escapes in a name, spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _wrap(text: str, first: str = "", later: str = "") -> list[str]:
    text = _printable(text)
    if len(first) + len(text) <= WIDTH:
        return [first + text] if text else []
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
