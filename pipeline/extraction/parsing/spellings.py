"""Keep attributes away from the parser, for which they would be half of the work.

A page repeats a few sets of attributes many times. Each set is stored once, as a spelling that ends
in `>`, and a tag carries only its place among the spellings: `<li _=120>`.
"""

import numpy as np

from pipeline.extraction.compiled import kernel_part
from pipeline.extraction.memory import write
from pipeline.extraction.parsing import markup as m

REFERENCE = m.name_hash("_")
SLOTS = 1 << 11  # of a table of recent spellings. A newer one takes the slot, so no search is long
_LONGEST = 1000  # bytes; the limits must see what the parser would copy of a longer tag

_MOST_DIGITS = 10
_MARK = np.frombuffer(b" _=", np.uint8)
_FACTOR, _MASK = 0x1E3779B97F4A7C15, (1 << 62) - 1
_ZERO, _BACKSLASH = b"0\\"
# Four bytes of "math", "latex", "equation", "codecogs" and the like, as one number each.
_FORMULA_SIGNS = tuple(
    int.from_bytes(sign)
    for sign in (b"math", b"atex", b"quat", b"rmul", b"ecog", b"etex", b'"tex', b"mjx-", b"mjxc")
)


@kernel_part
def _hash(tag: np.ndarray) -> int:
    value = 1
    for at in range(len(tag)):
        value = (value * _FACTOR + tag[at]) & _MASK
    return value


@kernel_part
def _write_reference(out: np.ndarray, size: int, place: int) -> int:
    """In octal, with the lowest digit first, which needs no division. The place is never 0."""
    size = write(out, size, _MARK)
    while place:
        out[size] = _ZERO + (place & 7)
        size, place = size + 1, place >> 3
    return size


@kernel_part
def read_reference(digits: np.ndarray) -> int:
    """Any bytes give a place that is not negative, and a place past the end reads as no attributes."""
    place = 0
    for at in range(min(len(digits), _MOST_DIGITS)):
        place |= (digits[at] & 7) << 3 * at
    return place


@kernel_part
def hints_at_formula(tag: np.ndarray) -> bool:
    window, found = 0, False
    for byte in tag:
        window = (window << 8 | byte | 32) & 0xFFFFFFFF
        found |= (byte == _BACKSLASH) | (window in _FORMULA_SIGNS)
    return found


@kernel_part
def refer(
    out: np.ndarray, opened: int, named: int, size: int, spellings: np.ndarray, spelt: int, recent: np.ndarray
) -> tuple[int, int]:
    """Swap the attributes of the tag just written for a reference. Gives the two buffers' new sizes."""
    key = _hash(out[opened:size])
    slot = recent[key >> 30 & (SLOTS - 1)]
    if slot[0] != key or not slot[1]:
        if size - named > _LONGEST or hints_at_formula(out[named:size]):  # formulas are found in the tree
            return size, spelt
        slot[0], slot[1] = key, spelt
        spelt = write(spellings, spelt, out[named:size]) + 1
        spellings[spelt - 1] = m.GREATER
    return _write_reference(out, named, slot[1]), spelt
