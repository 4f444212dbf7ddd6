"""The `fineweb` and `llama3` recipes beside datatrove's FineWeb, WARC to GPT-2 tokens, on real pages.

It also times `crawlmill --help`, and compares the rules' verdicts with datatrove's on the same pages.
Exits with 1 if a bar is missed. Nothing else should be running on the machine.
"""

import argparse
import gzip
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import Usage, measure

TINY_PAGES = 16
WORKERS = "2"
MAX_HELP_SECONDS = 0.3
CRAWLMILL = Path(sys.executable).with_name("crawlmill")


@dataclass(frozen=True)
class Result:
    tiny: Usage
    full: Usage

    def cpu_ms_per_page(self, pages: int) -> float:
        return 1000 * (self.full.cpu - self.tiny.cpu) / (pages - TINY_PAGES)


def run_tool(name: str, command: Callable[[Path, Path], list], work: Path, pairs: int = 1) -> Result:
    """The median of some pairs of a tiny and a full run, each into a new folder."""

    def run(mirror: str) -> Usage:
        print(f"{name}: {mirror} run", file=sys.stderr)
        out = work / f"{name}-{mirror}"
        shutil.rmtree(out, ignore_errors=True)
        return measure(command(work / mirror, out), work / "log", {"CRAWLMILL_MODELS": str(work / "models")})

    run("tiny")  # only fills caches: compiled kernels, bytecode and the tokenizer's download
    results = [Result(run("tiny"), run("full")) for _ in range(pairs)]
    return sorted(results, key=lambda result: result.full.cpu - result.tiny.cpu)[pairs // 2]


def help_is_quick() -> bool:
    def seconds(*command: str | Path) -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started

    times = [(seconds(CRAWLMILL, "--help"), seconds(sys.executable, "-c", "")) for _ in range(11)]
    ours, bare = map(median, zip(*times, strict=True))
    verdict = "met" if ours <= MAX_HELP_SECONDS else "MISSED"
    print(f"--help takes {ours:.3f} s, and a bare Python {bare:.3f} s.  <= {MAX_HELP_SECONDS}: {verdict}")
    return ours <= MAX_HELP_SECONDS


def rules_agree(peer: Path, work: Path) -> bool:
    texts = work / "texts"
    call = [CRAWLMILL, "run", "latest", "--mirror", work / "full", "--out", texts]
    measure([*call, "--offline", "--only", "extract", "--skip", "tokenize"], work / "log")
    script = Path(__file__).with_name("rule_agreement.py")
    return not subprocess.run([sys.executable, script, "--peer", peer, texts / "documents"]).returncode


def compare(shared: Path, peer: Path, work: Path) -> bool:
    make_snapshot = [sys.executable, shared / "tools/make_snapshot.py"]
    subprocess.run([*make_snapshot, work / "full"], check=True, stdout=sys.stderr)
    tiny = [work / "tiny", "--files", WORKERS, "--limit", str(TINY_PAGES)]
    subprocess.run([*make_snapshot, *tiny], check=True, stdout=sys.stderr)
    (work / "models").mkdir()
    shutil.copy(shared / "data/models/lid.176.ftz", work / "models")

    def crawlmill(recipe: str, pairs: int) -> Result:
        call = [CRAWLMILL, "run", "latest", "--recipe", recipe, "--workers", WORKERS]
        call += ["--set", "tokenize.tokenizer=gpt2"]
        return run_tool(recipe, lambda mirror, out: [*call, "--mirror", mirror, "--out", out], work, pairs)

    baseline = [peer, shared / "tools/datatrove_baseline.py", "--workers", WORKERS]
    # Our figure is a small difference of two noisy ones, and datatrove's is not.
    ours, default = crawlmill("fineweb", 3), crawlmill("llama3", 1)
    theirs = run_tool("datatrove", lambda mirror, out: [*baseline, mirror, out], work)

    report = json.loads((work / "fineweb-full/report.json").read_text())
    pages = report["records"]
    kept = sum(
        gzip.decompress(path.read_bytes()).count(b"\n") for path in work.glob("datatrove-full/kept/*.gz")
    )
    worker_bytes = max(ours.full.largest_process_bytes, report["timings"]["peak_worker_bytes"])
    their_cpu = theirs.cpu_ms_per_page(pages)
    rows = [
        ("CPU ms a page, less start-up", ours.cpu_ms_per_page(pages), their_cpu, "<=", 0.05),
        ("the same, with llama3", default.cpu_ms_per_page(pages), their_cpu, "<=", 0.10),
        ("wall s, with start-up", ours.full.wall, theirs.full.wall, "<=", 0.25),
        ("documents kept", report["documents"], kept, ">=", 0.90),
        ("CPU s, with start-up", ours.full.cpu, theirs.full.cpu, "", 0),
        ("start-up CPU s", ours.tiny.cpu, theirs.tiny.cpu, "", 0),
        ("start-up wall s", ours.tiny.wall, theirs.tiny.wall, "", 0),
        ("largest process MB", worker_bytes / 1e6, theirs.full.largest_process_bytes / 1e6, "", 0),
    ]
    passed = worker_bytes <= 1e9
    print(f"{f'{pages:,} pages, {WORKERS} workers':30}{'crawlmill':>11}{'datatrove':>11}{'ratio':>8}")
    for name, mine, other, sign, bar in rows:
        ratio = mine / other
        met = {"<=": ratio <= bar, ">=": ratio >= bar, "": True}[sign]
        verdict = f"  {sign} {bar}: {'met' if met else 'MISSED'}" if sign else ""
        print(f"{name:30}{mine:11,.1f}{other:11,.1f}{ratio:8.3f}{verdict}")
        passed &= met
    print(f"No process over 1 GB: {'met' if worker_bytes <= 1e9 else 'MISSED'}")
    for recipe in ("fineweb", "llama3"):
        stages = json.loads((work / f"{recipe}-full/report.json").read_text())["stages"]
        costs = ", ".join(f"{stage['name']} {1000 * stage['cpu_seconds'] / pages:.2f}" for stage in stages)
        print(f"{recipe}'s CPU ms a page by stage, with the loading of models: {costs}")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds tools/ and data/")
    parser.add_argument("--peer", type=Path, required=True, help="a Python that has datatrove")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # so that a log has our lines and a child's in order
    if not (options.shared / "tools/datatrove_baseline.py").exists():
        parser.error(
            f"{options.shared} lacks the baseline and its pages, which are not part of the repository"
        )
    with tempfile.TemporaryDirectory(prefix="crawlmill-bench-") as work:
        met = [
            compare(options.shared, options.peer, Path(work)),
            help_is_quick(),
            rules_agree(options.peer, Path(work)),
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
