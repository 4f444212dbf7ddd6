"""The corpus between phases: parts in storage, each a run of neighbouring records."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from pipeline.steps.plan import document_id
from pipeline.tasks.attempt import Attempt, Task
from pipeline.tasks.phases import numbered
from pipeline.tasks.pieces import Piece, read_batches, read_whole

# A document that broke work which writes no rows, such as tokenizing: its number, stage, reason and error.
Casualty = tuple[int, str, str, str]


@dataclass(frozen=True)
class Part:
    piece: Piece
    source: str
    first_doc: int  # records are numbered through the run, in the order of their ids
    decisions: dict[str, list[Piece]] = field(default_factory=dict)  # made but not yet applied, by stage
    casualties: Sequence[Casualty] = ()  # not yet marked in the piece

    def batches(self, root: UPath) -> Iterator[pa.RecordBatch]:
        """With the column `doc`. An empty part gives one empty batch."""
        if not self.piece["rows"]:
            yield _numbered(pa.RecordBatch.from_pylist([], read_whole(root, self.piece).schema), 0)
        first = self.first_doc
        for batch in read_batches(root, [self.piece]):
            yield _marked(_numbered(batch, first), self.casualties)
            first += len(batch)

    def batches_with_progress(self, attempt: Attempt) -> Iterator[pa.RecordBatch]:
        """For a task whose work is one pass over this part."""
        for batch in self.batches(attempt.root):
            yield batch
            attempt.advance(len(batch), (attempt.records + len(batch)) / max(self.piece["rows"], 1))


def _numbered(batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
    return batch.append_column("doc", pa.array(np.arange(first, first + len(batch))))


def _marked(batch: pa.RecordBatch, casualties: Sequence[Casualty]) -> pa.RecordBatch:
    if not casualties:
        return batch
    docs, *columns = (pa.array(column) for column in zip(*casualties, strict=True))
    rows = pc.index_in(batch["doc"], docs)
    for name, values in zip(("stage", "reason", "error"), columns, strict=True):
        batch = batch.set_column(
            batch.column_names.index(name), name, pc.coalesce(values.take(rows), batch[name])
        )
    return batch


@dataclass(frozen=True)
class Corpus:
    parts: list[Part]
    file_keys: list[str]
    file_starts: list[int]
    fingerprint: str  # of the inputs and of all that has been done to them
    keys: dict[str, list[Piece]] = field(default_factory=dict)  # of each part, by corpus-wide stage
    outside_keys: dict[str, list[Piece]] = field(default_factory=dict)  # by stage too, but of no document
    captures: list[Piece] = field(default_factory=list)  # robots.txt and the like, found among the records

    @property
    def records(self) -> int:
        return self.parts[-1].first_doc + self.parts[-1].piece["rows"]

    def tasks(self, items: list | None = None) -> list[Task]:
        """One for each part, over the parts themselves or over something that each has."""
        return numbered(self.parts if items is None else items, [part.source for part in self.parts])

    def less(self, casualties: Sequence[Sequence[Casualty]]) -> "Corpus":
        """Given those of each part."""
        pairs = zip(self.parts, casualties, strict=True)
        parts = [replace(part, casualties=[*part.casualties, *new]) if new else part for part, new in pairs]
        return replace(self, parts=parts)


def id_of(doc: int, file_keys: list[str], file_starts: list[int]) -> str:
    file = bisect_right(file_starts, doc) - 1
    return document_id(file_keys[file], doc - file_starts[file])
