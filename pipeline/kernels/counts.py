"""Count things in the words and lines of texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.kernels.text import Spans, Text
from pipeline.kernels.unicode import LETTER, TERMINAL, UNSPACED
from pipeline.kernels.words import NOT_PUNCTUATION, SUBSTANCE

_NEWLINE, _HASH, _DOT, _ELLIPSIS = map(ord, "\n#.…")
_LONGEST_WORD = 20  # letters beyond these say nothing more


class LetterCounts(NamedTuple):
    """By row. In a script without spaces, each character with its signs is one of the `words`."""

    words: np.ndarray  # with a letter
    letters: np.ndarray  # their length in Latin letters
    unspaced_letters: np.ndarray  # the part of that in scripts without spaces
    spaced_words: np.ndarray  # the words in other scripts
    spaced_characters: np.ndarray
    numbers: np.ndarray  # and symbols: words with no letter that are not punctuation in any script
    marks: np.ndarray  # the rest


def word_counts(words: Spans, flags: np.ndarray) -> np.ndarray:
    """Three rows: words that are not just punctuation, their characters, and words with a letter."""
    return _word_counts(*words, flags)


def mark_counts(text: Text) -> np.ndarray:
    """Three rows: newlines, `#` characters, and ellipses (`…`, or `...` without overlap)."""
    return _mark_counts(*text)


def distinct_listed(text: Text, words: Spans, listed: Sequence[str]) -> np.ndarray:
    """How many of the listed words each row has, in their exact case."""
    points = np.array([ord(letter) for word in listed for letter in word], np.uint32)
    bounds = np.cumsum([0, *map(len, listed)])
    return _distinct_listed(text.points, *words, points, bounds)


def sentence_counts(text: Text, words: Spans, flags: np.ndarray) -> np.ndarray:
    """A sentence starts on each line, and at the first word after a terminal mark that is not punctuation."""
    return _sentence_counts(text.points, *words, flags)


def latin_lengths(text: Text, spans: Spans) -> np.ndarray:
    """About how many Latin letters would say as much as each span: a Chinese character is worth three."""
    return _latin_lengths(text.points, spans.starts, spans.ends)


def letter_counts(text: Text, words: Spans, flags: np.ndarray, chosen: np.ndarray) -> LetterCounts:
    """Only the chosen rows are counted."""
    return LetterCounts(*_letter_counts(text.points, *words, flags, chosen))


@njit(inline="always")
def latin_length(point: int) -> int:
    if point < 0x1200:
        return 1
    if 0x3400 <= point < 0xA000 or 0x20000 <= point < 0x34000:  # Han
        return 3
    return 2 if 0xAC00 <= point < 0xD7A4 or point < 0x1380 else 1  # Korean and Ethiopic syllables


@njit(cache=True, nogil=True)
def _word_counts(starts: np.ndarray, ends: np.ndarray, rows: np.ndarray, flags: np.ndarray) -> np.ndarray:
    counts = np.empty((3, len(rows) - 1), np.int64)
    for row in range(len(rows) - 1):
        real = characters = alphabetic = 0
        for i in range(rows[row], rows[row + 1]):
            is_real = flags[i] & SUBSTANCE != 0
            real += is_real
            characters += is_real * (ends[i] - starts[i])
            alphabetic += flags[i] & LETTER != 0
        counts[0, row], counts[1, row], counts[2, row] = real, characters, alphabetic
    return counts


@njit(cache=True, nogil=True)
def _mark_counts(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    counts = np.empty((3, len(offsets) - 1), np.int64)
    for row in range(len(offsets) - 1):
        newlines = hashes = ellipses = dots = 0
        for point in points[offsets[row] : offsets[row + 1]]:
            newlines += point == _NEWLINE
            hashes += point == _HASH
            dots = dots + 1 if point == _DOT else 0
            if dots == 3 or point == _ELLIPSIS:
                ellipses, dots = ellipses + 1, 0
        counts[0, row], counts[1, row], counts[2, row] = newlines, hashes, ellipses
    return counts


@njit(cache=True, nogil=True)
def _distinct_listed(
    points: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    found = np.zeros(len(rows) - 1, np.int64)
    for row in range(len(rows) - 1):
        for entry in range(len(bounds) - 1):
            first, size = bounds[entry], bounds[entry + 1] - bounds[entry]
            for i in range(rows[row], rows[row + 1]):
                if (points[starts[i]] == listed[first]) & (ends[i] - starts[i] == size):
                    same = 1
                    while same < size and points[starts[i] + same] == listed[first + same]:
                        same += 1
                    if same == size:
                        found[row] += 1
                        break
    return found


@njit(cache=True, nogil=True)
def _sentence_counts(
    points: np.ndarray, starts: np.ndarray, ends: np.ndarray, rows: np.ndarray, flags: np.ndarray
) -> np.ndarray:
    sentences = np.zeros(len(rows) - 1, np.int64)
    for row in range(len(rows) - 1):
        ended = False
        for i in range(rows[row], rows[row + 1]):
            opens_line = i == rows[row]
            if not opens_line:
                for between in range(ends[i - 1], starts[i]):
                    opens_line |= points[between] == _NEWLINE
            if opens_line or (ended and flags[i] & NOT_PUNCTUATION):
                sentences[row] += 1
                ended = False
            ended |= flags[i] & TERMINAL != 0 and ends[i] - starts[i] == 1
    return sentences


@njit(cache=True, nogil=True)
def _latin_lengths(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    lengths = np.zeros(len(starts), np.int64)
    for span in range(len(starts)):
        length = 0
        for i in range(starts[span], ends[span]):
            length += latin_length(points[np.uint64(i)])
        lengths[span] = length
    return lengths


@njit(cache=True, nogil=True)
def _letter_counts(
    points: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    flags: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    counts = np.zeros((7, len(chosen)), np.int64)
    words, letters, unspaced_letters, spaced_words, spaced_characters, numbers, marks = 0, 1, 2, 3, 4, 5, 6
    for row in np.flatnonzero(chosen):
        for word in range(rows[row], rows[row + 1]):
            if not flags[word] & LETTER:
                counts[
                    numbers if flags[word] & SUBSTANCE and flags[word] & NOT_PUNCTUATION else marks, row
                ] += 1
                continue
            length = 0
            for i in range(starts[word], ends[word]):
                length += latin_length(points[np.uint64(i)])
            length = min(length, _LONGEST_WORD)
            counts[words, row] += 1
            counts[letters, row] += length
            if flags[word] & UNSPACED:
                counts[unspaced_letters, row] += length
            else:
                counts[spaced_words, row] += 1
                counts[spaced_characters, row] += ends[word] - starts[word]
    return counts
