"""Runs every built-in scenario live and in virtual time, and prints how far the two differ.

Usage: python3 benches/agreement.py [--sequential] [SCENARIO...]
"""

from __future__ import annotations

import argparse
import csv
import subprocess
import tempfile
from pathlib import Path

from measure import HERDSIM, ROOT, build

COLUMNS = ("calls", "succeeded", "attempts")

Row = dict[str, str]


def summary(*args: str) -> tuple[int, list[Row]]:
    """The exit code, and a row for each variant."""
    with tempfile.TemporaryDirectory() as out:
        ended = subprocess.run([HERDSIM, *args, "--out", out], capture_output=True, check=False)
        with Path(out, "summary.csv").open() as rows:
            return ended.returncode, list(csv.DictReader(rows))


def widest_gap(live: list[Row], virtual: list[Row], column: str) -> float:
    """Over the variants, as a share of the virtual figure."""
    pairs = zip(live, virtual, strict=True)
    return max(abs(int(a[column]) - int(b[column])) / max(int(b[column]), 1) for a, b in pairs)


def main() -> None:
    built_in = sorted(path.stem for path in (ROOT / "scenarios").glob("*.toml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=built_in)
    parser.add_argument("--sequential", action="store_true")
    args = parser.parse_args()
    build()

    print("| Scenario | Calls | Successes | Attempts | p99 lateness, ms | Exit code |")
    print("|---|--:|--:|--:|--:|--:|")
    for scenario in args.scenarios:
        _, virtual = summary("sim", scenario)
        code, live = summary("run", scenario, *(["--sequential"] if args.sequential else []))
        gaps = " | ".join(f"{widest_gap(live, virtual, column):.1%}" for column in COLUMNS)
        late = max(float(row["lateness_p99_ms"]) for row in live)
        print(f"| `{Path(scenario).stem}` | {gaps} | {late:.0f} | {code} |", flush=True)


if __name__ == "__main__":
    main()
