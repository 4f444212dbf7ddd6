"""A page's words as lines, and its lines as blocks, in the order in which the file draws them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import Self

import regex

COLUMN_CHARACTERS = 25  # a line of a column of prose has at least so many, and most cells of tables fewer
COLUMN_LINES = 3
MAX_LEADING = 2.4  # in heights of a line: double spacing
CELL_GAP = 3  # in heights too: wider than the tab after a bullet
PARAGRAPH_LEADING = 1.3  # times the page's usual
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")


@dataclass(slots=True)
class Box:
    """A word or a line. Points count rightwards and upwards."""

    text: str
    left: float
    right: float
    bottom: float
    top: float
    has_cells: bool = False  # as a row of a table has

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.left + self.right + self.bottom + self.top)

    @classmethod
    def around(cls, words: list[Self]) -> Self:
        """As high as a typical word, so that a footnote's mark does not move the line."""
        return cls(
            " ".join([word.text for word in words]),
            min([word.left for word in words]),
            max([word.right for word in words]),
            median_low([word.bottom for word in words]),
            median_low([word.top for word in words]),
        )


Row = list[Box]  # words that the file draws one after another at one height


@dataclass(slots=True)
class Block:
    """Lines that follow one another down the page without a gap."""

    lines: list[Box]
    left: float
    right: float

    @property
    def top(self) -> float:
        return self.lines[0].top

    @property
    def bottom(self) -> float:
        return self.lines[-1].bottom


def blocks_of(rows: list[Row]) -> list[Block]:
    lines = _lines(_rejoined(_left_to_right(rows)))
    steps = [step for a, b in pairwise(lines) if 0 < (step := a.bottom - b.bottom) < MAX_LEADING * a.height]
    longest_step = PARAGRAPH_LEADING * median_low(steps or [0.0])
    blocks: list[Block] = []
    for line in lines:
        last = blocks[-1] if blocks else None
        is_below = last and 0 < last.bottom - line.bottom <= longest_step
        if last and is_below and line.left < last.right and last.left < line.right:
            last.lines.append(line)
            last.left, last.right = min(last.left, line.left), max(last.right, line.right)
        else:
            blocks.append(Block([line], line.left, line.right))
    return blocks


def _left_to_right(rows: list[Row]) -> list[Row]:
    """A page in Arabic or Hebrew is mirrored, so that all later steps can read it from the left."""
    if 2 * sum(bool(_RIGHT_TO_LEFT.match(row[len(row) // 2].text)) for row in rows) <= len(rows):
        return rows
    return [[Box(word.text, -word.right, -word.left, word.bottom, word.top) for word in row] for row in rows]


def _rejoined(rows: list[Row]) -> list[Row]:
    """PDFium ends a row at a raised or lowered letter."""
    joined: list[Row] = []
    for row in rows:
        last, first = joined[-1][-1] if joined else None, row[0]
        if last and first.bottom < last.top and last.bottom < first.top and first.left >= last.right - 1:
            joined[-1] += row
        else:
            joined.append(row)
    return joined


def _lines(rows: list[Row]) -> list[Box]:
    """A row is a line, unless the file draws its rows across several columns of prose."""
    pieces = [[Box.around(words) for words in _between_wide_gaps(row)] for row in rows]
    starts = Counter(
        round(second.left)
        for row in pieces
        for first, second in pairwise(row)
        if min(len(first.text), len(second.text)) >= COLUMN_CHARACTERS
    )
    gutters = sorted(start - 1 for start, count in starts.items() if count >= COLUMN_LINES)
    columns: list[list[Box]] = [[] for _ in range(len(gutters) + 1)]
    for row in pieces:
        by_column: dict[int, list[Box]] = {}
        for piece in row:
            by_column.setdefault(bisect_right(gutters, piece.left), []).append(piece)
        for column, own in by_column.items():
            columns[column].append(line := Box.around(own))
            line.has_cells = any(b.left - a.right > CELL_GAP * line.height for a, b in pairwise(own))
    return [line for column in columns for line in column]


def _between_wide_gaps(row: Row) -> Iterator[list[Box]]:
    cuts = [n for n, (a, b) in enumerate(pairwise(row), 1) if b.left - a.right > a.top - a.bottom]
    return (row[start:end] for start, end in pairwise([0, *cuts, len(row)]))
