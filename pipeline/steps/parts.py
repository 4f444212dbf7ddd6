"""The corpus between phases: parts in storage, each a run of records from one input file."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from upath import UPath

from pipeline.steps.plan import document_id
from pipeline.tasks.attempt import Attempt, Task
from pipeline.tasks.phases import numbered
from pipeline.tasks.pieces import Piece, read_batches, read_whole


@dataclass(frozen=True)
class Part:
    piece: Piece
    source: str
    first_doc: int  # records are numbered through the run, in the order of their ids
    decisions: dict[str, list[Piece]] = field(default_factory=dict)  # made but not yet applied, by stage

    def batches(self, root: UPath) -> Iterator[pa.RecordBatch]:
        """With the column `doc`. An empty part gives one empty batch."""
        if not self.piece["rows"]:
            yield _numbered(pa.RecordBatch.from_pylist([], read_whole(root, self.piece).schema), 0)
        first = self.first_doc
        for batch in read_batches(root, [self.piece]):
            yield _numbered(batch, first)
            first += len(batch)

    def batches_with_progress(self, attempt: Attempt) -> Iterator[pa.RecordBatch]:
        """For a task whose work is one pass over this part."""
        for batch in self.batches(attempt.root):
            yield batch
            attempt.advance(len(batch), (attempt.records + len(batch)) / max(self.piece["rows"], 1))


def _numbered(batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
    return batch.append_column("doc", pa.array(np.arange(first, first + len(batch))))


@dataclass(frozen=True)
class Corpus:
    parts: list[Part]
    file_keys: list[str]
    file_starts: list[int]
    fingerprint: str  # of the inputs and of all that has been done to them

    @property
    def records(self) -> int:
        return self.parts[-1].first_doc + self.parts[-1].piece["rows"]

    def tasks(self, items: list | None = None) -> list[Task]:
        """One for each part, over the parts themselves or over something that each has."""
        return numbered(self.parts if items is None else items, [part.source for part in self.parts])


def id_of(doc: int, file_keys: list[str], file_starts: list[int]) -> str:
    file = bisect_right(file_starts, doc) - 1
    return document_id(file_keys[file], doc - file_starts[file])
