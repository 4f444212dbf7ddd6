"""C4's line rules (Raffel et al. 2020), as FineWeb applies them: remove lines, delete citation marks."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit

from pipeline.kernels.buffers import string_array, string_buffers
from pipeline.kernels.line_kinds import kind_table
from pipeline.kernels.unicode import DIGIT, LINE_BREAK, SPACE, TERMINAL, UNSPACED, character_classes, decode

# How a row is treated.
ENGLISH, BY_SCRIPT, UNPUNCTUATED, UNTOUCHED = range(4)

_LOREM_IPSUM, _JAVASCRIPT, _POLICY, _CITATION = 1, 2, 4, 8
_PHRASES = {
    "lorem ipsum": _LOREM_IPSUM,
    "javascript": _JAVASCRIPT,
    "terms of use": _POLICY,
    "privacy policy": _POLICY,
    "cookie policy": _POLICY,
    "uses cookies": _POLICY,
    "use of cookies": _POLICY,
    "use cookies": _POLICY,
    "[edit]": _CITATION,
    "[citation needed]": _CITATION,
}
_NEWLINE, _RETURN, _DOLLAR, _OPEN, _CLOSE, _CURLY, _DOT, _PROSE = b"\n\r$[]{.p"
_BANG, _QUERY, _QUOTE, _APOSTROPHE = b"!?\"'"
_OTHER_ENDS = tuple(map(ord, "»«“”」』|৷།༎"))  # quotes, and ends that Unicode does not class as such
_ETHIOPIC_SPACE = ord("፡")
_FIRST_KANA = 0x3000  # the scripts without spaces below it are alphabets, whose words are longer


class LineRules(NamedTuple):
    min_words: int
    max_word_length: int
    citations: bool
    terminal_mark: bool
    javascript: bool
    policy: bool
    inline_math: bool  # leave $...$ alone


class Cleaned(NamedTuple):
    text: pa.StringArray
    line_kinds: pa.StringArray
    lines_removed: np.ndarray
    lorem_ipsum_lines: np.ndarray
    curly_bracket_lines: np.ndarray


def clean_lines(
    text: pa.StringArray, line_kinds: pa.StringArray, modes: np.ndarray, spared_kinds: str, rules: LineRules
) -> Cleaned:
    """Lines of the spared kinds, and rows whose mode is UNTOUCHED, are copied as they are."""
    data, offsets, kinds, kind_offsets, counts = _clean_rows(
        *string_buffers(text),
        *string_buffers(line_kinds),
        modes,
        kind_table(spared_kinds),
        rules,
        character_classes(),
        *_phrase_tables(),
    )
    return Cleaned(string_array(data, offsets), string_array(kinds, kind_offsets), *counts)


@functools.cache
def _phrase_tables() -> tuple[np.ndarray, np.ndarray]:
    """A row of kind, length and bytes for each phrase, and the pairs of bytes that can open one."""
    phrases = np.zeros((len(_PHRASES), 2 + max(map(len, _PHRASES))), np.uint8)
    openings = np.zeros((256, 256), np.bool_)
    for row, (phrase, kind) in enumerate(_PHRASES.items()):
        phrases[row, : 2 + len(phrase)] = [kind, len(phrase), *phrase.encode()]
        openings[ord(phrase[0]) | 0x20, ord(phrase[1]) | 0x20] = True
    return phrases, openings


@njit(cache=True, nogil=True)
def _phrase_at(data: np.ndarray, i: int, end: int, phrases: np.ndarray) -> tuple[int, int]:
    """The kind and length of the phrase at `i`, or zeros. Only citation marks mind their case."""
    for row in range(len(phrases)):
        kind, size, same = np.int64(phrases[row, 0]), np.int64(phrases[row, 1]), 0
        while same < size and i + same < end:
            byte = data[i + same]
            if (byte | 0x20 if 0x41 <= byte <= 0x5A and kind != _CITATION else byte) != phrases[
                row, 2 + same
            ]:
                break
            same += 1
        if same == size:
            return int(kind), int(size)
    return 0, 0


@njit(cache=True, nogil=True)
def _citation_end(data: np.ndarray, i: int, end: int, classes: np.ndarray, phrases: np.ndarray) -> int:
    """Where the citation mark that opens at `i` ends, or `i` if the bracket opens none."""
    j = i + 1
    while j < end:
        point, j = decode(data, j)
        if point == _CLOSE:
            return j
        if not classes[point] & DIGIT:
            break
    return i + _phrase_at(data, i, end, phrases)[1]


@njit(cache=True, nogil=True)
def _formula_end(data: np.ndarray, i: int, end: int) -> int:
    """Where the formula that opens at `i` ends, or `i`. Spaces and digits tell `$5 or $6` from one."""
    double = i + 1 < end and data[i + 1] == _DOLLAR
    first = j = i + 1 + double
    while j < end and data[j] != _DOLLAR:
        j += 1
    if j in (first, end):
        return i
    digit_follows = j + 1 < end and 0x30 <= data[j + 1] <= 0x39
    if double:
        return j + 2 if j + 1 < end and data[j + 1] == _DOLLAR else i
    return j + 1 if data[first] > 0x20 and data[j - 1] > 0x20 and not digit_follows else i


@njit(cache=True, nogil=True)
def _scan_line(
    data: np.ndarray, i: int, end: int, by_script: bool, classes: np.ndarray
) -> tuple[int, int, int, int, int]:
    """Read to the next line break: the stripped line's bounds, the next line's start, words, longest word.

    With `by_script`, two Chinese or Japanese characters count as a word, and so do four of Thai and the like.
    """
    start = stop = i
    words = unspaced = length = longest = 0
    while i < end:
        point, after = decode(data, i)
        kind = classes[point]
        if kind & LINE_BREAK:
            i = after
            break
        if kind & SPACE:
            length = 0
            if start == i:
                start = stop = after
        elif by_script and point == _ETHIOPIC_SPACE:
            length, stop = 0, after
        elif by_script and kind & UNSPACED:
            unspaced, length, stop = unspaced + 1 + (point >= _FIRST_KANA), 1, after
        else:
            words += length == 0
            length, stop = length + 1, after
            longest = max(longest, length)
        i = after
    return start, stop, i, words + unspaced // 4, longest


@njit(cache=True, nogil=True)
def _character_before(data: np.ndarray, i: int) -> tuple[int, int]:
    i -= 1
    while data[i] & 0xC0 == 0x80:
        i -= 1
    return decode(data, i)[0], i


@njit(cache=True, nogil=True)
def _leaves_empty_line(data: np.ndarray, newline: int, classes: np.ndarray) -> bool:
    """Whether a break of its own stands just before the newline. A carriage return is one with it."""
    last = _character_before(data, newline)[0]
    return last != _RETURN and classes[last] & LINE_BREAK != 0


@njit(cache=True, nogil=True)
def _ends_sentence(data: np.ndarray, start: int, end: int, by_script: bool, classes: np.ndarray) -> bool:
    if end == start or (end - start >= 3 and data[end - 1] == data[end - 2] == data[end - 3] == _DOT):
        return False
    last = _character_before(data, end)[0]
    if by_script and (classes[last] & TERMINAL or last in _OTHER_ENDS):
        return True
    return last in (_DOT, _BANG, _QUERY, _QUOTE, _APOSTROPHE)


@njit(cache=True, nogil=True)
def _copy_prose(
    data: np.ndarray,
    i: int,
    end: int,
    out: np.ndarray,
    size: int,
    rules: LineRules,
    classes: np.ndarray,
    phrases: np.ndarray,
    openings: np.ndarray,
) -> tuple[int, bool, int]:
    """Append a line less its citation marks: the new size, whether it has a `{`, and its phrases' kinds."""
    start, formula_end, curly, found = size, i, False, 0
    while i < end:
        byte = data[i]
        if ((byte == _DOLLAR) | (byte == _OPEN) | (byte == _CURLY)) and i >= formula_end:
            curly |= byte == _CURLY
            if byte == _DOLLAR and rules.inline_math:
                formula_end = _formula_end(data, i, end)
            if byte == _OPEN and rules.citations:
                after = _citation_end(data, i, end, classes, phrases)
                if after > i:
                    i = after
                    continue
        out[size] = byte
        size, i = size + 1, i + 1
    for j in range(start, size - 1):
        if openings[out[j] | 0x20, out[j + 1] | 0x20]:
            found |= _phrase_at(out, j, size, phrases)[0]
    return size, curly, found


@njit(cache=True, nogil=True)
def _clean_rows(
    data: np.ndarray,
    offsets: np.ndarray,
    kinds: np.ndarray,
    kind_offsets: np.ndarray,
    modes: np.ndarray,
    spared: np.ndarray,
    rules: LineRules,
    classes: np.ndarray,
    phrases: np.ndarray,
    openings: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    room = offsets[-1] - offsets[0] + len(offsets)
    out, out_kinds = np.empty(room, np.uint8), np.empty(room, np.uint8)
    bounds, kind_bounds = np.zeros(len(offsets), np.int64), np.zeros(len(offsets), np.int64)
    counts = np.zeros((3, len(offsets) - 1), np.int64)
    for row in range(len(offsets) - 1):
        i, end, line, mode = offsets[row], offsets[row + 1], kind_offsets[row], modes[row]
        size = solid_size = bounds[row]  # "solid" marks the end of the last line that is not blank
        lines = solid_lines = kind_bounds[row]
        while i <= end:
            kind = kinds[line] if line < kind_offsets[row + 1] else _PROSE
            line_end = i
            while line_end < end and data[line_end] != _NEWLINE:
                line_end += 1
            if mode == UNTOUCHED or spared[kind]:
                for j in range(i, line_end):
                    out[size + j - i] = data[j]
                solid_size, solid_lines = size + line_end - i, lines + 1
                out[solid_size], out_kinds[lines] = _NEWLINE, kind
                size, lines, i = solid_size + 1, solid_lines, end + 1
            pending = i < end  # as in str.splitlines, which also breaks at \r, form feeds and the like
            while pending:
                start, stop, after, words, longest = _scan_line(data, i, line_end, mode != ENGLISH, classes)
                pending = after < line_end or (i < after and _leaves_empty_line(data, after, classes))
                i = after
                if words < rules.min_words or longest > rules.max_word_length:
                    counts[0, row] += stop > start
                    continue
                filled, curly, found = _copy_prose(
                    data, start, stop, out, size, rules, classes, phrases, openings
                )
                keep = True
                if rules.terminal_mark and mode != UNPUNCTUATED:
                    keep = _ends_sentence(out, size, filled, mode != ENGLISH, classes)
                counts[1, row] += keep and found & _LOREM_IPSUM != 0
                keep &= not (rules.javascript and found & _JAVASCRIPT != 0)
                counts[2, row] += keep and curly
                keep &= not (rules.policy and found & _POLICY != 0)
                if not keep:
                    counts[0, row] += stop > start
                    continue
                first, last = _strip(out, size, filled, classes)
                if size == bounds[row]:  # the whole text is stripped, though deleted marks may leave spaces
                    if first == last:
                        continue
                    for j in range(first, filled):
                        out[size + j - first] = out[j]
                    first, last, filled = size, last - (first - size), filled - (first - size)
                out[filled], out_kinds[lines] = _NEWLINE, kind
                size, lines = filled + 1, lines + 1
                if first < last:
                    solid_size, solid_lines = last, lines
            i, line = line_end + 1, line + 1
        if solid_lines == kind_bounds[row]:  # even an empty text has one line
            out_kinds[solid_lines] = _PROSE
            solid_lines += 1
        bounds[row + 1], kind_bounds[row + 1] = solid_size, solid_lines
    return out[: bounds[-1]], bounds, out_kinds[: kind_bounds[-1]], kind_bounds, counts


@njit(cache=True, nogil=True)
def _strip(data: np.ndarray, start: int, end: int, classes: np.ndarray) -> tuple[int, int]:
    while start < end and classes[decode(data, start)[0]] & SPACE:
        start = decode(data, start)[1]
    while start < end and classes[_character_before(data, end)[0]] & SPACE:
        end = _character_before(data, end)[1]
    return start, end
