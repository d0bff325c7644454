"""Measures herdsim beside SimPy, k6, wrk, oha and nginx, and prints a Markdown table.

Usage: python3 benches/peers.py [--runs 3] [PART...]

It needs Linux, two cores, `ulimit -Hn` of 20,000, and the peers on the PATH; see
docs/performance.md. All traffic stays on loopback. Each figure is the median of
alternating runs, and each ratio the median over pairs of them.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import json
import os
import random
import re
import resource
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import generate
import measure
from measure import CORES, HERDSIM, ROOT, Command, Usage

WORKLOADS = ROOT / "benches/workloads"
ACCEPTANCE = ROOT / "tests/data/acceptance"
GENERATED = 40
# Fresh each time, so that nobody can tune for it. `generate.py --seed` writes the same scenarios.
SEED = random.randrange(10**6)

Figures = dict[str, float]


def herdsim(folder: Path, *args: str | Path, cores: int = 1) -> tuple[Usage, int]:
    """Run herdsim with all its result files, and count its attempts."""
    out = Path(tempfile.mkdtemp(dir=folder))
    usage = measure.run([HERDSIM, *args, "--out", out], CORES[-cores:])
    if not (out / "summary.csv").exists():
        return usage, 0
    return usage, total(out / "summary.csv", "attempts")


def number_in(text: str, pattern: str) -> float:
    found = re.search(pattern, text)
    if found is None:
        raise RuntimeError(f"no {pattern} in:\n{text}")
    return float(found[1])


def total(table: Path, column: str) -> int:
    with table.open() as rows:
        return sum(int(row[column]) for row in csv.DictReader(rows))


def simulate(folder: Path, scenario: Path) -> tuple[int, float]:
    """The attempts, and the work for each CPU-second: attempts or, if more, services' requests."""
    with tempfile.TemporaryDirectory(dir=folder) as out:
        usage = measure.run([HERDSIM, "sim", scenario, "--seeds=1", "--out", out])
        attempts = total(Path(out, "summary.csv"), "attempts")
        return attempts, max(attempts, total(Path(out, "services.csv"), "received")) / usage.cpu_s


def generated(folder: Path) -> Figures:
    """One with too few attempts is run for longer, and passed over if even that is too few."""
    rates: dict[str, float] = {}
    for number in itertools.count():
        for stretch in (1, 2, 4):
            scenario = generate.write(folder, SEED, number, stretch)
            attempts, rate = simulate(folder, scenario)
            if attempts >= generate.CALLS:
                rates[scenario.stem] = rate
                break
        if len(rates) == GENERATED:
            break
    slowest = sorted(rates, key=rates.__getitem__)
    print("slowest first:", *slowest, file=sys.stderr)
    return {"slowest": rates[slowest[0]], "median": median(rates.values())}


def sim(folder: Path) -> Figures:
    figures = generated(folder)
    simpy = measure.run([sys.executable, WORKLOADS / "simpy_w.py"])
    figures["simpy"] = number_in(simpy.output, r"attempts_per_cpu_second: (\d+)")
    figures["graph"] = simulate(folder, WORKLOADS / "graph.toml")[1]
    figures["outage"] = simulate(folder, ACCEPTANCE / "outage.toml")[1]
    ten_times = [
        "clients.app.count=10000000",
        "limits.edge.rate=50000/s",
        "limits.edge.burst=50000",
    ]
    workloads: dict[str, Command] = {
        "w": [ACCEPTANCE / "storm.toml"],
        "h": [ACCEPTANCE / "million.toml"],
        "rich": [WORKLOADS / "rich.toml"],
        "held": [WORKLOADS / "connections.toml"],
        "h10": [ACCEPTANCE / "million.toml", *(f"--set={one}" for one in ten_times)],
    }
    for name, args in workloads.items():
        usage, attempts = herdsim(folder, "sim", *args, "--seeds=1")
        figures |= {name: attempts / usage.cpu_s, f"{name} rss": usage.rss_mib}
    parallel: dict[str, Command] = {
        "seeds": ["sim", ACCEPTANCE / "storm.toml", "--seeds=8"],
        "sweep": [
            "sweep",
            ACCEPTANCE / "metastable.toml",
            "--vary=clients.app.rate=100/s,150/s,200/s,250/s,300/s",
            "--seeds=8",
        ],
    }
    for name, args in parallel.items():
        for cores in (1, 2):
            figures[f"{name} {cores}"] = herdsim(folder, *args, cores=cores)[0].wall_s
    return figures


def wave_shape(log: Path) -> tuple[float, float]:
    """The fourth wave's width and the p99 of lateness, in ms, from nginx's own log."""
    arrivals: dict[str, list[float]] = defaultdict(list)
    for line in log.read_text().splitlines():
        seconds, connection = line.split()
        arrivals[connection].append(float(seconds) * 1000)
    clients = [times for times in arrivals.values() if len(times) == 4]
    if len(clients) != 10_000:
        raise RuntimeError(f"{len(clients)} clients made four attempts, not 10,000")
    fourth = sorted(times[3] for times in clients)
    late = sorted(times[n + 1] - times[n] - 5000 for times in clients for n in range(3))
    return fourth[len(fourth) * 99 // 100] - fourth[0], late[len(late) * 99 // 100]


def k6(script: str, url: str) -> Usage:
    quiet = ["--no-usage-report", "--address=", "-q"]
    return measure.run(["k6", "run", *quiet, "-e", f"URL={url}", WORKLOADS / script])


def waves(folder: Path) -> Figures:
    figures: Figures = {}
    for name in ("herdsim", "k6"):
        log = Path(tempfile.mkdtemp(dir=folder)) / "access.log"
        logging = f"log_format t '$msec $connection'; access_log {log} t buffer=4m;"
        with measure.nginx(
            folder, "add_header Retry-After 5 always; return 503;", logging
        ) as nginx:
            if name == "k6":
                usage = k6("waves.k6.js", nginx.url)
            else:
                usage, _ = herdsim(folder, "run", WORKLOADS / "waves.toml", "--target", nginx.url)
        width, late = wave_shape(log)
        measured = {"cpu": usage.cpu_s, "rss": usage.rss_mib, "width": width, "late": late}
        figures |= {f"{name} {what}": value for what, value in measured.items()}
    return figures


def wrk(url: str, connections: int, seconds: int = 10) -> tuple[Usage, float]:
    usage = measure.run(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", url])
    return usage, number_in(usage.output, r"(\d+) requests in")


def wrk_rate(url: str, connections: int) -> float:
    usage, requests = wrk(url, connections)
    return requests / usage.cpu_s


def oha_rate(url: str, *options: str) -> float:
    usage = measure.run(["oha", "--no-tui", "--output-format=json", "-z10s", *options, url])
    return float(json.loads(usage.output)["statusCodeDistribution"]["200"]) / usage.cpu_s


def loop_rate(folder: Path, url: str, *options: str) -> float:
    scenario = WORKLOADS / "closed-loop.toml"
    usage, attempts = herdsim(folder, "run", scenario, "--target", url, *options)
    return attempts / usage.cpu_s


def loop(folder: Path) -> Figures:
    with measure.nginx(folder, "return 200;") as nginx:
        return {
            "loop herdsim": loop_rate(folder, nginx.url),
            "loop wrk": wrk_rate(nginx.url, 10_000),
            "loop oha": oha_rate(nginx.url, "-c10000"),
        }


def templates(folder: Path) -> Figures:
    """A request with five values in it, the same with none, and the closed loop's bare GET."""
    users, written = folder / "users.csv", folder / "written.toml"
    users.write_text("user,token\n" + "".join(f"u{n:05},{n:064}\n" for n in range(10_000)))
    text = (WORKLOADS / "templated.toml").read_text()
    for name, value in {"user": "u00001", "token": "0" * 64, "call": 500000, "attempt": 1}.items():
        text = text.replace("{{" + name + "}}", str(value))
    written.write_text(text)
    runs: dict[str, Command] = {
        "fixed": [written],
        "templated": [WORKLOADS / "templated.toml", "--data", users],
        "bare": [WORKLOADS / "closed-loop.toml"],
    }
    figures: Figures = {}
    with measure.nginx(folder, "return 200;") as nginx:
        for name, args in runs.items():
            usage, attempts = herdsim(folder, "run", *args, "--target", nginx.url)
            figures[name] = attempts / usage.cpu_s
    return figures


def cookies(folder: Path) -> Figures:
    """The closed loop, given no cookie, one that lasts, and a new value in every reply."""
    cookie = '"sid=$request_id; Path=/; Max-Age=3600; HttpOnly"'
    locations = {
        "no cookie": "",
        "one cookie": f'if ($cookie_sid = "") {{ add_header Set-Cookie {cookie}; return 200; }}',
        "new cookies": f"add_header Set-Cookie {cookie};",
    }
    figures: Figures = {}
    for name, location in locations.items():
        with measure.nginx(folder, f"{location} return 200;") as nginx:
            figures[name] = loop_rate(folder, nginx.url)
    return figures


def tls(folder: Path) -> Figures:
    key, port = folder / "key.pem", measure.free_port()
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    measure.run([*new.split(), "-keyout", key, "-out", key])
    secure = f"""access_log off; server {{
        listen 127.0.0.1:{port} ssl http2; ssl_protocols TLSv1.3;
        ssl_certificate {key}; ssl_certificate_key {key}; return 200; }}"""
    url = f"https://127.0.0.1:{port}/"
    shared = ["--http2", "--set=clients.app.connection=pooled"]
    with measure.nginx(folder, "return 200;", secure):
        return {
            "tls herdsim": loop_rate(folder, url, "-k", "--set=clients.app.count=64"),
            "tls wrk": wrk_rate(url, 64),
            "http2 herdsim": loop_rate(folder, url, "-k", *shared),
            "http2 oha": oha_rate(url, "--insecure", "--http2", "-c100", "-p100"),
        }


def serving(folder: Path, *args: str | Path) -> AbstractContextManager[measure.Server]:
    port, out = measure.free_port(), tempfile.mkdtemp(dir=folder)
    return measure.serving([HERDSIM, "serve", *args, f"--listen={port}", "--out", out], port)


def serve(folder: Path) -> Figures:
    figures: Figures = {}
    zone = "access_log off; limit_req_zone $binary_remote_addr zone=z:1m rate=1r/s;"
    for connections in (64, 10_000):
        servers = {
            "herdsim": serving(folder, WORKLOADS / "refuse.toml"),
            "nginx": measure.nginx(
                folder, "limit_req zone=z; limit_req_status 429; empty_gif;", zone
            ),
        }
        for name, starting in servers.items():
            with starting as server:
                figures[f"serve {name} {connections}"] = (
                    wrk(server.url, connections, 5)[1] / server.cpu_s()
                )
    return figures


def sockets(folder: Path) -> Figures:
    """The server drops each connection after 10 s, and its own count shows that all came back."""
    figures: Figures = {}
    for name in ("herdsim", "k6"):
        own = Path(tempfile.mkdtemp(dir=folder))
        with serving(own, os.devnull, "--set=backend.connection_lifetime=10s") as server:
            url = server.url.replace("http", "ws")
            if name == "k6":
                usage = k6("sockets.k6.js", url)
            else:
                usage, _ = herdsim(folder, "run", WORKLOADS / "sockets.toml", "--target", url)
        opened = total(next(own.glob("*/summary.csv")), "succeeded")
        if opened != 20_000:
            raise RuntimeError(f"{name} opened {opened} WebSockets, not 20,000")
        figures |= {f"sockets {name} cpu": usage.cpu_s, f"sockets {name} rss": usage.rss_mib}
    return figures


def proxy(folder: Path) -> Figures:
    """Both proxies keep their connections to one app, which shares wrk's core."""
    figures: Figures = {}
    passing = 'proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection "";'
    with measure.nginx(Path(tempfile.mkdtemp(dir=folder)), "return 200 hello;") as app:
        os.sched_setaffinity(app.pid, measure.GENERATOR_CORE)
        pool = f"""access_log off; upstream app {{
            server {urlsplit(app.url).netloc}; keepalive 5000; keepalive_requests 100000000; }}"""
        for connections in (64, 5_000):
            servers = {
                "herdsim": serving(folder, os.devnull, "--upstream", app.url),
                "nginx": measure.nginx(folder, passing, pool),
            }
            for name, starting in servers.items():
                with starting as server:
                    usage, requests = wrk(server.url, connections, 5)
                    if "Non-2xx" in usage.output:
                        raise RuntimeError(f"{name} failed requests:\n{usage.output}")
                    figures[f"proxy {name} {connections}"] = requests / server.cpu_s()
    return figures


PARTS: dict[str, Callable[[Path], Figures]] = {
    "sim": sim,
    "waves": waves,
    "sockets": sockets,
    "loop": loop,
    "templates": templates,
    "cookies": cookies,
    "tls": tls,
    "serve": serve,
    "proxy": proxy,
}
# The servers are closer to each other than a noisy host is to itself.
REPEATS = {"serve": 3, "proxy": 3}

# A row's title, our figure, the figure it is held against, their unit, and the target ratio.
# A ratio above 1 is always in herdsim's favour.
RATES = [
    ("`sim`, W, against SimPy", "w", "simpy", "attempts/CPU s", 100.0),
    ("`sim`, H, against SimPy on W", "h", "simpy", "attempts/CPU s", 100.0),
    ("`sim`, rich mix, against SimPy on W", "rich", "simpy", "attempts/CPU s", 40.0),
    ("`sim`, a graph, against SimPy on W", "graph", "simpy", "requests/CPU s", 40.0),
    ("`sim`, an outage, against SimPy on W", "outage", "simpy", "requests/CPU s", 40.0),
    (
        "`sim`, slowest of 40 generated, against SimPy on W",
        "slowest",
        "simpy",
        "requests/CPU s",
        15.0,
    ),
    ("`sim`, median of the same", "median", "simpy", "requests/CPU s", 40.0),
    ("`sim`, 10 million clients, against H", "h10", "h", "attempts/CPU s", 0.5),
    ("`run`, closed loop, against wrk", "loop herdsim", "loop wrk", "requests/CPU s", 1.4),
    ("`run`, closed loop, against oha", "loop herdsim", "loop oha", "requests/CPU s", 2.0),
    ("`run`, templates, against the same fixed", "templated", "fixed", "requests/CPU s", 0.9),
    ("`run`, templates, against a bare GET", "templated", "bare", "requests/CPU s", 0.9),
    ("`run`, a cookie, against none", "one cookie", "no cookie", "requests/CPU s", 0.85),
    (
        "`run`, a new cookie each time, against none",
        "new cookies",
        "no cookie",
        "requests/CPU s",
        0.85,
    ),
    ("`run`, TLS, against wrk", "tls herdsim", "tls wrk", "requests/CPU s", 1.0),
    ("`run`, HTTP/2, against oha", "http2 herdsim", "http2 oha", "requests/CPU s", 1.0),
    (
        "`serve`, 64 connections, against nginx",
        "serve herdsim 64",
        "serve nginx 64",
        "requests/CPU s",
        1.25,
    ),
    (
        "`serve`, 10,000 connections, against nginx",
        "serve herdsim 10000",
        "serve nginx 10000",
        "requests/CPU s",
        1.25,
    ),
    *(
        (
            f"`serve --upstream`, {count:,} connections, against nginx",
            f"proxy herdsim {count}",
            f"proxy nginx {count}",
            "requests/CPU s",
            1.0,
        )
        for count in (64, 5_000)
    ),
]
COSTS = [
    ("`sim`, H, memory, against its limit", "h rss", "h limit", "MiB", 1.0),
    ("`sim`, 10 million clients, memory, against its limit", "h10 rss", "h10 limit", "MiB", 1.0),
    ("`sim`, a million connections, against its limit", "held rss", "held limit", "MiB", 1.0),
    ("`sim --seeds`, two cores against one", "seeds 2", "seeds 1", "s", 1.8),
    ("`sweep`, two cores against one", "sweep 2", "sweep 1", "s", 1.8),
    ("`run`, L, CPU, against k6", "herdsim cpu", "k6 cpu", "s", 18.0),
    ("`run`, L, memory, against k6", "herdsim rss", "k6 rss", "MiB", 50.0),
    ("`run`, L, fourth wave's width, against k6", "herdsim width", "k6 width", "ms", 25.0),
    ("`run`, L, p99 lateness, against k6", "herdsim late", "k6 late", "ms", 30.0),
    ("`run`, S, CPU, against k6", "sockets herdsim cpu", "sockets k6 cpu", "s", 10.0),
    ("`run`, S, memory, against k6", "sockets herdsim rss", "sockets k6 rss", "MiB", 50.0),
]
LIMITS = {"h limit": 128.0, "h10 limit": 1.2e9 / 2**20, "held limit": 200.0}


def print_table(samples: dict[str, list[float]]) -> None:
    def shown(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    print("| Work | herdsim | Other | Unit | Ratio | Range | Target |")
    print("|---|--:|--:|---|--:|--:|--:|")
    for rows, power in ((RATES, 1), (COSTS, -1)):
        for title, ours, theirs, unit, target in rows:
            if ours in samples:
                # Of neighbours in time, since the host's speed drifts.
                pairs = zip(samples[ours], samples[theirs], strict=True)
                ratios = [(one / other) ** power for one, other in pairs]
                cells = [
                    title,
                    *(shown(median(samples[name])) for name in (ours, theirs)),
                    unit,
                    f"{shown(median(ratios))}x",
                    f"{shown(min(ratios))} to {shown(max(ratios))}",
                    f"{target:g}x" + ("" if median(ratios) >= target else ", missed"),
                ]
                print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    measure.build()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    parts = [part for part in args.parts for _ in range(REPEATS.get(part, 1))]
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(args.runs):
        for part in parts:
            with tempfile.TemporaryDirectory() as folder:
                figures = PARTS[part](Path(folder))
            print(part, {name: round(value, 2) for name, value in figures.items()}, file=sys.stderr)
            for name, value in figures.items():
                samples[name].append(value)
    print_table(samples | {name: [limit] * args.runs for name, limit in LIMITS.items()})


if __name__ == "__main__":
    main()
