"""Each published number against the cell that measures it."""

from collections.abc import Iterator, Mapping, Sequence
from math import hypot

from bench.checks.evidence import Evidence
from bench.checks.verdicts import Verdict
from bench.results import published
from bench.results.metrics import METRICS
from bench.results.observations import Observation
from bench.results.published import Published
from bench.results.records import CorruptionRecord
from bench.results.runs import Run
from bench.results.statistics import Estimate

# Where a paper prints no spread, this much is assumed: in points, or for timings as a share of the value.
ASSUMED_SPREAD = {"auc": 0.01, "relative_gain": 5.0}
ASSUMED_POINTS, ASSUMED_TIMING_SHARE = 1.0, 0.1


def _obstacle(number: Published, run: Run, ours: Observation) -> str | None:
    if run.profile != "paper":
        return f"other profile: {run.profile}"
    from_lotos_code = number.source == "lotos2025"
    touched = bool(number.attack or ours.facts["clip"])  # by the authors' clamp or their soft clipping
    if touched and run.protocol != (needed := "as-published" if from_lotos_code else "pixel"):
        return f"other protocol: it needs {needed}"
    if number.setting == "timing" and not all("A40" in record.environment.hardware.split() for record in ours.records):
        return "other hardware: the paper used an A40"
    if any(isinstance(record, CorruptionRecord) and record.origin != "official" for record in ours.records):
        return "other data: regenerated corruptions"
    return None


def tolerance(number: Published, ours: Estimate, scale: float) -> float:
    """Twice the root sum of squares of their spread, our spread over seeds, and our error over images."""
    assumed = (
        ASSUMED_TIMING_SHARE * number.value
        if number.setting == "timing"
        else ASSUMED_SPREAD.get(number.metric, ASSUMED_POINTS)
    )
    image_error = (ours.interval[1] - ours.interval[0]) / 4 if ours.interval else 0
    return 2 * hypot(assumed if number.std is None else number.std, (ours.spread or 0) * scale, image_error * scale)


def check(evidence: Mapping[str, Sequence[Evidence]]) -> Iterator[Verdict]:
    for number in published.numbers():
        verdict = {"group": f"{number.source} {number.table}", "subject": f"{number.label()} = {number.value:g}"}
        candidates = [
            (_obstacle(number, each.run, ours), ours.estimate)
            for each in evidence.get(number.table, ())
            for ours in each.observations
            if ours.estimate and number.is_measured_by(ours)
        ]
        if not candidates:
            yield Verdict(**verdict, outcome="not run")
            continue
        obstacle, estimate = min(candidates, key=lambda candidate: candidate[0] is not None)
        if (value := estimate.value) is None:
            yield Verdict(**verdict, outcome="not comparable", detail="ours is undefined: no image is eligible")
            continue
        _, scale, digits = METRICS[number.our_metric]
        measured, difference = f"ours is {value * scale:.{digits}f}", value * scale - number.value
        if obstacle:
            yield Verdict(**verdict, outcome="not comparable", detail=f"{obstacle}; {measured}")
        else:
            allowed = tolerance(number, estimate, scale)
            detail = f"{measured}: {difference:+.{digits}f} against a tolerance of {allowed:.{digits}f}"
            yield Verdict(**verdict, outcome="agrees" if abs(difference) <= allowed else "differs", detail=detail)
