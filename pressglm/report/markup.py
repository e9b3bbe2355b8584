"""A report as HTML, LaTeX, Markdown or CSV. Every string goes through that format's escape."""

from __future__ import annotations

import csv
import html
import io
import re
import unicodedata

from pressglm.report.document import Document, Table

_NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?(e[-+]\d+)?")
_PDFLATEX_KNOWS = (
    r"[a-zA-Z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØœŒłŁµ°±×£€–—‘’“”…]"
)
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_LATEX = str.maketrans(
    {
        **{c: "\\" + c for c in "&%$#_{}"},
        **{c: "{" + c + "}" for c in "[]*"},  # After \\ they would be read as its options.
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)


def as_html(document: Document) -> str:
    def paragraph(text: str, tag: str = "span") -> str:
        # Notebooks hand text between dollar signs to MathJax, which skips these classes.
        return f"<p><{tag}>{html.escape(text)}</{tag}></p>"

    parts = ['<div class="pressglm tex2jax_ignore mathjax_ignore">']
    parts += [paragraph(text, "strong") for text in document.headlines]
    for table in document.tables:
        parts.append('<table style="border-collapse:collapse;margin:1em 0 0.3em">')
        if table.title:
            style = "caption-side:top;text-align:left;font-weight:bold"
            parts.append(f'<caption style="{style}">{html.escape(table.title)}</caption>')
        if table.header:
            parts.append(f"<thead>{_html_row(table, table.header, 'th')}</thead>")
        parts += [
            "<tbody>",
            *(_html_row(table, row, "td") for row in table.rows),
            "</tbody></table>",
        ]
        parts += [paragraph(table.note, "small")] if table.note else []
    if document.notes:
        parts += ["<ul>", *(f"<li>{html.escape(note)}</li>" for note in document.notes), "</ul>"]
    return "\n".join([*parts, "</div>"])


def _html_row(table: Table, row: tuple[str, ...], tag: str) -> str:
    style = "padding:0.1em 0.6em;" + ("border-bottom:1px solid;" if tag == "th" else "")
    if len(row) == 1:
        span = f'colspan="{table.width}" style="{style}text-align:left"'
        return f"<tr><th {span}>{html.escape(row[0])}</th></tr>"
    cells = (
        f'<{tag} style="{style}text-align:{"left" if k < table.labels else "right"}">'
        f"{html.escape(cell)}</{tag}>"
        for k, cell in enumerate(row)
    )
    return f"<tr>{''.join(cells)}</tr>"


def as_latex(document: Document) -> str:
    """Needs the `booktabs` and `longtable` packages."""
    parts = [rf"\noindent\textbf{{{_latex(text)}}}\par" for text in document.headlines]
    for table in document.tables:
        layout = "l" * table.labels + "r" * (table.width - table.labels)
        if not table.header:
            layout = r"lp{0.7\linewidth}"
        else:
            long = (
                any(len(row) > 1 and len(row[k]) > 28 for row in table.rows)
                for k in range(table.labels)
            )
            layout = (
                "".join(r"p{0.27\linewidth}" if is_long else "l" for is_long in long)
                + layout[table.labels :]
            )
        parts.append(rf"\begin{{longtable}}[l]{{{layout}}}")
        if table.title:
            parts.append(
                rf"\multicolumn{{{table.width}}}{{l}}{{\textbf{{{_latex(table.title)}}}}} \\"
            )
        parts.append(r"\toprule")
        if table.header:
            parts += [_latex_row(table, table.header), r"\midrule", r"\endhead"]
        parts += [
            *(_latex_row(table, row) for row in table.rows),
            r"\bottomrule",
            r"\end{longtable}",
        ]
        parts += [rf"\noindent{{\footnotesize {_latex(table.note)}\par}}"] if table.note else []
    if document.notes:
        items = (rf"\item {_latex(note)}" for note in document.notes)
        parts += [r"\begin{itemize}", *items, r"\end{itemize}"]
    return "\n".join(parts) + "\n"


def _latex_row(table: Table, row: tuple[str, ...]) -> str:
    if len(row) == 1:
        return rf"\multicolumn{{{table.width}}}{{l}}{{\textit{{{_latex(row[0])}}}}} \\"
    cells = (
        _latex(cell).replace("-", "$-$")
        if k >= table.labels and _NUMBER.fullmatch(cell)
        else _latex(cell)
        for k, cell in enumerate(row)
    )
    return " & ".join(cells) + r" \\"


def _latex(text: str) -> str:
    escaped = unicodedata.normalize("NFC", _one_line(text)).translate(_LATEX).replace("--", "-{}-")
    return re.sub(r"[^\x00-\x7f]", lambda match: _latex_letter(match[0]), escaped)


def _latex_letter(letter: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so it gets the code point instead."""
    if re.fullmatch(_PDFLATEX_KNOWS, unicodedata.normalize("NFD", letter)):
        return letter
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if letter.islower() else name.title()}$"
    return rf"\ifdefined\Umathcode{{{letter}}}\else{{[U+{ord(letter):04X}]}}\fi{{}}"


def as_markdown(document: Document) -> str:
    parts = [f"**{_markdown(text)}**" for text in document.headlines]
    for table in document.tables:
        parts += [f"**{_markdown(table.title)}**"] if table.title else []
        rule = [":--" if k < table.labels else "--:" for k in range(table.width)]
        lines = [[_markdown(cell) for cell in table.header], rule]
        for row in table.rows:
            lines.append([f"*{_markdown(row[0])}*"] if len(row) == 1 else list(map(_markdown, row)))
        padded = (line + [""] * (table.width - len(line)) for line in lines)
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in padded))
        parts += [_markdown(table.note)] if table.note else []
    if document.notes:
        parts.append("\n".join(f"- {_markdown(note)}" for note in document.notes))
    return "\n\n".join(parts) + "\n"


def _markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", _one_line(text))
    return html.escape(escaped, quote=False)


def as_csv(document: Document) -> str:
    rows: list[tuple[str, ...]] = [(text,) for text in document.headlines]
    for table in document.tables:
        rows += [(), *filter(any, [(table.title,), table.header, *table.rows, (table.note,)])]
    rows += [(), *((note,) for note in document.notes)]
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_spreadsheet, row) for row in rows)
    return buffer.getvalue()


def _spreadsheet(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    cell = _one_line(cell)
    return "'" + cell if cell.startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell) else cell


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
