"""Write each split as numbered Parquet or JSONL files of a bounded size."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Literal

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.formats.ledger import DOCUMENTS
from core.formats.shards import SPLITS
from pipeline.export.folder import LEFT_OUT, TOKENS, ExportFolder, Split
from pipeline.export.source import BATCH_ROWS, SourceRun
from pipeline.tasks.pieces import gulps

FILE_BYTES = 512 << 20  # of rows in memory; a file ends with the table that passes it

Suffix = Literal["parquet", "jsonl"]


class FileSeries(ExitStack):
    """A split without rows gets no file, since `datasets` refuses an empty split."""

    def __init__(self, out: ExportFolder, content: str, name: str, suffix: Suffix) -> None:
        super().__init__()
        self._out, self._suffix = out, suffix
        folder = f"{content}/" if suffix == "parquet" else ""
        self.split = Split(content=content, name=name, files=f"{folder}{name}-*.{suffix}", rows=0)
        self._write: Callable[[pa.Table], object] | None = None
        self._files = self._bytes = 0

    def add(self, table: pa.Table) -> None:
        if not len(table):
            return
        self._write = self._write or self._next_file(table.schema)
        self._write(table)
        self.split.rows += len(table)
        self._bytes += table.nbytes
        if self._bytes >= FILE_BYTES:
            self.close()
            self._write, self._bytes = None, 0

    def _next_file(self, schema: pa.Schema) -> Callable[[pa.Table], object]:
        stream = self.enter_context(self._out.create(self.split.files.replace("*", f"{self._files:05d}")))
        self._files += 1
        if self._suffix == "jsonl":
            return lambda table: stream.writelines(_json_lines(table))
        return self.enter_context(pq.ParquetWriter(stream, schema, compression="zstd")).write_table


def _json_lines(table: pa.Table) -> Iterator[bytes]:
    for batch in table.to_batches(BATCH_ROWS):
        yield b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in batch.to_pylist())


def write_documents(run: SourceRun, out: ExportFolder, suffix: Suffix) -> list[Split]:
    """Every document is in one of train, validation and left_out. In Parquet, annealing repeats some."""
    split = pc.coalesce(pc.field("split"), pc.scalar(LEFT_OUT if run.manifest.tokenizer else "train"))
    members = {name: split == name for name in ("train", "validation", LEFT_OUT)}
    if suffix == "parquet" and run.files(SPLITS["annealing"]):
        members["annealing"] = pc.field("annealing_group").is_valid()
    with ExitStack() as stack:
        series = {name: stack.enter_context(FileSeries(out, DOCUMENTS, name, suffix)) for name in members}
        for table in gulps(run.documents(run.files(DOCUMENTS))):
            for name, wanted in members.items():
                series[name].add(table.filter(wanted))
    return [one.split for one in series.values() if one.split.rows]


def write_tokens(run: SourceRun, out: ExportFolder) -> list[Split]:
    splits = []
    for name, folder in SPLITS.items():
        with FileSeries(out, TOKENS, name, "parquet") as series:
            for table in gulps(run.shards(folder)):
                series.add(table)
        series.split.tokens = sum(file.tokens or 0 for file in run.files(folder))
        splits.append(series.split)
    return [split for split in splits if split.rows]
