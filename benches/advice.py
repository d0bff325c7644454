"""Measures how often `advise` and `audit` are right, and prints Markdown tables.

Usage: python3 benches/advice.py [known | held-back | audit ...] [--count N] [--seed N]

Everything is judged by `sim`, on seeds that neither command used. Nothing here sends traffic.
docs/advice.md quotes the results.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import families
import measure
from families import Family, Incident, Settings, ms, toml, under

JUDGING_SEEDS = 8
# An incident is drawn again unless its planted cure removes this much harm, and this share of it.
LEAST_GAIN, LEAST_SHARE = 0.005, 0.4
Rows = list[dict[str, str]]


@dataclass
class Bench:
    herdsim: Path
    folder: Path
    dice: random.Random

    def run(self, table: str, *args: str) -> Rows:
        """Runs a command, and reads one of its tables."""
        shutil.rmtree(self.folder / args[0], ignore_errors=True)
        command = [str(self.herdsim), *args, "--out", args[0]]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode > 1:
            raise RuntimeError(f"{done.stderr}\n{(self.folder / args[1]).read_text()}")
        with (self.folder / args[0] / table).open() as rows:
            return list(csv.DictReader(rows))

    def simulate(self, text: str, seed: int, seeds: int) -> Rows:
        (self.folder / "judged.toml").write_text(text)
        return self.run("summary.csv", "sim", "judged.toml", f"--seed={seed}", f"--seeds={seeds}")

    def harms(self, text: str, seed: int, seeds: int) -> dict[str, float]:
        """Each variant's mean, in order."""
        rows = self.simulate(text, seed, seeds)
        return {
            name: statistics.fmean(float(it["harm_share"]) for it in rows if it["variant"] == name)
            for name in dict.fromkeys(it["variant"] for it in rows)
        }

    def incident(self, family: Family) -> Incident:
        for _ in range(50):
            incident = Incident(self.dice)
            family(incident)
            text = f"{toml(incident.settings)}[variants.today]\n{planted(incident)}"
            before, after = self.harms(text, 1000, 3).values()
            if before - after > max(LEAST_GAIN, LEAST_SHARE * before):
                return incident
        raise RuntimeError(f"the planted cure of {family.__name__} never works")


def planted(incident: Incident) -> str:
    return f"\n[variants.planted]\n{toml(incident.cure)}"


def advice(bench: Bench, drawn_from: list[Family], count: int) -> None:
    drawn, good, harmful = Counter[str](), Counter[str](), Counter[str]()
    for family in itertools.islice(itertools.cycle(drawn_from), count):
        incident, name = bench.incident(family), family.__name__.replace("_", " ")
        (bench.folder / "incident.toml").write_text(toml(incident.settings))
        bench.run("advice.csv", "advise", "incident.toml", *incident.options)
        text = (bench.folder / "advise/advised.toml").read_text() + planted(incident)
        harms = bench.harms(text, 2000, JUDGING_SEEDS)
        before, *picks, cured = harms.values()
        is_good = before - (picks or [before])[0] >= 0.9 * (before - cured)
        drawn[name] += 1
        good[name] += is_good
        harmful[name] += any(pick > before for pick in picks)
        if not is_good or any(pick > before for pick in picks):
            print(f"# {name}: {harms}\n{text}", file=sys.stderr)
    print("| Family | Incidents | As good as planted | Adds harm |\n|---|--:|--:|--:|")
    for name in drawn:
        print(f"| {name} | {drawn[name]} | {good[name]} | {harmful[name]} |")
    print(f"| All | {drawn.total()} | {good.total()} | {harmful.total()} |")


def weak_system(dice: random.Random) -> tuple[Settings, str]:
    """A tree of services that shed and cancel as they should, but for the one that is named."""
    rate, count = dice.randint(15, 25), dice.randint(5, 12)
    settings = under("", duration="60s") | under(
        "clients.app", arrival="poisson", rate=f"{rate}/s", timeout="2s", retry__max_attempts=3
    )
    tables = {"backend": "backend"}
    for number in range(1, count):
        name, caller = f"s{number}", dice.choice(list(tables.values()))
        settings |= under(f"{caller}.uses.{name}", to=name)
        tables[name] = f"services.{name}"
    for table in tables.values():
        settings |= under(table, count=dice.randint(1, 3), workers=dice.randint(2, 4), queue=20)
        settings |= under(table, service=f"exp({dice.randint(2, 10)}ms)", restart_delay="3s")
        settings |= under(table, abandoned="cancel", holds_worker=False)
    weak = dice.choice(list(tables))
    table, busy = tables[weak], dice.uniform(0.55, 0.75)
    settings |= under(table, count=2, workers=2, service=f"exp({ms(4 * busy / rate)})")
    settings |= under("clients.app", retry__on_hint="ignore")
    settings |= dice.choice(
        [
            # A long queue of work that nobody waits for.
            under(table, queue=dice.choice([500, 5000]), abandoned="serve"),
            # Instances that crash under a backlog, and take long to come back.
            under(table, queue=100, crash_above=30, restart_delay="15s", abandoned="serve"),
            # A cache that overload keeps from filling again.
            under(table, service="5ms", queue=200, abandoned="serve", cache__keys=300)
            | under(table, cache__miss=ms(dice.uniform(8, 12) / rate)),
        ]
    )
    return settings, weak


def has_its_weakness(bench: Bench, settings: Settings, weak: str) -> bool:
    """Whether it is healthy, but stays down once the weak service stalls and loses its cache."""
    table = "backend" if weak == "backend" else f"services.{weak}"
    fault = under("events.planted", at="5s", for_="20s") | under(
        f"events.planted.set.{table}", stalled=True
    )
    if f"{table}.cache.keys" in settings:
        fault |= under("events.planted", service=weak, flush_cache=True)
    text = toml(settings | {"duration": "10m", "bin": "1s"})
    rows = bench.simulate(f"{text}[variants.calm]\n[variants.fault]\n{toml(fault)}", 1000, 1)
    return [it["recovered"] for it in rows] == ["true", "false"]


def audit(bench: Bench, count: int) -> None:
    first = stuck = wrong = 0
    systems = (weak_system(bench.dice) for _ in itertools.count())
    for _ in range(count):
        settings, weak = next(it for it in systems if has_its_weakness(bench, *it))
        (bench.folder / "system.toml").write_text(toml(settings))
        rows = bench.run("audit.csv", "audit", "system.toml")
        is_first = rows[0]["service"] == weak and rows[0]["recovered"] != "true"
        first += is_first
        if not is_first:
            print(f"# {weak} is weak, but: {rows[:3]}\n{toml(settings)}", file=sys.stderr)
        for row in (it for it in rows if it["recovered"] == "false"):
            again = bench.simulate((bench.folder / "audit" / row["scenario"]).read_text(), 2000, 3)
            stuck += 1
            if any(it["recovered"] == "true" for it in again if it["variant"] == "today"):
                wrong += 1
                print(f"# It can recover: {row}\n{toml(settings)}", file=sys.stderr)
    print("| Systems | Weakness ranked first | Faults called stuck | Recover in any of 3 seeds |")
    print(f"|--:|--:|--:|--:|\n| {count} | {first} | {stuck} | {wrong} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["known", "held-back", "audit"])
    parser.add_argument("--count", type=int, help="by default 200, 60 and 20")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--family", action="append", help="only this one, by its function's name")
    parser.add_argument("--herdsim", type=Path, help="by default a release build")
    args = parser.parse_args()
    if not args.herdsim:
        measure.build()
    for name in args.names:
        with tempfile.TemporaryDirectory() as folder:
            herdsim = (args.herdsim or measure.HERDSIM).resolve()
            bench = Bench(herdsim, Path(folder), random.Random(args.seed))
            if name == "audit":
                audit(bench, args.count or 20)
                continue
            some, count = {"known": (families.KNOWN, 200), "held-back": (families.HELD_BACK, 60)}[
                name
            ]
            some = [it for it in some if it.__name__ in (args.family or [it.__name__])]
            advice(bench, some, args.count or count)
        print(flush=True)


if __name__ == "__main__":
    main()
