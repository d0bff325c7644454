"""Measures what `advise`, `fit` and `audit` cost on production-size incidents.

Usage: python3 benches/answers.py [--incidents N] [--seed N] [--size SHARE] [COMMAND ...]

The first incident is the shop's outage in tests/data/acceptance/outage.toml. The others are drawn
at that size: other loads, fleets, clients and faults. A cost is CPU time, in simulations of the
same incident. The command `full-size` is `advise --full-size`, and is run only if it is named.
Nothing here sends traffic. docs/performance.md quotes the results.
"""

from __future__ import annotations

import argparse
import csv
import random
import resource
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import measure

COMMANDS = ["advise", "fit", "audit"]
STEP_S = 15
OBSERVED = """
[observed]
attempts.file = "incident/timeseries.csv"
succeeded.file = "incident/timeseries.csv"
"""


@dataclass(frozen=True)
class Unknown:
    path: str
    form: str
    truth: float

    def at(self, value: float) -> str:
        return self.form.format(round(value, 2))


@dataclass(frozen=True)
class Incident:
    name: str
    scenario: str
    unknowns: list[Unknown]


def outage() -> Incident:
    unknowns = [
        Unknown("clients.mobile.rate", "{}/s", 2700),
        Unknown("events.failover.at", "{}s", 180),
        Unknown("services.postgres.service", "exp({}ms)", 12),
    ]
    scenario = (measure.ROOT / "tests/data/acceptance/outage.toml").read_text()
    return Incident("outage", scenario, unknowns)


def drawn(seed: int, size: float) -> Incident:
    """An API over a database, 40 to 75% busy, which has a fault early in half an hour."""
    dice = random.Random(seed)
    rate, start = round(dice.uniform(2000, 5000) * size), dice.randrange(120, 400)
    query_ms, busy = round(dice.uniform(5, 25), 1), dice.uniform(0.4, 0.75)
    share, count = dice.choice([0.3, 0.6, 1.0]), dice.choice([8, 12, 20, 24, 30])
    held_s = (10 + share * query_ms) / 1000
    fault = dice.choice(["stalled = true", "slowdown = 8", 'error_rate = "90%"'])
    retry = dice.choice(
        [
            'retry = { max_attempts = 3, base = "200ms", on_hint = "ignore" }',
            'retry = { max_attempts = 4, base = "1s" }',
            'retry = { max_attempts = 2, backoff = "none" }',
        ]
    )
    scenario = f"""
duration = "{dice.randrange(25, 36)}m"
[clients.app]
count = {dice.choice([1000, 20000, 100000])}
arrival = "poisson"
rate = "{rate}/s"
timeout = "{dice.choice([1, 2, 5])}s"
{retry}
[backend]
count = {count}
workers = {max(2, round(rate * held_s * dice.uniform(2, 4) / count))}
queue = {max(1, round(dice.choice([200, 1000, 4000]) * size))}
service = "lognormal(8ms, 40ms)"
uses.db.share = "{share:.0%}"
[services.db]
workers = {max(1, round(rate * share * query_ms / 1000 / busy))}
service = "exp({query_ms}ms)"
[events.fault]
at = "{start}s"
for = "{dice.randrange(30, 120)}s"
set.services.db.{fault}
"""
    unknowns = [
        Unknown("clients.app.rate", "{}/s", rate),
        Unknown("events.fault.at", "{}s", start),
        Unknown("services.db.service", "exp({}ms)", query_ms),
    ]
    return Incident(f"drawn {seed}", scenario, unknowns)


def cpu_s(folder: Path, *args: str) -> float:
    """Exit code 1 is an answer too: nothing fits, or something stays down."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [measure.HERDSIM, *args], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def fit(folder: Path, incident: Incident) -> tuple[float, str]:
    """Each range spans a factor of three, and the file starts at its middle, not at the truth."""
    dice = random.Random(incident.name)
    graphs = ["--seed=100", "--seeds=1", f"--set=bin={STEP_S}s", "--out=incident"]
    cpu_s(folder, "sim", "truth.toml", *graphs)
    lows = {it: it.truth / 3 ** dice.uniform(0.15, 0.85) for it in incident.unknowns}
    guesses = "".join(f'{it.path} = "{it.at(2 * low)}"\n' for it, low in lows.items())
    (folder / "model.toml").write_text(f"{incident.scenario}{OBSERVED}[variants.guess]\n{guesses}")
    vary = [f"--vary={it.path}={it.at(low)}..{it.at(3 * low)}" for it, low in lows.items()]
    cost = cpu_s(folder, "fit", "model.toml", *vary, "--out=fit")
    with (folder / "fit/fit.csv").open() as file:
        rows = list(csv.DictReader(file))
    if not rows[0]["low"]:
        return cost, "nothing fits"
    said = []
    for unknown, row in zip(incident.unknowns, rows, strict=True):
        low, high = float(row["low"]), float(row["high"])
        held = "in" if low <= unknown.truth <= high else "NOT in"
        said.append(f"{unknown.truth:g} {held} {low:g}..{high:g}")
    return cost, "; ".join(said)


def advise(folder: Path, command: str) -> tuple[float, str]:
    options = ["--full-size"] * (command == "full-size")
    cost = cpu_s(folder, "advise", "truth.toml", *options, f"--out={command}")
    with (folder / command / "advice.csv").open() as file:
        harms = [f"{float(row['harm_share']):.2%}" for row in csv.DictReader(file)]
    return cost, f"harm {' to '.join(harms[:2])}"


def answer(folder: Path, incident: Incident, command: str) -> tuple[float, str]:
    """What a command cost, and what it found."""
    if command == "fit":
        return fit(folder, incident)
    if command == "audit":
        cost = cpu_s(folder, "audit", "truth.toml", "--out=audit")
        with (folder / "audit/audit.csv").open() as file:
            return cost, f"{sum(it['recovered'] == 'false' for it in csv.DictReader(file))} stuck"
    return advise(folder, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=COMMANDS, help=", ".join(COMMANDS))
    parser.add_argument("--incidents", type=int, default=10, help="how many to draw")
    parser.add_argument("--seed", type=int, default=1, help="of the first that is drawn")
    parser.add_argument("--size", type=float, default=1, help="below 1, the outage is left out")
    parser.add_argument("--no-outage", action="store_true", help="only those that are drawn")
    parser.add_argument("--herdsim", type=Path, help="by default a release build")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the results")
    args = parser.parse_args()
    if args.herdsim:
        measure.HERDSIM = args.herdsim.resolve()
    else:
        measure.build()
    incidents = [outage()] if args.size >= 1 and not args.no_outage else []
    incidents += [drawn(args.seed + number, args.size) for number in range(args.incidents)]
    costs: dict[str, list[float]] = {command: [] for command in args.commands}
    print(f"| Incident | `sim`, s | {' | '.join(costs)} | Answers |")
    print(f"|---|--:|{'--:|' * len(costs)}---|")
    for incident in incidents:
        with tempfile.TemporaryDirectory() as name:
            folder, answers = (args.out or Path(name)) / incident.name, []
            folder.mkdir(parents=True)
            (folder / "truth.toml").write_text(incident.scenario)
            one = cpu_s(folder, "sim", "truth.toml", "--seeds=1", "--out=sim")
            for command, all_costs in costs.items():
                cost, said = answer(folder, incident, command)
                all_costs.append(cost / one)
                answers.append(f"{command}: {said}")
        cells = " | ".join(f"{it[-1]:.0f}" for it in costs.values())
        print(f"| {incident.name} | {one:.1f} | {cells} | {'. '.join(answers)} |", flush=True)
    for label, summary in (("median", statistics.median), ("greatest", max)):
        print(f"| {label} | | {' | '.join(f'{summary(it):.0f}' for it in costs.values())} | |")


if __name__ == "__main__":
    main()
