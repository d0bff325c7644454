"""Shows that the checks can fail: each field of each finding is falsified, and must be caught."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from . import harm, invariance, truth
from .results import Json, Results
from .rewrites import Rewrite

# A true finding of one kind is a false one of another.
OPPOSITES = {"gain": ["cost", "worse"], "cost": ["gain"]}


def falsified(value: Any, variants: list[str]) -> Iterator[tuple[str, Any]]:  # noqa: ANN401
    """Copies with one figure, flag or variant changed, each with the path to it."""
    if isinstance(value, dict):
        for key, field in value.items():
            for path, other in falsified(field, variants):
                yield f".{key}{path}", value | {key: other}
    elif isinstance(value, list) and value and value[0] in variants:
        yield from (("", [it]) for it in variants if it not in value)
    elif isinstance(value, bool):
        yield "", not value
    elif isinstance(value, int | float):
        yield "", value + 1 if isinstance(value, int) else value * 1.3 + 0.01
    elif value in variants:
        yield from (("", it) for it in variants if it != value)


def forgeries(run: Results) -> Iterator[tuple[str, list[Json]]]:
    """Each is a whole list of findings."""
    for at, finding in enumerate(run.findings):
        kind, before, after = finding["kind"], run.findings[:at], run.findings[at + 1 :]
        for path, forged in falsified(finding, run.variants):
            yield kind + path, [*before, forged, *after]
        for other in OPPOSITES.get(kind, []):
            yield f"{other} made of a {kind}", [*before, finding | {"kind": other}, *after]
        if kind in ("outcome", "best", "trade", "not_ranked"):
            yield f"{kind} left out", before + after
    yield "no_verdict added", [{"kind": "no_verdict", "reason": "nothing_sent"}]
    yield "an unknown kind", [*run.findings, {"kind": "rumour"}]


def trials(run: Results) -> Iterator[tuple[str, bool]]:
    """Each forgery's name, and whether it was caught. The run must have passed as it is."""
    forged, same = copy.copy(run), Rewrite(run.scenario)
    for name, forged.findings in forgeries(run):
        yield name, any(truth.check_verdict(forged))
        yield "a finding that changes", any(invariance.same_findings(run, forged, same))
        if name == "best.variants":
            yield "a reversed winner", any(invariance.no_reversal(run, forged, same))
    forged.attempts = {
        key: [[*it[:4], str(float(it[4] or 0) + 1), it[5]] for it in attempts]
        for key, attempts in run.attempts.items()
    }
    yield "attempts that took a second longer", any(harm.check(forged))
