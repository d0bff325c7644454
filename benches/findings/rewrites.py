"""Ways to write a scenario that mean the same. Each gives None where it would not."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from families import Settings, under

from .results import Json
from .scenario import Scenario, names

NAME = r"\b(?:[vgs]\d)\b(?!\.csv)"
# State that a group's clients share, of which two halves would each have their own.
SHARED = r'scope = "group"|\.breaker\.|key = "group"|preset|connection_cost|\.burst\.g'


@dataclass
class Rewrite:
    scenario: Scenario
    # The old name of each new one.
    old_names: dict[str, str] = field(default_factory=dict)
    # Whether herdsim promises the same random numbers.
    keeps_draws: bool = False
    # What is compared of a finding, if anything.
    view: Callable[[Json], Json | None] = lambda it: it


def each(scenario: Scenario, change: Callable[[Settings], Settings]) -> Scenario:
    variants = {name: change(its) for name, its in scenario.variants.items()}
    return Scenario(change(scenario.base), variants, scenario.seeds)


def reorder_variants(scenario: Scenario, dice: random.Random) -> Rewrite | None:
    order = list(scenario.variants)
    while len(order) > 1 and order == list(scenario.variants):
        dice.shuffle(order)
    variants = {name: scenario.variants[name] for name in order}
    return Rewrite(replace(scenario, variants=variants), {}, True) if len(order) > 1 else None


def double_variant(scenario: Scenario, dice: random.Random) -> Rewrite | None:
    if len(scenario.variants) == 1 or scenario.mentions("extra"):
        return None
    name = dice.choice(list(scenario.variants))
    variants = scenario.variants | {"twin": scenario.variants[name]}
    return Rewrite(replace(scenario, variants=variants), {"twin": name}, True)


def rename(letters: str) -> Callable[[Scenario, random.Random], Rewrite | None]:
    """The new names sort the other way round."""

    def renamed(scenario: Scenario, _: random.Random) -> Rewrite | None:
        found = {it for it in re.findall(NAME, scenario.text()) if it[0] in letters}
        new = {it: f"{it[0]}x{9 - int(it[1])}" for it in found}
        text = json.dumps([scenario.base, scenario.variants])
        base, variants = json.loads(re.sub(NAME, lambda it: new.get(it[0], it[0]), text))
        old = {name: it for it, name in new.items()}
        return (
            Rewrite(Scenario(base, variants, scenario.seeds), old, letters == "v") if new else None
        )

    return renamed


def reorder(table: str) -> Callable[[Scenario, random.Random], Rewrite | None]:
    def reordered(scenario: Scenario, _: random.Random) -> Rewrite | None:
        base, order = scenario.base, names(scenario.base, table)
        paths = [it for name in order[::-1] for it in base if it.startswith(f"{table}.{name}.")]
        moved = {it: base[it] for it in paths} | base
        return Rewrite(replace(scenario, base=moved)) if len(order) > 1 else None

    return reordered


def add_idle_service(scenario: Scenario, _: random.Random) -> Rewrite | None:
    return Rewrite(scenario.with_idle_service(), {}, True)


def conclusion(it: Json) -> Json | None:
    """Percentiles and counts of failures come from the seeds that are written down."""
    return it if it["kind"] in ("best", "trade", "not_ranked", "outcome") else None


def leave_out_seeds(scenario: Scenario, _: random.Random) -> Rewrite | None:
    """herdsim then simulates as many as it needs. It must conclude as with that many."""
    is_ranked = scenario.seeds > 1 and len(scenario.variants) > 1
    return Rewrite(replace(scenario, seeds=0), {}, True, conclusion) if is_ranked else None


def split_group(scenario: Scenario, dice: random.Random) -> Rewrite | None:
    """Two Poisson streams at half the rate, from half the clients each, are the same stream."""
    base = scenario.base
    groups = [it for it in names(base, "clients") if base[f"clients.{it}.arrival"] == "poisson"]
    if not groups or scenario.mentions(SHARED + r"|expect\.groups"):
        return None
    group = dice.choice(groups)
    prefix = f"clients.{group}."
    count, rate = int(str(base[prefix + "count"])), float(str(base[prefix + "rate"])[:-2])
    if count < 2:
        return None

    def doubled(settings: Settings) -> Settings:
        half = {k.replace(group, "half"): v for k, v in settings.items() if k.startswith(prefix)}
        lists = {k: [*v, "half"] for k, v in settings.items() if isinstance(v, list) and group in v}
        return settings | half | lists

    split = each(scenario, doubled)
    for name, clients in ((group, count // 2), ("half", count - count // 2)):
        split.base |= under(
            f"clients.{name}", count=clients, rate=f"{rate * clients / count:.6f}/s"
        )
    return Rewrite(split, {"half": group})


def without_period(it: Json) -> Json:
    """The limits stay in front, so two services share the requests and the trouble."""
    if it["kind"] == "cost" and re.fullmatch(r"services\.\w+\.amplification", it["column"]):
        return {}
    if it["kind"] != "trouble":
        return it
    service = (it["root"] or it["queue"])["service"]
    return {key: it[key] for key in ("kind", "variant")} | {"service": service}


def add_front_service(scenario: Scenario, _: random.Random) -> Rewrite | None:
    """The backend moves behind one that takes no time, and passes on replies and hang-ups."""
    if scenario.mentions(r'"connected"|per_replica|connection_cost|refusal_cost|drop_connections'):
        return None

    def moved(settings: Settings) -> Settings:
        def path(old: str) -> str:
            new = re.sub(r"^(events\.\w+\.set\.)?backend\.", r"\1services.core.", old)
            return re.sub(r"^balancer\.", "services.core.balancer.", new)

        new = {path(old): value for old, value in settings.items()}
        for event in names(settings, "events"):
            keys = set(names(settings, f"events.{event}"))
            acts = keys & {"restart", "deploy", "flush_queues", "flush_cache"}
            if acts and settings.get(f"events.{event}.service", "backend") == "backend":
                new[f"events.{event}.service"] = "core"
        return new

    behind = each(scenario, moved)
    behind.base |= under("backend", abandoned="cancel", uses__core__on_failure="pass")
    if scenario.mentions(r"^limits\.|maintenance"):
        return Rewrite(behind, {"core": "backend"}, view=without_period)
    return Rewrite(behind, {"core": "backend"})


REWRITES = {
    "reorder variants": reorder_variants,
    "rename variants": rename("v"),
    "double a variant": double_variant,
    "rename groups": rename("g"),
    "rename services": rename("s"),
    "reorder groups": reorder("clients"),
    "reorder services": reorder("services"),
    "add an idle service": add_idle_service,
    "leave out the seeds": leave_out_seeds,
    "split a group": split_group,
    "add a front service": add_front_service,
}
