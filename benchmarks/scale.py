"""How the corpus-wide stages, the plan and the storage requests grow with the corpus.

Each measurement runs in a process of its own. Exits with 1 if a bar is missed. Linux only.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # for the tests' servers

GB = 10**9
DOCUMENTS_IN_A_FILE, KEYS_IN_A_PIECE, BANDS = 25_000, 2_000_000, 14
CORPUS_WIDE = ("line_dedup", "minhash", "shuffle", "shard")

Bar = tuple[str, float, float | None]  # a figure, and the most that it may be


def write_corpus(folder: Path, documents: int, identical: bool) -> None:
    """Six lines of 20 words and a site's footer. Every tenth is the one before with another last word."""
    import numpy as np

    draw = np.random.default_rng(0)
    words = np.array(["".join(row) for row in draw.choice(list("abcdefghijklmnopqrstuvwxyz"), (5000, 6))])
    folder.mkdir()
    for first in range(0, documents, DOCUMENTS_IN_A_FILE):
        picks = draw.integers(1 if identical else len(words), size=(min(documents, DOCUMENTS_IN_A_FILE), 120))
        picks[1::10, :-1] = picks[::10, :-1]
        with (folder / f"{first}.jsonl").open("w") as file:
            for number, lines in enumerate(words[picks].reshape(-1, 6, 20).tolist(), first):
                site = 0 if identical else number // 100
                text = "\n".join(
                    [*map(" ".join, lines), f"Footer {words[site % 5000]} {words[site // 5000]}"]
                )
                print(json.dumps({"url": f"https://site{site}.test/{number}", "text": text}), file=file)


def curate_corpus(work: Path, inputs: str) -> dict:
    """On real Ray and Prefect, with this process as the driver."""
    import crawlmill

    changes = {"tokenize.tokenizer": str(work / "tokenizer-run/tokenizer")}
    report = crawlmill.run(
        work / inputs, work / f"{inputs}-out", only="line_dedup,minhash", set=changes, workers=2, offline=True
    )
    phases = report.timings.cpu_seconds
    return {
        "wall": report.timings.wall_seconds,
        "cpu": sum(
            seconds for title, seconds in phases.items() if title.startswith((*CORPUS_WIDE, "filter"))
        ),
        "driver": peak_bytes(),
        "worker": report.timings.peak_worker_bytes,
        "kept": report.documents,
    }


def _synthetic_keys(attempt, _, first: int):
    """Of each ten documents the first four are a chain: each shares one band with the one before."""
    import numpy as np
    import pyarrow as pa

    from core.hashing import scramble
    from pipeline.tasks.pieces import write_piece

    slots = np.arange(first, first + KEYS_IN_A_PIECE)
    docs, bands = np.divmod(slots, BANDS)
    shares = (docs % 10 == bands) & (bands >= 1) & (bands <= 3)
    keys = scramble(np.where(shares, slots - BANDS, slots).astype(np.uint64), 0)
    return write_piece(attempt, "keys", [pa.table({"key": keys, "doc": docs})])


def cluster_keys(work: Path, count: str) -> dict:
    """Every task runs in this one process, under a cap on its memory that the kernel enforces."""
    resource.setrlimit(resource.RLIMIT_DATA, (2 * GB, 2 * GB))
    from core.storage import locate
    from pipeline.dedup.minhash import MinHash, MinHashSettings
    from pipeline.steps.filtering import decide_keys
    from pipeline.tasks.phases import Phases, numbered, run_here
    from pipeline.tasks.pieces import read_batches

    phases, documents = Phases(locate(work / "keys"), run_here), -(-int(count) // BANDS)
    keys = phases.run("keys", "", _synthetic_keys, None, numbered(range(0, int(count), KEYS_IN_A_PIECE)))
    started = time.perf_counter()
    decisions = decide_keys(phases, "", MinHash(MinHashSettings()), keys, documents)
    seconds, right, rows = time.perf_counter() - started, 0, 0
    for batch in read_batches(phases.root, decisions):
        linked = batch.drop_null()
        docs, rows = linked["doc"].to_numpy(), rows + len(linked)
        right += int(
            ((linked["twin"].to_numpy() == docs - docs % 10) & (linked["size"].to_numpy() == 4)).sum()
        )
    expected = sum(len(range(place, documents, 10)) for place in (1, 2, 3))
    return {"wall": seconds, "peak": peak_bytes(), "wrong": max(rows, expected) - right}


def plan_files(work: Path, count: str) -> dict:
    from flows.request import Call, Request
    from tests.warcs import serve, write_listing

    paths = [
        f"crawl-data/X/segments/{n // 1000}.5/warc/CC-MAIN-20260101-20260102-{n:05d}.warc.gz"
        for n in range(int(count))
    ]
    write_listing(work / "mirror", paths)
    with serve(work / "mirror") as server:
        started = time.perf_counter()
        request = Request.check(Call("latest", work / "plan", mirror=server.url, offline=True))
        request.plan.save(request.root, None)
    return {"wall": time.perf_counter() - started, "files": len(request.plan.files)}


def count_requests(work: Path, count: str) -> dict:
    """Tiny files from S3 to S3, with the whole `llama3` recipe. The server does the counting."""
    from tests.object_store import object_store
    from tests.runs import run, words

    with object_store() as store:
        os.environ.update(store.environment)
        rows = {
            f"out/in/{n}.jsonl": json.dumps({"text": f"the {words(n, 60)} and."}).encode()
            for n in range(int(count))
        }
        store.files.pipe(rows, batch_size=8)
        before = sum(store.requests().values())
        skip = "language,repetition,gopher,c4,fineweb,quality"  # they would drop made-up words
        report = run(
            "s3://out/in",
            "s3://out/run",
            skip=skip,
            set={"tokenize.tokenizer": str(work / "tokenizer-run/tokenizer")},
        )
        return {"requests": sum(store.requests().values()) - before, "kept": report.documents}


def peak_bytes() -> int:
    [line] = (line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) * 1024


def _apart(function: Callable, work: Path, argument: object) -> dict:
    print(f"{function.__name__} {argument}", file=sys.stderr)
    command = [sys.executable, __file__, "--measure", function.__name__, str(work), str(argument)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    if result.returncode:
        sys.exit(result.stderr[-3000:])
    return json.loads(result.stdout)


def _pair(work: Path, sizes: tuple[int, int], identical: bool) -> Iterator[dict]:
    for size in sizes:
        name = f"{'identical' if identical else 'corpus'}-{size}"
        write_corpus(work / name, size, identical)
        yield _apart(curate_corpus, work, name)


def growth(name: str, small: float, large: float, most: float | None) -> Iterator[Bar]:
    yield f"{name}: {small:,.1f} to {large:,.1f}, times", large / small, most


def corpus(work: Path) -> Iterator[Bar]:
    small, large = _pair(work, (100_000, 1_000_000), identical=False)
    yield from growth("100,000 to 1,000,000 documents, wall s", small["wall"], large["wall"], 12)
    yield from growth("  CPU s of the corpus-wide phases", small["cpu"], large["cpu"], 12)
    yield from growth("  driver MB", small["driver"] / 1e6, large["driver"] / 1e6, 1.5)
    yield "  largest worker, GB", max(small["worker"], large["worker"]) / GB, 2
    yield "  share of the planted copies missed", (large["kept"] - 900_000) / 100_000, 0.01


def identical(work: Path) -> Iterator[Bar]:
    small, large = _pair(work, (10_000, 100_000), identical=True)
    yield from growth("10,000 to 100,000 identical pages, wall s", small["wall"], large["wall"], 10)
    yield from growth("  CPU s of the corpus-wide phases", small["cpu"], large["cpu"], 10)
    yield "  kept", large["kept"], 1


def keys(work: Path) -> Iterator[Bar]:
    found = _apart(cluster_keys, work, 100_000_000)
    yield "100 million keys on one core, wall s", found["wall"], None
    yield "  peak GB", found["peak"] / GB, 2
    yield "  documents with a wrong twin", found["wrong"], 0


def plan(work: Path) -> Iterator[Bar]:
    found = _apart(plan_files, work, 100_000)
    yield f"A plan for {found['files']:,} files, wall s", found["wall"], 10


def requests(work: Path) -> Iterator[Bar]:
    small, large = (_apart(count_requests, work, count) for count in (1000, 10_000))
    yield from growth(
        "1,000 to 10,000 tiny files, requests a file",
        small["requests"] / 1000,
        large["requests"] / 10_000,
        1.5,
    )
    yield "  documents lost", 10_000 - large["kept"], 0


PARTS = {part.__name__: part for part in (corpus, identical, keys, plan, requests)}


def all_met(bars: Iterator[Bar]) -> bool:
    """Prints each as it comes."""
    passed = True
    for name, value, most in bars:
        verdict = "" if most is None else f"  <= {most}: {'met' if value <= most else 'MISSED'}"
        print(f"{name:72}{value:9,.3f}{verdict}", flush=True)
        passed &= most is None or value <= most
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; default: all")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        name, work, argument = options.measure
        return print(json.dumps(globals()[name](Path(work), argument)))
    from tests.runs import run

    with tempfile.TemporaryDirectory(prefix="crawlmill-bench-") as folder:
        work = Path(folder)
        write_corpus(work / "few", 2000, identical=False)
        run(work / "few", work / "tokenizer-run", only="minhash", set={"tokenize.vocab_size": 16_000})
        passed = all_met(bar for part in options.parts or PARTS for bar in PARTS[part](work))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
