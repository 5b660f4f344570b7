"""A table, and its forms in Markdown, CSV, LaTeX and HTML. Whatever a model is called stays plain text."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Entry:
    text: str
    numbers: dict[str, float | int | str | None] = field(default_factory=dict)  # CSV's columns; "" is the main one
    command: str | None = None  # that reproduces it


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: list[str]
    rows: list[list[Entry]]
    label_columns: int
    notes: list[str] = field(default_factory=list)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\|*`<>&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> str:
    lines = [
        [markdown_text(text) for text in line]
        for line in [table.header, *([e.text for e in row] for row in table.rows)]
    ]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    grid = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    notes = [f"- {markdown_text(note)}" for note in table.notes]
    return "\n\n".join(filter(None, [f"### {markdown_text(table.title)}", "\n".join(grid), "\n".join(notes)])) + "\n"


def _spreadsheet_text(value: object) -> object:
    """A leading quote keeps a spreadsheet from running text as a formula."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@") and value != "-" else value


def comma_separated(table: Table) -> str:
    header, columns = [], []
    for title, entries in zip(table.header, zip(*table.rows, strict=True), strict=False):
        fields = [entry.numbers or {"": entry.text} for entry in entries]
        for part in dict.fromkeys(part for numbers in fields for part, value in numbers.items() if value is not None):
            header.append(f"{title}: {part}" if part else title)
            columns.append([numbers.get(part) for numbers in fields])
    buffer = io.StringIO()
    lines = [header, *zip(*columns, strict=True)]
    csv.writer(buffer, lineterminator="\n").writerows(map(_spreadsheet_text, line) for line in lines)
    return buffer.getvalue()


_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX)).replace("--", "-{}-")


def latex(table: Table) -> str:
    def line(texts: Sequence[str]) -> str:
        return " & ".join(map(_latex_text, texts)) + r" \\"

    alignment = "l" * table.label_columns + "r" * (len(table.header) - table.label_columns)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[t]",
        r"\centering",
        rf"\caption{{{_latex_text(table.title)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *(line([entry.text for entry in row]) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip{{\footnotesize {_latex_text(' '.join(table.notes))}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def hypertext(table: Table) -> str:
    def cell(entry: Entry) -> str:
        value = entry.numbers.get("")
        sort = f' data-value="{value:.6g}"' if isinstance(value, int | float) else ""
        command = f' title="{html.escape(entry.command)}" tabindex="0"' if entry.command else ""
        return f"<td{sort}{command}>{html.escape(entry.text)}</td>"

    header = "".join(f'<th scope="col">{html.escape(text)}</th>' for text in table.header)
    body = "\n".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in table.rows)
    notes = "".join(f"<li>{html.escape(note)}</li>" for note in table.notes)
    return (
        f'<h3>{html.escape(table.title)}</h3>\n<div class="scroll"><table>\n<thead><tr>{header}</tr></thead>\n'
        f'<tbody>\n{body}\n</tbody>\n</table></div>\n<ul class="notes">{notes}</ul>\n'
    )


FORMATS: dict[str, Callable[[Table], str]] = {"md": markdown, "csv": comma_separated, "tex": latex, "html": hypertext}
