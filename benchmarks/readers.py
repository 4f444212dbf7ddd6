"""CPU time of the opt-out stages for a web page, and of PDF extraction for a page of a PDF file."""

import argparse
import gzip
import tempfile
import time
from pathlib import Path

from flows.request import Call, Request
from pipeline.curate import curate

STAGES = ["opt_out", "robots"]


def opt_outs(inputs: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
        for name in ("warm-up", "timed"):
            job = Request.check(Call(inputs, Path(scratch, name), only=STAGES, skip="tokenize")).job()
            with job.claimed() as lease:
                report = curate(job, lease)
    stages = {stage.name: stage for stage in report.stages}
    # Its phases of its own, which read and move rows too, and not only the stage's code.
    phases = sum(s for title, s in report.timings.cpu_seconds.items() if title.startswith("robots"))
    for name, seconds in (("opt_out", stages["opt_out"].cpu_seconds), ("robots", phases)):
        stage = stages[name]
        print(
            f"{name}: {1000 * seconds / stage.entered:.3f} ms a page, {stage.dropped} of {stage.entered} dropped"
        )
    print(*report.notes)


def pdfs(paths: list[Path]) -> None:
    import pypdfium2

    from pipeline.extraction.pdf.text import pdf_text

    files = [
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths
    ]
    pages = sum(len(pypdfium2.PdfDocument(data)) for data in files)
    started = time.process_time()
    characters = sum(len(pdf_text(data)) for data in files)
    milliseconds = 1000 * (time.process_time() - started)
    print(
        f"pdf: {milliseconds / pages:.1f} ms a page; {len(files)} files, {pages} pages, {characters:,} characters"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warc", nargs="+", help="WARC files or folders, with pages and robots.txt captures")
    parser.add_argument("--pdf", nargs="+", type=Path, help="sound PDF files, which may be gzipped")
    args = parser.parse_args()
    if not (args.warc or args.pdf):
        parser.error("give --warc or --pdf")
    if args.warc:
        opt_outs(args.warc)
    if args.pdf:
        pdfs(args.pdf)


if __name__ == "__main__":
    main()
