"""The second check: a scenario that means the same gets the same findings."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator
from typing import Any

from .ranking import Judge, rank
from .results import Json, Results
from .rewrites import Rewrite

# A kind of finding and its subjects; and the findings of each, as JSON.
Topic = tuple[str, ...]
Topics = dict[Topic, set[str]]

CAUSES = ("trouble", "onset", "failures", "waves", "figure")


def tidy(value: Any) -> Any:  # noqa: ANN401
    """Every list in a finding is a set."""
    if isinstance(value, dict):
        return {key: tidy(it) for key, it in value.items()}
    if isinstance(value, list):
        return [json.loads(it) for it in sorted({json.dumps(tidy(it)) for it in value})]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def under_old_names(findings: list[Json], rewrite: Rewrite) -> list[Json]:
    text = re.sub(r"\w+", lambda it: rewrite.old_names.get(it[0], it[0]), json.dumps(findings))
    renamed: list[Json] = tidy(json.loads(text))
    return renamed


def has_same_draws(before: Results, after: Results, rewrite: Rewrite) -> bool:
    def draws(run: Results, variant: str) -> list[object]:
        trials = run.saved[variant]["trials"] + run.saved[variant].get("checks", [])
        each = [trial["clients"]["all"] for trial in trials]
        # A service's draws may differ where no client can tell, as behind an optional edge.
        work = [sum(it["work"]["useful"] for it in one["server"]["services"]) for one in trials]
        # The default `within` comes from draws too.
        return [
            (it["tally"], it["last_success"], it["within"], f"{it['harm']['lost']:.11g} {done:.8g}")
            for it, done in zip(each, work, strict=True)
        ]

    pairs = [(rewrite.old_names.get(it, it), it) for it in after.variants]
    return all(draws(before, old) == draws(after, new) for old, new in pairs)


def is_still_failing(it: Json) -> bool:
    """It is part of a price, so it is not told of the baseline."""
    return bool(it["kind"] == "figure" and it["column"].endswith("success_share"))


def topics(findings: list[Json]) -> Topics:
    """What is said of each subject."""
    said: Topics = {}
    for it in findings:
        topic: Topic = (it["kind"],)
        if it["kind"] in ("gain", "cost"):
            topic = (it["kind"], it["variant"], it["against"])
        elif is_still_failing(it):
            topic = ("still failing", it["variant"])
        elif it["kind"] in CAUSES:
            topic = ("causes", it["variant"])
        said.setdefault(topic, set()).add(json.dumps(it))
    return said


def without_ties(findings: list[Json]) -> list[Json]:
    """Twins are level with each other, so nothing puts one of them ahead."""
    ties = ["decided_by", "all_level"] + ["unsure"] * any(
        not it.get("tested", 1) for it in findings
    )
    return [{key: value for key, value in it.items() if key not in ties} for it in findings]


def without_witnesses(findings: list[Json], variants: list[str]) -> list[Json]:
    """Of variants or services with the same figure, any may be named. So may either unlike one."""
    findings = copy.deepcopy(findings)
    best = [name for it in findings if it["kind"] == "best" for name in it["variants"]]
    for it in findings:
        reason = it["reason"] if it["kind"] == "not_ranked" else {}
        changes = [it.get(key) for key in ("decided_by", "loses", "gains")]
        for change in filter(None, [*changes, reason.get("less_work")]):
            del change["against"]
            change["column"] = re.sub(r"^services\.\w+\.received$", "received", change["column"])
        if it["kind"] == "cost" and it["variant"] == variants[0] and it["against"] in best:
            it["against"] = "an equal"
        if it["kind"] == "trade":
            del it["loses"]["variant"], it["gains"]["variant"]
        if "unlike" in reason:
            del reason["unlike"]["other"]
            it["variant"] = it["variant"] if len(variants) > 2 else "either"
    return findings


def baselines(run: Results, rewrite: Rewrite) -> list[str]:
    """The first variant, and the first of those that can be ranked."""
    unlike = [it["variant"] for it in run.all("not_ranked") if "unlike" in it["reason"]]
    firsts = [run.variants[0], next(it for it in run.variants if it not in unlike)]
    return [rewrite.old_names.get(it, it) for it in firsts]


def missing(topic: Topic, said: Topics, other: Topics, has_new_baseline: bool) -> set[str]:
    """A cost that is told against the baseline is not told again against the runner-up."""
    lacking = said.get(topic, set()) - other.get(topic, set())
    if topic[0] != "cost" or not has_new_baseline:
        return lacking
    elsewhere = (other[it] for it in other if it[:2] == topic[:2] and it != topic)
    told = {json.loads(it)["column"] for costs in elsewhere for it in costs}
    return {it for it in lacking if json.loads(it)["column"] not in told}


def same_findings(before: Results, after: Results, rewrite: Rewrite) -> Iterator[str]:
    old, new = (list(filter(None, map(rewrite.view, it.findings))) for it in (before, after))
    if rewrite.old_names.get("twin") == baselines(before, rewrite)[1]:
        new = [it for it in new if not (is_still_failing(it) and it["variant"] == "twin")]
    if baselines(before, rewrite) != baselines(after, rewrite):
        old, new = ([it | {"baseline_value": None} for it in each] for each in (old, new))
    old, new = tidy(old), under_old_names(new, rewrite)
    if len(after.variants) > len(before.variants):
        old, new = without_ties(old), without_ties(new)
    yield from differences(
        *(topics(without_witnesses(it, before.variants)) for it in (old, new)),
        has_new_baseline=baselines(before, rewrite) != baselines(after, rewrite),
    )


def differences(old: Topics, new: Topics, *, has_new_baseline: bool) -> Iterator[str]:
    for topic in sorted(old.keys() | new.keys()):
        # The baseline decides whose gains, costs and causes are told, but not what they are.
        is_optional = has_new_baseline and len(topic) > 1
        lost, added = (missing(topic, a, b, has_new_baseline) for a, b in ((old, new), (new, old)))
        if (lost or added) and not (is_optional and not (topic in old and topic in new)):
            lines = [f"\n    - {it}" for it in sorted(lost)] + [
                f"\n    + {it}" for it in sorted(added)
            ]
            yield f"{topic[0]} changed:{''.join(lines)}"


def beaten(findings: list[Json]) -> set[tuple[str, str]]:
    """Each winner with each variant that it beat."""
    best = [it["variants"] for it in findings if it["kind"] == "best" and it["tested"]]
    others = {it["variant"] for it in findings if it["kind"] == "outcome"}
    others -= {it["variant"] for it in findings if it["kind"] == "not_ranked"}
    return {(one, other) for names in best for one in names for other in others - set(names)}


def reversals(before: Results, after: Results) -> list[tuple[str, str]]:
    return sorted(beaten(before.findings) & {pair[::-1] for pair in beaten(after.findings)})


def steps(run: Results, loser: str) -> set[str]:
    """The step of the ranking in which it lost, or all if it should not have.

    Where a gap at its edge tips, a later step decides, and may choose the other. No ranking in
    steps can avoid that, so such a reversal is counted, and is no fault.
    """
    ranking = rank(Judge(run))
    left = {"harm": ranking.leaders, "sacrifice": ranking.fair, "load": ranking.best}
    return set([step for step in left if loser not in left[step]][:1] or left)


def no_reversal(before: Results, after: Results, rewrite: Rewrite) -> Iterator[str]:
    old, new = before.findings, under_old_names(after.findings, rewrite)
    for winner, loser in reversals(before, after):
        if steps(before, loser) & steps(after, winner):
            yield f"winner reversed: {winner} beat {loser}, and now loses to it in the same step"
    for variant in before.variants if len(before.seeds) > 2 else []:
        outcomes = [it for it in old + new if it["kind"] == "outcome" and it["variant"] == variant]
        if {it["recovery"]["state"] for it in outcomes} == {"no_trouble", "never"}:
            yield f"health reversed: {variant} has {outcomes}"


def check(before: Results, after: Results, rewrite: Rewrite) -> list[str]:
    if has_same_draws(before, after, rewrite):
        return list(same_findings(before, after, rewrite))
    if rewrite.keeps_draws:
        return ["figures changed: the variants' runs are not the same"]
    return list(no_reversal(before, after, rewrite))
