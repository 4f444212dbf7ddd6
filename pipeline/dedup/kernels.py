"""The hot loops of dedup: hashes of lines and words, and MinHash signatures."""

import numpy as np
from numba import njit

from pipeline.dedup.folding import ATTACHED, IGNORED, OWN_WORD, SEPARATOR
from pipeline.kernels.unicode import decode
from pipeline.stage import PROSE

START = np.uint64(0xCBF29CE484222325)
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
NEWLINE, ZERO, DOT, COMMA, PROSE_KIND = (ord(character) for character in ("\n", "0", ".", ",", PROSE))
ALONE, HAS_NUMBER = 1, 2  # a word is one character of a script without spaces; it holds a folded number


@njit(inline="always")
def absorb(state: np.uint64, value: int | np.uint64) -> np.uint64:
    mixed = (state ^ np.uint64(value)) * MULTIPLIER
    return mixed ^ mixed >> np.uint64(32)


@njit(cache=True, nogil=True)
def hash_prose_lines(
    data: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, kind_offsets: np.ndarray, folding: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hash, row and line number of each prose line that is not blank."""
    most = kind_offsets[-1] - kind_offsets[0]
    hashes, rows, numbers = np.empty(most, np.uint64), np.empty(most, np.int64), np.empty(most, np.uint32)
    count = 0
    for row in range(len(offsets) - 1):
        i, end = offsets[row], offsets[row + 1]
        for line in range(kind_offsets[row + 1] - kind_offsets[row]):
            state, started, gap = START, False, False
            while i < end and data[i] != NEWLINE:
                point, i = decode(data, i)
                if folding[point] == SEPARATOR:
                    gap = started
                    continue
                if gap:
                    state = absorb(state, SEPARATOR)
                state, started, gap = absorb(state, folding[point]), True, False
            i += 1
            if started and kinds[kind_offsets[row] + line] == PROSE_KIND:
                hashes[count], rows[count], numbers[count] = state, row, line
                count += 1
    return hashes[:count], rows[:count], numbers[:count]


@njit(cache=True, nogil=True)
def hash_words(text: np.ndarray, folding: np.ndarray, fold_numbers: bool) -> np.ndarray:
    """A hash for each normalised word of one text."""
    words = np.empty(len(text) // 2 + 1, np.uint64)
    return words[: fill_words(text, folding, fold_numbers, words, np.empty(len(words), np.uint8))]


@njit(cache=True, nogil=True)
def fill_words(
    text: np.ndarray, folding: np.ndarray, fold_numbers: bool, words: np.ndarray, traits: np.ndarray
) -> int:
    """Counts the words, and writes each one's hash and traits."""
    count, i = 0, 0
    state, in_word, alone, in_number, has_number = START, False, False, False, False
    while i < len(text):
        point, i = decode(text, i)
        folded = folding[point]
        if folded == IGNORED:
            continue
        if in_number and (folded == ZERO or (point in (DOT, COMMA) and _starts_digit(text, i, folding))):
            continue
        in_number = fold_numbers and folded == ZERO
        own_word = folded & OWN_WORD != 0
        if in_word and (folded == SEPARATOR or own_word or (alone and folded & ATTACHED == 0)):
            words[count], traits[count] = state, ALONE * alone + HAS_NUMBER * has_number
            count += 1
            state, in_word, has_number = START, False, False
        if folded != SEPARATOR:
            alone, has_number = own_word or (alone and in_word), has_number or in_number
            state, in_word = absorb(state, folded & ~(OWN_WORD | ATTACHED)), True
    if in_word:
        words[count], traits[count] = state, ALONE * alone + HAS_NUMBER * has_number
        count += 1
    return count


@njit(inline="always")
def _starts_digit(text: np.ndarray, i: int, folding: np.ndarray) -> bool:
    return i < len(text) and folding[decode(text, i)[0]] == ZERO


@njit(cache=True, nogil=True)
def minhash_signatures(
    data: np.ndarray,
    offsets: np.ndarray,
    folding: np.ndarray,
    fold_numbers: bool,
    ngram: int,
    multipliers: np.ndarray,
    addends: np.ndarray,
) -> np.ndarray:
    """(rows, permutations) minima of `multiplier * shingle + addend` modulo 2**32.

    A text shorter than a shingle is one shingle, and a text with no word is hashed as bytes,
    so that such texts match only their own copies.
    """
    signatures = np.full((len(offsets) - 1, len(multipliers)), 0xFFFFFFFF, np.uint32)
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        words, width = hash_words(text, folding, fold_numbers), ngram
        if len(words) == 0:
            words, width = text.astype(np.uint64), len(text)
        width = min(width, len(words))
        minima = signatures[row]
        for first in range(len(words) - width + 1):
            state = START
            for position in range(first, first + width):
                state = absorb(state, words[position])
            shingle = np.uint32(state >> np.uint64(32))
            for k in range(len(multipliers)):
                minima[k] = min(minima[k], np.uint32(multipliers[k] * shingle + addends[k]))
    return signatures
