"""Add up every part's counts in levels, into the one summary that a stage judges documents against."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from pipeline.dedup.corpus_stage import SummaryStage
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, read_batches, write_piece

FAN_IN = 64
FEWEST_ROWS_TO_FOLD = 1 << 18


def summarize(phases: Phases, state: str, stage: SummaryStage, counts: list[Piece]) -> list[Piece]:
    level = 0
    while len(counts) > FAN_IN:
        bundles = [counts[first : first + FAN_IN] for first in range(0, len(counts), FAN_IN)]
        counts = phases.run(f"{stage.name} add", f"{state}-{level}", _add, None, numbered(bundles))
        level += 1
    return phases.run(f"{stage.name} summary", state, _summarize, stage, numbered([counts]))


def summed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """One table with each `key` once, or none for no batches. Memory follows the different keys."""
    held: list[pa.RecordBatch] = []
    rows, limit = 0, FEWEST_ROWS_TO_FOLD
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows > limit:
            total = _fold(held)
            held, rows, limit = total.to_batches(), len(total), max(limit, 2 * len(total))
    if held:
        yield _fold(held)


def _fold(batches: list[pa.RecordBatch]) -> pa.Table:
    totals = pa.Table.from_batches(batches).group_by("key", use_threads=False).aggregate([("count", "sum")])
    return pa.table({"key": totals["key"], "count": totals["count_sum"]})


def _add(attempt: Attempt, _: None, pieces: list[Piece]) -> Piece:
    return write_piece(attempt, "keys", summed(read_batches(attempt.root, pieces)))


def _summarize(attempt: Attempt, stage: SummaryStage, pieces: list[Piece]) -> Piece:
    with attempt.timing(stage.name):
        totals = summed(read_batches(attempt.root, pieces))
        return write_piece(attempt, "summary", (stage.summarize(table.sort_by("key")) for table in totals))
