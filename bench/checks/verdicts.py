"""The outcome of a check, and its forms: a table, JSON and JUnit XML."""

import re
from collections import Counter
from typing import Literal
from xml.etree import ElementTree

from pydantic import computed_field

from bench.reports.formats import Entry, Table
from zoo.recipe import Frozen

Outcome = Literal[
    "agrees",
    "differs",
    "not comparable",
    "not run",
    "holds",
    "fails",
    "undecided",
    "unchanged",
    "changed",
    "weaker attack",
    "vanished",
]
FAILING = ("differs", "fails", "changed", "weaker attack", "vanished")
COMPARED = ("agrees", "differs", "unchanged", "changed", "weaker attack")
SKIPPED = ("not comparable", "not run", "undecided")


class Verdict(Frozen):
    group: str
    subject: str
    outcome: Outcome
    detail: str = ""


class Findings(Frozen):
    against: str
    verdicts: list[Verdict]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(verdict.outcome for verdict in self.verdicts))

    @property
    def compared(self) -> int:
        return sum(self.counts.get(outcome, 0) for outcome in COMPARED)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.compared > 0 and not self.counts.keys() & FAILING

    def conclusion(self) -> str:
        tally = ", ".join(f"{count} {outcome}" for outcome, count in self.counts.items()) or "no results"
        status = "Passed" if self.passed else "Failed" if self.compared else "Not passed, as no number was compared"
        return f"{status}: {tally}."

    def table(self) -> Table:
        rows = [[*map(Entry, (v.group, v.subject, v.outcome, v.detail))] for v in self.verdicts]
        return Table(
            "verdicts", f"Against {self.against}", ["Where", "What", "Verdict", "Why"], rows, 4, [self.conclusion()]
        )

    def junit(self) -> bytes:
        def plain(text: str) -> str:
            return re.sub(r"[\x00-\x1f]", " ", text)

        cases = [(v.group, v.subject, v.outcome, f"{v.outcome}: {v.detail}") for v in self.verdicts]
        cases += [] if self.compared else [("bench check", "something was compared", "fails", self.conclusion())]
        suite = ElementTree.Element("testsuite", name="bench check", tests=str(len(cases)))
        for group, subject, outcome, message in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=plain(group), name=plain(subject))
            if outcome in FAILING + SKIPPED:
                ElementTree.SubElement(case, "failure" if outcome in FAILING else "skipped", message=plain(message))
        suite.attrib |= {
            "failures": str(len(suite.findall("*/failure"))),
            "skipped": str(len(suite.findall("*/skipped"))),
        }
        return ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True)
