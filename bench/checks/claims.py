"""The papers' qualitative claims, each as bounds on differences between cells."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import yaml

from bench.checks.evidence import Evidence
from bench.checks.verdicts import Outcome, Verdict
from bench.results.metrics import METRICS
from bench.results.observations import Observation
from bench.results.statistics import Estimate, gap
from zoo.recipe import Frozen

#: Facts that a cell must have; a list means any of these. It may also name its own "table" and "metric".
Selector = dict[str, Any]


class Claim(Frozen):
    """Along every chain, each cell exceeds the one before by an amount `between` two bounds, in table units."""

    table: str
    says: str
    metric: str
    chains: list[list[Selector | float]]
    between: tuple[float, float] = (0, math.inf)
    where: Selector = {}
    lead_of: Selector | None = None  # if set, each link is this cell's lead over the link's own
    each: dict[str, list[Any]] = {}  # it is claimed for all these combinations
    at_least: int | None = None  # or only for so many of them
    not_at: list[str] = []  # profiles that train its models for unequal times


@cache
def claims() -> Sequence[Claim]:
    text = Path(__file__).with_suffix(".yaml").read_bytes()
    return [Claim(table=table, **claim) for table, listed in yaml.safe_load(text).items() for claim in listed]


def select(selector: Selector, observations: Sequence[Observation]) -> Estimate | None:
    wanted = {key: value if isinstance(value, list) else [value] for key, value in selector.items() if key != "table"}
    for each in observations:
        known = each.axes | each.facts
        if all(known.get(key) in values for key, values in wanted.items()):
            return each.estimate
    return None


def _combined(outcomes: Sequence[Outcome], needed: int) -> Outcome:
    if outcomes.count("holds") >= needed:
        return "holds"
    if len(outcomes) - outcomes.count("fails") < needed:
        return "fails"
    return "not run" if set(outcomes) == {"not run"} else "undecided"


def _judge(claim: Claim, tables: Mapping[str, Sequence[Observation]]) -> tuple[Outcome, str]:
    """The outcome, and what it rests on."""
    scale, found, missing, blocks, seeds = METRICS[claim.metric].scale, [], 0, [], set[int]()
    has_constant = any(not isinstance(link, dict) for chain in claim.chains for link in chain)

    def estimate(link: Selector | float, block: Selector) -> Estimate | None:
        if not isinstance(link, dict):
            return Estimate(link / scale)
        selector = {"table": claim.table, "metric": claim.metric} | claim.where | block | link
        own, leader = (select(selector | more, tables.get(selector["table"], ())) for more in ({}, claim.lead_of or {}))
        seeds.update(len(each.by_seed) for each in (own, leader) if each and each.by_seed)
        return leader.minus(own) if own and leader and claim.lead_of else own

    for values in product(*claim.each.values()):
        block, outcomes = dict(zip(claim.each, values, strict=True)), list[Outcome]()
        for lower, upper in (
            pair for chain in claim.chains for pair in pairwise(estimate(link, block) for link in chain)
        ):
            if not (lower and upper and (difference := gap(upper, lower))):
                outcomes.append("not run")
                missing += 1
                continue
            (low, high), (least, most) = (scale * end for end in difference.interval()), claim.between
            outcomes.append(
                "holds" if least < low and high < most else "fails" if high <= least or low >= most else "undecided"
            )
            metric, measured = METRICS[block.get("metric", claim.metric)], lower if lower.by_seed else upper
            value = measured.value or 0 if has_constant else difference.value
            found.append(f"{metric.scale * value:{'' if has_constant else '+'}z.{metric.digits}f}")
        blocks.append(_combined(outcomes, len(outcomes)))
    basis = f"{' or '.join(map(str, sorted(seeds)))} seed{'s' * (seeds != {1})}"
    basis += f": {'values' if has_constant else 'differences'} {', '.join(found)}"
    basis += f"; {missing} more not run or undefined" if missing else ""
    return _combined(blocks, claim.at_least or len(blocks)), basis


def check(evidence: Mapping[str, Sequence[Evidence]]) -> Iterator[Verdict]:
    """One verdict for each protocol, at the largest scale that measured the claim."""
    for claim in claims():
        judged: dict[str, Verdict] = {}
        for run in (each.run for each in evidence.get(claim.table, ()) if each.run.profile not in claim.not_at):
            alike = {
                table: [
                    o
                    for each in found
                    if (each.run.profile, each.run.protocol) == (run.profile, run.protocol)
                    for o in each.observations
                ]
                for table, found in evidence.items()
            }
            outcome, basis = _judge(claim, alike)
            if outcome != "not run" and run.protocol not in judged:
                detail = f"{run.profile}, {run.protocol}, {basis}"
                judged[run.protocol] = Verdict(
                    group=f"claim, {claim.table}", subject=claim.says, outcome=outcome, detail=detail
                )
        yield from judged.values() or [Verdict(group=f"claim, {claim.table}", subject=claim.says, outcome="not run")]
