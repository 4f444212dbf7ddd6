"""Tables that a task writes: work files, which later tasks stream, and Parquet results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Self, TypedDict, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from core.formats.shards import format_metadata
from pipeline.tasks.attempt import Attempt

BATCH_ROWS = 1 << 16
GULP_BYTES = 8 << 20  # reordering token lists takes Arrow about ten times their size

T = TypeVar("T")


class Piece(TypedDict):
    path: str
    rows: int
    bytes: int  # in memory
    tokens: int


class PieceWriter:
    """Creates its file at the first write, which also sets the schema."""

    def __init__(self, attempt: Attempt, suffix: str) -> None:
        self.attempt = attempt
        self.piece = Piece(path=attempt.new_path(f"{suffix}.arrows"), rows=0, bytes=0, tokens=0)
        self._stack = ExitStack()
        self._writer: pa.RecordBatchStreamWriter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.__exit__(*error)  # type: ignore[arg-type]

    def write(self, table: pa.Table | pa.RecordBatch) -> None:
        if self._writer is None:
            stream = self._stack.enter_context(self.attempt.create(self.piece["path"]))
            options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            self._writer = self._stack.enter_context(pa.ipc.new_stream(stream, table.schema, options=options))
        self._writer.write_table(pa.table(table), max_chunksize=BATCH_ROWS)
        self.piece["rows"] += len(table)
        self.piece["bytes"] += table.nbytes
        if "tokens" in table.column_names:
            self.piece["tokens"] += pc.sum(table["tokens"]).as_py() or 0


def write_piece(attempt: Attempt, suffix: str, tables: Iterable[pa.Table | pa.RecordBatch]) -> Piece:
    with PieceWriter(attempt, suffix) as writer:
        for table in tables:
            writer.write(table)
    return writer.piece


def read_batches(root: UPath, pieces: Iterable[Piece]) -> Iterator[pa.RecordBatch]:
    for piece in pieces:
        if piece["rows"]:
            with (root / piece["path"]).open("rb") as stream:
                yield from pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False))


def read_table(root: UPath, pieces: Iterable[Piece]) -> pa.Table | None:
    """None if the pieces have no rows."""
    batches = list(read_batches(root, pieces))
    return pa.Table.from_batches(batches) if batches else None


def read_whole(root: UPath, piece: Piece) -> pa.Table:
    """With its schema, even if it has no rows."""
    with (root / piece["path"]).open("rb") as stream:
        return pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


class ParquetResult:
    """A result file, created at the first write. Each write is a row group, or several."""

    def __init__(self, attempt: Attempt, stack: ExitStack, path: str) -> None:
        self._stack = stack
        self._stream, self.entry = stack.enter_context(attempt.publish(path))
        self._writer: pq.ParquetWriter | None = None

    def write(self, table: pa.Table, group_rows: int | None = None) -> None:
        if self._writer is None:
            schema = table.schema.with_metadata(format_metadata())
            self._writer = self._stack.enter_context(
                pq.ParquetWriter(self._stream, schema, compression="zstd")
            )
        if len(table):
            self._writer.write_table(table.combine_chunks(), group_rows)
        self.entry.rows = (self.entry.rows or 0) + len(table)


def publish_parquet(
    attempt: Attempt, path: str, tables: Iterable[pa.Table], group_rows: int | None = None
) -> dict[str, Any]:
    """Gives its entry for the manifest."""
    with ExitStack() as stack:
        result = ParquetResult(attempt, stack, path)
        for table in tables:
            result.write(table, group_rows)
    return result.entry.model_dump()


def gulps(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Small batches gathered into tables of a bounded size."""
    return map(pa.Table.from_batches, bundles(batches, lambda batch: batch.nbytes, GULP_BYTES))


def bundles(
    items: Iterable[T], size_of: Callable[[T], int], full: int, most: int | None = None
) -> Iterator[list[T]]:
    """Neighbouring items. A bundle ends once their sizes add up to `full`, or it holds `most`."""
    bundle: list[T] = []
    size = 0
    for item in items:
        bundle.append(item)
        size += size_of(item)
        if size >= full or len(bundle) == most:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle
