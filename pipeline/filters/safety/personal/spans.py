"""What the finders share."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Span = tuple[int, int]  # finders give them in order, and none overlaps another

SPACES, DASHES = " \u00a0\u2009\u202f", "\u2010\u2011\u2012\u2013-"  # for character classes, the hyphen last
DATE_OR_AMOUNT = re.compile(
    rf"(?:\d\d?[./{DASHES}] ?\d\d?[./{DASHES}] ?(?:19|20)\d\d|(?:19|20)\d\d[./{DASHES}]\d\d?[./{DASHES}]\d\d?"
    rf"|(?:19|20)\d\d ?[ /{DASHES}] ?(?:19|20)\d\d|\d\d?\.\d\d ?[{DASHES}] ?\d\d?\.\d\d)(?![0-9]).*"
    r"|\d{1,3}\.\d+|[1-9]\d{0,2}(?:[. ]\d{3})*[. ]000"
)
_DIGIT, _OTHER = re.compile("[0-9]"), re.compile("[^0-9]")


def hinted(texts: pa.StringArray, hint: str) -> np.ndarray:
    return pc.match_substring_regex(texts, hint).fill_null(False).to_numpy(zero_copy_only=False)


def digits_of(number: str) -> str:
    return _OTHER.sub("", number)


def crossed_out(number: str) -> str:
    return _DIGIT.sub("X", number)


def replaced(text: str, spans: Iterable[Span], stand_in: Callable[[str], str]) -> tuple[str, int]:
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], stand_in(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]]), len(pieces) // 2


def before(text: str, position: int, characters: int) -> str:
    return text[max(position - characters, 0) : position]
