"""The first phase: a task for each file reads it, runs the first stages and cuts it into parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa

from core.errors import RunError
from core.manifest import FailedFile, fingerprint
from pipeline.insights.excerpts import thinned
from pipeline.sources.read import ReadSettings, downloaded, read_records
from pipeline.sources.records import BlockedError, CutFileError, InputFile, Record
from pipeline.stage import Stage
from pipeline.steps.packing import pack_parts
from pipeline.steps.parts import Corpus, Part
from pipeline.steps.plan import Plan, document_id, file_key
from pipeline.steps.rows import apply_stages
from pipeline.tasks.attempt import Attempt, Downloads, Task
from pipeline.tasks.parcel import NodeError
from pipeline.tasks.phases import Phases, failure
from pipeline.tasks.pieces import Piece, write_piece

BATCH_RECORDS, BATCH_BYTES = 512, 24 << 20
PART_RECORDS = 100_000
FAILURES_BEFORE_GIVING_UP = 20  # past those allowed: by then the source is down, not a file
FAILURES_NAMED = 30

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "url": pa.string(),
        "source": pa.string(),
        "offset": pa.int64(),
        "stage": pa.string(),
        "reason": pa.string(),
        "size": pa.int64(),
        "text_bytes": pa.int64(),
        "language": pa.string(),
        "domain": pa.string(),
        "twin": pa.string(),
        "date": pa.timestamp("us", "UTC"),
        "source_id": pa.string(),
        "source_name": pa.string(),
        "error": pa.string(),
        "position": pa.int64(),
        "content_type": pa.string(),
        "html": pa.large_binary(),
        "text": pa.string(),
        "line_kinds": pa.string(),
        "excerpt": pa.string(),
    }
)


@dataclass(frozen=True)
class Reading:
    settings: ReadSettings
    stages: list[Stage]
    part_bytes: int
    usual_file_bytes: float
    excerpt_one_in: int


def read_files(
    phases: Phases, plan: Plan, settings: ReadSettings, stages: list[Stage], done: str, max_failed: int
) -> tuple[Corpus, list[FailedFile]]:
    """`done` is the fingerprint of reading and of `stages`."""
    errors: dict[str, str] = {}

    def note_failure(task: Task, error: Exception) -> None:
        if not isinstance(error, RunError) or isinstance(error, NodeError):  # no fault of the file's
            raise failure("read", task, error) from error
        errors[task.label] = str(error)
        if isinstance(error, BlockedError) or len(errors) > max_failed + FAILURES_BEFORE_GIVING_UP:
            raise _too_many(errors, len(plan.files))

    usual_bytes = plan.estimated_bytes / len(plan.files)
    reading = Reading(settings, stages, plan.part_bytes, usual_bytes, plan.excerpt_one_in)
    tasks = [Task(f"{file_key(file)}-{fingerprint(*file.identity)}", file.path, file) for file in plan.files]
    done = fingerprint(done, plan.part_bytes, plan.excerpt_one_in)
    most = settings.max_downloads or plan.download_limit
    downloads = Downloads(most, partial(downloaded, settings=settings)) if most else None
    written = phases.run("read", done, _read_file, reading, tasks, note_failure, downloads=downloads)
    if len(errors) > max_failed:
        raise _too_many(errors, len(plan.files))

    parts, starts, failed = [], [], []
    records = 0
    for file, pieces in zip(plan.files, written, strict=True):
        starts.append(records)
        for piece in pieces or ():
            parts.append(Part(piece, file.path, records))
            records += piece["rows"]
        if file.path in errors:
            failed.append(
                FailedFile(path=file.path, error=errors[file.path], records_kept=records - starts[-1])
            )
    if errors and not parts:
        raise RunError(f"no file could be read:\n{_listed(errors)}")
    if not parts:  # one empty part gives every result file its schema
        task = Task("none", "no input", None)
        parts = [Part(phases.run("read", done, _read_nothing, stages, [task])[0], task.label, 0)]
    state = fingerprint(done, plan.fingerprint, starts, records)
    corpus = Corpus(parts, [file_key(file) for file in plan.files], starts, state)
    return pack_parts(phases, corpus) if plan.has_many_files else corpus, failed


def _listed(errors: dict[str, str]) -> str:
    lines = [error if path in error else f"{path}: {error}" for path, error in sorted(errors.items())]
    return "\n".join(f"  {line}" for line in lines[:FAILURES_NAMED])


def _too_many(errors: dict[str, str], files: int) -> RunError:
    return RunError(
        f"{len(errors)} of {files} files failed:\n{_listed(errors)}\n"
        "Finished work is kept. Repeat the command to try these again, "
        f"or add --max-failed-files {len(errors)} to go on without them."
    )


def _read_file(attempt: Attempt, reading: Reading, file: InputFile) -> list[Piece]:
    pieces = []
    for number, batches in groupby(_batches(attempt, reading, file), key=lambda pair: pair[0]):
        tables = (apply_stages(attempt, batch, reading.stages) for _, batch in batches)
        pieces.append(write_piece(attempt, str(number), (thinned(t, reading.excerpt_one_in) for t in tables)))
    return pieces


def _read_nothing(attempt: Attempt, stages: list[Stage], _: None) -> Piece:
    return write_piece(attempt, "0", [apply_stages(attempt, pa.RecordBatch.from_pylist([], SCHEMA), stages)])


def _batches(attempt: Attempt, reading: Reading, file: InputFile) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each with the number of its part. The cuts depend on the file's content alone."""
    records = _whole_records(attempt, file, reading.settings)
    position = part = part_start = part_bytes = 0
    while True:
        with attempt.timing("read"):
            taken = _take(records)
            batch = _to_batch(taken, file, position)
        if not taken:
            return
        attempt.count_fates("read", batch["reason"])
        yield part, batch
        position += len(taken)
        part_bytes += sum(record.size for record in taken)
        if part_bytes >= reading.part_bytes or position - part_start >= PART_RECORDS:
            part, part_start, part_bytes = part + 1, position, 0
        bytes_read = taken[-1].offset if file.format == "warc" else 0
        attempt.advance(len(taken), bytes_read / max(file.size or reading.usual_file_bytes, 1))


def _whole_records(attempt: Attempt, file: InputFile, settings: ReadSettings) -> Iterator[Record]:
    try:
        yield from read_records(file, settings)
    except CutFileError as error:
        attempt.error = str(error)  # the file has failed, but --max-failed-files keeps what came before


def _take(records: Iterator[Record]) -> list[Record]:
    taken, size = [], 0
    for record in records:
        taken.append(record)
        size += record.size
        if len(taken) >= BATCH_RECORDS or size >= BATCH_BYTES:
            break
    return taken


def _to_batch(records: list[Record], file: InputFile, first: int) -> pa.RecordBatch:
    key, positions = file_key(file), range(first, first + len(records))
    columns: dict[str, Any] = {
        name: [getattr(record, name, None) for record in records] for name in SCHEMA.names
    }
    columns["id"] = [document_id(key, position) for position in positions]
    columns["position"] = list(positions)
    columns["source"] = [file.path] * len(records)
    columns["source_name"] = [record.source_name or file.source_name for record in records]
    columns["stage"] = ["read" if record.reason else None for record in records]
    return pa.record_batch(columns, SCHEMA)
