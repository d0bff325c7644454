"""Runs a scenario, and reads its findings and its figures seed by seed."""

from __future__ import annotations

import csv
import json
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from .scenario import Scenario, names

Json = dict[str, Any]
Row = dict[str, str]
# A figure by seed, without the seeds that had nothing to measure.
Samples = dict[int, float]

TABLES = {"groups": "group", "requests": "request", "services": "service"}
WEIGHTS = {"critical": 10.0, "normal": 1.0, "sheddable": 0.1}
FEW_CALLS = 10


class Refused(Exception):
    """herdsim did not run the scenario."""


def number(cell: str) -> float | None:
    return {"": None, "true": 1.0, "false": 0.0}[cell] if cell[:1] in "tf" else float(cell)


def total(rows: Iterable[Row], *columns: str) -> float:
    return sum(float(row[column] or 0) for row in rows for column in columns)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def near(ours: float | None, theirs: float | None, error: float = 1e-5) -> bool:
    """The files have six decimals."""
    if ours is None or theirs is None:
        return ours is theirs
    return abs(ours - theirs) <= error * max(1, abs(theirs))


def seconds(duration: object) -> float:
    text = str(duration)
    return float(text[:-2]) / 1000 if text.endswith("ms") else float(text[:-1])


def column_of(scope: str, metric: str) -> str:
    return f"{scope}.{metric}".lstrip(".")


@dataclass(frozen=True)
class Part:
    """A group or, where there are several kinds, one group's calls of one kind."""

    group: str
    kind: str | None
    judged: bool
    priority: str
    closed_loop: bool
    connected: bool
    patience: float
    success: float
    within: float
    # Its place in a trial of run.json.
    index: int

    @property
    def scope(self) -> str:
        return f"groups.{self.group}" + (f".requests.{self.kind}" if self.kind else "")


@dataclass
class Call:
    """As attempts.csv shows it, which leaves out any wait before the first attempt."""

    client: str
    sent: float
    succeeded: float | None = None


class Results:
    def __init__(self, herdsim: Path, scenario: Scenario, file: Path, *options: str) -> None:
        self.herdsim, self.scenario, self.folder = herdsim, scenario, file.with_suffix("")
        file.write_text(scenario.text())
        shutil.rmtree(self.folder, ignore_errors=True)
        command: list[Path | str] = [
            herdsim,
            "sim",
            file,
            "--format=json",
            "--out",
            self.folder,
            *options,
        ]
        command += [f"--seeds={scenario.seeds}"] if scenario.seeds else []
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if done.returncode not in (0, 1):
            raise Refused(done.stderr)
        self.verdict: Json = json.loads(done.stdout)["verdict"]
        self.findings: list[Json] = self.verdict["findings"]
        self.variants = list(scenario.variants)
        self.seeds = range(1, (scenario.seeds or 1) + 1)
        self.duration = seconds(scenario.base["duration"])
        self.tables: dict[str, dict[tuple[str, int], list[Row]]] = {}
        self.known: dict[tuple[str, str], Samples] = {}
        self.known_parts: dict[str, list[Part]] = {}

    def all(self, kind: str) -> list[Json]:
        return [it for it in self.findings if it["kind"] == kind]

    def rows(self, table: str, variant: str, seed: int | None = None, **cells: str) -> list[Row]:
        if table not in self.tables:
            self.tables[table], path = defaultdict(list), self.folder / f"{table}.csv"
            for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
                self.tables[table][row["variant"], int(row["seed"])].append(row)
        seeds = [seed] if seed else self.seeds
        rows = (row for one in seeds for row in self.tables[table][variant, one])
        return [row for row in rows if cells.items() <= row.items()]

    @cached_property
    def saved(self) -> dict[str, Json]:
        """No CSV file has the harm or the health of one group's calls of one kind."""
        return {
            it["name"]: it for it in json.loads((self.folder / "run.json").read_text())["variants"]
        }

    @cached_property
    def as_graph(self) -> Results:
        """Only a backend with dependencies gets a service_timeseries.csv."""
        if len(self.services()) > 1:
            return self
        file = self.folder.with_name("as-graph.toml")
        return Results(self.herdsim, self.scenario.with_idle_service(), file)

    @cached_property
    def attempts(self) -> dict[tuple[str, int, str], list[list[str]]]:
        """By variant, seed and group: the client, call, attempt, two times and outcome."""
        attempts = defaultdict(list)
        for line in (self.folder / "attempts.csv").read_text().splitlines()[1:]:
            variant, seed, group, *rest = line.split(",")
            attempts[variant, int(seed), group].append(rest)
        return attempts

    def calls(self, variant: str, seed: int, group: str) -> list[Call]:
        calls: dict[str, Call] = {}
        for client, call, attempt, sent, done, outcome in self.attempts[variant, seed, group]:
            if attempt == "1" or call not in calls:
                calls.setdefault(call, Call(client, float(sent))).sent = float(sent)
            if outcome in ("200", "101"):
                calls[call].succeeded = float(done)
        return list(calls.values())

    def parts(self, variant: str) -> list[Part]:
        if variant not in self.known_parts:
            plan = self.saved[variant]["plan"]
            whole = [{"group": at, "objective": it} for at, it in enumerate(plan["objectives"])]
            each = enumerate(plan.get("segments") or whole)
            self.known_parts[variant] = [self.part(variant, plan, *it) for it in each]
        return self.known_parts[variant]

    def part(self, variant: str, plan: Json, index: int, segment: Json) -> Part:
        """All but the default `within` is read from the scenario."""
        settings, group = self.scenario.of(variant), plan["groups"][segment["group"]]
        kind = plan["kinds"][segment["kind"]]["name"] if "kind" in segment else None

        def objective(key: str, default: str) -> object:
            tables = [f"requests.{kind}.recovery", f"clients.{group}.recovery", "recovery"]
            return next(filter(None, (settings.get(f"{it}.{key}") for it in tables)), default)

        return Part(
            group=group,
            kind=kind,
            judged=bool(settings.get(f"clients.{group}.judged", True)),
            priority=str(settings.get(f"requests.{kind}.priority", "normal")),
            closed_loop=settings[f"clients.{group}.arrival"] == "loop",
            connected=settings[f"clients.{group}.arrival"] == "connected",
            patience=seconds(objective("patience", "30s")),
            success=float(str(objective("success", "99%"))[:-1]) / 100,
            within=seconds(objective("within", f"{segment['objective']['within'] / 1e9}s")),
            index=index,
        )

    def judged(self, variant: str) -> list[Part]:
        return [it for it in self.parts(variant) if it.judged]

    def services(self) -> list[str]:
        return ["backend", *names(self.scenario.base, "services")]

    def stats(self, variant: str, seed: int, part: Part) -> Json:
        clients = self.saved[variant]["trials"][seed - 1]["clients"]
        stats: Json = clients["segments" if part.kind else "groups"][part.index]
        return stats

    def samples(self, variant: str, column: str) -> Samples:
        if (variant, column) not in self.known:
            cells = {seed: self.cell(variant, seed, column) for seed in self.seeds}
            self.known[variant, column] = {s: it for s, it in cells.items() if it is not None}
        return self.known[variant, column]

    def mean(self, variant: str, column: str) -> float | None:
        samples = self.samples(variant, column)
        return fmean(samples.values()) if samples else None

    def cell(self, variant: str, seed: int, column: str) -> float | None:
        match column.split("."):
            case [metric]:
                return number(self.rows("summary", variant, seed)[0][metric])
            case ["judged", metric]:
                return self.judged_cell(variant, seed, metric)
            case [table, name, metric]:
                rows = self.rows(table, variant, seed, **{TABLES[table]: name})
                return number(rows[0].get(metric, "")) if rows else None
        scope, metric = column.rsplit(".", 1)
        part = next((it for it in self.parts(variant) if it.scope == scope), None)
        return saved_cell(self.stats(variant, seed, part), metric, self.duration) if part else None

    def judged_cell(self, variant: str, seed: int, metric: str) -> float | None:
        rows = self.rows("groups", variant, seed, judged="true")
        decided = total(rows, "calls") - total(rows, "cut_off")
        match metric:
            case "success_share":
                return ratio(total(rows, "succeeded"), decided)
            case "on_time_share":
                each = (total([it], "calls") - total([it], "cut_off") for it in rows)
                shares = (total([it], "on_time_share") for it in rows)
                return ratio(sum(round(a * b) for a, b in zip(each, shares, strict=True)), decided)
            case "amplification":
                return ratio(total(rows, "attempts"), total(rows, "calls"))
            case "mean_offline_s":
                connected = [row for row in rows if row["offline_s"]]
                return ratio(total(connected, "offline_s"), total(connected, "clients"))
            case "connected_share":
                connected = [row for row in rows if row[metric]]
                online = (total([it], "clients") * total([it], metric) for it in connected)
                return ratio(sum(online), total(connected, "clients"))
            case "harm_share" | "last_tenth_harm_share":
                return self.cell(variant, seed, metric)
            case "call_p99_ms":
                clients = self.saved[variant]["trials"][seed - 1]["clients"]
                return saved_cell(clients.get("judged") or clients["all"], metric, self.duration)
        return total(rows, metric) if any(row.get(metric) for row in rows) else None


def saved_cell(stats: Json, metric: str, duration: float) -> float | None:
    tally, health = defaultdict(int, stats["tally"]), stats.get("health") or {}
    decided = tally["calls"] - stats["cut_off"]
    match metric:
        case "calls":
            return float(tally["calls"])
        case "success_share":
            return ratio(tally["succeeded"], decided)
        case "on_time_share":
            return ratio(stats["on_time"], decided)
        case "goodput_per_s":
            return ratio(tally["succeeded"], duration)
        case "call_p99_ms":
            return float(stats["call_latency"]["p99"]) if stats["call_latency"] else None
        case "harm_share" | "last_tenth_harm_share":
            harm = stats[metric.removesuffix("_share")]
            return harm and ratio(min(harm["lost"], harm["calls"]), harm["calls"])
        case "recurrences":
            return float(health["recurrences"]) if health.get("recurrences") else None
        case "recovered":
            return float(health["recovery_time"] is not None) if health else None
    raise KeyError(f"the checks cannot read {metric} for a part")
