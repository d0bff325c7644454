"""The whole ranking, worked out again from the figures of each seed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean, stdev, variance

from .results import FEW_CALLS, WEIGHTS, Part, Results, Samples
from .scenario import names

# Student's t at 97.5%, from 1 degree of freedom.
STUDENT = [12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622, 2.2281]
SUCCESS = "judged.success_share"
HIGHER_IS_BETTER = ("success_share", "goodput_per_s")
# The gap that matters, as an amount and as a share of the larger figure. The rest take a tenth.
GAPS = {
    "amplification": (0, 0.05),
    "goodput_per_s": (0, 0.05),
    "received": (5, 0.1),
    "call_p99_ms": (5, 0.1),
    "harm_share": (0.001, 0.1),
    "last_tenth_harm_share": (0.001, 0.1),
    "success_share": (0.001, 0.1),
}
# The files are rounded, so a gap that is within this of its threshold may fall either way.
ROUNDING = 3e-6


def margin(ours: Samples, theirs: Samples) -> tuple[float, float]:
    """The mean difference and half its 95% interval: paired, or else Welch's."""
    gaps = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
    if len(gaps) > 1:
        return fmean(gaps), STUDENT[len(gaps) - 2] * stdev(gaps) / math.sqrt(len(gaps))
    gap = fmean(ours.values()) - fmean(theirs.values())
    if min(len(ours), len(theirs)) < 2:
        return gap, math.inf
    error = sum(variance(it.values()) / len(it) for it in (ours, theirs))
    return gap, STUDENT[len(ours) + len(theirs) - 3] * math.sqrt(error)


@dataclass
class Judge:
    run: Results
    slack: float = 0

    def is_sure(self, ours: str, theirs: str, column: str) -> bool:
        """Whether `ours` is the better, and not by chance. One seed is taken as it is."""
        samples = [self.run.samples(it, column) for it in (ours, theirs)]
        if not all(samples):
            return False
        gap, chance = margin(*samples)
        gain = gap if column.endswith(HIGHER_IS_BETTER) else -gap
        return gain > 0 and gain > (chance if len(self.run.seeds) > 1 else 0) + self.slack

    def matters(self, ours: str, theirs: str, column: str) -> bool:
        one, other = (self.run.mean(it, column) or 0 for it in (ours, theirs))
        if column.endswith("success_share"):
            one, other = 1 - one, 1 - other
            if abs(one - other) > 0.02 + self.slack:
                return True
        if column.endswith("amplification"):
            one, other = max(one, 1), max(other, 1)
        least, share = GAPS.get(column.rpartition(".")[2], (0, 0.1))
        return abs(one - other) > max(share * max(one, other), least) + self.slack

    def leads(self, ours: str, theirs: str, column: str) -> bool:
        return self.matters(ours, theirs, column) and self.is_sure(ours, theirs, column)

    def gain(self, ours: str, theirs: str, column: str) -> float:
        return (self.run.mean(theirs, column) or 0) - (self.run.mean(ours, column) or 0)

    def telling(self, variant: str) -> list[Part]:
        """The judged parts with calls enough to tell."""

        def size(part: Part) -> float:
            column = f"groups.{part.group}.clients" if part.connected else f"{part.scope}.calls"
            return self.run.mean(variant, column) or 0

        return [it for it in self.run.judged(variant) if size(it) >= FEW_CALLS]

    def sacrifices(self, ours: str, theirs: str) -> list[str]:
        """The columns of those who lose over half as many points as any others gain."""
        parts = {f"{it.scope}.harm_share": it.priority for it in self.telling(ours)}
        losers = [it for it in parts if parts[it] != "sheddable"]
        cycles = (self.run.saved[it]["plan"]["cycles"] for it in (ours, theirs))
        if max(max(it["window"], it["period"]) for it in cycles) * 30 <= self.run.duration * 1e9:
            losers.append("last_tenth_harm_share")

        def points(column: str) -> float:
            return self.gain(ours, theirs, column) * WEIGHTS[parts.get(column, "normal")]

        def is_sacrificed(column: str) -> bool:
            gains = [points(it) for it in parts if it != column]
            return self.leads(theirs, ours, column) and -points(column) > max(gains, default=0) / 2

        return [it for it in losers if is_sacrificed(it)]

    def only_leads(self, ours: str, theirs: str, columns: list[str]) -> bool:
        leads = any(self.leads(ours, theirs, it) for it in columns)
        return leads and not any(self.leads(theirs, ours, it) for it in columns)

    def sends_less(self, ours: str, theirs: str) -> bool:
        more, fewer = (1 - (self.run.mean(it, SUCCESS) or 0) for it in (ours, theirs))
        if more - fewer > 0.1 * more + self.slack and self.leads(theirs, ours, SUCCESS):
            return False
        received = [f"services.{it}.received" for it in self.run.services()]
        return self.only_leads(ours, theirs, ["amplification", "backend_amplification", *received])

    def does_less(self, ours: str, theirs: str) -> bool:
        loops = [it for it in self.run.judged(ours) if it.closed_loop]
        columns = [f"{it.scope}.goodput_per_s" for it in loops]

        def is_far(column: str) -> bool:
            most = self.run.mean(theirs, column) or 0
            is_a_tenth = -self.gain(theirs, ours, column) > 0.1 * most + self.slack
            return is_a_tenth and self.leads(theirs, ours, column)

        spares = any(
            self.leads(ours, theirs, f"{it.scope}.harm_share")
            and not self.leads(theirs, ours, f"{it.scope}.goodput_per_s")
            for it in self.telling(ours)
            if it.priority != "sheddable"
        )
        return not spares and self.only_leads(theirs, ours, columns) and any(map(is_far, columns))


def missed(run: Results, variant: str) -> list[str]:
    """The columns whose expectation some seed misses."""

    def is_met(column: str, condition: str) -> bool:
        (sign, bound), samples = condition.split(), run.samples(variant, column)
        met = [it < float(bound) if sign == "<" else it >= float(bound) for it in samples.values()]
        return sum(met) == len(run.seeds)

    goals = {
        k[len("expect.") :]: v for k, v in run.scenario.base.items() if k.startswith("expect.")
    }
    return [column for column, condition in goals.items() if not is_met(column, str(condition))]


def task(run: Results, variant: str) -> dict[str, list[str]]:
    """What must be the same for two variants to be ranked."""
    settings = run.scenario.of(variant)
    faults = [it for it in names(settings, "events") if settings.get(f"events.{it}.fault", True)]
    return {"faults": faults, "work": names(settings, "clients")}


@dataclass
class Ranking:
    # The reason for each, as the findings name it.
    left_out: dict[str, str] = field(default_factory=dict)
    ranked: list[str] = field(default_factory=list)
    leaders: list[str] = field(default_factory=list)
    fair: list[str] = field(default_factory=list)
    best: list[str] = field(default_factory=list)


def rank(judge: Judge) -> Ranking:
    run, ranking = judge.run, Ranking()
    sets = [[it for it in run.variants if task(run, it) == task(run, one)] for one in run.variants]
    left = max(sets, key=len)
    ranking.left_out = {it: "unlike" for it in run.variants if it not in left}
    if not all(missed(run, it) for it in left):
        ranking.left_out |= {it: "misses" for it in left if missed(run, it)}
    left = [it for it in left if it not in ranking.left_out]
    idle = [it for it in left if any(judge.does_less(it, other) for other in left)]
    ranking.left_out |= dict.fromkeys(idle if idle != left else [], "less_work")
    harms = {it: run.mean(it, "harm_share") for it in left if it not in ranking.left_out}
    known = {it: harm for it, harm in harms.items() if harm is not None}
    ranked = ranking.ranked = sorted(known, key=known.__getitem__)
    ranking.leaders = [it for it in ranked if not judge.leads(ranked[0], it, "harm_share")]
    fair = [it for it in ranking.leaders if not any(judge.sacrifices(it, to) for to in ranked)]
    ranking.fair = fair
    lightest = [it for it in fair if not any(judge.sends_less(other, it) for other in fair)]
    ahead = lightest or fair

    def is_behind(one: str, other: str) -> bool:
        columns = (column for to in ranked for column in judge.sacrifices(one, to))
        return judge.sends_less(other, one) or any(judge.leads(other, one, it) for it in columns)

    aside = [it for it in ranking.leaders if ahead and it not in fair]
    ranking.best = ahead + [it for it in aside if not any(is_behind(it, to) for to in ahead)]
    return ranking


def differences(run: Results, ranking: Ranking) -> Iterator[str]:
    reasons = {it["variant"]: next(iter(it["reason"])) for it in run.all("not_ranked")}
    best, trades = run.all("best"), run.all("trade")
    stated = sorted(name for it in best for name in it["variants"])
    alike = len(ranking.ranked) + sum(it != "unlike" for it in ranking.left_out.values())
    if reasons != ranking.left_out:
        yield f"left out: {reasons}, not {ranking.left_out}"
    elif alike < 2 or not ranking.ranked:
        yield from (f"ranking of nothing: {it}" for it in best + trades)
    elif stated != sorted(ranking.best) or len(best + trades) != 1:
        yield f"best: {stated}, with {len(trades)} trades, not {ranking}"
    elif best and best[0]["all_level"] != (len(stated) == alike):
        yield f"all level: {best[0]} of {ranking}"


def check(run: Results) -> Iterator[str]:
    faults = list(differences(run, rank(Judge(run))))
    edges = (list(differences(run, rank(Judge(run, it)))) for it in (-ROUNDING, ROUNDING))
    if faults and all(edges):
        yield from faults
    winners = [it["variants"] for it in run.all("best") if it["tested"]]
    winner = winners[0][0] if winners and len(winners[0]) == 1 else None
    if run.verdict["winner"] != winner:
        yield f"winner: {run.verdict['winner']}, beside {winners}"
