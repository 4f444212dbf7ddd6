"""Megatron's indexed dataset: the ids end to end in a .bin, and their places in an .idx.

All is little-endian. After its header, the .idx has each sequence's length (int32), each one's byte offset
(int64), and the first sequence of each document and of the one past the last (int64). Here a document is one
sequence.
"""

import struct
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow.compute as pc

from core.formats.shards import SPLITS
from pipeline.export.folder import TOKENS, ExportFolder, Split
from pipeline.export.source import SourceRun

HEADER = struct.Struct("<9sQBQQ")  # magic, version, the ids' type, sequences, documents + 1
MAGIC, VERSION = b"MMIDIDX\0\0", 1
TYPE_CODES = {"<u2": 8, "<i4": 4}  # it has no uint32
CHUNK_ROWS = 1 << 20


def write_megatron(run: SourceRun, out: ExportFolder, vocab_size: int) -> list[Split]:
    """An empty split gets no files, since Megatron cannot map an empty .bin."""
    id_type = np.dtype("<u2" if vocab_size <= 1 << 16 else "<i4")
    splits = []
    for name, folder in SPLITS.items():
        if not any(file.rows for file in run.files(folder)):
            continue
        with tempfile.TemporaryFile(prefix="crawlmill-") as lengths:  # a snapshot's would take gigabytes
            rows = 0
            with out.create(f"{name}.bin") as ids:
                for batch in run.shards(folder):
                    ids.write(batch["input_ids"].flatten().to_numpy().astype(id_type))
                    lengths.write(pc.list_value_length(batch["input_ids"]).to_numpy().astype("<i4"))
                    rows += len(batch)
            with out.create(f"{name}.idx") as index:
                index.writelines(_index(lengths, rows, id_type))
        tokens = ids.size // id_type.itemsize
        splits.append(Split(content=TOKENS, name=name, files=f"{name}.*", rows=rows, tokens=tokens))
    return splits


def _index(lengths: IO[bytes], rows: int, id_type: np.dtype) -> Iterator[bytes]:
    yield HEADER.pack(MAGIC, VERSION, TYPE_CODES[id_type.str], rows, rows + 1)
    yield from _chunks(lengths)
    offset = 0
    for chunk in _chunks(lengths):
        sizes = np.frombuffer(chunk, "<i4").astype(np.int64) * id_type.itemsize
        yield (offset + sizes.cumsum() - sizes).astype("<i8").tobytes()
        offset += int(sizes.sum())
    for first in range(0, rows + 1, CHUNK_ROWS):
        yield np.arange(first, min(first + CHUNK_ROWS, rows + 1), dtype="<i8").tobytes()


def _chunks(lengths: IO[bytes]) -> Iterator[bytes]:
    lengths.seek(0)
    return iter(lambda: lengths.read(4 * CHUNK_ROWS), b"")
