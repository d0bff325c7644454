"""Small scenarios from every feature together, each with one to four variants."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from families import Settings, toml, under
from generate import Generator, Table, ms, per_second

PRIORITIES = ["normal", "normal", "critical", "sheddable"]
RANDOM = (
    r"jitter|hint_factor|skew|preset|\.cache\.|events\.flush\.|\.throttle\.|reconnect|slow_start"
)
CERTAIN: Settings = {"policy": "round_robin", "retry_after": "2s", "share": "100%"}


@dataclass
class Scenario:
    """Settings are dotted paths with their values."""

    base: Settings
    variants: dict[str, Settings]
    # With 0, herdsim chooses.
    seeds: int

    def text(self) -> str:
        variants = (f"\n[variants.{name}]\n{toml(its)}" for name, its in self.variants.items())
        return toml(self.base) + "".join(variants)

    def of(self, variant: str) -> Settings:
        return self.base | self.variants[variant]

    def with_idle_service(self) -> Scenario:
        idle = under("services.idle", workers=2, service="5ms")
        return replace(self, base=self.base | idle | {"backend.uses.idle.share": "0%"})

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, self.text(), re.MULTILINE) is not None


def names(settings: Settings, table: str) -> list[str]:
    """Of the named tables under `table`, in order."""
    paths = (it.removeprefix(f"{table}.") for it in settings if it.startswith(f"{table}."))
    return list(dict.fromkeys(path.split(".")[0] for path in paths))


def preset_text(name: object) -> str:
    return (Path(__file__).parents[2] / f"presets/{name}.toml").read_text() if name else ""


def without_chance(settings: Settings) -> Settings:
    """No random number matters then, so a rewrite that draws others still gets the same run."""
    fixed: Settings = {}
    for path, value in settings.items():
        key = path.rpartition(".")[2]
        if key == "arrival" and value == "poisson":
            value = "constant"
        if ".mix." in path:
            path, value = path.split(".mix.")[0] + ".request", key
        if not re.search(RANDOM, path) and not (key == "on" and value == "cache_miss"):
            fixed[path] = CERTAIN.get(key, value)
        if key == "error_rate":
            fixed[path] = "100%" if path.startswith("events.") else "0%"
    return fixed


def flatten(table: Table, prefix: str = "") -> Settings:
    settings: Settings = {}
    for key, value in table.items():
        is_table = isinstance(value, dict)
        settings |= flatten(value, f"{prefix}{key}.") if is_table else {prefix + key: value}  # type: ignore[arg-type]
    return settings


class Small(Generator):
    """A few hundred calls. Limits are rarer, so that they do not hide all that is behind them."""

    def __init__(self, seed: str, folder: Path) -> None:
        super().__init__(seed, folder)
        self.rate, self.seconds = self.between(6, 20), self.dice.randint(20, 40)
        self.latency, self.clients = self.between(0.03, 0.4), self.count(10, 100)
        self.settings: Settings = {}
        self.is_certain = self.chance(0.25)

    def distribution(self, mean: float) -> str:
        return ms(mean) if self.is_certain else super().distribution(mean)

    def limits(self, most: int, rate: float, instances: int = 1) -> Table:
        return super().limits(min(most, 2), rate, instances) if self.chance(0.4) else {}

    def arrival(self, name: str, rate: float, count: int) -> Table:
        if self.chance(0.12):
            return {"arrival": "connected", "count": count + 10}
        if self.is_certain or self.chance(0.3):
            return {"arrival": "poisson", "count": count, "rate": per_second(rate)}
        return super().arrival(name, rate, count)

    def group(self, name: str, share: float) -> Table:
        group = super().group(name, share)
        if group["arrival"] == "connected":
            unfit = ("start", "connection", "mix", "first_request")
            group = {key: it for key, it in group.items() if key not in unfit}
            group |= {"request": self.pick(*self.kinds)} if self.kinds else {}
        if group["arrival"] == "loop":
            group["think"] = self.distribution(int(str(group["count"])) / (self.rate * share))
        group |= self.some(0.25 * (name != "g0"), judged=False)
        return group | self.some(0.1, recovery={"patience": self.time(1, 60), "success": "95%"})

    def event(self, services: list[str]) -> Table:
        if self.chance(0.1):
            deploy = {"batch": self.pick(1, "all"), "drain": self.pick("0s", "2s")}
            return {"at": self.time(2, 8), "deploy": deploy | self.some(0.5, surge=True)}
        return super().event(services)

    def draw(self) -> Scenario:
        table = self.scenario(graph=self.chance(0.45))
        table.pop("expect", None)
        self.settings = flatten(table) | {"bin": self.pick("1s", "1s", "1s", "500ms")}
        if self.chance(0.1):
            self.settings = {k: v for k, v in self.settings.items() if not k.startswith("events.")}
        if self.settings["clients.g0.arrival"] == "connected":
            self.settings = {
                path.replace("burst.g0", "drop_connections"): "50%" if "burst.g0" in path else it
                for path, it in self.settings.items()
            }
        for kind in self.kinds:
            self.settings[f"requests.{kind}.priority"] = self.pick(*PRIORITIES)
            own = self.some(0.1, method="POST", recovery__patience="5s", recovery__within="3s")
            self.settings |= under(f"requests.{kind}", **own)
        self.settings |= self.some(0.1, **{"recovery.patience": "3s", "recovery.within": "2s"})
        goals: Table = {
            "expect.success_share": f">= {self.pick(0.7, 0.9, 0.97)}",
            "expect.amplification": f"< {self.pick(1.1, 1.5)}",
            "expect.groups.g0.harm_share": f"< {self.pick(0.02, 0.2)}",
        }
        self.settings |= self.some(0.08, **goals)
        variants: dict[str, Settings] = {"v0": {}}
        for number in range(1, self.pick(1, 2, 2, 3, 3, 4, 4)):
            variants[f"v{number}"] = self.change()
        if len(variants) > 1 and "clients.g1.arrival" in self.settings and self.chance(0.25):
            # Moving a limit from one group to another makes a trade.
            rate = per_second(self.rate * self.between(0.1, 0.3))
            self.settings |= under("limits.l8", kind="token_bucket", rate=rate, burst=2)
            self.settings["limits.l8.groups"], variants["v1"] = ["g1"], {"limits.l8.groups": ["g0"]}
        if self.kinds and self.chance(0.15):
            self.settings[f"requests.{self.kinds[1]}.cost"] = "5" if self.is_certain else "1..12"
            rate = per_second(self.rate * 3)
            self.settings |= under(
                "limits.l7", kind="token_bucket", unit="cost", rate=rate, burst=10
            )
        if len(variants) > 1 and self.chance(0.06):
            variants[self.pick(*variants)] |= self.another_task()
        if self.is_certain:
            variants = {name: without_chance(its) for name, its in variants.items()}
            return Scenario(without_chance(self.settings), variants, seeds=3)
        return Scenario(self.settings, variants, seeds=self.pick(1, 3, 4, 4, 4, 5, 5, 6))

    def another_task(self) -> Settings:
        fault = under("events.extra", at="3s", for_="2s", set__backend__error_rate="50%")
        more = under("clients.extra", arrival="constant", count=5, rate="10/s")
        return self.pick(fault, more | under("clients.extra", **self.some_kind()))

    def some_kind(self) -> Table:
        return {"request": self.kinds[0]} if self.kinds else {}

    def change(self) -> Settings:
        makers: list[Callable[[], Settings]] = [self.of_clients, self.of_service, self.of_front]
        makers += [self.of_service, self.fix] + [self.of_edge] * (2 if self.edges() else 0)
        return self.pick(*makers)()

    def edges(self) -> list[str]:
        return [it.removesuffix(".times") for it in self.settings if it.endswith(".times")]

    def service(self) -> str:
        return self.pick("backend", *(f"services.{it}" for it in names(self.settings, "services")))

    def of_clients(self) -> Settings:
        change: Table = self.pick(
            {"retry": "none"},
            {"retry": self.retry(8, 0.5) | {"replace": True}},
            {"retry": self.retry(8, 0.1) | {"replace": True}},
            {"timeout": ms(self.latency * self.between(1, 50))},
            {"idempotency_key": True},
            {"breaker": self.breaker("group")},
        )
        groups = names(self.settings, "clients")
        return flatten({"clients": dict.fromkeys(self.pick(groups, groups[-1:]), change)})

    def of_service(self) -> Settings:
        service = self.service()
        workers = int(str(self.settings[f"{service}.workers"]))
        change: Table = self.pick(
            {"workers": workers * 3},
            {"workers": max(1, workers // 2)},
            {"queue": self.count(1, 200)},
            {"queue_policy": self.pick("lifo", "codel", "priority")},
            {"abandoned": self.pick("skip", "cancel")},
            {"retry_after": self.pick("none", "1s..5s")},
            {"service": self.distribution(self.latency / 10)},
        )
        return under(service, **change)

    def of_front(self) -> Settings:
        limit = {"kind": "token_bucket", "rate": per_second(self.rate * self.between(0.1, 1.2))}
        whose: Table = self.pick(
            {},
            {"groups": [self.pick(*names(self.settings, "clients"))]},
            {"requests": [self.pick(*self.kinds)]} if self.kinds else {},
        )
        added = under("limits.l9", burst=5, **limit, **whose, **self.some(0.3, status=503))
        removed: Settings = {f"limits.{it}": "none" for it in names(self.settings, "limits")}
        retries = flatten(self.retry(3, 0.05) | {"replace": True}, "balancer.retry.")
        return self.pick(added, added, removed, retries)

    def of_edge(self) -> Settings:
        change: Table = self.pick(
            {"retry": "none"},
            {"pool": self.count(1, 20)},
            {"timeout": ms(self.latency * self.between(0.3, 5))},
            {"on_failure": "ignore"},
            {"breaker": self.breaker("service")},
        )
        return flatten(change, self.pick(*self.edges()) + ".")

    def fix(self) -> Settings:
        at = ms(self.seconds * self.dice.uniform(0.4, 0.8))
        action: Table = self.pick({"flush_queues": True}, {f"set.{self.service()}.workers": 100})
        return under("events.fix", at=at, fault=False, **action)
