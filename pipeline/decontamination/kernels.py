"""Hash a benchmark's runs of words, and find them in a page.

A run is hashed by its letters and digits alone, so spaces, line breaks and punctuation cannot hide it.
"""

import functools
import unicodedata

import numpy as np
from numba import njit

from pipeline.dedup.folding import ATTACHED, IGNORED, OWN_WORD, SEPARATOR, word_folding
from pipeline.kernels.unicode import decode

NGRAM = 13
ANCHOR = 16  # a run is looked up by its first characters, so it needs this many. Digits do not count
# In sixths of a word. Chinese has about two characters to a word, and kana, Thai and the like three.
WORD, IDEOGRAPH, OTHER_UNSPACED = 6, 3, 2
FIRST_IDEOGRAPH = 0x3400
FILTER_BITS = 22
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
POINT_BITS, MOST_SPELLED = 21, 3
POINT = (1 << POINT_BITS) - 1

Index = int | np.signedinteger


@functools.cache
def foldings() -> tuple[np.ndarray, np.ndarray]:
    """Dedup's table, and before it each code point's plain spelling: ß is ss, ﬁ is fi, and ı is i."""
    folding = word_folding(False)
    spelling = np.arange(len(folding), dtype=np.int64)
    for point in (*range(0x80, FIRST_IDEOGRAPH), *range(0xF900, 0x10000), *range(0x1D400, 0x1D800)):
        plain = unicodedata.normalize("NFKC", chr(point)).upper().casefold()
        if plain != chr(point) and len(plain) <= MOST_SPELLED and folding[point] not in (SEPARATOR, IGNORED):
            spelling[point] = sum(ord(letter) << POINT_BITS * n for n, letter in enumerate(plain))
    return spelling, folding


@njit(cache=True, nogil=True)
def letters_of(text: np.ndarray, spelling: np.ndarray, folding: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each letter and the end: the hash up to it, its byte, and the size of any word it starts."""
    most = len(text) * MOST_SPELLED // 2 + 1  # only characters of two bytes or more are spelled out
    sums, places, sizes = np.empty(most, np.uint64), np.empty(most, np.int32), np.empty(most, np.uint8)
    count, i, total = 0, 0, np.uint64(0)
    gap, alone = True, False
    while i < len(text):
        place = i
        point, i = decode(text, i)
        spelled = spelling[point]
        while True:
            folded = folding[spelled & POINT]
            if folded == SEPARATOR:
                gap = True
            elif folded != IGNORED:
                letter, size = folded & POINT, 0
                if folded & OWN_WORD:
                    size, alone = IDEOGRAPH if letter >= FIRST_IDEOGRAPH else OTHER_UNSPACED, True
                elif gap or (alone and not folded & ATTACHED):
                    size, alone = WORD, False
                sums[count], places[count], sizes[count] = total, place, size
                total, count, gap = total * MULTIPLIER + np.uint64(letter), count + 1, False
            spelled >>= POINT_BITS
            if not spelled:
                break
    sums[count], places[count], sizes[count] = total, len(text), WORD
    return sums[: count + 1], places[: count + 1], sizes[: count + 1]


@njit(inline="always")
def _power(exponent: Index) -> np.uint64:
    result, square = np.uint64(1), MULTIPLIER
    while exponent:
        if exponent & 1:
            result *= square
        square *= square
        exponent >>= 1
    return result


@njit(inline="always")
def _hash(sums: np.ndarray, first: Index, length: Index, power: np.uint64) -> np.uint64:
    """`power` is that of `length`. The last product spreads the last letter into the high bits."""
    return (sums[first + length] - sums[first] * power) * MULTIPLIER


@njit(cache=True, nogil=True)
def runs_of(
    text: np.ndarray, spelling: np.ndarray, folding: np.ndarray, min_words: int, only_first: bool
) -> np.ndarray:
    """Rows of (anchor, hash, letters): each 13-gram, or else the whole of a text of `min_words` or more."""
    sums, places, sizes = letters_of(text, spelling, folding)
    end, runs, count = len(sizes) - 1, np.empty((np.count_nonzero(sizes), 3), np.uint64), 0
    for first in np.flatnonzero(sizes[:end]):
        last, size, telling = first, 0, 0
        while last < end and (size < NGRAM * WORD or not sizes[last]):
            size += sizes[last]
            telling += not 0x30 <= text[places[last]] <= 0x39
            last += 1
        if size >= (NGRAM if first else min_words) * WORD and telling >= ANCHOR:
            runs[count, 0] = _hash(sums, first, ANCHOR, _power(ANCHOR))
            runs[count, 1] = _hash(sums, first, last - first, _power(last - first))
            runs[count, 2] = last - first
            count += 1
        if only_first:
            break
    return runs[:count]


@njit(cache=True, nogil=True)
def find_runs(
    data: np.ndarray,
    offsets: np.ndarray,
    spelling: np.ndarray,
    folding: np.ndarray,
    firsts: np.ndarray,
    runs: np.ndarray,
) -> np.ndarray:
    """Rows of (text, run, byte of its first letter, byte of its last), in the order of the texts.

    `runs` are sorted by anchor, and `firsts[n]` is the first whose anchor's high bits are n or more.
    """
    found, count, anchor_power = np.empty((64, 4), np.int32), 0, _power(ANCHOR)
    for row in range(len(offsets) - 1):
        sums, places, sizes = letters_of(data[offsets[row] : offsets[row + 1]], spelling, folding)
        for first in np.flatnonzero(sizes[: max(len(sizes) - ANCHOR, 0)]):
            anchor = _hash(sums, first, ANCHOR, anchor_power)
            bucket = np.int64(anchor >> np.uint64(64 - FILTER_BITS))
            for run in range(firsts[bucket], firsts[bucket + 1]):
                length = np.int64(runs[run, 2])
                if runs[run, 0] != anchor or first + length >= len(sizes) or not sizes[first + length]:
                    continue
                if _hash(sums, first, length, _power(length)) == runs[run, 1]:
                    if count == len(found):
                        found = np.concatenate((found, found))
                    found[count, 0], found[count, 1] = row, run
                    found[count, 2], found[count, 3] = places[first], places[first + length - 1]
                    count += 1
    return found[:count]
