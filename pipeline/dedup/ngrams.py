"""The n-grams of words within each line of a batch's texts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit

from pipeline.dedup.folding import word_folding
from pipeline.dedup.kernels import ALONE, HAS_NUMBER, NEWLINE, PROSE_KIND, START, absorb, fill_words
from pipeline.kernels.buffers import string_buffers


class LineNgrams(NamedTuple):
    """Lines too short for an n-gram are left out. Line i has the n-grams from `starts[i]` to the next."""

    hashes: np.ndarray
    widths: np.ndarray  # of each n-gram, in words; the next one of its line starts a word later
    starts: np.ndarray
    rows: np.ndarray  # of each line, in the batch
    numbers: np.ndarray  # of each line, in its row
    kinds: np.ndarray  # of each line: its letter, as a byte


def line_ngrams(text: pa.StringArray, line_kinds: pa.StringArray, n: int, fold_numbers: bool) -> LineNgrams:
    """In a script without spaces, two characters count as one of the `n` words.

    With `fold_numbers`, all words that hold a digit are the same word, so ids and hashes are too.
    """
    buffers = (*string_buffers(text), *string_buffers(line_kinds))
    return LineNgrams(*_line_ngrams(*buffers, word_folding(fold_numbers), fold_numbers, n))


@njit(cache=True, nogil=True)
def _line_ngrams(
    data: np.ndarray,
    offsets: np.ndarray,
    kinds: np.ndarray,
    kind_offsets: np.ndarray,
    folding: np.ndarray,
    fold_numbers: bool,
    n: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    # Room for the worst case costs nothing: pages that are never written take no memory.
    most = (offsets[-1] - offsets[0]) // 2 + len(offsets)
    words, traits = np.empty(most, np.uint64), np.empty(most, np.uint8)
    hashes, widths, starts = np.empty(most, np.uint64), np.empty(most, np.uint8), np.empty(most + 1, np.int64)
    rows, numbers, letters = np.empty(most, np.int64), np.empty(most, np.uint32), np.empty(most, np.uint8)
    grams = lines = starts[0] = 0
    for row in range(len(offsets) - 1):
        start, number = offsets[row], 0
        while start < offsets[row + 1]:
            end = start
            while end < offsets[row + 1] and data[np.uint64(end)] != NEWLINE:
                end += 1
            count = fill_words(data[start:end], folding, fold_numbers, words, traits)
            for word in range(count):
                words[word] *= np.uint64(traits[word] & HAS_NUMBER == 0)
            for first in range(count):
                state, last, halves = START, first, 0
                while halves < 2 * n and last < count:
                    state = absorb(state, words[np.uint64(last)])
                    halves, last = halves + 2 - (traits[np.uint64(last)] & ALONE), last + 1
                if halves < 2 * n:
                    break
                hashes[grams], widths[grams] = state, last - first
                grams += 1
            if grams > starts[lines]:
                at = kind_offsets[row] + number
                letters[lines] = kinds[at] if at < kind_offsets[row + 1] else PROSE_KIND
                rows[lines], numbers[lines], starts[lines + 1] = row, number, grams
                lines += 1
            start, number = end + 1, number + 1
    return hashes[:grams], widths[:grams], starts[: lines + 1], rows[:lines], numbers[:lines], letters[:lines]
