"""Families of small incidents, each with a planted cure, for advice.py.

Settings are dotted paths with their values. The trouble is at a service 0 to 3 calls deep.
"""

from __future__ import annotations

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field

Settings = dict[str, object]


def toml(settings: Settings) -> str:
    return "".join(f"{path} = {json.dumps(value)}\n" for path, value in settings.items())


def under(table: str, **keys: object) -> Settings:
    """Two underscores in a key stand for a dot, and a last one is dropped, as in `for_`."""
    return {
        f"{table}.{key.replace('__', '.').rstrip('_')}".lstrip("."): value
        for key, value in keys.items()
    }


def ms(seconds: float) -> str:
    return f"{max(1, round(seconds * 1000))}ms"


@dataclass
class Incident:
    """Steady clients, and a chain of roomy services that ends in the one with the trouble."""

    dice: random.Random
    settings: Settings = field(default_factory=dict)
    cure: Settings = field(default_factory=dict)
    options: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rate = self.dice.randint(20, 40)
        self.timeout = self.dice.choice([1, 2, 3])
        self.at = self.dice.randint(5, 10)
        self.settings = {"duration": "60s", "bin": "1s"}
        self.set("clients.app", arrival="poisson", count=200, rate=f"{self.rate}/s")
        self.set("clients.app", timeout=f"{self.timeout}s")
        # The troubled service's name, its table, the table of its limits, and its caller's.
        self.name, self.service, self.front, self.caller = "backend", "backend", "", "clients.app"

    def set(self, table: str, **keys: object) -> None:
        self.settings |= under(table, **keys)

    def deepen(self, least: int = 0) -> None:
        for name in ["api", "store", "db"][: self.dice.randint(least, 3)]:
            self.set(self.service, service=f"{self.dice.randint(1, 4)}ms", abandoned="cancel")
            self.caller = f"{self.service}.uses.{name}"
            self.set(self.caller, to=name)
            self.name, self.service = name, f"services.{name}"
            self.front = self.service

    def fleet(self, count: int, low: float, high: float) -> float:
        """Sizes the service to be between `low` and `high` busy, and gives its service time."""
        self.workers = self.dice.randint(1, 3) if count > 1 else self.dice.randint(2, 4)
        time = self.dice.uniform(low, high) * count * self.workers / self.rate
        self.set(self.service, count=count, workers=self.workers, service=f"exp({ms(time)})")
        return time

    def event(self, seconds: int | None, table: str, **keys: object) -> None:
        self.set("events.trouble", at=f"{self.at}s", **({"for_": f"{seconds}s"} if seconds else {}))
        self.set(f"events.trouble.set.{table}", **keys)

    def retries(self, table: str = "clients.app") -> None:
        self.set(f"{table}.retry", max_attempts=self.dice.randint(3, 4), on_hint="ignore")


def retry_storm(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.5, 0.8)
    it.retries()
    it.event(it.dice.randint(4, 9), it.service, stalled=True)
    it.cure = under(it.service, abandoned="cancel", queue_policy="adaptive_lifo")


def layered_retries(it: Incident) -> None:
    it.deepen(1)
    it.fleet(1, 0.4, 0.6)
    it.set("clients.app", timeout="5s")
    it.set(it.caller, timeout="1s")
    it.retries(it.caller)
    it.event(it.dice.randint(3, 5), it.service, stalled=True)
    it.cure = under(it.caller, retry="none")


def flaky_service(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.2, 0.5)
    it.set(it.service, error_rate=f"{it.dice.randint(2, 12)}%")
    it.cure = under(it.caller, retry__max_attempts=3)


def slow_instance(it: Incident) -> None:
    it.deepen()
    it.fleet(it.dice.randint(3, 6), 0.25, 0.4)
    it.event(None, f"{it.service}.degraded", count=1, slowdown=it.dice.randint(6, 20))
    it.cure = under(it.front, balancer__policy="least_connections")


def cron(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.2, 0.4)
    it.set(it.service, queue=it.dice.choice([20, 50, 1000]))
    it.set("clients.cron", arrival="periodic", every="30s", count=it.rate * 15, timeout="10s")
    it.cure = under("clients.cron", within="25s")


def scraper(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.3, 0.5)
    rate = f"{it.rate * it.dice.randint(3, 5)}/s"
    it.set("clients.bot", arrival="poisson", count=2, rate=rate, start=f"{it.at}s", judged=False)
    it.cure = under("limits.ip", kind="token_bucket", key="client", rate="2/s", burst=10)


def hung_optional_dependency(it: Incident) -> None:
    it.deepen()
    it.set(it.service, workers=it.dice.randint(8, 12), service="10ms")
    it.set(f"{it.service}.uses.recs", on_failure="ignore")
    it.set("services.recs", service=f"exp({it.dice.randint(10, 25)}ms)")
    it.event(it.dice.randint(15, 40), "services.recs", slowdown=it.dice.randint(100, 400))
    it.cure = under(f"{it.service}.uses.recs", timeout="130ms")


def short_timeout(it: Incident) -> None:
    it.deepen()
    median = it.dice.uniform(0.05, 0.2)
    it.set(it.service, service=f"lognormal({ms(median)}, {ms(4 * median)})")
    it.set(it.caller, timeout=ms(median * it.dice.uniform(1.1, 2)))
    it.cure = under(it.caller, timeout=ms(10 * median))


def growth(it: Incident) -> None:
    it.deepen()
    it.fleet(2, 0.55, 0.7)
    it.set(it.service, queue=it.dice.choice([10, 30]))
    it.event(None, "clients.app", rate=f"{round(it.rate * it.dice.uniform(2, 3))}/s")
    it.cure = under(it.service, count=6)


def small_pool(it: Incident) -> None:
    it.deepen(1)
    pool = it.dice.randint(1, 4)
    it.set(it.caller, pool=pool)
    it.set(it.service, service=f"exp({ms(pool / it.rate * it.dice.uniform(1.1, 1.8))})")
    it.cure = under(it.caller, pool=4 * pool)


def large_pool(it: Incident) -> None:
    it.deepen(1)
    time = it.fleet(1, 0.5, 0.7)
    it.set(it.service, workers=500, service=f"exp({ms(time / 2)})")
    it.set(it.service, contention=ms(it.dice.uniform(0.5, 0.7) / it.rate))
    it.set(it.caller, pool=500)
    it.retries()
    it.event(it.dice.randint(4, 8), it.service, stalled=True)
    it.cure = under(it.caller, pool=6, pool_timeout="300ms")


def liveness_spiral(it: Incident) -> None:
    it.deepen()
    it.fleet(it.dice.randint(2, 4), 0.65, 0.8)
    it.set("clients.app", timeout="20s")
    it.set(it.service, restart_delay=f"{it.dice.randint(10, 20)}s")
    it.set(it.front, balancer__health_check__interval="1s", balancer__health_check__restart_after=2)
    it.event(it.dice.randint(4, 7), "clients.app", rate=f"{round(2.2 * it.rate)}/s")
    it.cure = under(it.front, balancer__health_check__timeout="unlimited")


def slow_checks(it: Incident) -> None:
    it.deepen()
    it.fleet(it.dice.randint(3, 5), 0.2, 0.4)
    it.set(it.front, balancer__health_check__interval=f"{it.dice.randint(10, 20)}s")
    it.event(None, it.service, down=1)
    it.cure = under(it.front, balancer__health_check__interval="1s")


def cache_stampede(it: Incident) -> None:
    it.deepen()
    it.set(it.service, service="2ms", cache__keys=1, cache__ttl=f"{it.dice.randint(8, 15)}s")
    it.set(f"{it.service}.uses.origin", on="cache_miss")
    time = ms(it.timeout * it.dice.uniform(0.25, 0.4))
    it.set("services.origin", workers=50, service=time, contention="100ms")
    it.cure = under(it.service, cache__stale_for="1m")


def herd_at_a_limit(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.6, 0.8)
    it.settings = {path: value for path, value in it.settings.items() if "clients" not in path}
    it.set("clients.app", arrival="once", count=it.rate * it.dice.randint(8, 12))
    it.set("clients.app.retry", max_attempts=it.dice.randint(3, 5))
    it.set("limits.edge", kind="token_bucket", rate=f"{it.rate}/s", burst=10, retry_after="2s")
    it.cure = under("limits.edge", retry_after="1s..20s")


def too_many_workers(it: Incident) -> None:
    it.deepen()
    time, rate = it.dice.uniform(0.5, 2), it.dice.randint(8, 20)
    it.settings = {path: value for path, value in it.settings.items() if "clients" not in path}
    it.set(it.service, service=f"exp({ms(time)})")
    it.set("clients.app", arrival="loop", count=round(rate * time * it.dice.uniform(3, 6)))
    it.set("clients.app.retry", max_attempts=2)
    it.set("limits.quota", kind="token_bucket", rate=f"{rate}/s", burst=rate)
    it.cure, it.options = under("clients.app", count=round(rate * time * 1.1)), ["--only=clients"]


def rush_with_priorities(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.6, 0.75)
    it.set("requests", pay__priority="critical", feed__priority="sheddable")
    it.set("clients.app.mix", pay="30%", feed="70%")
    it.event(it.dice.randint(15, 30), "clients.app", rate=f"{round(2.2 * it.rate)}/s")
    it.cure = under(it.service, queue_policy="priority", abandoned="cancel")


def crash_loop(it: Incident) -> None:
    it.deepen()
    it.fleet(it.dice.randint(2, 4), 0.6, 0.75)
    it.set(it.service, crash_above=it.dice.randint(15, 25), restart_delay="10s")
    it.retries()
    it.event(it.dice.randint(4, 8), "clients.app", rate=f"{3 * it.rate}/s")
    it.cure = under(it.service, queue=8)


def reconnect_herd(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.3, 0.5)
    it.set(it.service, queue=it.dice.choice([10, 40]))
    it.set("clients.app", count=it.rate * it.dice.randint(10, 20), reconnect="100ms")
    it.set("events.deploy", at=f"{it.at}s", drop_connections=True)
    it.cure = under("clients.app", reconnect="0s..40s")


def black_hole(it: Incident) -> None:
    it.deepen()
    it.fleet(it.dice.randint(3, 5), 0.3, 0.5)
    it.set(it.front, balancer__policy="least_connections")
    it.event(None, f"{it.service}.degraded", count=1, error_rate="100%", slowdown=0.05)
    it.cure = under(it.front, balancer__outlier__max_ejected="50%")


def low_ceiling(it: Incident) -> None:
    it.deepen()
    it.fleet(2, 0.5, 0.6)
    it.set(it.service, queue=20)
    it.set(f"{it.service}.autoscale", min=2, max=3, every="2s", metric_age="0s", start_delay="3s")
    it.event(None, "clients.app", rate=f"{round(it.rate * it.dice.uniform(3.5, 5))}/s")
    it.cure = under(it.service, autoscale__max=12)


def startup_stampede(it: Incident) -> None:
    it.deepen()
    count = it.dice.randint(15, 30)
    it.set(it.service, count=count, workers=1, service="50ms", restart_delay="2s")
    it.set(f"{it.service}.uses.config", on="startup", timeout="1s")
    it.set("services.config", service="200ms", crash_above=5, restart_delay="3s")
    it.set("events.deploy", at=f"{it.at}s", service=it.name, restart="all")
    retry = f"{it.service}.uses.config.retry"
    it.cure = under(retry, max_attempts=10, base="4s", jitter="full", on_hint="ignore")


def tight_limit(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.2, 0.4)
    limit, rate = f"{it.front}.limits.old", it.rate * it.dice.uniform(0.5, 0.9)
    it.set(limit, kind="token_bucket", rate=f"{round(rate)}/s", burst=10)
    it.cure = under(limit, rate=f"{2 * it.rate}/s")


def tiny_queue(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.6, 0.8)
    it.set(it.service, queue=it.dice.randint(0, 2))
    it.cure = under(it.service, queue=25)


def long_tail(it: Incident) -> None:
    it.deepen(1)
    it.set(it.service, service=f"lognormal({it.dice.randint(20, 60)}ms, {4 * it.timeout}s)")
    it.cure = under(it.caller, timeout=ms(it.timeout / 4), retry__max_attempts=3)


def costly_kind(it: Incident) -> None:
    it.deepen()
    time = it.fleet(1, 0.3, 0.5)
    it.set("requests", page__priority="normal", export__priority="normal")
    it.set("clients.app.mix", page="90%", export="10%")
    it.event(None, f"{it.service}.requests.export", service=ms(time * it.dice.randint(30, 50)))
    it.cure = under("limits.x", kind="concurrency", max=1, requests=["export"])


def stripped_hint(it: Incident) -> None:
    it.deepen()
    it.set(it.service, service="10ms")
    it.set("hops.gateway", strip=["retry_after"])
    it.set("clients.app.retry", max_attempts=3)
    it.set("maintenance", retry_after_format="seconds")
    it.event(it.dice.randint(4, 12), "maintenance", active=True)
    it.cure, it.options = under("hops.gateway", strip=[]), ["--keep=clients"]


def hung_instance(it: Incident) -> None:
    it.deepen()
    it.fleet(it.dice.randint(3, 5), 0.15, 0.3)
    it.event(None, f"{it.service}.degraded", count=1, stalled=True)
    it.cure = under(it.front, balancer__health_check__interval="1s")


def noisy_tenant(it: Incident) -> None:
    it.deepen()
    it.fleet(1, 0.3, 0.5)
    rate = f"{it.rate * it.dice.randint(3, 5)}/s"
    it.set("clients.batch", arrival="poisson", count=2000, rate=rate, judged=False)
    it.cure = under("limits.x", kind="token_bucket", groups=["batch"], rate="5/s", burst=5)


def eager_breaker(it: Incident) -> None:
    it.deepen(1)
    it.set(it.service, service="10ms", error_rate=f"{it.dice.randint(3, 6)}%")
    it.set(f"{it.caller}.breaker", failure_ratio="5%", open_for=f"{it.dice.randint(5, 15)}s")
    it.cure = under(it.caller, breaker__failure_ratio="50%")


Family = Callable[[Incident], None]
KNOWN: list[Family] = [
    retry_storm,
    layered_retries,
    flaky_service,
    slow_instance,
    cron,
    scraper,
    hung_optional_dependency,
    short_timeout,
    growth,
    small_pool,
    large_pool,
    liveness_spiral,
    slow_checks,
    cache_stampede,
    herd_at_a_limit,
    too_many_workers,
    rush_with_priorities,
    crash_loop,
]
# These were first run once the search and its mitigations were finished.
HELD_BACK: list[Family] = [
    reconnect_herd,
    black_hole,
    low_ceiling,
    startup_stampede,
    tight_limit,
    tiny_queue,
    long_tail,
    costly_kind,
    stripped_hint,
    hung_instance,
    noisy_tenant,
    eager_breaker,
]
