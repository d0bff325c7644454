"""The first check: every finding against the files of its own run."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator

from . import causes, comparisons, harm, outcomes, ranking, trouble
from .results import Json, Results

# A fault's kind comes before its first colon.
CHECKS: dict[str, Callable[[Results, Json], Iterator[str]]] = {
    "no_verdict": causes.no_verdict,
    "outcome": outcomes.outcome,
    "best": comparisons.best,
    "trade": comparisons.trade,
    "not_ranked": comparisons.not_ranked,
    "gain": comparisons.gain,
    "cost": comparisons.cost,
    "worse": comparisons.cost,
    "trouble": trouble.trouble,
    "failures": causes.failures,
    "onset": causes.onset,
    "waves": causes.waves,
    "figure": causes.figure,
    "caution": causes.caution,
}


def check_finding(run: Results, finding: Json) -> Iterator[str]:
    kind = finding["kind"]
    faults = CHECKS[kind](run, finding) if kind in CHECKS else ["unknown: no check knows it"]
    yield from (f"{kind}, {fault}\n    in {json.dumps(finding)}" for fault in faults)


def check_verdict(run: Results) -> Iterator[str]:
    for finding in run.findings:
        yield from check_finding(run, finding)
    if run.all("no_verdict"):
        return
    if sorted(it["variant"] for it in run.all("outcome")) != sorted(run.variants):
        yield "outcomes: each variant must have one"
    yield from ranking.check(run)
    yield from comparisons.unstated_costs(run)


def check(run: Results) -> list[str]:
    return [*harm.check(run), *check_verdict(run)]
