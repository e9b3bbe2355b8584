"""The object that `summary()` returns."""

from __future__ import annotations

from dataclasses import dataclass

from pressglm.report import markup, text
from pressglm.report.document import Document


@dataclass(frozen=True, repr=False)
class Summary(Document):
    """A report that prints in a terminal, shows in a notebook, and exports for a manuscript."""

    def as_text(self) -> str:
        """Plain text, 80 columns wide."""
        return text.render(self)

    def as_html(self) -> str:
        """An HTML fragment."""
        return markup.as_html(self)

    def as_latex(self) -> str:
        """A fragment for a document that loads `booktabs` and `longtable`."""
        return markup.as_latex(self)

    def as_markdown(self) -> str:
        """Markdown, with tables as on GitHub."""
        return markup.as_markdown(self)

    def as_csv(self) -> str:
        """CSV, which a spreadsheet opens without running any cell."""
        return markup.as_csv(self)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
