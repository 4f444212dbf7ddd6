"""The token ids that a run with other filter settings left, so that a rerun encodes only new texts."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NONE = pa.schema({"position": pa.int64(), "text_hash": pa.uint64(), "input_ids": pa.large_list(pa.uint32())})


class EarlierTokens:
    """Of one part. They are read alongside its batches, as both are in the order of `position`."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches = batches
        self._held: list[pa.RecordBatch] = []

    def of(self, positions: pa.Array, text_hashes: np.ndarray) -> pa.Array:
        """Each text's ids, or null."""
        if len(positions):
            first, last = positions[0].as_py(), positions[-1].as_py()
            self._held = [batch for batch in self._held if _last(batch) >= first]
            while (
                not (self._held and _last(self._held[-1]) >= last)
                and (batch := next(self._batches, None)) is not None
            ):
                if len(batch) and _last(batch) >= first:
                    self._held.append(batch)
        near = pa.Table.from_batches(self._held) if self._held else _NONE.empty_table()
        rows = pc.index_in(pa.array(text_hashes), near["text_hash"])
        return near["input_ids"].take(rows).combine_chunks()


def _last(batch: pa.RecordBatch) -> int:
    return batch["position"][-1].as_py()
