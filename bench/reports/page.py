"""One self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from pathlib import Path
from string import Template

from bench.reports.formats import Table, hypertext
from bench.reports.suite import SuiteReport


def listed(lines: list[str]) -> str:
    return f'<ul class="notes">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>\n'


def of_suite(report: SuiteReport) -> str:
    parts = [f"<p>{escape(report.run.title)}: <code>{escape(report.run.command)}</code></p>\n"]
    for part in report.parts:
        if isinstance(part, Table):
            parts.append(hypertext(part))
        else:
            picture = (
                f'<img alt="{escape(part.title)}" src="data:image/png;base64,{b64encode(part.files["png"]).decode()}">'
            )
            parts.append(f"<h3>{escape(part.title)}</h3>\n{picture}\n{listed(part.notes)}")
    return "".join(parts)


def assemble(sections: Mapping[str, str]) -> str:
    """`sections` holds HTML by plain title."""
    anchors = {title: escape("-".join(title.lower().split())) for title in sections}
    links = "".join(f'<a href="#{anchors[title]}">{escape(title)}</a>' for title in sections)
    body = "".join(
        f'<section id="{anchors[title]}">\n<h2>{escape(title)}</h2>\n{html}</section>\n'
        for title, html in sections.items()
    )
    return Template(Path(__file__).with_suffix(".html").read_text("utf-8")).substitute(
        body=f"<nav>{links}</nav>\n{body}"
    )
