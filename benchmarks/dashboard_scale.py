"""Time every view of the dashboard on a large ledger, beside scanning that ledger. Linux only."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import httpx
import psutil
from large_ledger import build

from core import storage
from core.formats.training_folder import TrainingOutline
from pipeline.ledger.explain import explain

MOST_SECONDS, MOST_BYTES = 1.0, 10**9
REPEATS, USERS_AT_ONCE = 5, 8
TRAINING_STEPS = 100_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--folder", type=Path, help="keep the made-up run here, and reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
        folder = options.folder or Path(scratch)
        seconds = build(folder, options.records)
        write_training_run(folder / "run/pretrain")
        del seconds["make up"]
        print(
            "CPU µs a record:", {phase: round(1e6 * s / options.records, 1) for phase, s in seconds.items()}
        )
        print(
            "MB:",
            {
                name: round(size_of(folder / "run" / name) / 1e6, 1)
                for name in ("ledger", "index", "insights")
            },
        )
        return measure(folder / "run")


def measure(run: Path) -> int:
    duckdb.execute("SET enable_progress_bar = false")
    ledger = f"'{run}/ledger/*.parquet'"
    [(url,)] = duckdb.sql(f"SELECT max(url) FROM {ledger} WHERE twin IS NOT NULL").fetchall()
    funnel = f"SELECT stage, reason, language, domain, count(*), sum(size), sum(text_bytes) FROM {ledger}"
    of_site = f"{funnel} WHERE url LIKE 'https://site-0.test/%' GROUP BY ALL"
    scores = f"SELECT round(quality_score, 2), stage, count(*) FROM {ledger} GROUP BY ALL"
    views = {  # each with a scan of the ledger that gives a part of the same answer
        "runs": ("/api/runs", None),
        "yield": ("/api/yield?run=run", f"{funnel} GROUP BY ALL"),
        "yield of a language": (
            "/api/yield?run=run&language=l1",
            f"{funnel} WHERE language = 'l1' GROUP BY ALL",
        ),
        "yield of the largest site": ("/api/yield?run=run&site=site-0.test", of_site),
        "samples": ("/api/samples?run=run&stage=quality&reason=low_quality", None),
        "twins": ("/api/samples?run=run&stage=minhash&reason=near_duplicate", None),
        "twins of a site": (
            "/api/samples?run=run&stage=minhash&reason=near_duplicate&site=site-0.test",
            None,
        ),
        "kept pages of a site": ("/api/samples?run=run&site=site-9.test", None),
        "a reason that a site lacks": (
            "/api/samples?run=run&stage=extract&reason=no_text&site=site-0.test",
            None,
        ),
        "removed lines": ("/api/lines?run=run", None),
        "search for a URL": (f"/api/search?run=run&q={url}", f"FROM {ledger} WHERE url = '{url}'"),
        "search for the largest site": ("/api/search?run=run&q=site-0.test", of_site),
        "what if": ("/api/what-if?run=run&setting=quality.min_score&threshold=0.5", scores),
        "monitoring": ("/api/monitoring", None),
        "compare": ("/api/compare?a=run&b=run", None),
        "training": ("/api/training?run=run/pretrain", None),
        "metrics": ("/metrics", None),
    }
    command = [sys.executable, "-m", "crawlmill", "dashboard", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            client = httpx.Client(base_url=server.stdout.readline().strip(), timeout=60, trust_env=False)
            client.get("/").raise_for_status()
            slowest = max(time_view(client, name, *view) for name, view in views.items())
            with ThreadPoolExecutor(USERS_AT_ONCE) as users:
                routes = [route for route, _ in views.values() for _ in range(USERS_AT_ONCE)]
                list(users.map(lambda route: client.get(route).raise_for_status(), routes))
            peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
        finally:
            server.terminate()

    before = psutil.Process().io_counters().read_chars
    seconds = timed(lambda: explain(storage.locate(run), url))
    read = psutil.Process().io_counters().read_chars - before
    print(
        f"why: {seconds:.3f} s, {read / 1e6:.1f} MB read, {read / size_of(run / 'ledger'):.2%} of the ledger"
    )
    print(f"Slowest answer: {slowest:.2f} s (bar: {MOST_SECONDS:.0f} s)")
    print(f"Server's peak with {USERS_AT_ONCE} users: {peak / 1e6:.0f} MB (bar: {MOST_BYTES / 1e6:.0f} MB)")
    return int(slowest > MOST_SECONDS or peak > MOST_BYTES)


def time_view(client: httpx.Client, name: str, route: str, scan: str | None) -> float:
    times = [timed(lambda: client.get(route).raise_for_status()) for _ in range(REPEATS)]
    line = f"{name:<30} slowest {max(times):.3f} s, quickest {min(times):.3f} s"
    if scan:
        scanning = min(timed(lambda: duckdb.sql(scan).fetchall()) for _ in range(REPEATS))
        line += f", a scan {scanning:.3f} s, ratio {min(times) / scanning:.2f}"
    print(line, flush=True)
    return max(times)


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def write_training_run(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    outline = TrainingOutline(
        stage="pretrain", steps=TRAINING_STEPS, parameters=1, device="CPU", ranks=1, data=[]
    )
    (folder / "plan.json").write_text(json.dumps({"outline": outline.model_dump()}))
    names = (
        "loss",
        "lr",
        "grad_norm",
        "tokens",
        "tokens_per_second",
        "batch_tokens",
        "mfu",
        "memory_bytes",
        "time",
    )
    with (folder / "metrics.jsonl").open("w") as stream:
        for step in range(1, TRAINING_STEPS + 1):
            print(json.dumps({"step": step} | dict.fromkeys(names, 1 / step)), file=stream)


if __name__ == "__main__":
    sys.exit(main())
