"""At the end of a run: check that nothing is left, and report what the stage found."""

from collections import Counter

import pyarrow.parquet as pq

from core.errors import RunError
from core.formats.ledger import LEDGER
from core.formats.manifest import StoredFile
from core.formats.report import Contamination
from pipeline.decontamination.check import Check, by_folder, dataset_files, folder_of, leftovers
from pipeline.decontamination.findings import ContaminationReport, Findings, by_benchmark
from pipeline.decontamination.stage import ITEMS, CountingDecontaminate, Decontaminate
from pipeline.ledger.finish import publish
from pipeline.mixing.tokenizing import PackedTokenizer
from pipeline.steps.job import Job
from pipeline.steps.parts import Corpus
from pipeline.steps.plan import file_key
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, gulps, read_batches


def conclude(
    job: Job,
    phases: Phases,
    state: str,
    corpus: Corpus,
    files: list[StoredFile],
    tokenizer: PackedTokenizer | None,
) -> tuple[Contamination | None, list[StoredFile]]:
    """The summary for report.json, and the file that has the rest."""
    (job.root / ContaminationReport.file_name).unlink(missing_ok=True)
    stage = next((stage for stage in job.stages if isinstance(stage, Decontaminate) and stage.files), None)
    if stage is None:
        return None, []
    common: list[str] = []
    if isinstance(stage, CountingDecontaminate):
        keys = numbered([corpus.keys[stage.name]], ["the whole corpus"])
        [common] = phases.run("common 13-grams", state, _common_ngrams, stage.settings.max_documents, keys)
    spared = frozenset(file_key(file) for file in job.plan.files if file.source_name in stage.spared_sources)

    paths = dataset_files(files) + sorted(file.path for file in files if folder_of(file.path) == LEDGER)
    check = Check(stage.benchmarks, tokenizer, common, spared)
    values = phases.run("check contamination", state, _search, check, numbered(paths, paths))
    folders = by_folder(paths, [Findings(**value) for value in values])
    removed = folders.pop(LEDGER)
    if left := leftovers(folders):
        raise RunError(
            f"{left}. The run is left unfinished, so that nothing trains on it. If a later stage rewrites "
            "text, move decontaminate after it. Otherwise this is a bug in crawlmill: please report it."
        )

    benchmarks = by_benchmark(stage.benchmarks.matcher.entries, removed)
    stored = ContaminationReport(action=stage.settings.action, benchmarks=benchmarks, common_ngrams=common)
    summary = Contamination(
        action=stored.action,
        benchmarks=[benchmark.summary() for benchmark in benchmarks],
        common_ngrams=len(common),
        checked={name: own.documents for name, own in folders.items()},
    )
    return summary, [publish(job.root, stored.file_name, stored.to_json().encode())]


def _common_ngrams(attempt: Attempt, max_documents: int, keys: list[Piece]) -> list[str]:
    counts: Counter[int] = Counter()
    for table in gulps(read_batches(attempt.root, keys)):
        counts.update(table["key"].to_pylist())
    return sorted(f"{key:016x}" for key, documents in counts.items() if documents > max_documents)


def _search(attempt: Attempt, check: Check, path: str) -> dict:
    """A ledger says what the stage found. Any other file is searched again."""
    if folder_of(path) != LEDGER:
        findings = check.search(attempt.root, path)
        attempt.advance(findings.documents)
        return findings.model_dump(mode="json")
    findings = Findings()
    with (attempt.root / path).open("rb") as stream:
        for batch in pq.ParquetFile(stream).iter_batches(columns=["id", ITEMS], use_threads=False):
            for row in batch.filter(batch[ITEMS].is_valid()).to_pylist():
                findings.add(row["id"], row[ITEMS])
    return findings.model_dump(mode="json")
