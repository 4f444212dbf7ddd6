"""What each content filter, and paragraph or semantic dedup, removes from some pages, and at what cost.

Each runs alone, in this process, after the default recipe's language, dedup and domain stages.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.errors import CrawlmillError
from core.report import Report
from flows.request import Call, Request
from pipeline.curate import curate

BEFORE = ["url", "language", "url_dedup", "line_dedup", "minhash", "domain"]
STAGES = ["ngram_coverage", "token_kl", "strip_urls", "refinedweb", "paragraph_dedup"]


def run_after_dedup(stage: str, inputs: list[str], folder: Path) -> tuple[Report, pa.Table]:
    """All runs share the folder, so the pages are read once."""
    recipe, out = folder / "recipe.yaml", folder / "out"
    recipe.write_text(f"stages: [{', '.join([*BEFORE, stage])}]")
    job = Request.check(Call(inputs, out, recipe, skip=["tokenize"], workers=1)).job()
    with job.claimed() as lease:
        return curate(job, lease), pq.read_table(sorted(out.glob("ledger/*.parquet")))


def print_drops(stage: str, ledger: pa.Table) -> None:
    urls = dict(zip(ledger["id"].to_pylist(), ledger["url"].to_pylist(), strict=True))
    for row in ledger.filter(pc.field("stage") == stage).select(["url", "twin"]).to_pylist():
        print("   ", row["url"], *(["like", urls[row["twin"]]] if row["twin"] else []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", help="as for `crawlmill run`")
    parser.add_argument("--stage", action="append", choices=[*STAGES, "semantic_dedup"], help="only these")
    parser.add_argument("--list", action="store_true", help="print the URL of each dropped page")
    arguments = parser.parse_args()
    print("stage             pages  skipped  dropped  lost lines  lines lost  CPU ms a page")
    with tempfile.TemporaryDirectory() as folder:
        for stage in arguments.stage or STAGES:
            try:
                report, ledger = run_after_dedup(stage, arguments.inputs, Path(folder))
            except CrawlmillError as error:
                sys.exit(str(error))
            own = report.stages[-1]
            column = f"{stage}_lines_removed"
            lines = ledger[column].drop_null().to_pylist() if column in ledger.column_names else []
            print(
                f"{stage:<16}{own.entered:>7,}{sum(own.skipped.values()):>9,}{own.dropped:>9,}"
                f"{sum(map(bool, lines)):>12,}{sum(lines):>12,}"
                f"{1000 * own.cpu_seconds / max(own.entered, 1):>15.2f}"
            )
            if arguments.list:
                print_drops(stage, ledger)


if __name__ == "__main__":
    main()
