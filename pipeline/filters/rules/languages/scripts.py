"""Find the script of a text, and respell its spaces and sentence ends so that the other kernels see them.

Respelling swaps characters one for one, so spans of the result are spans of the original too.
"""

import functools
from collections.abc import Sequence

import numpy as np
import regex
from numba import njit

from pipeline.kernels.counts import latin_length
from pipeline.kernels.text import NEWLINE, Text
from pipeline.kernels.unicode import DIGIT, LETTER, MARK, PUNCTUATION, SPACE, TERMINAL, character_classes

_BLANK = ord(" ")
_STOP = ord("।")  # unlike a dot, it is never part of an abbreviation or a number
_ETHIOPIC_SPACE, _ELLIPSIS, _DASH = map(ord, "፡…—")
_STANDS_FOR = {
    " ": "་༌፡\u200b\u200e\u200f\u061c\u202a\u202b\u202c\ufeff",  # word dividers, and marks of direction
    "\u034f": "\u200c\u200d\u00ad\u2060",  # invisible inside a word, so they become a combining mark
    chr(_STOP): "།༎৷",  # sentence ends that Unicode does not class as such
    "、": "၊",  # the Burmese comma, which Unicode does
}
_SHORTEST_SENTENCE = 20  # letters before a mark that has other uses, such as the | between a menu's items
_SHORTEST_UNMARKED_SENTENCE = 45  # letters with no space among them
_LAST_POINT = 0x33FFF


def script_table(patterns: Sequence[str]) -> np.ndarray:
    """For each code point, the number (from 1) of the character class that holds it, or 0."""
    table = np.zeros(0x110000, np.uint8)
    characters = np.arange(_LAST_POINT + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for run in regex.finditer("|".join(f"([{pattern}]+)" for pattern in patterns), characters):
        table[run.start() : run.end()] = run.lastindex
    return table


def main_scripts(text: Text, chosen: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each chosen row, the script of `table` that says most of it. Other rows get 0."""
    return _main_scripts(*text, chosen, table, character_classes())


def respell(text: Text, chosen: np.ndarray) -> Text:
    """In the chosen rows, word dividers become spaces, and a mark that is doubled by custom counts once."""
    return Text(_respell(*text, chosen, _spellings()), text.offsets)


def with_full_stops(
    text: Text, chosen: np.ndarray, scripts: np.ndarray, table: np.ndarray, ends: np.ndarray
) -> Text:
    """In the chosen rows, every sentence ends in a terminal mark, and so does a line that ends a sentence.

    `ends[script, character]` says which ASCII characters also end a sentence. A space may be one.
    """
    return Text(_with_full_stops(*text, chosen, scripts, table, ends, character_classes()), text.offsets)


@functools.cache
def _spellings() -> np.ndarray:
    spellings = np.arange(0x10000, dtype=np.uint32)
    for plain, characters in _STANDS_FOR.items():
        spellings[list(map(ord, characters))] = ord(plain)
    return spellings


@njit(cache=True, nogil=True)
def _main_scripts(
    points: np.ndarray, offsets: np.ndarray, chosen: np.ndarray, table: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    scripts = np.zeros(len(chosen), np.int64)
    for row in np.flatnonzero(chosen):
        letters = np.zeros(256, np.int64)
        for point in points[offsets[row] : offsets[row + 1]]:
            letters[table[point]] += latin_length(point) * (classes[point] & LETTER != 0)
        scripts[row] = letters.argmax()
    return scripts


@njit(cache=True, nogil=True)
def _respell(
    points: np.ndarray, offsets: np.ndarray, chosen: np.ndarray, spellings: np.ndarray
) -> np.ndarray:
    out = points.copy()
    for row in np.flatnonzero(chosen):
        for i in range(offsets[row], offsets[row + 1]):
            point = points[np.uint64(i)]
            if 0x80 <= point < len(spellings):
                out[i] = spellings[point]
                if i > offsets[row] and point == points[i - 1]:
                    if point == _ETHIOPIC_SPACE:
                        out[i] = _STOP
                    elif point in (_ELLIPSIS, _DASH) and out[i - 1] == point:
                        out[i] = _BLANK
    return out


@njit(cache=True, nogil=True)
def _with_full_stops(
    points: np.ndarray,
    offsets: np.ndarray,
    chosen: np.ndarray,
    scripts: np.ndarray,
    table: np.ndarray,
    ends: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    out = points.copy()
    for row in np.flatnonzero(chosen):
        script, i, end = scripts[row], offsets[row], offsets[row + 1]
        unmarked = ends[script, _BLANK]
        while i < end:
            letters = unbroken = longest = 0  # of the script: in this sentence, and since the last space
            ended = follows_letter = False
            while i < end and points[i] != NEWLINE:
                point = points[np.uint64(i)]
                kind = classes[point]
                if kind & (LETTER | MARK) and table[point] == script:
                    letters, unbroken, ended, follows_letter = letters + 1, unbroken + 1, False, True
                elif kind & TERMINAL:
                    letters, unbroken, ended = 0, 0, True
                elif kind & SPACE:
                    if unmarked and unbroken >= _SHORTEST_UNMARKED_SENTENCE:
                        out[i], letters, ended = _STOP, 0, True
                    longest, unbroken = max(longest, unbroken), 0
                elif (
                    point < 0x80 and ends[script, point] and follows_letter and letters >= _SHORTEST_SENTENCE
                ):
                    after = points[i + 1] if i + 1 < end else _BLANK
                    if not (after < 0x80 and classes[after] & (LETTER | DIGIT)):  # as in IBM
                        out[i], letters, ended = _STOP, 0, True
                    follows_letter = False
                else:
                    follows_letter &= kind & (MARK | PUNCTUATION) != 0
                    ended &= kind & (MARK | PUNCTUATION) != 0  # such as a closing quote
                i += 1
            if ended or (unmarked and max(longest, unbroken) >= _SHORTEST_UNMARKED_SENTENCE):
                out[i - 1] = _STOP
            i += 1
    return out
