"""A batch of hostile texts with settings, and how one is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.kernels.text import Text

_HOSTILE = [
    *" \n\t\r\x0b\x0c\x1c\x1f\x85\xa0\u2028\u2029\u3000",
    *("\r\n", "\n\n"),
    *"\0\x01\xad\u200b\u200d\u200f\ufe0f\ufeff\ufffd\U000e0100",  # nothing to see
    *"\x7f\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff",  # the ends of each length of UTF-8
    *"aZ7.,-éßİǅﬁЖςΣ٣中か한ก।。😀𝐀𠀀",
    *"\u0301\u093e\u0e34",  # marks
]
_EDGES = (
    2,
    3,
    4,
    8,
    16,
    32,
    40,
    64,
    128,
    256,
)  # of counters, tables and limits; one less or more is drawn too
_LONG_EDGES = (1000, 2000)
_PARTS = (1, 2, 3, 5, 8, 13, 21, 34, 55)


class Row(NamedTuple):
    text: str
    kinds: str = ""  # a letter for each line, though some may be missing
    mode: int = 0  # from 0 to 3, for kernels that treat rows differently

    @property
    def chosen(self) -> bool:
        return self.mode > 0

    @property
    def data(self) -> np.ndarray:
        return np.frombuffer(self.text.encode(), np.uint8)

    @property
    def lines(self) -> list[tuple[str, str]]:
        """Each with its kind. A line without one is prose."""
        lines = self.text.split("\n")
        return list(zip(lines, self.kinds.ljust(len(lines), "p"), strict=False))


@dataclass(frozen=True)
class Case:
    rows: tuple[Row, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    margin: str = ""  # if not empty, the columns are slices that leave out a row of this at each end
    nulls: bool = False  # whether the columns hold nulls for empty strings

    @property
    def texts(self) -> pa.StringArray:
        return self._column([row.text for row in self.rows], self.margin)

    @property
    def kinds(self) -> pa.StringArray:
        return self._column([row.kinds for row in self.rows], "c" * len(self.margin))

    @property
    def chosen(self) -> np.ndarray:
        return np.array([row.chosen for row in self.rows], bool)

    @property
    def points(self) -> Text:
        """Decoded by Python, so that a fault of the decoding kernel is laid to that kernel alone."""
        points = np.frombuffer("".join(row.text for row in self.rows).encode("utf-32-le"), "<u4")
        return Text(points.astype(np.uint32), np.cumsum([0, *(len(row.text) for row in self.rows)]))

    def _column(self, values: list[str], margin: str) -> pa.StringArray:
        stored = [value or None for value in values] if self.nulls else values
        return pa.array([margin, *stored, margin])[1:-1] if margin else pa.array(stored, pa.string())


def draw_case(
    draw: Random, parts: Sequence[str], settings: Mapping[str, Sequence[Any]], any_character: bool
) -> Case:
    """Each case has an alphabet of its own: with a small one, rare combinations become common."""
    alphabet = [
        *draw.sample(parts, min(len(parts), draw.choice((2, 4, 8, 16, 64)))),
        *draw.sample(_HOSTILE, draw.choice((0, 1, 2, 6)) if parts else 6),
    ]
    if any_character and draw.random() < 0.3:
        alphabet += [_any_character(draw) for _ in range(3)]
    rows = tuple(_row(draw, alphabet) for _ in range(draw.choice((0, 1, 1, 2, 2, 3, 3, 4, 5))))
    if rows and draw.random() < 0.3:  # so that what a kernel looks for lies across two rows
        (text, kinds, mode), at = rows[-1], draw.randint(0, len(rows[-1].text))
        line = text.count("\n", 0, at)
        rows = (*rows[:-1], Row(text[:at], kinds[: line + 1], mode), Row(text[at:], kinds[line:], mode))
    margin = "".join(draw.choices(alphabet, k=draw.randrange(3)))
    chosen = {name: draw.choice(values) for name, values in settings.items()}
    return Case(rows, chosen, margin, nulls=draw.random() < 0.5)


def _any_character(draw: Random) -> str:
    point = draw.randrange(draw.choice((0x80, 0x800, 0x3400, 0x20000, 0x110000)))
    return "\ufffd" if 0xD800 <= point < 0xE000 else chr(point)  # Arrow holds no surrogates


def _row(draw: Random, alphabet: list[str]) -> Row:
    parts = draw.choices(alphabet, k=draw.choice(_PARTS)) if draw.random() < 0.9 else []
    if parts and draw.random() < 0.2:
        at, edge = draw.randrange(len(parts)), draw.choice(_EDGES if draw.random() < 0.95 else _LONG_EDGES)
        repeated = "".join(parts[at : at + draw.choice((1, 1, 2, 5))])
        parts.insert(at, repeated * min(edge + draw.randint(-1, 1), 2 * max(edge, 128) // len(repeated) + 1))
    text = "".join(parts)
    kinds = "".join(draw.choices("ppppcft", k=text.count("\n") + 1))
    return Row(text, kinds if draw.random() < 0.9 else kinds[: draw.randrange(len(kinds))], draw.randrange(4))
