"""Join the parts of very many tiny files, or each later phase would spend a task and requests on each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from core.formats.manifest import fingerprint
from pipeline.steps.parts import Corpus, Part
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, gulps, read_batches, write_piece

PACK_BYTES, PACK_PARTS = 32 << 20, 250


def pack_parts(phases: Phases, corpus: Corpus) -> Corpus:
    groups = list(_groups(corpus.parts))
    crowded = [group for group in groups if len(group) > 1]
    labels = [f"{group[0].source} and {len(group) - 1} more" for group in crowded]
    state = fingerprint(corpus.fingerprint, PACK_BYTES, PACK_PARTS)
    items = [[part.piece for part in group] for group in crowded]
    packed = zip(phases.run("pack", state, _join, None, numbered(items, labels)), labels, strict=True)
    parts = [Part(*next(packed), group[0].first_doc) if len(group) > 1 else group[0] for group in groups]
    return replace(corpus, parts=parts, fingerprint=state)


def _groups(parts: list[Part]) -> Iterator[list[Part]]:
    group: list[Part] = []
    size = 0
    for part in parts:
        size += part.piece["bytes"]
        if group and (size > PACK_BYTES or len(group) == PACK_PARTS):
            yield group
            group, size = [], part.piece["bytes"]
        group.append(part)
    yield group


def _join(attempt: Attempt, _: None, pieces: list[Piece]) -> Piece:
    def tables() -> Iterator[pa.Table]:
        for table in gulps(read_batches(attempt.root, pieces)):
            # Later steps need `position` to rise through the part.
            positions = pa.array(np.arange(attempt.records, attempt.records + len(table)))
            attempt.advance(len(table))
            at = table.column_names.index("position")
            yield table.set_column(at, "position", positions).combine_chunks()

    return write_piece(attempt, "rows", tables())
