"""Every built-in recipe on a mirror of real pages, and then `llama3` with its optional stages.

Prints each stage's drops and CPU time. It fetches GPT-2's tokenizer and a small sentence encoder.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from core import storage
from core.formats.report import Report
from core.markdown import TextTable, markdown_table

WITH_OPTIONS = "llama3+"


def settings_of_runs(data: Path) -> dict[str, list[str]]:
    """With the nearest models to hand for those that a closed network lacks."""
    language, gpt2 = f"language.model={data}/models/lid.176.ftz", "tokenize.tokenizer=gpt2"
    items = f"decontaminate.benchmarks=[{data}/text/gsm8k_test.jsonl.gz,{data}/text/arc_easy.jsonl.gz]"
    options = ["paragraph_dedup.ngram=13", "semantic_dedup.max_similarity=0.95", items]
    return {
        "llama3": [language, gpt2],
        "fineweb": [language],
        "gpt3": [language, items],
        "dclm": [language, gpt2, "quality.model=bundled"],
        "indic": [language],
        WITH_OPTIONS: [language, gpt2, *options],
    }


def curate(name: str, settings: list[str], work: Path) -> Report:
    call = ["run", "latest", "--mirror", work / "mirror", "--out", work / name, "--workers", "2"]
    call += ["--recipe", name.rstrip("+"), *(f"--set={setting}" for setting in settings)]
    subprocess.run([sys.executable, "-m", "crawlmill", *call], check=True, stdout=sys.stderr)
    return Report.load(storage.locate(work / name))


def print_yields(reports: dict[str, Report]) -> None:
    drops = {name: {s.name: f"{s.dropped:,}" for s in report.stages} for name, report in reports.items()}
    costs: dict[str, str] = {}
    for report in reports.values():  # the first recipe that has a stage gives its cost
        for stage in report.stages:
            costs.setdefault(stage.name, f"{1000 * stage.cpu_seconds / max(stage.entered, 1):.2f}")
    rows = [[stage, *(own.get(stage, "") for own in drops.values()), ms] for stage, ms in costs.items()]
    totals = {
        "Documents kept": lambda report: f"{report.documents:,}",
        "Training tokens": lambda report: f"{report.train.tokens:,}",
    }
    rows += [[title, *map(figure, reports.values()), ""] for title, figure in totals.items()]
    header = ["Dropped by", *reports, "CPU ms a page entering"]
    print(markdown_table(TextTable(header, rows, range(1, len(header)))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds tools/ and data/")
    parser.add_argument("--work", type=Path, help="keep the runs here")
    options = parser.parse_args()
    make_snapshot = options.shared / "tools/make_snapshot.py"
    if not make_snapshot.exists():
        parser.error(f"{options.shared} lacks the real pages, which are not part of the repository")
    with tempfile.TemporaryDirectory(prefix="crawlmill-bench-") as scratch:
        work = options.work or Path(scratch)
        if not (work / "mirror").exists():
            subprocess.run([sys.executable, make_snapshot, work / "mirror"], check=True, stdout=sys.stderr)
        runs = settings_of_runs((options.shared / "data").resolve())
        print_yields({name: curate(name, settings, work) for name, settings in runs.items()})


if __name__ == "__main__":
    main()
