"""Split text into words much as spaCy's blank English tokenizer does: published thresholds assume it.

A chunk between spaces sheds marks from its front, then from its back. What is left stays whole if it is
an abbreviation or a web address, and is otherwise cut at marks that join two words.
"""

import functools
import string

import numpy as np
from numba import njit

from pipeline.kernels.text import Spans, Text
from pipeline.kernels.unicode import (
    CONTROL,
    CURRENCY,
    DIGIT,
    LETTER,
    LOWER,
    MARK,
    PICTURE,
    PUNCTUATION,
    SPACE,
    TERMINAL,
    UNSPACED,
    UPPER,
    character_classes,
)

# Flags beyond those of `character_classes`.
SUBSTANCE = 1 << 16  # neither punctuation, as the Gopher rules define it, nor a terminal mark
NOT_PUNCTUATION = 1 << 17  # by Unicode's definition
_LEADING = 1 << 18  # comes off the front of a chunk
_TRAILING = 1 << 19  # comes off its back
_QUOTE = 1 << 20
_DASH = 1 << 21  # joins two words, as in well-known
_JOINER = 1 << 22  # the same, but never doubled
_ARITHMETIC = 1 << 23  # joins two numbers
_APOSTROPHE = 1 << 24

_DOT, _COMMA, _HYPHEN, _PLUS, _PERCENT, _ELLIPSIS, _SLASH, _COLON, _AT, _UNDERSCORE = map(ord, ".,-+%…/:@_")
_QUERY, _FRAGMENT, _SMALL_S = map(ord, "?#s")
_GOPHER_PUNCTUATION = string.punctuation + "«´»–—’“”„…∶━►、。〈〉《》「」【】！％（），．１：；？～"

# What the splitter knows about short ASCII strings, which it looks up packed into one integer.
_ABBREVIATION, _UNIT, _CONTRACTION = 1, 2, 4
_VOCABULARY = {
    _ABBREVIATION: "Mr. Mrs. Ms. Dr. Prof. Jr. St. Mt. Rev. Gen. Gov. Sen. Rep. Inc. Ltd. Co. Corp. Bros. "
    "co. Jan. Feb. Mar. Apr. Jun. Jul. Aug. Sep. Sept. Oct. Nov. Dec. Calif. Fla. e.g. i.e. vs. a.m. p.m. "
    + " ".join(f"{letter}." for letter in string.ascii_lowercase),
    _UNIT: "mm cm m km in ft mg g kg oz lb t mph kb mb gb tb KB MB GB TB K M G T am pm a.m. p.m.",
    _CONTRACTION: "n't 'm 'd 're 've 'll",
}
_LONGEST_ENTRY = 6
_SLOTS = 1021


def split_words(text: Text, by_script: np.ndarray) -> tuple[Spans, np.ndarray]:
    """Each row's words, and for each word the union of its characters' `word_classes`.

    In rows where `by_script` is set, each character of a script without spaces is a word, with its
    vowel signs, and so is any script's own terminal mark.
    """
    starts, ends, rows, flags = _split_rows(*text, by_script, word_classes(), _vocabulary())
    return Spans(starts, ends, rows), flags


@functools.cache
def word_classes() -> np.ndarray:
    """`character_classes`, widened with the flags above."""
    base = character_classes()
    classes = base.astype(np.uint32)
    classes |= SUBSTANCE | NOT_PUNCTUATION
    classes[base & PUNCTUATION != 0] ^= NOT_PUNCTUATION
    classes[base & (TERMINAL | CONTROL) != 0] ^= SUBSTANCE
    classes[[ord(mark) for mark in _GOPHER_PUNCTUATION]] &= ~np.uint32(SUBSTANCE)
    classes[base & PICTURE != 0] |= _LEADING | _TRAILING
    classes[base & CURRENCY != 0] |= _LEADING
    for flag, members in (
        (_LEADING | _TRAILING, "()[]{}<>,:;!?#&*_–—…·¡¿،؛؟۔।、。！，：；？～"),
        (_LEADING | _TRAILING | _QUOTE, "\"'`´‘’‚“”„«»〈〉《》「」『』【】（）"),
        (_LEADING, "%=§"),
        (_DASH, "-–—~"),
        (_JOINER, "/:<=>"),
        (_ARITHMETIC, "+-*^"),
        (_APOSTROPHE, "'’"),
    ):
        classes[[ord(member) for member in members]] |= flag
    classes.flags.writeable = False
    return classes


@functools.cache
def _vocabulary() -> np.ndarray:
    """A hash table with linear probing. A slot holds an entry's bytes, then one byte of its kinds."""
    table = np.zeros(_SLOTS, np.int64)
    for kind, entries in _VOCABULARY.items():
        for entry in entries.split():
            key = int.from_bytes(entry.encode())
            slot = key % _SLOTS
            while table[slot] and table[slot] >> 8 != key:
                slot = (slot + 1) % _SLOTS
            table[slot] |= key << 8 | kind
    return table


@njit(cache=True, nogil=True, forceinline=True)
def _look_up(points: np.ndarray, start: int, end: int, vocabulary: np.ndarray) -> int:
    if end - start > _LONGEST_ENTRY:
        return 0
    key = 0
    for i in range(start, end):
        byte = max(min(points[i], 0xFF), 1)  # a leading zero would leave no trace in the key
        key = key << 8 | (0x27 if points[i] == 0x2019 else byte)  # ’ reads as '
    slot = key % _SLOTS
    while vocabulary[slot] and vocabulary[slot] >> 8 != key:
        slot = (slot + 1) % _SLOTS
    return vocabulary[slot] & 0xFF


@njit(cache=True, nogil=True, forceinline=True)
def _leading(points: np.ndarray, start: int, end: int, classes: np.ndarray) -> int:
    """The length of the word that comes off the front, or 0."""
    first, second = points[start], points[start + 1]
    if first == _DOT and second == _DOT:
        i = start
        while i < end and points[i] == _DOT:
            i += 1
        return i - start
    if first == _PLUS:
        return 0 if classes[second] & DIGIT else 1
    if classes[first] & _APOSTROPHE and end - start == 2 and second == _SMALL_S:
        return 0
    return 1 if classes[first] & _LEADING else 0


@njit(cache=True, nogil=True, forceinline=True)
def _trailing(points: np.ndarray, start: int, end: int, classes: np.ndarray, vocabulary: np.ndarray) -> int:
    """The length of the word that comes off the back, or 0."""
    last, before = points[end - 1], points[end - 2]
    if classes[last] & _TRAILING:
        return 1
    if last == _DOT and before == _DOT:
        i = end
        while i > start and points[i - 1] == _DOT:
            i -= 1
        return end - i
    if classes[before] & DIGIT and (last in (_PLUS, _PERCENT) or classes[last] & CURRENCY):
        return 1
    if classes[before] & _APOSTROPHE and last | 0x20 == _SMALL_S:
        return 2
    for cut in range(max(start + 1, end - 4), end):
        if classes[points[cut - 1]] & DIGIT and _look_up(points, cut, end, vocabulary) & _UNIT:
            return end - cut
    if last == _DOT:
        if _look_up(points, start, end, vocabulary) & _ABBREVIATION:
            return 0
        if classes[before] & UPPER:  # NASA. ends a sentence; J. and U.S. do not
            return 1 if end - start > 2 and classes[points[end - 3]] & UPPER else 0
        closes = classes[before] & (LETTER | MARK | DIGIT | _TRAILING) or before in (_PERCENT, _PLUS, _HYPHEN)
        return 1 if closes else 0
    if not (classes[before] | classes[points[max(start, end - 3)]]) & _APOSTROPHE:
        return 0
    for cut in range(max(start + 1, end - 3), end - 1):
        if classes[points[cut - 1]] & LETTER and _look_up(points, cut, end, vocabulary) & _CONTRACTION:
            return end - cut
    return 0


@njit(cache=True, nogil=True, forceinline=True)
def _is_address(points: np.ndarray, start: int, end: int, classes: np.ndarray) -> bool:
    """An optional scheme or user, then a dotted host name with a lower-case ending, then any path."""
    host, dot, in_host = start, -1, True
    i = start
    while i < end:
        point = points[i]
        if point == _AT:
            host, dot, in_host = i + 1, -1, True
        elif point == _COLON and i + 2 < end and points[i + 1] == _SLASH and points[i + 2] == _SLASH:
            i += 2
            host, dot = i + 1, -1
        elif point in (_SLASH, _QUERY, _FRAGMENT, _COLON):
            break
        elif point == _DOT:
            in_host &= i > host and dot != i - 1
            dot = i
        elif not (classes[point] & (LETTER | DIGIT) or point in (_HYPHEN, _UNDERSCORE)):
            in_host = False
        i += 1
    if not in_host or dot < 0 or i - dot < 3:
        return False
    while dot + 1 < i and classes[points[dot + 1]] & LOWER:
        dot += 1
    return dot + 1 == i


@njit(cache=True, nogil=True, forceinline=True)
def _joining(points: np.ndarray, i: int, end: int, classes: np.ndarray) -> int:
    """The length of the mark at `i` that joins two words, or 0. There is a character before it."""
    point = points[i]
    if classes[point] & PICTURE or point == _ELLIPSIS:
        return 1
    if i + 1 == end:
        return 0
    before, after = classes[points[i - 1]], classes[points[i + 1]]
    run = i + 1
    if point == _DOT:
        while run < end and points[run] == _DOT:
            run += 1
        sentence_end = before & (LOWER | _QUOTE) and after & (UPPER | _QUOTE)
        return run - i if run - i > 1 or sentence_end else 0
    if point == _COMMA:
        return 1 if before & after & LETTER else 0
    if classes[point] & _ARITHMETIC and before & DIGIT and (after & DIGIT or points[i + 1] == _HYPHEN):
        return 1
    if classes[point] & (_DASH | _JOINER) and before & (LETTER | DIGIT):
        while point == _HYPHEN and run < min(end - 1, i + 3) and points[run] == _HYPHEN:
            run += 1
        return run - i if classes[points[run]] & LETTER else 0
    return 0


@njit(cache=True, nogil=True, forceinline=True)
def _mark_cuts(
    points: np.ndarray, start: int, end: int, classes: np.ndarray, vocabulary: np.ndarray, cuts: np.ndarray
) -> None:
    """Set `cuts[i]` wherever `i` is the edge of a word in this chunk."""
    size = 1
    while size and end - start > 1:
        size = _leading(points, start, end, classes)
        start += size
        cuts[start] = True
    size = 1
    while size and end - start > 1:
        size = _trailing(points, start, end, classes, vocabulary)
        end -= size
        cuts[end] = True
    i, checked = start + 1, False
    while i < end:
        size = 0 if classes[points[i]] & (LETTER | DIGIT) else _joining(points, i, end, classes)
        if size:
            if not checked and _is_address(points, start, end, classes):
                return
            cuts[i] = cuts[i + size] = checked = True
        i += max(size, 1)


@njit(cache=True, nogil=True)
def _split_rows(
    points: np.ndarray,
    offsets: np.ndarray,
    by_script: np.ndarray,
    classes: np.ndarray,
    vocabulary: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    starts, ends = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    flags = np.empty(len(points), np.uint32)
    cuts = np.zeros(len(points) + 1, np.bool_)
    rows = np.zeros(len(offsets), np.int64)
    count = 0
    for row in range(len(offsets) - 1):
        i, row_end = offsets[row], offsets[row + 1]
        while i < row_end:
            start, union, common = i, 0, LETTER
            while i < row_end:
                kind = classes[points[np.uint64(i)]]
                if kind & SPACE:
                    break
                union, common, i = union | kind, common & kind, i + 1
            if i == start:
                i += 1
                continue
            split_script = by_script[row] & (union & (UNSPACED | TERMINAL) != 0)
            if common and not split_script:  # most chunks are letters alone
                starts[count], ends[count], flags[count] = start, i, union
                count, i = count + 1, i + 1
                continue
            _mark_cuts(points, start, i, classes, vocabulary, cuts)
            alone = False
            for j in range(start, i):
                kind, cut = classes[points[j]], cuts[j]
                if split_script and not kind & MARK:
                    cut |= alone
                    alone = kind & UNSPACED != 0 or (kind & TERMINAL != 0 and points[j] > 0x7F)
                    cut |= alone
                if cut or j == start:
                    starts[count], flags[count] = j, 0
                    count += 1
                ends[count - 1] = j + 1
                flags[count - 1] |= kind
            i += 1
        rows[row + 1] = count
    return starts[:count], ends[:count], rows, flags[:count]
