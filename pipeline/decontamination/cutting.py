"""Cut matches out of a text, as GPT-3 did (arXiv 2005.14165, appendix C)."""

import re

import numpy as np

from pipeline.decontamination.matcher import Matches

WINDOW = 200  # characters, on each side of a match
MIN_PIECE = 200
MAX_PIECES = 10
_PART_OF_A_WORD = re.compile(r"\S{1,30}(?!\S)")


def pieces_between(text: str, matches: Matches) -> list[tuple[int, int]]:
    """The spans of characters outside every window, without the halves of words at their cut ends."""
    character_bytes = np.flatnonzero(np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80)
    firsts = np.searchsorted(character_bytes, matches.first_bytes) - WINDOW
    ends = np.maximum.accumulate(np.searchsorted(character_bytes, matches.last_bytes) + 1 + WINDOW)
    starts, stops = np.r_[0, ends], np.r_[firsts, len(text)]
    open_ = starts < stops
    spans = (
        _trimmed(text, *span) for span in zip(starts[open_].tolist(), stops[open_].tolist(), strict=True)
    )
    return [(start, stop) for start, stop in spans if start < stop]


def _trimmed(text: str, start: int, stop: int) -> tuple[int, int]:
    if start:
        start += _half_word(text[start - 1 : start + 31])
        start = stop - len(text[start:stop].lstrip())
    if start < stop < len(text):
        stop -= _half_word(text[max(stop - 31, 0) : stop + 1][::-1])
        stop = start + len(text[start:stop].rstrip())
    return start, stop


def _half_word(across: str) -> int:
    """`across` starts with the last character that was cut. Text without spaces has no half words."""
    found = _PART_OF_A_WORD.match(across)
    return found.end() - 1 if found else 0


def joined(text: str, kinds: str, pieces: list[tuple[int, int]]) -> tuple[str, str]:
    """The pieces that are long enough, each on lines of its own, and the kinds of those lines."""
    long = [(start, stop) for start, stop in pieces if stop - start >= MIN_PIECE]
    lines = [slice(text.count("\n", 0, start), text.count("\n", 0, stop) + 1) for start, stop in long]
    return "\n".join(text[start:stop] for start, stop in long), "".join(kinds[own] for own in lines)
