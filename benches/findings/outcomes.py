"""How each variant's judged calls fared, and whether it recovered."""

from __future__ import annotations

from collections.abc import Iterator

from .harm import is_prompt
from .results import FEW_CALLS, Json, Part, Results, near, ratio, seconds, total
from .scenario import names


def scope_of(scope: Json | str) -> str:
    match scope:
        case {"segment": {"group": group, "request": kind}}:
            return f"groups.{group}.requests.{kind}"
        case {"group": group}:
            return f"groups.{group}"
        case {"request": kind}:
            return f"requests.{kind}"
    return str(scope)


def parts_named(run: Results, variant: str, scope: Json | str) -> list[Part]:
    """A part goes by its shortest name."""

    def scopes(it: Part) -> list[str]:
        return [it.scope, f"groups.{it.group}", f"requests.{it.kind}"]

    return [it for it in run.judged(variant) if scope_of(scope) in scopes(it)]


def events(run: Results, variant: str, *, faults: bool) -> dict[str, tuple[float, float]]:
    """When each starts and ends. Only the run can tell how long a deploy takes."""
    settings, found = run.scenario.of(variant), {}
    marks = {it["name"]: it for it in run.saved[variant]["plan"]["marks"]}
    for name in names(settings, "events"):
        at = seconds(settings[f"events.{name}.at"])
        lasts = settings.get(f"events.{name}.for") or settings.get(f"events.{name}.over", "0s")
        is_deploy = f"events.{name}.deploy.batch" in settings
        end = marks[name]["fault_ends"] / 1e9 if is_deploy else at + seconds(lasts)
        if settings.get(f"events.{name}.fault", True) == faults:
            found[name] = (at, end)
    return found


def outcome(run: Results, it: Json) -> Iterator[str]:
    variant = it["variant"]
    parts, rows = run.judged(variant), run.rows("groups", variant, judged="true")
    success, on_time = (run.mean(variant, f"judged.{x}_share") for x in ("success", "on_time"))
    if not near(it["harm_share"], run.mean(variant, "harm_share")):
        yield f"harm: it is {run.mean(variant, 'harm_share')}"
    if not near(it["success_share"], success):
        yield f"success: it is {success}"
    overdue = total(rows, "unfinished") - total(rows, "cut_off")
    hanging = ratio(overdue, overdue + total(rows, "gave_up")) or 0
    if it["calls_hang"] != (hanging >= 0.1) and not near(hanging, 0.1):
        yield f"calls hang: {hanging} of the lost calls had not ended"
    late, allowed = (success or 0) - (on_time or 0), [1 - part.success for part in parts]
    if it["late_share"] is None and late > max(allowed) + 1e-5:
        yield f"late calls unstated: they are {late}"
    if it["late_share"] is not None and not (near(it["late_share"], late) and late >= min(allowed)):
        yield f"late calls: they are {late}, where {allowed} may be"
    withins = {part.within for part in parts}
    if not near(it["within_s"], min(withins) if len(withins) == 1 else None):
        yield f"within: it is {withins}"
    yield from connections(run, variant, it.get("connected"))
    yield from recovery(run, variant, it["recovery"])
    yield from ending(run, variant)


def connections(run: Results, variant: str, it: Json | None) -> Iterator[str]:
    connected = [part.connected for part in run.judged(variant)]
    if (it is not None) != any(connected):
        yield f"connected: {connected}"
    if it:
        lost, stranded, offline = (
            run.mean(variant, f"judged.{x}") or 0 for x in ("disconnects", "stranded", "offline_s")
        )
        figures = {"disconnects": lost, "stranded": stranded, "all": all(connected)}
        at_end = run.mean(variant, "judged.connected_share")
        others = {"mean_offline_s": ratio(offline, lost), "connected_share": at_end}
        for key, value in (figures | others).items():
            if not near(it[key], value):
                yield f"connections: {key} is {value}"


def meets_objective(run: Results, variant: str, part: Part) -> bool:
    on_time = run.mean(variant, f"{part.scope}.on_time_share")
    return on_time is None or on_time >= part.success - 1e-6


def recovery(run: Results, variant: str, it: Json) -> Iterator[str]:
    seeds = list(run.samples(variant, "recovered").values())
    always, unhealthy = bool(seeds) and all(seeds), run.mean(variant, "unhealthy_s")
    behind = run.mean(variant, "falling_behind") == 1
    recurs = bool(run.samples(variant, "recurrences"))
    is_met = all(meets_objective(run, variant, part) for part in run.judged(variant))
    match it["state"]:
        case "unknown":
            is_true = not seeds
        case "no_trouble":
            is_true = always and not behind and unhealthy == 0 and is_met
        case "recovers":
            is_true = always and not behind and not recurs and (bool(unhealthy) or not is_met)
            yield from recovers(run, variant, it)
        case "catches_up":
            is_true = always and recurs and all(catches_up(run, variant))
        case "falls_behind":
            is_true = always and behind
        case "in_some_seeds":
            is_true = 0 < it["recovered"] == sum(seeds) < len(seeds) == it["seeds"]
        case "draining":
            is_true = bool(seeds) and not any(seeds) and backlog_shrinks(run, variant)
        case "never":
            is_true = bool(seeds) and not any(seeds)
        case "except":
            named = {part for scope in it["parts"] for part in parts_named(run, variant, scope)}
            each = {p: run.mean(variant, f"{p.scope}.recovered") for p in run.judged(variant)}
            is_true = {each[part] for part in named} == {0}
            is_true &= {each[part] for part in each if part not in named} - {None} == {1}
            is_true &= it["sheddable"] == all(part.priority == "sheddable" for part in named)
        case _:
            is_true = False
    if not is_true:
        yield f"recovery, {it['state']}: the seeds have {seeds}, and {unhealthy} s unhealthy"


def backlog_shrinks(run: Results, variant: str) -> bool:
    """In the first seed, whether fewer requests or calls wait at the end than at seven tenths."""
    seed, graph = run.seeds[0], run.as_graph
    bins = run.rows("timeseries", variant, seed)
    services = graph.rows("service_timeseries", variant, seed)

    def waiting(at: int) -> tuple[float, float]:
        then = [it for it in services if it["t_s"] == bins[at]["t_s"]]
        return total(then, "queued", "pool_waiting"), total([bins[at]], "in_flight", "waiting")

    return any(
        a > b > 0 for a, b in zip(waiting(int(0.7 * len(bins)) - 1), waiting(-1), strict=True)
    )


def catches_up(run: Results, variant: str) -> Iterator[bool]:
    """For each part and seed in which trouble recurs, whether its calls got done."""
    for part in run.judged(variant):
        for seed in run.samples(variant, f"{part.scope}.recurrences"):
            yield run.samples(variant, f"{part.scope}.success_share")[seed] >= part.success


def recovers(run: Results, variant: str, it: Json) -> Iterator[str]:
    if not near(it["seconds"], run.mean(variant, "recovery_s")):
        yield f"recovery time: it is {run.mean(variant, 'recovery_s')}"
    slowest = run.mean(variant, "slowest_recovery_s") or 0
    if not near(it["earlier_s"], slowest if slowest > it["seconds"] + 1 else None):
        yield f"earlier recovery: the slowest is {slowest}"
    faults = events(run, variant, faults=True)
    ends = {name: end if end < run.duration else at for name, (at, end) in faults.items()}
    last = [name for name, end in ends.items() if near(end, max(ends.values()))]
    if it["after_fault"] not in (last if len(last) < len(ends) else [None]):
        yield f"after a fault: they end at {ends}"
    if it["fault_has_ended"] != any(ends[name] > faults[name][0] for name in last):
        yield f"ended fault: the faults are {faults}"
    fixes, awaited = events(run, variant, faults=False), []
    for fix, (at, _) in fixes.items():
        trials = (trial["clients"]["all"] for trial in run.saved[variant]["trials"])
        spans = (
            (x["health"], x["within"]) for x in trials if x["health"]["last_breach"] is not None
        )
        during = sum(x["first_breach"] < at * 1e9 <= x["last_breach"] + late for x, late in spans)
        awaited += [fix] * (2 * during > len(run.seeds))
    if (it["after_fix"] or awaited) and it["after_fix"] not in awaited:
        yield f"after a fix: the trouble lasted until {awaited}"


def budget(part: Part, calls: float, duration: float) -> float:
    """The most bad calls that leave a part healthy: its bucket, the refill, and those forgiven."""
    allowed = (1 - part.success) * calls
    return max(FEW_CALLS, 5 * allowed / duration) + 1.1 * allowed + 1


def ending(run: Results, variant: str) -> Iterator[str]:
    """The `recovered` of a group against its attempts, where those leave no doubt."""
    groups = [it.group for it in run.judged(variant)]
    for part in run.judged(variant):
        if part.connected or groups.count(part.group) > 1:
            continue
        for seed in run.seeds if is_prompt(run, variant, part.group) else []:
            calls = run.calls(variant, seed, part.group)
            calls = [it for it in calls if it.sent < run.duration - part.within]
            bad = [it for it in calls if (it.succeeded or float("inf")) - it.sent > part.within]
            row = run.rows("groups", variant, seed, group=part.group)[0]
            failed = sum(it.succeeded is None and it.sent > 0.9 * run.duration for it in bad)
            is_all_sent = not total([row], "gave_up_breaker", "gave_up")
            if row["recovered"] == "false" and is_all_sent and not bad:
                yield f"healthy end: {part.group} had no bad call (seed {seed})"
            if row["recovered"] == "true" and failed > budget(part, len(calls), run.duration):
                yield f"failing end: {part.group} lost {failed} calls at the end (seed {seed})"
