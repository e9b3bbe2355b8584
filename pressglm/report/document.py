"""One model of a report, which every format renders. Its strings are always plain text."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """Rows of cells under a `header`. The first `labels` columns are text, the rest numbers.

    A row of one cell is a heading inside the table. A table without a header lists facts.
    """

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    note: str = ""

    @property
    def width(self) -> int:
        return max(map(len, (self.header, *self.rows)))


@dataclass(frozen=True)
class Document:
    """A title, `alerts` that must be read first, tables, and closing `notes`."""

    title: str
    tables: tuple[Table, ...]
    notes: tuple[str, ...] = ()
    alerts: tuple[str, ...] = ()

    @property
    def headlines(self) -> list[str]:
        return [text for text in (self.title, *self.alerts) if text]
