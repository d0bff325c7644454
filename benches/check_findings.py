"""Looks for false statements in the verdicts of generated scenarios.

Usage: python3 benches/check_findings.py [--count 2000] [--seed N] [--herdsim FILE]

The first check holds every finding against the files of its own run. The second writes the scenario
in ways that mean the same, and expects the same findings. Scenarios with a fault are kept in --out.
"""

from __future__ import annotations

import argparse
import random
import shutil
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from findings import invariance, tampering, truth
from findings.results import Refused, Results
from findings.rewrites import REWRITES
from findings.scenario import Small

ROOT = Path(__file__).parent.parent


@dataclass
class Report:
    faults: list[str] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=Counter)
    forged: Counter[str] = field(default_factory=Counter)
    caught: Counter[str] = field(default_factory=Counter)


def examine(args: argparse.Namespace, name: str, folder: Path, report: Report) -> None:
    scenario, dice = Small(name, folder).draw(), random.Random(name)
    run = Results(args.herdsim, scenario, folder / "drawn.toml", "--attempts")
    report.faults += truth.check(run)
    report.checked.update(it["kind"] for it in run.findings)
    for forgery, is_caught in tampering.trials(run) if args.tamper and not report.faults else []:
        report.forged[forgery] += 1
        report.caught[forgery] += is_caught
    rewrites = [(how, rewrite(scenario, dice)) for how, rewrite in REWRITES.items()]
    possible = [(how, it) for how, it in rewrites if it]
    for how, rewrite in dice.sample(possible, min(args.rewrites, len(possible))):
        after = Results(args.herdsim, rewrite.scenario, folder / f"{how.replace(' ', '-')}.toml")
        before = run
        if not rewrite.scenario.seeds:
            as_many = replace(scenario, seeds=after.verdict["seeds"])
            before = Results(args.herdsim, as_many, folder / "as-many-seeds.toml")
        report.faults += [f"{how}, {it}" for it in invariance.check(before, after, rewrite)]
        report.checked["winners changed by a gap at its edge"] += bool(
            invariance.reversals(before, after)
        )
        is_exact = invariance.has_same_draws(before, after, rewrite)
        report.checked[f"{how} ({'same' if is_exact else 'other'} draws)"] += 1


def check(args: argparse.Namespace, name: str) -> Report:
    folder, report = args.out / name, Report()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        examine(args, name, folder, report)
    except Refused as error:
        report.faults.append(f"not run: {error}")
    if not report.faults:
        shutil.rmtree(folder)
    return report


def uncaught(total: Report) -> list[str]:
    """A forgery can be true by luck, as where two variants fare alike, but not every time."""
    for name, count in sorted(total.forged.items()):
        print(f"Caught {total.caught[name]} of {count}: {name}")
    untried = [kind for kind in truth.CHECKS if not any(it.startswith(kind) for it in total.forged)]
    return untried + [
        it for it, count in total.forged.items() if count > 4 and not total.caught[it]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--herdsim", type=Path, default=ROOT / "target/release/herdsim")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--only", nargs="+", help="scenarios by name, such as 7-120")
    parser.add_argument("--rewrites", type=int, default=2, help="how many for each scenario")
    parser.add_argument("--tamper", action="store_true", help="also show that the checks can fail")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, default=ROOT / "target/findings")
    args = parser.parse_args()
    names = args.only or [f"{args.seed}-{number}" for number in range(args.count)]
    total = Report()
    kinds: dict[str, list[str]] = {}
    with ProcessPoolExecutor(args.jobs) as pool:
        for name, report in zip(names, pool.map(partial(check, args), names), strict=True):
            total.checked += report.checked
            total.forged += report.forged
            total.caught += report.caught
            for kind, fault in {it.split(":")[0]: it for it in report.faults}.items():
                kinds.setdefault(kind, []).append(name)
                if len(kinds[kind]) <= 2:
                    print(f"{args.out / name}: {fault}", flush=True)
    missed = uncaught(total) if args.tamper else []
    if missed:
        print("Never caught:", ", ".join(missed))
    print("Checked:", ", ".join(f"{count} {what}" for what, count in sorted(total.checked.items())))
    for kind, found in sorted(kinds.items()):
        print(f"{len(found):5} {kind}: {' '.join(found[:5])}")
    failed = {name for found in kinds.values() for name in found}
    print(f"{len(names) - len(failed)} of {len(names)} scenarios pass.")
    sys.exit(bool(failed or missed))


if __name__ == "__main__":
    main()
