"""The findings that say why a variant fared as it did, and the cautions."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

from .comparisons import is_figure
from .outcomes import events, parts_named
from .results import Json, Part, Results, Row, near, ratio, total

STOPPED = {"breaker": "gave_up_breaker", "client_limit": "gave_up_throttle"}
FAILED = {
    "429": ["http_429"],
    "503": ["http_503"],
    "other_status": ["http_other"],
    "server_error": ["http_5xx_other"],
    "timeout": ["timeouts"],
    "connection": ["connect_errors", "tls_errors", "resets", "protocol_errors"],
}


def series(run: Results, variant: str, part: Part) -> list[Row]:
    if part.kind is None:
        return run.rows("groups", variant, group=part.group)
    return run.rows("group_timeseries", variant, group=part.group, request=part.kind)


def with_status(run: Results, variant: str, parts: list[Part], status: str) -> int:
    groups = {it.group for it in parts}
    attempts = (run.attempts[variant, seed, group] for seed in run.seeds for group in groups)
    return sum(it[-1] == status for each in attempts for it in each)


def failures(run: Results, it: Json) -> Iterator[str]:
    variant, failure = it["variant"], it["failure"]
    failure = str(failure["status"]) if isinstance(failure, dict) else failure
    is_all = it["whose"] in ("run", "judged")
    parts = run.judged(variant) if is_all else parts_named(run, variant, it["whose"])
    rows = [row for part in parts for row in series(run, variant, part)]
    failed = {name: total(rows, *columns) for name, columns in FAILED.items()}
    if failure in STOPPED:
        count, among = total(rows, STOPPED[failure]), total(rows, "gave_up")
        share = ratio(count, total(rows, "calls"))
    else:
        count = failed[failure] if failure in failed else with_status(run, variant, parts, failure)
        if failure not in failed:
            # attempts.csv does not tell one kind from another.
            count = min(count, failed["server_error" if int(failure) >= 500 else "other_status"])
        among = sum(failed.values())
        share = ratio(count, among + total(rows, "succeeded"))
    if not near(it["share"], share):
        yield f"share: it is {share}"
    if 2 * count <= among:
        yield f"not most: they are {count} of {among}"
    if it["limit"]:
        refused = total(run.rows("layers", variant, layer=it["limit"]), "refused")
        if 2 * refused <= count:
            yield f"limit: it refused {refused}, of {count}"
        if it["all_by_limit"] and refused < count:
            yield f"all by the limit: it refused {refused}, of {count}"
        yield from limit_status(run, variant, it["limit"], failure)
    elif it["all_by_limit"]:
        yield "all by a limit: it names none"


def limit_status(run: Results, variant: str, limit: str, failure: str) -> Iterator[str]:
    """A service's refusal reaches the clients only as its callers pass it on."""
    passes = any(it == "pass" for it in run.scenario.of(variant).values())
    if limit.startswith("services.") and not passes and failure not in ("500", "server_error"):
        yield "limit's status: its refusals reach the clients as 500"


def onset(run: Results, it: Json) -> Iterator[str]:
    variant = it["variant"]
    if not near(it["at_s"], events(run, variant, faults=True).get(it["fault"], (None,))[0]):
        yield "fault: none of that name begins then"
    slack = max(0.02 * run.duration, *(part.within for part in run.judged(variant)))

    def begins_then(seed: int) -> bool:
        healths = (run.stats(variant, seed, part)["health"] for part in run.judged(variant))
        firsts = [x["first_breach"] for x in healths if x and x["first_breach"] is not None]
        return bool(firsts and -1e-9 <= min(firsts) / 1e9 - it["at_s"] <= 2 * slack + 1e-9)

    if 2 * sum(map(begins_then, run.seeds)) <= len(run.seeds):
        yield "onset: most seeds have their first trouble at another time"


def waves(run: Results, it: Json) -> Iterator[str]:
    columns = {"waves": "waves", "period_s": "wave_period_s", "height_per_s": "wave_height_per_s"}
    for key, column in columns.items():
        if it[key] is not None and not near(it[key], run.mean(it["variant"], column)):
            yield f"{key}: it is {run.samples(it['variant'], column)}"
    if (it["height_per_s"] or 0) > max(run.samples(it["variant"], "peak_attempts_per_s").values()):
        yield "height: no bin is so high"
    if (it["period_s"] or 0) * (round(it["waves"]) - 1) > 2 * run.duration:
        yield "period: so many waves do not fit in the run"


def figure(run: Results, it: Json) -> Iterator[str]:
    if not is_figure(run, it["variant"], it["column"], it["value"]):
        yield f"figure: it is {run.samples(it['variant'], it['column'])}"
    before = it.get("baseline_value")
    if before is not None and not any(
        is_figure(run, x, it["column"], before) for x in run.variants
    ):
        yield "baseline's figure: no variant has it"
    if it["value"] == float(it["column"].endswith(("amplification", "success_share"))):
        yield "well: that is its value when all is well"


def no_verdict(run: Results, it: Json) -> Iterator[str]:
    """A simulation that ran to its end has only one reason."""
    if it["reason"] != "nothing_sent" or any(run.samples(x, "harm_share") for x in run.variants):
        yield "withheld: calls had their time"


def holds(run: Results, variant: str, it: Json) -> bool:
    """Of a caution, apart from its share."""
    faults = events(run, variant, faults=True)
    limits = run.rows("layers", variant, layer=it.get("limit", ""))
    match it["about"]:
        case "unhealthy_before_fault":
            first = min((at for at, _ in faults.values()), default=0) * 1e9

            def is_early(scope: Json) -> bool:
                parts = parts_named(run, variant, scope)
                each = (run.stats(variant, s, part)["health"] for part in parts for s in run.seeds)
                breaches = [x["first_breach"] for x in each if x and x["first_breach"] is not None]
                return 2 * sum(at < first for at in breaches) > len(run.seeds)

            return all(map(is_early, it["parts"]))
        case "no_time_to_recover":
            is_late = it["event"] in faults and faults[it["event"]][1] > 0.8 * run.duration
            return is_late and run.mean(variant, "recovered") != 1
        case "cut_off" | "optional_calls_lost":
            return bool(shares(run, variant, it))
        case "false_page":
            rows = run.rows("summary", variant)
            is_well = any(row["paged"] == row["healthy_when_paged"] == "true" for row in rows)
            return is_well and total(rows, "throttled_as_5xx") > 0
        case "never_fits":
            allowance = run.scenario.of(variant).get(f"{it['limit']}.burst")
            costs = [str(x) for path, x in run.scenario.base.items() if path.endswith(".cost")]
            dearest = max(int(cost.split("..")[-1]) for cost in costs)
            is_over = dearest >= it["largest"] > it["allowance"] == allowance
            return is_over and total(limits, "too_large") > 0
        case "zone_full":
            return total(limits, "evictions") > 0
        case "limit_unused":
            return bool(limits) and not total(limits, "refused", "delayed")
        case "backoff_unused":
            rows = run.rows("groups", variant, group=it["group"])
            return total(rows, "retries") > 0 and total(rows, "backoffs") == 0
    return False


def shares(run: Results, variant: str, it: Json) -> list[float]:
    """The share of a caution in each seed, and then over all of them."""
    if it["about"] == "cut_off":
        each = [run.rows("groups", variant, seed, judged="true") for seed in run.seeds]
        counts = [(total(rows, "cut_off"), total(rows, "calls")) for rows in each]
    else:
        rows = run.rows("edges", variant, service=it["service"], to=it["uses"])
        ended = ("gave_up", "succeeded", "cancelled")
        counts = [(total([row], "gave_up"), total([row], *ended)) for row in rows]
    if not any(part for part, _ in counts):
        return []
    pooled = sum(part for part, _ in counts) / sum(whole for _, whole in counts)
    return [fmean(part / whole for part, whole in counts if whole), pooled]


def caution(run: Results, it: Json) -> Iterator[str]:
    if not it["variants"]:
        yield "of nothing: it names no variant"
    for variant in it["variants"]:
        if not holds(run, variant, it):
            yield f"{it['about']}: it does not hold for {variant}"
        elif "share" in it and not any(near(it["share"], x) for x in shares(run, variant, it)):
            yield f"share of {it['about']}: {variant} has {shares(run, variant, it)}"
