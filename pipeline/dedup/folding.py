"""How characters are normalised before hashing, as a table that kernels look code points up in."""

import functools
import unicodedata

import numpy as np

from pipeline.kernels import unicode

# Values past Unicode's end; every other entry is the code point to hash.
IGNORED, SEPARATOR = 0x110000, 0x110001
OWN_WORD = 1 << 21  # a flag: each character of a script without spaces counts as a word
ATTACHED = 1 << 22  # a flag: a mark belongs to the character before it

# Marks that writers may leave out: accents, Hebrew and Arabic points, and invisible formatting.
# The vowel signs of Devanagari and its kin are marks too, but they spell the word, so they stay.
_OPTIONAL = [
    (0xAD, 0xAD), (0x300, 0x36F), (0x591, 0x5BD), (0x5C1, 0x5C2), (0x640, 0x640), (0x64B, 0x65F),
    (0x200C, 0x200F), (0x2060, 0x2060), (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF),
]  # fmt: skip
_ACCENTED = [*range(0xC0, 0x500), *range(0x1E00, 0x2000)]  # Latin, Greek and Cyrillic


def _lower_case(classes: np.ndarray) -> np.ndarray:
    table = np.arange(len(classes), dtype=np.int32)
    capitals = [*np.flatnonzero(classes & unicode.UPPER), *_ACCENTED]  # ǅ and ᾈ are title case, not upper
    table[capitals] = [ord(chr(point).lower()[0]) for point in capitals]
    return table


@functools.cache
def line_folding() -> np.ndarray:
    """For lines: only letter case and spacing are ignored."""
    classes = unicode.character_classes()
    table = _lower_case(classes)
    table[classes & unicode.SPACE != 0] = SEPARATOR
    return table


@functools.cache
def word_folding(fold_numbers: bool) -> np.ndarray:
    """For shingles: case, accents and punctuation are ignored, and digits if asked."""
    classes = unicode.character_classes()
    table = _lower_case(classes)
    for point in _ACCENTED:
        table[point] = ord(unicodedata.normalize("NFD", chr(point).lower())[0])
    table[classes & (unicode.UNSPACED | unicode.MARK) == unicode.UNSPACED] |= OWN_WORD
    table[classes & unicode.MARK != 0] |= ATTACHED
    if fold_numbers:
        table[classes & unicode.DIGIT != 0] = ord("0")
    table[classes & (unicode.SPACE | unicode.PUNCTUATION | unicode.SYMBOL | unicode.CONTROL) != 0] = SEPARATOR
    table[0x200B] = SEPARATOR  # the zero-width space
    for first, last in _OPTIONAL:
        table[first : last + 1] = IGNORED
    return table
