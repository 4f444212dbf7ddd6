"""Count how many different stop words a text has, in scripts with and without spaces."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.kernels.text import Spans, Text
from pipeline.kernels.unicode import UNSPACED, character_classes

_WORD, _ENDING, _ANYWHERE = range(3)


class StopWords(NamedTuple):
    """Entry e is `points[bounds[e]:bounds[e + 1]]`."""

    points: np.ndarray
    bounds: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, entries: Iterable[str]) -> "StopWords":
        """`-ing` matches the end of a longer word. An entry of a script without spaces matches anywhere."""
        # Text is not normalised, so each entry is listed with its accents composed and apart.
        forms = sorted({unicodedata.normalize(form, entry) for entry in entries for form in ("NFC", "NFD")})
        classes, words = character_classes(), [form.removeprefix("-") for form in forms]
        kinds = [
            _ENDING if f[0] == "-" else _ANYWHERE if classes[ord(f[0])] & UNSPACED else _WORD for f in forms
        ]
        points = np.array(list(map(ord, "".join(words))), np.uint32)
        return cls(points, np.cumsum([0, *map(len, words)]), np.array(kinds, np.int64))

    def found_in(self, text: Text, words: Spans, rows: np.ndarray, enough: int) -> np.ndarray:
        """For each of these rows, the entries that it has, in their exact case. It stops at `enough`."""
        return _count(*text, *words, rows, *self, enough)


@njit(cache=True, nogil=True)
def _count(
    points: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    words: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    bounds: np.ndarray,
    kinds: np.ndarray,
    enough: int,
) -> np.ndarray:
    found = np.zeros(len(rows), np.int64)
    for n, row in enumerate(rows):
        seen = np.zeros(len(kinds), np.bool_)
        word = words[row]
        while word < words[row + 1] and found[n] < enough:
            for entry in range(len(kinds)):
                first, size = bounds[entry], bounds[entry + 1] - bounds[entry]
                start, spare = starts[word], ends[word] - starts[word] - size
                if kinds[entry] == _ENDING:
                    start, fits = start + spare, spare > 0
                else:
                    fits = spare == 0 if kinds[entry] == _WORD else start + size <= offsets[row + 1]
                same = 0
                while fits and same < size and points[start + same] == listed[first + same]:
                    same += 1
                if same == size and not seen[entry]:
                    seen[entry] = True
                    found[n] += 1
                    break
            word += 1
    return found
