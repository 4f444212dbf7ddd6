"""Read a text node's bytes as a reader sees them."""

import numpy as np

from pipeline.extraction.compiled import kernel_part, widen
from pipeline.extraction.parsing import markup as m

_AMPERSAND, _TAB, _CLOSE = b"&\t)"
_IS_PLAIN = np.ones(256, np.uint8)  # bytes that stand for themselves in `read_character`, less white space
_IS_PLAIN[[*range(m.SPACE + 1), _AMPERSAND, 0xC2, 0xE2, 0xE3, 0xEE, 0xEF]] = 0


@kernel_part
def read_character(data: np.ndarray, at: int) -> tuple[int, int]:
    """The next byte of text and the markup it takes. -1 is nothing to see, and 0 a fixed space."""
    byte = widen(data[at])
    if byte == _AMPERSAND:  # the serialiser writes only &amp; &lt; &gt; and &nbsp;
        name = data[at + 1]
        if name == 97:
            return byte, 5
        return (0, 6) if name == 110 else (m.LESS if name == 108 else m.GREATER, 4)
    if byte == 0xC2 and (data[at + 1] == 0xAD or data[at + 1] < 0xA0):  # soft hyphen, C1 controls
        return -1, 2
    if byte == 0xE2 and data[at + 1] == 0x80:
        last = data[at + 2]
        if last <= 0x8B or last == 0xA8 or last == 0xA9:  # typographic spaces, line separators
            return -1 if last == 0x8B else 0, 3
    if byte == 0xE3 and data[at + 1] == 0x80 and data[at + 2] == 0x80:  # the ideographic space
        return 0, 3
    if byte == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF:  # a stray byte order mark
        return -1, 3
    if byte == 0xEE or (byte == 0xEF and data[at + 1] < 0xA4):  # private use: the glyphs of icon fonts
        return -1, 3
    if byte < m.SPACE and byte != m.NEWLINE and byte != _TAB:
        return m.SPACE, 1
    return byte, 1


@kernel_part
def copy_words(source: np.ndarray, target: np.ndarray) -> tuple[int, int]:
    """Copies plain bytes and the single spaces between them, and counts all and the spaces."""
    at = spaces = 0
    for byte in source:
        if (_IS_PLAIN[byte] | ((byte == m.SPACE) & _IS_PLAIN[source[min(at + 1, len(source) - 1)]])) == 0:
            break
        target[at] = byte
        at, spaces = at + 1, spaces + (byte == m.SPACE)
    return at, spaces


@kernel_part
def starts_new_word(before: int, byte: int) -> bool:
    is_capital, is_digit = 65 <= byte <= 90, 48 <= byte <= 57
    ends_word = 97 <= before <= 122 or before == 58
    return (ends_word and (is_capital or is_digit or byte == 36)) or (48 <= before <= 57 and is_capital)


@kernel_part
def is_exponent(before: int, byte: int, letters: int) -> bool:
    """Tells 10<sup>6</sup> and x<sup>n</sup> from 1<sup>st</sup>, M<sup>me</sup> and a note after a stop."""
    has_base = m.is_letter(before) or 48 <= before <= 57 or before == _CLOSE
    is_number = 48 <= byte <= 57 or (byte == m.DASH and letters > 1)
    return has_base and (is_number or (letters == 1 and byte in (105, 107, 110, 120)))  # i, k, n, x
