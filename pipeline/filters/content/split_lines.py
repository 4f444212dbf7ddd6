"""A batch's texts as one array of lines, so that Arrow can edit them, and the way back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.kernels.buffers import string_buffers
from pipeline.kernels.line_kinds import kind_table
from pipeline.kernels.line_removal import remove_lines
from pipeline.stage import PROSE


@dataclass(frozen=True)
class SplitLines:
    lines: pa.StringArray
    rows: np.ndarray  # of each line
    bounds: np.ndarray  # row r has the lines from `bounds[r]` up to `bounds[r + 1]`
    line_kinds: pa.StringArray

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> Self:
        split = pc.split_pattern(batch["text"].fill_null(""), "\n")
        counts = pc.list_value_length(split).to_numpy()
        rows = np.repeat(np.arange(len(batch)), counts)
        return cls(split.flatten(), rows, np.append(0, np.cumsum(counts)), batch["line_kinds"])

    @property
    def numbers(self) -> np.ndarray:
        """Of each line, in its row."""
        return np.arange(len(self.rows)) - self.bounds[self.rows]

    def are(self, letters: str) -> np.ndarray:
        """Whether each line is of one of these kinds. A line without a letter is prose."""
        data, offsets = string_buffers(self.line_kinds)
        places = offsets[self.rows] + self.numbers
        known = places < offsets[self.rows + 1]
        kinds = np.full(len(places), ord(PROSE))
        kinds[known] = data[places[known]]
        return kind_table(letters)[kinds]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Add up one whole number or truth value per line, row by row."""
        return np.add.reduceat(values, self.bounds[:-1], dtype=np.int64)

    def joined(self, lines: pa.StringArray, doomed: np.ndarray) -> dict[str, pa.Array]:
        """The columns `text` and `line_kinds`, made of these lines less the doomed ones."""
        text = pc.binary_join(pa.ListArray.from_arrays(self.bounds.astype(np.int32), lines), "\n")
        edited = pa.record_batch({"text": text, "line_kinds": self.line_kinds})
        return remove_lines(edited, self.rows[doomed], self.numbers[doomed])
