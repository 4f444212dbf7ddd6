"""The first phase: a task for each file reads it, runs the first stages and cuts it into parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from core.errors import RunError
from core.formats.manifest import fingerprint
from pipeline.insights.excerpts import thinned
from pipeline.mixing.annealing import SCORES
from pipeline.opt_outs.captures import captures_in
from pipeline.sources.read import ReadSettings, downloaded, read_records
from pipeline.sources.records import CutFileError, InputFile, Record
from pipeline.sources.streams import open_seekable
from pipeline.stage import Stage
from pipeline.steps.failures import Failures
from pipeline.steps.packing import pack_parts
from pipeline.steps.parts import Corpus, Part
from pipeline.steps.plan import Plan, document_id, file_key, task_key
from pipeline.steps.rows import apply_stages
from pipeline.tasks.attempt import Attempt, Downloads, Task
from pipeline.tasks.phases import Phases
from pipeline.tasks.pieces import Piece, PieceWriter, bundles, write_piece

BATCH_RECORDS, BATCH_BYTES = 512, 24 << 20
LAST_PAGE_BYTES = 4 << 20  # room for the page that fills a batch; a larger one costs a copy
PART_RECORDS = 100_000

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
        "robots_header": pa.string(),
        "tdm_header": pa.string(),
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
    phases: Phases, plan: Plan, settings: ReadSettings, stages: list[Stage], done: str, failures: Failures
) -> Corpus:
    """`done` is the fingerprint of reading and of `stages`."""
    usual_bytes = plan.estimated_bytes / len(plan.files)
    reading = Reading(settings, stages, plan.part_bytes, usual_bytes, plan.excerpt_one_in)
    done = fingerprint(done, plan.part_bytes, plan.excerpt_one_in)
    tasks, downloads = file_tasks(plan.files), download_cap(plan, settings)
    written = phases.run("read", done, _read_file, reading, tasks, failures.note, downloads=downloads)
    failures.check()

    parts, starts, captures = [], [], []
    records = 0
    for file, value in zip(plan.files, written, strict=True):
        pieces, captured = value or ((), None)
        starts.append(records)
        for piece in pieces:
            parts.append(Part(piece, file.path, records))
            records += piece["rows"]
        failures.settle(file.path, records - starts[-1])
        if captured:
            captures.append(captured)
    if failures.errors and not parts:
        raise RunError(f"no file could be read:\n{failures.listed()}")
    if not parts:  # one empty part gives every result file its schema
        task = Task("none", "no input", None)
        parts = [Part(phases.run("read", done, _read_nothing, stages, [task])[0], task.label, 0)]
    state = fingerprint(done, plan.fingerprint, starts, records)
    corpus = Corpus(parts, [file_key(file) for file in plan.files], starts, state, captures=captures)
    return pack_parts(phases, corpus) if plan.has_many_files else corpus


def file_tasks(files: list[InputFile]) -> list[Task]:
    return [Task(task_key(file), file.path, file) for file in files]


def download_cap(plan: Plan, settings: ReadSettings) -> Downloads | None:
    most = settings.max_downloads or plan.download_limit
    return Downloads(most, partial(downloaded, settings=settings)) if most else None


def _read_file(attempt: Attempt, reading: Reading, file: InputFile) -> tuple[list[Piece], Piece | None]:
    """The parts, and the sites' own robots.txt and tdmrep.json files, if any are among the records."""
    pieces = []
    with PieceWriter(attempt, "captures") as captures:
        for number, batches in groupby(_batches(attempt, reading, file, captures), key=lambda pair: pair[0]):
            tables = (apply_stages(attempt, batch, reading.stages) for _, batch in batches)
            thin = (thinned(table, reading.excerpt_one_in) for table in tables)
            pieces.append(write_piece(attempt, str(number), thin))
    return pieces, captures.piece if captures.piece["rows"] else None


def _read_nothing(attempt: Attempt, stages: list[Stage], _: None) -> Piece:
    return write_piece(attempt, "0", [apply_stages(attempt, pa.RecordBatch.from_pylist([], SCHEMA), stages)])


def _batches(
    attempt: Attempt, reading: Reading, file: InputFile, captures: PieceWriter
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each with the number of its part. The cuts depend on the file's content alone."""
    records = whole_records(attempt, file, reading.settings)
    scores = _stored_scores(file) if file.format == "documents" else {}
    position = part = part_start = part_bytes = 0
    while True:
        with attempt.timing("read"):
            pages = _Pages()
            taken = next(in_batches(map(pages.take_from, records)), [])
            batch = _to_batch(taken, pages.column(), file, position)
            for name, column in scores.items():
                batch = batch.append_column(name, column.slice(position, len(taken)))
        if not taken:
            return
        if len(captured := captures_in(taken)):
            captures.write(captured)
        attempt.count_fates("read", batch["reason"])
        yield part, batch
        position += len(taken)
        part_bytes += sum(record.size for record in taken)
        if part_bytes >= reading.part_bytes or position - part_start >= PART_RECORDS:
            part, part_start, part_bytes = part + 1, position, 0
        bytes_read = taken[-1].offset if file.format == "warc" else 0
        attempt.advance(len(taken), bytes_read / max(file.size or reading.usual_file_bytes, 1))


def _stored_scores(file: InputFile) -> dict[str, pa.Array]:
    """Of a run's documents, so that a mix of runs anneals on the best too."""
    with open_seekable(file.copy or file.uri) as stream:
        stored = pq.ParquetFile(stream)
        table = stored.read([name for name in SCORES if name in stored.schema_arrow.names], use_threads=False)
    missing = dict.fromkeys(SCORES, pa.nulls(stored.metadata.num_rows, pa.float32()))
    return missing | {name: table[name].combine_chunks().cast(pa.float32()) for name in table.column_names}


def whole_records(attempt: Attempt, file: InputFile, settings: ReadSettings) -> Iterator[Record]:
    try:
        yield from read_records(file, settings)
    except CutFileError as error:
        attempt.error = str(error)  # the file has failed, but --max-failed-files keeps what came before


def in_batches(records: Iterator[Record]) -> Iterator[list[Record]]:
    return bundles(records, lambda record: record.size, BATCH_BYTES, BATCH_RECORDS)


class _Pages:
    """A batch's `html`. A page moves here as it is read, while in the CPU's cache, and is held once."""

    def __init__(self) -> None:
        self._data = pa.allocate_buffer(BATCH_BYTES + LAST_PAGE_BYTES, resizable=True)
        self._offsets = [0]
        self._is_page: list[bool] = []

    def take_from(self, record: Record) -> Record:
        start, page = self._offsets[-1], record.html or b""
        end = start + len(page)
        if end > self._data.size:
            self._data.resize(end)
        memoryview(self._data).cast("B")[start:end] = page
        self._offsets.append(end)
        self._is_page.append(record.html is not None)
        record.html = None
        return record

    def column(self) -> pa.LargeBinaryArray:
        valid = pa.array(self._is_page, pa.bool_()).buffers()[1]
        offsets = pa.array(self._offsets, pa.int64()).buffers()[1]
        buffers = [valid, offsets, self._data[: self._offsets[-1]]]
        return pa.Array.from_buffers(pa.large_binary(), len(self._is_page), buffers)


def _to_batch(
    records: list[Record], pages: pa.LargeBinaryArray, file: InputFile, first: int
) -> pa.RecordBatch:
    key, positions = file_key(file), range(first, first + len(records))
    columns: dict[str, Any] = {
        name: [getattr(record, name, None) for record in records] for name in SCHEMA.names
    }
    columns["id"] = [document_id(key, position) for position in positions]
    columns["html"] = pages
    columns["position"] = list(positions)
    columns["source"] = [file.path] * len(records)
    columns["source_name"] = [record.source_name or file.source_name for record in records]
    columns["stage"] = ["read" if record.reason else None for record in records]
    return pa.record_batch(columns, SCHEMA)
