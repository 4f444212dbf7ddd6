"""Move between Python's strings and the arrays that kernels take and give."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pipeline.kernel_checks.case import Case
from pipeline.kernels.text import Spans, Text
from pipeline.kernels.unicode import character_classes
from pipeline.kernels.words import word_classes

WORD = re.compile(r"\w+|\S")  # for kernels that take words; any will do


def has(character: str, flags: int) -> bool:
    return bool(character_classes().item(ord(character)) & flags)


def flags_of(word: str) -> int:
    classes, flags = word_classes(), 0
    for character in word:
        flags |= classes.item(ord(character))
    return flags


def spans_of(case: Case, pattern: re.Pattern[str] = WORD) -> Spans:
    """Each row's matches."""
    found = [
        [(offset + match.start(), offset + match.end()) for match in pattern.finditer(row.text)]
        for row, offset in zip(case.rows, case.points.offsets.tolist(), strict=False)
    ]
    starts, ends = (np.array([span[side] for row in found for span in row], np.int32) for side in (0, 1))
    return Spans(starts, ends, np.cumsum([0, *map(len, found)]))


def flagged_words(case: Case) -> tuple[Spans, np.ndarray]:
    flags = [flags_of(word) for row in case.rows for word in WORD.findall(row.text)]
    return spans_of(case), np.array(flags, np.uint32)


def cut(values: Sequence[Any] | np.ndarray, bounds: Iterable[int]) -> list[Any]:
    """The stretches from each bound to the next."""
    return [values[first:last] for first, last in pairwise(bounds)]


def rows_of(text: Text) -> list[str]:
    return cut("".join(map(chr, text.points.tolist())), text.offsets)


def strings(text: Text, spans: Spans) -> list[list[str]]:
    """Each row's spans."""
    whole = "".join(rows_of(text))
    return cut([whole[start:end] for start, end in zip(spans.starts, spans.ends, strict=True)], spans.rows)
