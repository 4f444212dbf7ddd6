"""How `fineweb`, from WARC files to GPT-2 tokens, scales with the workers and with distinct pages.

Each real page is written ten times. In each version, every three words that stand side by side are put in
an order that a hash of them and of the version picks. So the markup, the words, the lines and the repeated
passages are the original's, and the filters judge it much alike, but two versions share few 5-grams.

Times are the report's, which leave out the start of Ray and Prefect. Exits with 1 if a bar is missed.
Needs Linux and two cores, and nothing else should be running on the machine.
"""

import argparse
import itertools
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from scale import Bar, all_met, growth, peak_bytes
from zlib_ng import gzip_ng

VERSIONS, FILES, TINY_PAGES = 10, 8, 16
THREE_WORDS = re.compile(rb"( [A-Za-z]++ [A-Za-z]++ [A-Za-z]++)(?= )")


@dataclass(frozen=True)
class Run:
    seconds: float
    kept: int
    driver_bytes: int
    worker_bytes: int


def versions_of(html: bytes) -> Iterator[bytes]:
    pieces = THREE_WORDS.split(html)
    triples = [(zlib.crc32(words), list(itertools.permutations(words.split()))) for words in pieces[1::2]]
    for version in range(VERSIONS):
        pieces[1::2] = [b" %b %b %b" % orders[key // 6**version % 6] for key, orders in triples]
        yield b"".join(pieces)


def response(url: str, html: bytes) -> bytes:
    """A WARC record, as a gzip member. Pages saved as UTF-8 may still declare their old charset."""
    charset = b"; charset=utf-8" if html.decode(errors="replace").encode() == html else b""
    block = b"HTTP/1.1 200 OK\r\nContent-Type: text/html%b\r\n\r\n%b" % (charset, html)
    header = f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\nContent-Length: {len(block)}"
    return gzip_ng.compress(b"%b\r\n\r\n%b\r\n\r\n" % (header.encode(), block), 2)


def write_file(folder: Path, number: int, pages: list[dict], versions: int) -> None:
    """The pages once for each version, as `VERSION-NUMBER.warc.gz`."""
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        files = [stack.enter_context((folder / f"{n}-{number}.warc.gz").open("wb")) for n in range(versions)]
        for page in pages:
            for version, (file, html) in enumerate(zip(files, versions_of(page["html"]), strict=False)):
                file.write(response(f"{page['url']}?version={version}", html))


def write_inputs(shared: Path, work: Path, most_pages: int | None) -> int:
    """Gives the number of real pages."""
    paths = sorted(shared.glob("data/pages/*.parquet"))
    pages = [page for path in paths for page in pq.read_table(path, columns=["url", "html"]).to_pylist()]
    pages = pages[:most_pages]
    for number in range(2):
        write_file(work / "tiny", number, pages[number:TINY_PAGES:2], 1)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(write_file, work / "pages", n, pages[n::FILES], VERSIONS) for n in range(FILES)]
        for job in jobs:
            job.result()
    os.sync()  # or the first runs would share the machine with the writing
    return len(pages)


def _drive(inputs: Path, out: Path, workers: int) -> Run:
    import crawlmill

    with out.with_name("log").open("w") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    report = crawlmill.run(inputs, out, recipe="fineweb", workers=workers)
    return Run(report.timings.wall_seconds, report.documents, peak_bytes(), report.timings.peak_worker_bytes)


def curate(work: Path, inputs: str, workers: int) -> Run:
    """In a new process, whose peak is the driver's."""
    print(f"{inputs} with {workers} worker(s)", file=sys.stderr)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        run = pool.submit(_drive, work / inputs, work / "out", workers).result()
    shutil.rmtree(work / "out")
    return run


def bars(work: Path, pages: int) -> Iterator[Bar]:
    curate(work, "tiny", 2)  # only fills caches: compiled kernels and the tokenizer's download
    tiny, small, large = (curate(work, inputs, 2) for inputs in ("tiny", "pages/0-*", "pages"))
    yield from growth(f"{pages:,} to {VERSIONS * pages:,} pages, wall s", small.seconds, large.seconds, 11)
    yield from growth("  driver MB", small.driver_bytes / 1e6, large.driver_bytes / 1e6, 1.25)
    yield from growth("  largest worker MB", small.worker_bytes / 1e6, large.worker_bytes / 1e6, 1.25)
    off = abs(large.kept / small.kept / VERSIONS - 1)
    yield f"  documents kept: {small.kept:,} to {large.kept:,}, share off tenfold", off, 0.05

    two = large.seconds - tiny.seconds
    one = curate(work, "pages", 1).seconds - curate(work, "tiny", 1).seconds
    name = f"One worker to two ({one / two:.2f} times as fast), wall s less start-up"
    yield from growth(name, one, two, 0.588)  # 1 / 1.7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds data/")
    parser.add_argument("--pages", type=int, help="use only this many real pages, for a trial")
    options = parser.parse_args()
    if not (options.shared / "data/pages").is_dir():
        parser.error(f"{options.shared} lacks the pages, which are not part of the repository")
    with tempfile.TemporaryDirectory(prefix="crawlmill-bench-") as folder:
        work = Path(folder)
        (work / "models").mkdir()
        shutil.copy(options.shared / "data/models/lid.176.ftz", work / "models")
        os.environ["CRAWLMILL_MODELS"] = str(work / "models")
        sys.exit(0 if all_met(bars(work, write_inputs(options.shared, work, options.pages))) else 1)


if __name__ == "__main__":
    main()
