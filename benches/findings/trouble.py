"""Where the trouble was, against the time series of the seed and the period that it names."""

from __future__ import annotations

from collections.abc import Iterator

from .outcomes import events
from .results import Json, Results, Row, near, ratio, seconds, total

LOST = ("refused", "failed", "abandoned")


class Period:
    def __init__(self, run: Results, it: Json) -> None:
        self.run, self.variant, self.seed = run.as_graph, it["variant"], it["seed"]
        self.length, step = it["to_s"] - it["from_s"], seconds(run.scenario.base["bin"])
        self.start = it["from_s"]
        self.bins = slice(round(it["from_s"] / step), round(it["to_s"] / step))

    def table(self, table: str, service: str) -> list[Row]:
        return self.run.rows(table, self.variant, self.seed, service=service)

    def rows(self, service: str) -> list[Row]:
        return self.table("service_timeseries", service)[self.bins]


def figures(period: Period, service: str) -> dict[str, float | None]:
    """Those that the files determine."""
    rows, scenario = period.rows(service), period.run.scenario
    work = total(rows, "useful_work_s", "wasted_work_s", "overhead_work_s")
    known = {
        "wasted_share": ratio(total(rows, "wasted_work_s"), work) or 0,
        "busy_share": ratio(total(rows, "busy_s"), total(rows, "worker_s")),
        "blocked_share": ratio(total(rows, "blocked_s"), total(rows, "worker_s")),
        "up_share": ratio(total(rows, "worker_s"), total(rows, "fleet_worker_s")),
        "received_per_s": total(rows, "received") / period.length,
        "refuses": ratio(total(rows, "refused"), total(rows, "succeeded", *LOST)),
        "fails": ratio(total(rows, "failed"), total(rows, "succeeded", *LOST)),
        "mean_s": ratio(total(rows, "busy_s"), total(rows, "received")),
    }
    if scenario.mentions("surge"):
        # The fleet's time then holds that of the instances which are being replaced.
        del known["up_share"]
    if not scenario.mentions(
        r"slowdown|down =|stalled|cache|restart|deploy|crash|autos|requests\.|\.fix|mainten"
    ):
        known["capacity_per_s"] = total(period.table("services", service), "capacity_per_s")
    return known


def is_in_state(period: Period, it: Json) -> bool:
    rows = period.rows(it["service"])
    match it["state"]:
        case "busy" | "blocked":
            return total(rows, "busy_s", "blocked_s") >= 0.899 * total(rows, "worker_s")
        case "wasting":
            return bool(it["wasted_share"] > 0.5)
        case "down":
            return bool(it["up_share"] < 0.5)
        case "pool_full":
            beyond = total(period.rows(it["pool"]), "queued") / len(rows)
            waiting = total(rows, "pool_waiting")
            return bool(0.5 < it["waiting_share"] <= 1 and waiting > 0 and beyond < 2)
        case "waited_for":
            edges = period.run.rows("edges", period.variant, period.seed, to=it["service"])
            calling = (total(period.rows(edge["service"]), "calling") for edge in edges)
            return any(calling) or total(edges, "gave_up") > 0
        case "stalled":
            # Work that had begun may go on, so only the scenario shows a stall.
            table = "backend" if it["service"] == "backend" else f"services.{it['service']}"
            settings = period.run.scenario.of(period.variant)
            times = events(period.run, period.variant, faults=True)
            stalls = [
                at
                for name, at in times.items()
                if settings.get(f"events.{name}.set.{table}.stalled")
            ]
            ends = [period.start + period.length * (n + 0.5) / 200 for n in range(200)]
            stalled = sum(any(a <= end and (end < b or a == b) for a, b in stalls) for end in ends)
            return bool(abs(stalled / 200 - it["share"]) <= 0.01 + 2 / len(rows) and stalled > 0)
    return it["state"] in ("refuses", "fails", "slow")


def root(period: Period, it: Json) -> Iterator[str]:
    known = figures(period, it["service"])
    for key, value in it.items():
        name = it["state"] if key == "share" else key
        if name in known and not near(value, known[name], 1e-4):
            yield f"root's {name}: it is {known[name]}"
    at_first = total(period.table("services", it["service"]), "capacity_per_s")
    can_grow = period.run.scenario.mentions(r"autoscale|\.fix\.|cache|surge|requests\.|degraded")
    if (it.get("capacity_per_s") or 0) > at_first * 1.001 and not can_grow:
        yield f"root's capacity: it was only {at_first} before any fault"
    if not is_in_state(period, it):
        yield f"root, {it['state']}: the time series does not show it"


def queue(period: Period, it: Json) -> Iterator[str]:
    rows = period.rows(it["service"])
    most = max(total([row], "queued", "pool_waiting") for row in rows)
    if it["requests"] != most:
        yield f"queue: at most {most} waited"
    if (
        it["at_one_instance"]
        and total(period.table("services", it["service"]), "peak_instances") < 2
    ):
        yield "one instance: there was no other"
    if it["pool"] and total(rows, "pool_waiting") <= total(rows, "queued"):
        yield "pool: most waited for a worker"
    if (
        not it["pool"]
        and not total(rows, "queued")
        and len(period.table("edges", it["service"])) == 1
    ):
        yield "pool unstated: none waited for a worker"


def is_elsewhere(run: Results, variant: str, seed: int) -> bool:
    """Whether most bad calls failed, and most failed attempts were none of the backend's."""
    rows = run.rows("groups", variant, seed, judged="true")
    shares = (run.cell(variant, seed, f"judged.{it}_share") or 0 for it in ("success", "on_time"))
    success, on_time = shares
    attempts = (it for row in rows for it in run.attempts[variant, seed, row["group"]])
    failed = sum(it[-1] not in ("200", "101", "unfinished") for it in attempts)
    backend = run.rows("services", variant, seed, service="backend")
    unanswered = total(backend, "received") - total(backend, "succeeded")
    return 1 - success > success - on_time and 2 * unanswered < failed


def trouble(run: Results, it: Json) -> Iterator[str]:
    period = Period(run, it)
    if it["from_s"] < 0 or it["to_s"] > run.duration or not period.rows("backend"):
        yield "period: it is outside the run"
        return
    if not run.cell(it["variant"], it["seed"], "unhealthy_s"):
        yield "no trouble: that seed was never unhealthy"
    if is_elsewhere(run, it["variant"], it["seed"]):
        yield "not the cause: most attempts failed in front of the backend"
    if it.get("fault"):
        slack = max(0.02 * run.duration, *(part.within for part in run.judged(it["variant"])))
        faults = events(run, it["variant"], faults=True)
        nearby = [name for name, (at, _) in faults.items() if abs(at - it["from_s"]) <= slack]
        if nearby != [it["fault"]]:
            yield f"fault: those that begin then are {nearby}"
        elif not near(it["fault_at_s"], faults[it["fault"]][0]):
            yield f"fault's time: it begins at {faults[it['fault']][0]}"
    if it["has_other_faults"] != (len(events(run, it["variant"], faults=True)) > 1):
        yield "other faults: the scenario says otherwise"
    if it["root"]:
        yield from root(period, it["root"])
    if it["queue"]:
        yield from queue(period, it["queue"])
    lost = total(period.rows("backend"), *LOST)
    all_lost = total(period.table("services", "backend"), *LOST)
    if it["has_most_losses"] != (2 * lost >= all_lost):
        yield f"most losses: the period has {lost} of {all_lost}"
