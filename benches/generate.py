"""Draws scenarios at random from every feature, to time work that nobody tuned for.

Usage: python3 benches/generate.py FOLDER [--seed N] [--count 40]

Each feature is drawn without regard to the others or to what it costs. The sizes follow from the
load, so that limits refuse, queues fill and faults bite. A seed always gives the same scenarios.
"""

from __future__ import annotations

import argparse
import json
import math
import random
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Table = dict[str, object]

CALLS = 1_000_000
# Those with `reconnect` are for clients that hold a connection.
PRESETS = sorted(
    path.stem
    for path in (Path(__file__).parent.parent / "presets").glob("*.toml")
    if "reconnect" not in path.read_text()
)
KINDS = ["browse", "search", "checkout", "login"]


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.3f}ms"


def per_second(rate: float) -> str:
    return f"{rate:.4f}/s"


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml(key)} = {toml(one)}" for key, one in value.items()) + " }"
    return json.dumps(value)


class Generator:
    """One scenario. `stretch` makes it last that many times as long, and changes nothing else."""

    def __init__(self, seed: str, folder: Path, stretch: int = 1) -> None:
        self.dice, self.folder, self.name = random.Random(seed), folder, seed
        self.rate = self.between(2000, 50_000)
        self.seconds = math.ceil(CALLS * self.between(1, 2) / self.rate) * stretch
        self.latency = self.between(0.002, 0.1)
        self.clients = self.count(1000, 1_000_000)
        self.kinds = KINDS[: self.dice.randint(2, 4)] if self.chance(0.3) else []

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def pick(self, *choices: T) -> T:
        return self.dice.choice(choices)

    def between(self, low: float, high: float) -> float:
        """Even on a logarithmic scale."""
        return math.exp(self.dice.uniform(math.log(low), math.log(high)))

    def count(self, low: float, high: float) -> int:
        return max(1, round(self.between(low, high)))

    def time(self, low: float, high: float) -> str:
        return ms(self.between(low, high))

    def some(self, probability: float, **keys: object) -> Table:
        """Each of the keys, with this probability."""
        return {key: value for key, value in keys.items() if self.chance(probability)}

    def distribution(self, mean: float) -> str:
        uniform, lognormal = (
            f"{ms(mean / 2)}..{ms(mean * 1.5)}",
            f"{ms(mean * 0.7)}, {ms(mean * 5)}",
        )
        return self.pick(ms(mean), uniform, f"exp({ms(mean)})", f"lognormal({lognormal})")

    def retry(self, most: int, base: float) -> Table:
        return {
            "max_attempts": self.dice.randint(2, most),
            "base": ms(base * self.between(0.3, 3)),
            "jitter": self.pick("none", "full", "equal", "decorrelated", "polly", "0.75..1"),
            "on_hint": self.pick("exact", "ignore", "floor", "ceiling", "base"),
            "max_hint": ms(base * 50),
        } | self.some(
            0.2,
            backoff=self.pick("polynomial", "constant"),
            cap=ms(base * 20),
            add_jitter=f"0s..{ms(base)}",
            hint_jitter=f"0s..{ms(base * 5)}",
            hint_factor="1..1.5",
            hint_headers=["retry-after", "x-ratelimit-reset", "ratelimit"],
            when={"429": {"base": ms(base * 5)}},
        )

    def budget(self, scope: str) -> Table:
        window = self.time(1, 30)
        rule: Table = self.pick(
            {"kind": "ratio", "ratio": "20%", "window": window, "min_rate": "1/s"},
            {"kind": "fixed", "limit": self.count(3, 1000), "window": window},
            {"kind": "bucket", "capacity": self.count(5, 500), "refill": 0.1},
            {"kind": "concurrent", "max": 3, "ratio": "20%"},
        )
        return rule | {"scope": scope}

    def breaker(self, scope: str) -> Table:
        return {
            "scope": scope,
            "blocks": self.pick("calls", "retries"),
            "window": self.time(2, 30),
            "open_for": self.time(0.5, 5),
        }

    def retrying(self, probability: float, most: int, base: float, *scopes: str) -> Table:
        if not self.chance(probability):
            return {}
        policy: Table = {"retry": self.retry(most, base)}
        return policy | self.some(0.4, budget=self.budget(self.pick(*scopes)))

    def trace(self, name: str, rate: float, count: int) -> str:
        dice, file = random.Random(self.dice.random()), f"{self.name}-{name}.csv"
        calls = range(int(rate * self.seconds))
        rows = (f"{call * 1000 / rate:.1f},key-{dice.randrange(count)}\n" for call in calls)
        (self.folder / file).write_text("t_ms,key\n" + "".join(rows))
        return file

    def arrival(self, name: str, rate: float, count: int) -> Table:
        arrival = self.pick("poisson", "poisson", "constant", "loop", "periodic", "once", "trace")
        period = min(count / rate, 60)
        keys: Table = {"arrival": arrival, "count": max(1, round(period * rate))}
        if arrival == "loop":
            return keys | {"think": self.distribution(period), "within": ms(period)}
        if arrival == "periodic":
            return keys | {"every": ms(period), "within": ms(period * self.pick(0, 0.1, 1))}
        if arrival == "once":
            within = ms(self.seconds * self.pick(0, 0.01, 0.8))
            return keys | {"count": min(round(rate * self.seconds), CALLS), "within": within}
        if arrival == "trace":
            return {"arrival": arrival, "file": self.trace(name, rate, count)}
        return keys | {"count": count, "rate": per_second(rate)}

    def group(self, name: str, share: float) -> Table:
        rate, count = self.rate * share, math.ceil(self.clients * share)
        scope = self.pick("group", "client")
        each = 1 / count if scope == "client" else 1
        throttle: Table = self.pick(
            {"kind": "adaptive", "window": self.time(5, 120)},
            {"kind": "rate", "rate": per_second(2 * rate * each), "burst": 5},
        )
        in_flight = {"max": math.ceil(rate * each), "when_full": self.pick("fail", "wait")}
        group = self.arrival(name, rate, count)
        group |= self.some(0.7, timeout=ms(self.latency * self.between(10, 100)))
        group |= self.some(
            0.15,
            deadline=self.time(5, 60),
            connection=self.pick("per_client", "per_attempt"),
            reconnect="0s..2s",
            idempotency_key=True,
            clock_skew="-2s..2s",
            start=self.time(0.1, 5),
            recovery={"within": ms(self.latency * 10)},
            breaker=self.breaker(self.pick("group", "client")),
            throttle=throttle | {"scope": scope},
            in_flight=in_flight | {"scope": scope},
        )
        if self.kinds:
            shares = {2: [70, 30], 3: [60, 30, 10], 4: [50, 30, 10, 10]}[len(self.kinds)]
            group["mix"] = {kind: f"{it}%" for kind, it in zip(self.kinds, shares, strict=True)}
            group |= self.some(0.2, first_request=self.kinds[-1])
        if self.chance(0.15):
            return group | {"preset": self.pick(*PRESETS)}
        return group | self.retrying(0.9, 6, 0.2, "group", "client")

    def refusal(self, has_rate: bool = True) -> Table:
        return self.some(
            0.3,
            retry_after=self.pick("none", "spread" if has_rate else "auto", "2s", "1s..5s"),
            retry_after_format=self.pick("date", "ms"),
        )

    def limit(self, rate: float, instances: int) -> Table:
        key, per_replica = self.pick("global", "group", "client", "client"), self.chance(0.2)
        rate *= self.between(0.8, 3) / (self.clients if key == "client" else 1)
        rate /= instances if per_replica else 1
        window, most = self.between(1, 30), math.ceil(rate * self.latency * 3) + 1
        quota = {"limit": math.ceil(rate * window) + 1, "window": ms(window)}
        nginx = {"rate": f"{math.ceil(rate * 60)}r/m", "burst": math.ceil(rate / 10) + 2}
        zone = {"zone": self.pick("1m", "10m", "100m")}
        shedding = self.some(0.5 * bool(self.kinds), shed_by_priority=True)
        rule: Table = self.pick(
            {"kind": "token_bucket", "rate": per_second(rate), "burst": math.ceil(rate) + 2},
            {"kind": "quota", **quota},
            {"kind": "sliding_window", **quota},
            {"kind": "concurrency", "max": most, **shedding},
            {"kind": "adaptive", "algorithm": self.pick("aimd", "gradient"), "max": most * 5}
            | shedding,
            {"kind": "spend", "limit": math.ceil(rate * self.seconds) + 1},
            {"kind": "nginx_req", **nginx, **zone, "nodelay": self.chance(0.5)},
            {"kind": "nginx_conn", "max": min(most, 65_535), **zone},
            {"kind": "fail_first", "attempts": 1},
        )
        rule |= self.some(0.1, groups=["g0"])
        rule |= self.some(0.2 * bool(self.kinds), requests=self.kinds[:1])
        if rule["kind"] == "fail_first":
            return rule | {"key": self.pick("call", "client")}
        rule |= {"key": key} | ({"per_replica": True} if per_replica and instances > 1 else {})
        rule |= self.some(0.15, headers=self.pick("x-ratelimit", "ietf"))
        return rule | self.some(0.05, dry_run=True) | self.refusal(rule["kind"] != "spend")

    def limits(self, most: int, rate: float, instances: int = 1) -> Table:
        return {f"l{n}": self.limit(rate, instances) for n in range(self.dice.randint(0, most))}

    def balancer(self, rate: float) -> Table:
        policy = self.pick("round_robin", "random", "least_connections", "two_choices")
        by_backlog: Table = {"backlog_above": math.ceil(rate)}
        by_health: Table = {"healthy_below": "70%", "drop_connections": True}
        check = {"interval": self.time(0.5, 5)} | self.some(0.4, timeout="1s", restart_after=5)
        keys = self.some(
            0.2,
            health_check=check,
            outlier={"rule": self.pick("envoy", "nginx"), "for": f"{self.count(1, 30)}s"},
            slow_start=self.time(1, 30),
            shed={"for": self.time(0.1, 2), **self.pick(by_backlog, by_health)},
            timeout=ms(self.latency * self.between(10, 50)),
        )
        return {"policy": policy} | keys | self.retrying(0.2, 3, 0.01, "group")

    def fleet(self, rate: float, own: float, held: float) -> Table:
        """For requests that take `own` seconds of work, and hold a worker for `held`."""
        workers = rate * held * self.between(1.1, 3)
        count = self.count(1, min(max(workers, 1), 1000))
        each = math.ceil(workers / count)
        cache = {"keys": self.count(1000, 1_000_000), "miss": self.distribution(own)} | self.some(
            0.5,
            skew=self.pick(0.8, 1.0),
            ttl=self.time(5, 300),
            coalesce=self.pick("instance", "service"),
        )
        cache |= self.some(0.5 * ("ttl" in cache), ttl_jitter="10%", stale_for="5s")
        queue = self.pick("lifo", "adaptive_lifo", "codel", "codel_adaptive_lifo", "priority")
        fleet: Table = {"count": count, "workers": each, "service": self.distribution(own)}
        fleet |= self.some(0.8, queue=each * self.count(1, 20)) | self.some(0.5, queue_policy=queue)
        fleet |= self.some(
            0.15,
            queue_timeout=ms(held * 20),
            contention=ms(own / each / 10),
            error_rate=self.pick("0.1%", "2%"),
            abandoned=self.pick("skip", "cancel"),
            refusal_cost=ms(own / 50),
            connection_cost=ms(own / 10),
            crash_above=each * 15,
            restart_backoff="2s",
            degraded={"count": "10%", "slowdown": 3},
            cache=cache,
            autoscale={"max": count * 3, "metric": self.pick("cpu", "workers")},
        )
        slow = {"search": {"service": self.distribution(own * 2)}}
        return fleet | self.some(0.5 * bool(self.kinds), requests=slow) | self.refusal()

    def edge(self, caller: Table) -> tuple[Table, float]:
        """An entry of `uses`, and the calls that it makes for each request."""
        times, fanout = self.pick(1, 1, 1, 2), self.pick(1, 1, 1, 3)
        edge: Table = {"times": times, "fanout": fanout}
        edge |= self.some(0.6, timeout=ms(self.latency * self.between(5, 30)))
        edge |= self.some(
            0.2,
            parallel=bool(caller.get("uses")),
            pool=self.count(8, 200),
            latency=self.distribution(0.0005),
            deadline=ms(self.latency * 50),
            on_failure=self.pick("pass", "ignore"),
            breaker=self.breaker(self.pick("instance", "service")),
            share="50%",
        )
        edge |= self.some(0.5 * ("pool" in edge), pool_timeout=ms(self.latency * 10))
        edge |= self.some(0.3 * bool(self.kinds), requests=self.kinds[:-1])
        edge |= self.some(0.7 * ("cache" in caller), on="cache_miss")
        return edge | self.retrying(0.5, 3, 0.02, "instance", "service"), times * fanout

    def services(self, backend: Table) -> dict[str, Table]:
        callers, services = [(backend, self.rate)], {}
        for number in range(self.dice.randint(1, 5)):
            caller, rate = self.pick(*callers)
            edge, calls = self.edge(caller)
            uses = caller.setdefault("uses", {})
            assert isinstance(uses, dict)
            uses[f"s{number}"] = edge
            uses |= self.some(0.1, **{f"boot{number}": {"to": f"s{number}", "on": "startup"}})
            caller |= self.some(0.2, holds_worker=False, pass_deadline=True)
            service = self.fleet(rate * calls, self.latency / 10, self.latency / 2)
            service["balancer"] = self.balancer(rate * calls)
            service["limits"] = self.limits(1, rate * calls)
            services[f"s{number}"] = service
            callers.append((service, rate * calls))
        return services

    def hop(self) -> Table:
        keys = self.some(0.3, strip=["retry_after"], map_status={"429": 503}, deadline="10s")
        keys |= self.some(0.5, timeout=ms(self.latency * 50))
        return keys | {"limits": self.limits(1, self.rate)} | self.retrying(0.5, 3, 0.025, "group")

    def event(self, services: list[str]) -> Table:
        at = {"at": ms(self.seconds * self.dice.uniform(0.1, 0.7))}
        lasting = at | {"for": ms(self.seconds * self.between(0.02, 0.2))}
        service = self.pick("backend", *services)
        faults: list[Table] = [{"stalled": True}, {"down": "40%"}, {"error_rate": "50%"}]
        fault = self.pick(*faults, {"slowdown": 3})
        change = {"backend": fault} if service == "backend" else {"services": {service: fault}}
        return self.pick(
            {**lasting, "set": change},
            {**lasting, "set": change},
            {**lasting, "set": {"backend": {"slowdown": 2}}, "over": ms(self.seconds * 0.01)},
            {**lasting, "set": {"maintenance": {"active": True}}},
            {**at, "service": service, "restart": "50%"},
            {**at, "drop_connections": True, "flush_queues": True},
            {**at, "burst": {"g0": round(self.rate * 2)}, "over": "1s"},
        )

    def scenario(self, graph: bool) -> Table:
        weights = [self.between(1, 5) for _ in range(self.dice.randint(1, 3))]
        groups = {f"g{n}": self.group(f"g{n}", it / sum(weights)) for n, it in enumerate(weights)}
        backend = self.fleet(self.rate, self.latency / (4 if graph else 1), self.latency)
        services = self.services(backend) if graph else {}
        priorities = ["normal", "sheddable", "critical", "normal"]
        kinds: dict[str, Table] = {
            kind: {"priority": it} for kind, it in zip(self.kinds, priorities, strict=False)
        }
        kinds.get("login", {})["then"] = "browse"
        events = {f"e{n}": self.event(list(services)) for n in range(self.dice.randint(1, 3))}
        if "cache" in backend:
            events["flush"] = {"at": ms(self.seconds / 2), "flush_cache": "50%"}
        network = {"latency": self.distribution(self.between(0.001, 0.03))}
        expect = {"during": {f"0s..{self.seconds // 2}s": {"calls": "> 0"}}}
        return {
            "duration": f"{self.seconds}s",
            "requests": kinds,
            "clients": groups,
            "hops": {f"h{n}": self.hop() for n in range(self.pick(0, 0, 0, 1, 1, 2))},
            "limits": self.limits(3, self.rate, int(str(backend["count"]))),
            "balancer": self.balancer(self.rate),
            "backend": backend,
            "services": services,
            "events": events,
        } | self.some(0.3, network=network, expect=expect)


def write(folder: Path, seed: int, number: int, stretch: int = 1) -> Path:
    """Every fourth scenario is a graph of services."""
    name = f"{seed}-{number}"
    scenario = Generator(name, folder, stretch).scenario(graph=number % 4 == 3)
    lines = []
    for key, value in scenario.items():
        entries = value.items() if isinstance(value, dict) else [("", value)]
        lines += [f"{key}{'.' * bool(inner)}{inner} = {toml(one)}\n" for inner, one in entries]
    path = folder / f"{name}.toml"
    path.write_text("".join(lines))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--count", type=int, default=40)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for number in range(args.count):
        print(write(args.folder, args.seed, number))


if __name__ == "__main__":
    main()
