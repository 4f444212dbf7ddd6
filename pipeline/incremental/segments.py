"""Add a finished run's kept documents to the index, as one segment."""

import secrets
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from core import storage
from core.formats.manifest import fingerprint
from pipeline.incremental.index import FILES, Index, keys_name
from pipeline.incremental.stage import IncrementalDedup
from pipeline.ledger.tables import WrittenPart
from pipeline.steps.parts import Corpus
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.exchange import even_starts, exchange
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, gulps, read_batches, write_piece
from pipeline.tasks.sql import database

KEYS_IN_A_FILE, KEYS_IN_A_GROUP = 4 << 20, 1 << 17
KEYS = pa.schema({"key": pa.uint64(), "doc": pa.int64()})


def write_segment(
    phases: Phases, index: Index, run_key: str, corpus: Corpus, parts: list[WrittenPart]
) -> str:
    """Gives its name. No run consults it until the index points to it."""
    lost = [part.casualties for part in corpus.parts if part.casualties]
    name = fingerprint(run_key, corpus.fingerprint, lost)
    if index.holds(run_key, name):
        return name
    items = [
        (keys, written.ledger, part.first_doc)
        for keys, written, part in zip(corpus.keys[IncrementalDedup.name], parts, corpus.parts, strict=True)
    ]
    kept = phases.run("segment keys", name, _kept_keys, None, corpus.tasks(items))
    first_keys = even_starts(sum(piece["rows"] for piece in kept) // KEYS_IN_A_FILE + 1)
    partitions = exchange(phases, "segment exchange", name, kept, "key", first_keys)

    # These files lie outside the run folder, so their presence, and no commit, says what is done.
    present, folder = index.sound_files(name), index.folder_of(name)
    missing = [pair for pair in zip(first_keys, partitions, strict=True) if keys_name(pair[0]) not in present]
    phases.run("segment", secrets.token_hex(8), _write_keys, folder, numbered(missing))
    files = pa.table({"key": corpus.file_keys, "first_doc": corpus.file_starts})
    _write(folder / FILES, files.schema, [files])
    index.seal(name, str(phases.root), first_keys)
    return name


def _kept_keys(attempt: Attempt, _: None, item: tuple[Piece, str, int]) -> Piece:
    keys, ledger, first_doc = item
    with (attempt.root / ledger).open("rb") as stream:
        is_kept = pq.ParquetFile(stream).read(["reason"], use_threads=False)["reason"].is_null()
    attempt.advance(len(is_kept))
    tables = (table.select(KEYS.names) for table in gulps(read_batches(attempt.root, [keys])))
    return write_piece(
        attempt, "keys", (t.filter(is_kept.take(pc.subtract(t["doc"], first_doc))) for t in tables)
    )


def _write_keys(attempt: Attempt, folder: UPath, item: tuple[int, list[Piece]]) -> None:
    first_key, pieces = item
    with database() as sql:
        sql.register("keys", pa.RecordBatchReader.from_batches(KEYS, read_batches(attempt.root, pieces)))
        ordered = sql.sql("SELECT key, min(doc) AS doc FROM keys GROUP BY key ORDER BY key")
        _write(folder / keys_name(first_key), KEYS, map(pa.table, ordered.to_arrow_reader(KEYS_IN_A_GROUP)))


def _write(path: UPath, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    numbers = {field.name: "DELTA_BINARY_PACKED" for field in schema if pa.types.is_integer(field.type)}
    options = {"use_dictionary": False, "column_encoding": numbers, "write_page_checksum": True}
    with (
        storage.create(path) as stream,
        pq.ParquetWriter(stream, schema, compression="none", **options) as writer,
    ):
        for table in tables:
            writer.write_table(table)
