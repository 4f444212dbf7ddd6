"""Cut texts into the hashed pieces whose distribution `token_kl` compares. No vocabulary is needed."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex
from numba import njit

from pipeline.dedup.folding import SEPARATOR, line_folding
from pipeline.kernels import unicode
from pipeline.kernels.buffers import string_buffers
from pipeline.kernels.unicode import decode

BITS = 14
BUCKETS = 1 << BITS
SCRIPTS = (
    "Latin", "Han", "Hangul", "Cyrillic", "Greek", "Arabic", "Hebrew", "Armenian", "Georgian", "Ethiopic",
    "Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Telugu", "Kannada", "Malayalam",
    "Sinhala", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Thaana", "Ol_Chiki", "Meetei_Mayek", "other",
)  # fmt: skip
_HAN, _HANGUL, _COMMON = 1, 2, len(SCRIPTS)
_SCRIPT_SHIFT, _CHARACTER = 24, (1 << 24) - 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Pieces(NamedTuple):
    """Row r has `buckets[bounds[r]:bounds[r + 1]]`."""

    buckets: np.ndarray
    bounds: np.ndarray
    scripts: np.ndarray  # each row's main one, as an index into SCRIPTS

    @property
    def letters_in_a_piece(self) -> np.ndarray:
        """For each row. A Han character or a Korean syllable says as much as two letters."""
        return np.where(np.isin(self.scripts, (_HAN, _HANGUL)), 2, 1)


def pieces_of(text: pa.StringArray) -> Pieces:
    """A piece is a character with the one before it, or alone in Han and Hangul, which have thousands.

    Case, spacing and the values of digits are ignored. So is what a text quotes in another script.
    """
    return Pieces(*_pieces(*string_buffers(text), _characters()))


@functools.cache
def _characters() -> np.ndarray:
    """For each code point, its script and the character that it counts as."""
    classes, folded = unicode.character_classes(), line_folding().copy()
    folded[classes & unicode.DIGIT != 0] = ord("0")
    scripts = np.where(classes & unicode.LETTER, SCRIPTS.index("other"), _COMMON).astype(np.int32)
    plane = np.arange(0x10000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for number, name in enumerate(SCRIPTS[:-1]):
        members = r"\p{Han}\p{Hiragana}\p{Katakana}ー" if number == _HAN else rf"\p{{Script={name}}}"
        for run in regex.finditer(f"[{members}]+", plane):
            scripts[run.start() : run.end()] = number
    return scripts << _SCRIPT_SHIFT | folded


@njit(cache=True, nogil=True)
def _pieces(
    data: np.ndarray, offsets: np.ndarray, characters: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    buckets, bounds = np.empty(offsets[-1] - offsets[0], np.uint16), np.zeros(len(offsets), np.int64)
    scripts, entries = np.empty(len(offsets) - 1, np.int64), np.empty(len(buckets), np.int32)
    count = 0
    for row in range(len(offsets) - 1):
        sizes, length, i = np.zeros(_COMMON + 1, np.int64), 0, offsets[row]
        while i < offsets[row + 1]:
            point, after = decode(data, i)
            entry = entries[np.uint64(length)] = characters[np.uint64(point)]
            sizes[np.uint64(entry >> _SCRIPT_SHIFT)] += after - i
            length, i = length + 1, after
        main = scripts[row] = np.argmax(sizes[:_COMMON])
        before, quoting = SEPARATOR, False
        for entry in entries[:length]:
            script, character = entry >> _SCRIPT_SHIFT, entry & _CHARACTER
            quoting = (script != main) & ((script != _COMMON) | quoting)
            if quoting:
                before = SEPARATOR
            elif character != SEPARATOR or before != SEPARATOR:
                large = _HAN <= script <= _HANGUL
                piece = np.uint64(character if large else before << _SCRIPT_SHIFT | character) * _MIXER
                buckets[np.uint64(count)] = (piece ^ piece >> np.uint64(32)) * _MIXER >> np.uint64(64 - BITS)
                before, count = ord("a") if large else character, count + 1
        bounds[row + 1] = count
    return buckets[:count], bounds, scripts
