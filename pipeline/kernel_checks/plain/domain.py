"""The features of the domain and quality models, from a regular expression's tokens."""

import functools
import math
import re
from collections import Counter

from classifiers import domain_features as kernel
from pipeline.kernel_checks.case import Row
from pipeline.kernel_checks.check import Check, each_row

_FOREIGN = r"[^\0-\xbf\u2000-\u2fff]"
_TOKEN = re.compile(
    r"(?P<number>[0-9]+)|(?P<gap>[\0- ][\0-\t\v- ]*)"
    rf"|(?P<word>(?:[A-Za-z]?{_FOREIGN}|[A-Za-z]{{2}})(?:[A-Za-z_]|{_FOREIGN})*|[A-Za-z])|."
)


def fnv(*values: int) -> int:
    """FNV-1a, from the first value as its seed."""
    return functools.reduce(lambda state, value: (state ^ value) * 16777619 % 2**32, values)


def _shape(token: re.Match[str]) -> int:
    text = token[0]
    if token.lastgroup == "number":
        return kernel.NUMBER
    if token.lastgroup == "gap":
        return kernel.BREAK if text == "\n" else kernel.INDENT if text[0] == "\n" else kernel.SPACE
    if token.lastgroup is None:
        return int.from_bytes(text.encode())
    shapes = {
        kernel.FOREIGN: not text.isascii(),
        kernel.LETTER: len(text) == 1,
        kernel.SNAKE: "_" in text,
        kernel.CAMEL: re.search("[a-z][A-Z]", text),
        kernel.CAPITALS: text.isupper(),
    }
    return next((shape for shape, holds in shapes.items() if holds), kernel.WORD)


def _plain_features(row: Row) -> list[tuple[int, float]]:
    keys, shapes, line = [], [kernel.BREAK] * 2, 0
    for token in _TOKEN.finditer(row.text):
        shapes.append(_shape(token))
        if token.lastgroup == "word" and token[0].isascii():
            keys.append(fnv(2, shapes[-2] == ord("\\"), fnv(1, *(byte | 32 for byte in token[0].encode()))))
        else:
            keys.append(fnv(3, shapes[-1]))
        keys += [fnv(4, *shapes[-2:]), fnv(5, *shapes[-3:])]
        line += token[0].count("\n")
        if (kind := row.kinds[line : line + 1]) not in ("", "p"):
            keys.append(fnv(6, ord(kind)))
    tokens = sum(shape != kernel.SPACE for shape in shapes[2:])
    counts = Counter((key ^ key >> 15) % kernel.BUCKETS for key in keys if key)
    return [(bucket, math.sqrt(count / (tokens + kernel.SMOOTHING))) for bucket, count in counts.items()]


CHECKS = [
    Check(
        "domain.features",
        each_row(lambda row: list(zip(*kernel.features(row.text, row.kinds), strict=True))),
        each_row(_plain_features),
        [*"abXY_ \t\n\\1(²∑é字😀\xbf\xc0\u1fff\u2000\u2fff"],
    )
]
