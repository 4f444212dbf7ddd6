"""Move rows to the partition that their key falls in.

It works in levels. A task reads a bounded bundle and splits it at most FAN_OUT ways, so files and
requests grow with the data and the logarithm of the partitions, never as sources x partitions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, PieceWriter, bundles, gulps, read_batches

FAN_OUT = 32
BUNDLE_BYTES = 256 << 20
BUNDLE_PIECES = 256

Transform = Callable[[pa.Table], Iterator[pa.Table]]


def even_starts(partitions: int, low: int = 0, high: int = 1 << 64) -> list[int]:
    """The first key of each of some equal ranges, for keys that are hashes."""
    return [low + (high - low) * n // partitions for n in range(partitions)]


def exchange(
    phases: Phases,
    title: str,
    fingerprint: str,
    pieces: Sequence[Piece],
    column: str,
    starts: Sequence[int],
    transform: Transform | None = None,
) -> list[list[Piece]]:
    """The pieces of each partition, given its first key in `starts`. `transform` first remakes the rows."""
    ranges = {(0, len(starts)): [piece for piece in pieces if piece["rows"]]}
    level = 0
    while len(ranges) < len(starts) or transform:
        splits, items = [], []
        finer: dict[tuple[int, int], list[Piece]] = {}
        for (low, high), held in ranges.items():
            cuts = [*even_starts(min(FAN_OUT, high - low), low, high), high]
            finer |= {span: [] for span in pairwise(cuts)}
            for bundle in bundles(held, lambda piece: piece["bytes"], BUNDLE_BYTES, BUNDLE_PIECES):
                splits.append(list(pairwise(cuts)))
                items.append((bundle, [starts[cut] for cut in cuts[:-1]]))
        written = phases.run(title, f"{fingerprint}-{level}", _split, (column, transform), numbered(items))
        for spans, outputs in zip(splits, written, strict=True):
            for span, piece in zip(spans, outputs, strict=True):
                if piece["rows"]:
                    finer[span].append(piece)
        ranges, transform, level = finer, None, level + 1
    return list(ranges.values())


def _split(
    attempt: Attempt, shared: tuple[str, Transform | None], item: tuple[list[Piece], list[int]]
) -> list[Piece]:
    (column, transform), (bundle, starts) = shared, item
    with ExitStack() as stack:
        writers = [stack.enter_context(PieceWriter(attempt, str(n))) for n in range(len(starts))]
        tables = gulps(read_batches(attempt.root, bundle))
        for table in chain.from_iterable(map(transform, tables)) if transform else tables:
            keys = table[column].to_numpy()
            targets = np.searchsorted(np.array(starts[1:], keys.dtype), keys, side="right")
            table = table.take(np.argsort(targets.astype(np.uint8), kind="stable"))
            edges = np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=len(starts)))])
            for writer, (low, high) in zip(writers, pairwise(edges), strict=True):
                if high > low:
                    writer.write(table.slice(low, high - low))
    return [writer.piece for writer in writers]
