"""A benchmark's runs of words, and the search for them by comparing letters, not hashes."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.decontamination import kernels
from pipeline.decontamination.kernels import ANCHOR, FILTER_BITS, NGRAM, POINT, POINT_BITS, foldings
from pipeline.dedup.folding import IGNORED, OWN_WORD
from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.plain.dedup import MULTIPLIER, word_slices
from pipeline.kernels.buffers import string_buffers

_ITEMS = (
    "one ﬁne Straße led to the old mill by a slow brown river in May",
    "one fine strasse led to the sea and far away",  # it starts as the first does
    "слово " * 13,
    "中文" * 14,
    "กิน" * 21,
    "a b " * 7,  # too few letters
)
_PARTS = [
    *" \n,-x7中\u0301\xad",
    *_ITEMS,
    *("ONE FINE STRASSE ", "led to the ", "old mill by a slow brown river in", "sea and far away", "1 2 3 "),
]


class _Word(NamedTuple):
    letters: tuple[int, ...]
    places: list[int]  # the byte where each letter's character starts
    sixths: int


def _words(text: str) -> list[_Word]:
    spelling, folding = foldings()
    folded, places, place = [], [], 0
    for character in text:
        spelled = spelling.item(ord(character))
        for shift in range(0, max(spelled.bit_length(), 1), POINT_BITS):
            if (entry := folding.item(spelled >> shift & POINT)) != IGNORED:
                folded.append(entry)
                places.append(place)
        place += len(character.encode())
    return [
        _Word(tuple(entry & POINT for entry in folded[word]), places[word], _sixths(folded[word.start]))
        for word in word_slices(folded)
    ]


def _sixths(entry: int) -> int:
    return 6 if not entry & OWN_WORD else 3 if entry & POINT >= 0x3400 else 2


def _runs(text: str, min_words: int, only_first: bool) -> list[tuple[int, ...]]:
    """The letters of each."""
    words, data, runs = _words(text), text.encode(), []
    sixths = np.cumsum([0, *(word.sixths for word in words)])
    for first, last in enumerate(sixths.searchsorted(sixths[:-1] + 6 * NGRAM)[: 1 if only_first else None]):
        own = words[first:last]
        is_long = last <= len(words) or (first == 0 and sixths[-1] >= 6 * min_words)
        if (
            is_long
            and sum(data[place] not in b"0123456789" for word in own for place in word.places) >= ANCHOR
        ):
            runs.append(tuple(letter for word in own for letter in word.letters))
    return runs


def _hash(letters: Sequence[int]) -> int:
    return functools.reduce(lambda total, letter: (total + letter) * MULTIPLIER % 2**64, letters, 0)


@functools.lru_cache(maxsize=256)  # a long repeat has the same few runs again and again
def _entry(run: tuple[int, ...]) -> tuple[int, int, int]:
    return _hash(run[:ANCHOR]), _hash(run), len(run)


@functools.cache
def _index() -> tuple[list[tuple[int, ...]], np.ndarray, np.ndarray]:
    """The items' runs, and the two arrays in which the kernel looks them up."""
    runs = sorted({run for item in _ITEMS for run in _runs(item, 8, False)}, key=_entry)
    entries = np.array(list(map(_entry, runs)), np.uint64)
    after = [
        0,
        *((anchor >> 64 - FILTER_BITS) + 1 for anchor in entries[:, 0].tolist()),
        (1 << FILTER_BITS) + 1,
    ]
    return runs, np.repeat(np.arange(len(runs) + 1, dtype=np.int32), np.diff(after)), entries


def _plain_find_runs(case: Case) -> list[tuple[int, int, int, int]]:
    found = []
    for index, row in enumerate(case.rows):
        words = _words(row.text)
        letters = tuple(letter for word in words for letter in word.letters)
        places = [place for word in words for place in word.places]
        edges = set(np.cumsum([0, *(len(word.letters) for word in words)]).tolist())
        found += [
            (index, number, places[first], places[first + len(run) - 1])
            for first in sorted(edges)
            for number, run in enumerate(_index()[0])
            if first + len(run) in edges and letters[first : first + len(run)] == run
        ]
    return found


def _runs_of(row: Row, min_words: int, only_first: bool) -> np.ndarray:
    return kernels.runs_of(row.data, *foldings(), min_words, only_first)


CHECKS = [
    Check(
        "decontaminate.runs_of",
        each_row(_runs_of),
        each_row(lambda row, **settings: list(map(_entry, _runs(row.text, **settings)))),
        [*" \n,-x7中ก\u0301\xadﬃ", "Straße ", "слово ", "a b ", "1 2 3 ", "中文"],
        {"min_words": (8, 1, NGRAM), "only_first": (False, True)},
    ),
    Check(
        "decontaminate.find_runs",
        lambda case: kernels.find_runs(*string_buffers(case.texts), *foldings(), *_index()[1:]),
        _plain_find_runs,
        _PARTS,
    ),
]
