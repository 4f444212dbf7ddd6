"""A stage that compares documents: emit keys, decide per key partition, apply the decisions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.stage import Outcome, S, Stage
from pipeline.tasks.sql import database


class CorpusStage(Stage[S]):
    """Its batches have a `doc` column: the record's number in the run, which rises with its id.

    Keys have the columns `key` (a uint64 hash) and `doc`. Decisions have `doc`, and may name
    another document's number in `twin`, which reaches `apply_decisions` as that document's id.
    """

    rewrites_text: ClassVar[bool] = False
    looks_outside: ClassVar[bool] = False  # at other runs' documents
    fewest_partitions = 1
    # A last step over the decisions of all partitions, given the number of records in the run.
    combine: Callable[[Iterator[pa.RecordBatch], int], Iterator[pa.RecordBatch]] | None = None

    @property
    def reads_text_twice(self) -> bool:
        """Whether `apply_decisions` reads the text. If not, it may decide before a neighbour rewrites it."""
        return self.rewrites_text

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        raise NotImplementedError

    def decision_query(self) -> str:
        """SQL over the table `keys`, which holds every row of some keys."""
        raise NotImplementedError

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        """`decisions` holds at least those about the batch's documents; None stands for no rows."""
        raise NotImplementedError

    def decide(self, keys: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        with database() as sql:
            sql.register("incoming", keys)
            sql.execute("CREATE TABLE keys AS FROM incoming")
            yield from sql.sql(self.decision_query()).to_arrow_reader(1 << 16)


class SummaryStage(CorpusStage[S]):
    """Judges each document against a small summary of them all, which it gets as its `decisions`.

    Its keys have the columns `key` and `count`, and name no document. They are added up by key and
    held in one task's memory, so the stage must bound how many different ones there are.
    """

    @property
    def reads_text_twice(self) -> bool:
        return True

    def summarize(self, totals: pa.Table) -> pa.Table:
        """`totals` has each key once, in order."""
        raise NotImplementedError


def decides_early(stage: Stage, earlier: Sequence[Stage]) -> bool:
    """Whether it only drops documents, and so goes before a neighbour that rewrites them."""
    neighbours = takewhile(lambda other: isinstance(other, CorpusStage), reversed(earlier))
    rewritten = any(isinstance(other, CorpusStage) and other.rewrites_text for other in neighbours)
    return rewritten and isinstance(stage, CorpusStage) and not stage.reads_text_twice


def decided(batch: pa.RecordBatch, decisions: pa.Table | None, column: str, kind: pa.DataType) -> pa.Array:
    """One column of each row's decision, where a document has at most one. Null where it has none."""
    if decisions is None:
        return pa.nulls(len(batch), kind)
    return decisions[column].combine_chunks().take(pc.index_in(batch["doc"], decisions["doc"]))


def reason_where(dropped: pa.BooleanArray | np.ndarray, reason: str) -> pa.StringArray:
    return pc.if_else(pa.array(dropped, pa.bool_()), reason, pa.scalar(None, pa.string()))
