"""Find what a text says more than once: lines, paragraphs and runs of words."""

from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.kernels.text import Spans, Text

_MIXER = -0x61C8864680B583EB  # 2**64 over the golden ratio, as a signed integer


class WordRepeats(NamedTuple):
    """Characters per row. The first two have a column for each n from 0."""

    commonest: np.ndarray  # the count of the commonest n-gram times its length, spaces included
    repeated: np.ndarray  # in n-grams met again by a scan from the left that jumps over each one it finds
    covered: np.ndarray  # in words that lie in any later occurrence of an n-gram of the longest size


def duplicates(text: Text, spans: Spans) -> np.ndarray:
    """For each span, whether an equal one comes earlier in its row."""
    again = _shares_key(spans.lengths.astype(np.int64), spans.rows, True)  # only these need to be read
    alike = spans.where(again)
    again[again] = _shares_key(_hashes(text.points, alike.starts, alike.ends), alike.rows, False)
    return again


def word_repeats(text: Text, words: Spans, longest: int | np.ndarray) -> WordRepeats:
    """Measure the n-grams of 1 to `longest` words, which may differ from row to row."""
    sizes = np.full(len(words.rows) - 1, longest, np.int64)
    hashes = _hashes(text.points, words.starts, words.ends)
    return WordRepeats(
        *_word_repeats(hashes, words.lengths, words.rows, sizes, int(np.max(longest, initial=0)))
    )


@njit(cache=True, nogil=True)
def _hashes(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(starts), np.int64)
    for span in range(len(starts)):
        value = np.int64(ends[span] - starts[span])
        for i in range(starts[span], ends[span]):
            value = (value ^ value >> 29 ^ points[np.uint64(i)] << 32) * _MIXER
        hashes[span] = value
    return hashes


@njit(cache=True, nogil=True)
def _first_occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, the index where it first stands."""
    bits = 4
    while 1 << bits < 3 * len(keys):
        bits += 1
    mask = (1 << bits) - 1
    table = np.zeros(mask + 1, np.int32)  # an index plus one
    first = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        slot = keys[i] * _MIXER >> 64 - bits & mask
        while table[slot] and keys[table[slot] - 1] != keys[i]:
            slot = slot + 1 & mask
        if not table[slot]:
            table[slot] = i + 1
        first[i] = table[slot] - 1
    return first


@njit(cache=True, nogil=True)
def _shares_key(keys: np.ndarray, rows: np.ndarray, first_too: bool) -> np.ndarray:
    again = np.zeros(len(keys), np.bool_)
    for row in range(len(rows) - 1):
        first = _first_occurrences(keys[rows[row] : rows[row + 1]])
        for i in range(len(first)):
            if first[i] != i:
                again[rows[row] + i], again[rows[row] + first[i]] = True, first_too
    return again


@njit(cache=True, nogil=True)
def _word_repeats(
    hashes: np.ndarray, lengths: np.ndarray, rows: np.ndarray, sizes: np.ndarray, widest: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An n-gram can recur only where its first n - 1 words do, so each n looks at fewer places."""
    commonest = np.zeros((len(rows) - 1, widest + 1), np.int64)
    repeated = np.zeros((len(rows) - 1, widest + 1), np.int64)
    covered = np.zeros(len(rows) - 1, np.int64)
    for row in range(len(rows) - 1):
        words, longest = hashes[rows[row] : rows[row + 1]], sizes[row]
        before = np.zeros(len(words) + 1, np.int64)  # characters in the words before each
        places, keys = np.empty(len(words), np.int32), words.copy()
        for i in range(len(words)):
            before[i + 1], places[i] = before[i] + lengths[rows[row] + i], i
        live = len(words)
        for n in range(1, min(longest, len(words)) + 1):
            first = _first_occurrences(keys[:live])
            counts, seen = np.zeros(live, np.int32), np.zeros(live, np.bool_)
            for gram in first:
                counts[gram] += 1
            top, top_count, resume, reached, live = 0, 1, 0, 0, 0
            for i in range(len(first)):
                gram, place = int(first[i]), int(places[i])
                if counts[gram] == 1:
                    continue
                if counts[gram] > top_count:
                    top, top_count = place, int(counts[gram])
                if place >= resume:
                    if seen[gram]:
                        repeated[row, n] += before[place + n] - before[place]
                        resume = place + n
                    seen[gram] = True
                if n == longest and gram != i:
                    covered[row] += before[place + n] - before[max(place, reached)]
                    reached = place + n
                if place + n < len(words):
                    places[live], keys[live] = place, words[place + n] * _MIXER + gram
                    live += 1
            commonest[row, n] = top_count * (before[top + n] - before[top] + n - 1)
    return commonest, repeated, covered
