"""Join the lines that only the width of a column has parted, so that each paragraph is one line."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise

import regex

from pipeline.extraction.pdf.lines import Block, Box

MARGIN_QUANTILE = 0.85  # a few lines stick out
MAX_HEIGHT_RATIO = 1.15  # past this, one line is a heading or a footnote
MIN_WIDTH = 8  # of a line of prose, in its heights
SPARE_LETTERS = 3  # for a space, and for a word of wide letters
INSET_SHARE = 0.75  # of the column's width, which a quotation or an abstract still has

_UNSPACED = r"\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\uff00-\uff60"
_NO_SPACE = regex.compile(rf"[{_UNSPACED}]{{2}}")
_WORD_END = regex.compile(rf"[ {_UNSPACED}]")
_LIST_ITEM = regex.compile(r"[•◦▪■●○‣∙]|(?:[-–*]|\(?(?:\d{1,2}|\p{Ll})\)|\d{1,2}\.|\[\d+\]) ")
_ENDED = regex.compile(r"""(?r)[\p{Sentence_Terminal}:;{}]["'”’)\]]*$""")
_CONTENTS_LINE = regex.compile(r"(?r)(?:\. ?){4} ?\w+$")
_BROKEN_WORD = regex.compile(r"(?r)([\p{L}\p{M}\d]+)([-‐\xad])$")
_LETTERS = regex.compile(r"[\p{L}\p{M}]*")
_COMPOUND = regex.compile(r"(?<![\p{L}\p{M}])[\p{L}\p{M}]++-(?=([\p{L}\p{M}]+))")
_TYPOGRAPHY = {0xAD: ""} | {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


def text_of(columns: Iterable[list[Block]]) -> str:
    lines = [placed for column in columns for placed in _with_margins(column)]
    compounds = _compounds(line for line, _, _ in lines)
    parts = []
    for (line, margin, _), (following, _, starts_block) in pairwise(lines):
        is_wrapped = _is_wrapped(line, following, margin, starts_block)
        parts.append(_joinable(line.text, following.text, compounds) if is_wrapped else line.text + "\n")
    return "".join(parts + [line.text for line, _, _ in lines[-1:]]).translate(_TYPOGRAPHY)


def _with_margins(column: list[Block]) -> Iterator[tuple[Box, float, bool]]:
    """Each line, where it had to end, and whether it is the first of its block."""
    ends = sorted(line.right for block in column for line in block.lines)
    margin = ends[int(MARGIN_QUANTILE * len(ends))]
    return ((line, margin, n == 0) for block in column for n, line in enumerate(block.lines))


def _is_wrapped(line: Box, following: Box, margin: float, starts_block: bool) -> bool:
    if _LIST_ITEM.match(following.text) or _is_tabular(line) or _is_tabular(following):
        return False
    is_other_font = max(line.height, following.height) > MAX_HEIGHT_RATIO * min(line.height, following.height)
    if starts_block and is_other_font:
        return False
    has_ended, width = _ENDED.search(line.text), line.right - line.left
    goes_on = following.text[0].islower() and not has_ended
    if goes_on and _BROKEN_WORD.search(line.text):
        return True
    if width < MIN_WIDTH * line.height:
        return False
    first_word = _WORD_END.split(following.text, maxsplit=1)[0]
    letter = (following.right - following.left) / len(following.text)
    is_full = line.right + letter * (len(first_word) + SPARE_LETTERS) >= margin
    if goes_on:
        return is_full or (not starts_block and width >= INSET_SHARE * (margin - line.left))
    is_indented = following.left > line.left + line.height / 2 and not _LIST_ITEM.match(line.text)
    return is_full and not (starts_block or is_other_font or (has_ended and is_indented))


def _is_tabular(line: Box) -> bool:
    return line.has_cells or (line.text.count(".") > 3 and bool(_CONTENTS_LINE.search(line.text)))


def _joinable(line: str, following: str, compounds: set[str]) -> str:
    """The line as it stands before the next. A hyphen stays in a word that has one elsewhere in the file."""
    broken = _BROKEN_WORD.search(line)
    if not broken:
        return line if _NO_SPACE.match(line[-1] + following[0]) else line + " "
    start, rest = broken[1], _LETTERS.findall(following)[0]
    is_one_word = rest and not start[-1].isdigit() and (start[-1].isupper() == rest[0].isupper())
    return line[:-1] if is_one_word and f"{start}-{rest}".lower() not in compounds else line


def _compounds(lines: Iterable[Box]) -> set[str]:
    hyphenated = (line.text.lower() for line in lines if "-" in line.text)
    return {found[0] + found[1] for text in hyphenated for found in _COMPOUND.finditer(text)}
