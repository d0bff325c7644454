"""Harm, worked out again from the attempts. Where they leave it open, they still bound it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .results import WEIGHTS, Part, Results, near, number, ratio, total
from .scenario import preset_text

DELAYS = ("throttle", "in_flight", "reconnect", "first_request")


def is_prompt(run: Results, variant: str, group: str) -> bool:
    """Whether each call's first attempt leaves when the call is due."""
    settings = run.scenario.of(variant)
    keys = [it for it in settings if it.startswith(f"clients.{group}.")]
    text = " ".join(keys) + preset_text(settings.get(f"clients.{group}.preset"))
    return not any(it in text for it in DELAYS)


def counts_duplicates(run: Results, part: Part) -> bool:
    method = run.scenario.base.get(f"requests.{part.kind}.method")
    presets = "".join(preset_text(it) for k, it in run.scenario.base.items() if "preset" in k)
    return method in ("POST", "PATCH") or "idempotency_key" in run.scenario.text() + presets


def bounds(run: Results, variant: str, seed: int, parts: list[Part]) -> tuple[float, float]:
    """The least and most that the calls of one group, made up of `parts`, came to."""
    group = parts[0].group
    rows, calls = run.rows("groups", variant, seed, group=group), run.calls(variant, seed, group)
    lost = total(rows, "gave_up", "unfinished") - total(rows, "cut_off")
    waits: dict[object, float] = defaultdict(float)
    for at, call in enumerate(calls):
        if call.succeeded is not None:
            waits[call.client if parts[0].connected else at] += call.succeeded - call.sent
    patience = [it.patience for it in parts]
    least, most = (sum(w / (w + p) for w in waits.values()) for p in (max(patience), min(patience)))
    if parts[0].connected:
        # A client that is offline at the end counts at most 1, with all its earlier waits.
        is_known = len(parts) == 1 and not total(rows, "gave_up", "unfinished")
        least = least if is_known else total(rows, "stranded")
        most += total(rows, "gave_up", "unfinished") if len(parts) == 1 else float("inf")
    else:
        least, most = least + lost, most + lost
    if any(counts_duplicates(run, it) for it in parts):
        duplicates = total(run.rows("summary", variant, seed), "duplicate_effects")
        is_alone = len(run.parts(variant)) == 1 and not parts[0].connected
        least, most = least + duplicates * is_alone, most + duplicates
    return least, most if is_prompt(run, variant, group) else float("inf")


def check_group(run: Results, variant: str, seed: int, parts: list[Part]) -> Iterator[str]:
    group = parts[0].group
    rows = run.rows("groups", variant, seed, group=group)
    harm = run.cell(variant, seed, f"groups.{group}.harm_share")
    successes = sum(it.succeeded is not None for it in run.calls(variant, seed, group))
    if successes != total(rows, "succeeded"):
        yield f"successes: {group} has {successes} in attempts.csv"
    decided = total(rows, "calls") - total(rows, "cut_off")
    count = total(rows, "clients") if parts[0].connected else decided
    least, most = (ratio(min(it, count), count) for it in bounds(run, variant, seed, parts))
    if harm is None or least is None or most is None:
        if harm is not least:
            yield f"harm absent: {group} has {harm}, for {count} calls"
    elif not least - 1e-5 <= harm <= most + 1e-5:
        yield f"harm of a group: {group} has {harm}, and its attempts give {least} to {most}"


def check_last_tenth(run: Results, variant: str, seed: int, part: Part) -> Iterator[str]:
    """Only where each call made an attempt."""
    row = run.rows("groups", variant, seed, group=part.group)[0]
    calls, end = run.calls(variant, seed, part.group), run.duration - part.within
    if part.connected or len(calls) != total([row], "calls") or end < run.duration / 2:
        return
    last = [it for it in calls if end - run.duration / 10 - 1e-10 <= it.sent <= end + 1e-10]
    waits = [it.succeeded - it.sent for it in last if it.succeeded is not None]
    harm = ratio(len(last) - sum(part.patience / (it + part.patience) for it in waits), len(last))
    if not near(number(row["last_tenth_harm_share"]), harm):
        yield f"last tenth: the attempts of {part.group} give {harm}"


def check_sums(run: Results, variant: str, seed: int) -> Iterator[str]:
    """A group, a kind and the run each have the mean of their parts.

    The calls by which a connected client catches up add to its harm, but it still counts once.
    """
    settings = run.scenario.of(variant)
    for metric in ("harm", "last_tenth_harm"):
        sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for part in run.parts(variant):
            harm = run.stats(variant, seed, part)[metric] or {"lost": 0, "calls": 0}
            scopes = {f"groups.{part.group}.": 1.0}
            scopes |= {"": WEIGHTS[part.priority]} if part.judged else {}
            scopes |= {f"requests.{part.kind}.": 1.0} if part.judged and part.kind else {}
            for scope, weight in scopes.items():
                sums[scope][0] += weight * harm["lost"]
                is_catching_up = part.connected and scope != f"requests.{part.kind}."
                is_catching_up &= part.kind != settings.get(f"clients.{part.group}.request")
                sums[scope][1] += 0 if is_catching_up else weight * harm["calls"]
        for scope, (lost, calls) in sums.items():
            stated = run.cell(variant, seed, f"{scope}{metric}_share")
            if not near(stated, ratio(min(lost, calls), calls)):
                yield f"sum of harms: {scope}{metric} is {stated}, not {lost} of {calls}"


def check(run: Results) -> Iterator[str]:
    for variant in run.variants:
        groups = defaultdict(list)
        for part in run.parts(variant):
            groups[part.group].append(part)
        for seed in run.seeds:
            faults = [it for its in groups.values() for it in check_group(run, variant, seed, its)]
            faults += check_sums(run, variant, seed)
            for part, *others in groups.values():
                if not others and is_prompt(run, variant, part.group):
                    faults += check_last_tenth(run, variant, seed, part)
            yield from (f"{it} ({variant}, seed {seed})" for it in faults)
