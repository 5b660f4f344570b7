"""All verdicts against the papers."""

from pathlib import Path

from bench.checks import claims, evidence, numbers
from bench.checks.verdicts import Findings


def check(results: Path) -> Findings:
    found = evidence.gather(results)
    return Findings(against="the papers", verdicts=[*claims.check(found), *numbers.check(found)])
