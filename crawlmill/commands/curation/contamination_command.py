"""`crawlmill contamination`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from core.console import say
from core.errors import RunError

ITEMS_SHOWN = 20  # of each benchmark


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("contamination", "search a finished run for benchmarks' items; exit 1 if it has any")
    parser.add_argument("folder", metavar="DIR", help="a finished run")
    parser.add_argument(
        "--benchmark",
        required=True,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="benchmark files, or folders of them",
    )
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME",
        help="a field with an item's text, if not a usual one",
    )
    parser.set_defaults(action=contamination)


def contamination(options: Namespace) -> None:
    from rich.console import Console
    from rich.progress import track

    from core import storage
    from core.formats.manifest import Manifest
    from core.formats.report import Report
    from pipeline.decontamination.check import Check, by_folder, dataset_files, folder_of, leftovers
    from pipeline.decontamination.files import find_benchmarks
    from pipeline.decontamination.findings import ContaminationReport, by_benchmark
    from pipeline.decontamination.matcher import MIN_WORDS, Benchmarks
    from pipeline.ledger.contamination import benchmark_line
    from pipeline.mixing.merging import SourceRun

    root = storage.locate(options.folder)
    run = SourceRun(root, Manifest.load(root), Report.load(root))
    paths = dataset_files(run.manifest.files)
    for name in sorted(run.manifest.changed(root) & {"tokenizer", *map(folder_of, paths)}):
        raise RunError(f"{root / name} is not whole. Copy it again, or repeat the run's command.")
    min_words = run.report.settings.get("decontaminate", {}).get("min_words", MIN_WORDS)
    benchmarks = Benchmarks(tuple(find_benchmarks(options.benchmark)), tuple(options.field), min_words)
    entries = benchmarks.matcher.entries
    common = ContaminationReport.load(root).common_ngrams if run.report.contamination else []
    if common:
        say(f"Ignoring {len(common):,} common 13-grams, as the run did.")

    check = Check(benchmarks, run.tokenizer(), common)
    shown = track(paths, "Searching", console=Console(stderr=True), disable=not sys.stderr.isatty())
    folders = by_folder(paths, [check.search(root, path) for path in shown])
    for name, findings in folders.items():
        print(f"{name}/, {findings.documents:,} document(s)")
        for benchmark in by_benchmark(entries, findings):
            print(f"  {benchmark_line(benchmark.summary())}")
            for item in benchmark.found[:ITEMS_SHOWN]:
                print(f"    item {item.item} in {', '.join(item.examples)}: {item.start!r}")
    if left := leftovers(folders):
        raise RunError(f"{left}. Repeat the run with --set decontaminate.benchmarks=[FILE,...].")
