"""The findings that hold one variant against another."""

from __future__ import annotations

from collections.abc import Iterator

from .harm import is_prompt
from .ranking import ROUNDING, Judge, missed, rank, task
from .results import FEW_CALLS, Json, Results, near

# A percentile is the edge of a histogram's bucket.
BUCKET = 0.01


def pooled_p99(run: Results, variant: str, scope: str) -> tuple[float, float] | None:
    """The latencies on either side of it, in ms, where the attempts determine them."""
    parts = run.judged(variant) if scope == "judged" else run.parts(variant)
    groups = {it.group for it in parts if scope in ("", "judged", f"groups.{it.group}")}
    if not groups or not all(is_prompt(run, variant, it) for it in groups):
        return None
    calls = (it for seed in run.seeds for group in groups for it in run.calls(variant, seed, group))
    waits = sorted(1000 * (it.succeeded - it.sent) for it in calls if it.succeeded is not None)
    at = int(0.99 * len(waits))
    return (waits[max(at - 1, 0)], waits[min(at + 1, len(waits) - 1)]) if waits else None


def is_figure(run: Results, variant: str, column: str, value: float) -> bool:
    """A figure is the mean over the seeds, or a percentile of all their calls together."""
    if near(value, run.mean(variant, column)):
        return True
    scope, _, metric = column.rpartition(".")
    each = run.samples(variant, column).values()
    if metric != "call_p99_ms" or not each:
        return False
    low, high = pooled_p99(run, variant, scope) or (min(each), max(each))
    return low * (1 - BUCKET) <= value <= high * (1 + BUCKET)


def change(run: Results, it: Json, better: str) -> Iterator[str]:
    """`better` is the key that names the variant that is said to do better."""
    column, worse = it["column"], {"variant": "against", "against": "variant"}[better]
    for variant, value in ((it["variant"], it["value"]), (it["against"], it["other_value"])):
        if not is_figure(run, variant, column, value):
            yield f"figure: {variant} has {run.samples(variant, column)}"
    is_higher = (it["value"] > it["other_value"]) == (better == "variant")
    if is_higher != column.endswith(("success_share", "goodput_per_s")):
        yield "direction: its figures go the other way"
    judge = Judge(run, -ROUNDING)
    if not judge.is_sure(it[better], it[worse], column):
        yield "chance: its interval holds zero"
    if not column.endswith("p99_ms") and not judge.matters(it[better], it[worse], column):
        yield "small gap: it is too small to matter"
    if task(run, it["variant"]) != task(run, it["against"]):
        yield "unlike: the two had different tasks"


def gain(run: Results, it: Json) -> Iterator[str]:
    return change(run, it, "variant")


def cost(run: Results, it: Json) -> Iterator[str]:
    yield from change(run, it, "against")
    if it["column"].endswith("worker_s") and not has_more_workers(run, it):
        yield "workers: it has no more of them"


def has_more_workers(run: Results, it: Json) -> bool:
    """More worker time may also mean that fewer instances were down, which costs nothing."""
    service = it["column"].split(".")[1]
    table = service if service == "backend" else f"services.{service}"

    def workers(variant: str) -> float:
        settings = run.scenario.of(variant)
        each = max(int(str(n)) for path, n in settings.items() if path.endswith(f"{table}.workers"))
        return each * (run.mean(variant, f"services.{service}.peak_instances") or 0)

    is_scaled = f"{table}.autoscale.max" in run.scenario.base
    return is_scaled or workers(it["variant"]) > workers(it["against"])


def best(run: Results, it: Json) -> Iterator[str]:
    if it["tested"] != (len(run.seeds) > 1):
        yield f"tested: there are {len(run.seeds)} seeds"
    judge = Judge(run, -ROUNDING)
    leaders = rank(Judge(run)).leaders
    gaps = (judge.matters(a, b, "harm_share") for a in it["variants"] for b in it["variants"])
    if it["unsure"] and it["tested"] and not any(gaps):
        yield "unsure: no gap between them would matter"
    if decider := it.get("decided_by"):
        yield from gain(run, decider)
        if decider["variant"] not in it["variants"] or decider["against"] not in leaders:
            yield f"decided by: the leaders are {leaders}"


def trade(run: Results, it: Json) -> Iterator[str]:
    loses, gains = it["loses"], it["gains"]
    yield from cost(run, loses)
    yield from gain(run, gains)
    if (loses["variant"], loses["against"]) != (gains["variant"], gains["against"]):
        yield "pair: its two sides are of different variants"
    if loses["variant"] not in rank(Judge(run)).leaders:
        yield "leader: it is of a variant that does not lead"


def not_ranked(run: Results, it: Json) -> Iterator[str]:
    variant = it["variant"]
    match it["reason"]:
        case {"unlike": {"other": other, "mismatch": mismatch}}:
            if task(run, variant).get(mismatch) == task(run, other).get(mismatch):
                yield f"mismatch: {task(run, variant)} and {task(run, other)}"
        case {"misses": {"expectation": expectation}}:
            if expectation.split()[0] not in missed(run, variant):
                yield f"expectation: it misses {missed(run, variant)}"
        case {"less_work": work} if work["variant"] == variant and "goodput" in work["column"]:
            yield from cost(run, work)
        case _:
            yield "unknown reason: no check knows it"


def unstated_costs(run: Results) -> Iterator[str]:
    """A winner's price has all that is clearly worse than in the baseline or the runner-up."""
    judge, winner = Judge(run, ROUNDING), run.verdict["winner"]
    ranking = rank(judge)
    if winner not in ranking.ranked:
        return
    rivals = {run.variants[0], *[it for it in ranking.ranked if it != winner][:1]}
    parts = [it for it in run.parts(winner) if not it.connected]
    parts = [it for it in parts if (run.mean(winner, f"{it.scope}.calls") or 0) >= FEW_CALLS]
    costs = [it["column"] for it in run.all("cost") if it["variant"] == winner]
    for rival in sorted(it for it in rivals if task(run, it) == task(run, winner)):
        for part in parts:
            scopes = {part.scope, f"groups.{part.group}", f"requests.{part.kind}", "judged", ""}
            is_told = any(it.rpartition(".")[0] in scopes for it in costs)
            for column in (f"{part.scope}.success_share", f"{part.scope}.harm_share"):
                if not is_told and judge.leads(rival, winner, column):
                    yield f"unstated cost: {column} is better with {rival} than with {winner}"
        for service in run.services():
            column = f"services.{service}.fleet_worker_s"
            if column not in costs and judge.leads(rival, winner, column):
                yield f"unstated workers: {column} is less with {rival} than with {winner}"
