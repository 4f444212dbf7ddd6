"""Decoding, splitting, stripping and searching, as Python's strings do them."""

import re

from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.reading import cut, rows_of, spans_of, strings
from pipeline.kernels import text
from pipeline.kernels.line_kinds import without_kinds
from pipeline.kernels.repeats import duplicates
from pipeline.opt_outs import signals

_PARTS = [*"ab中😀 \t\n\r\x0c\x85\u2028\u3000", "\r\n", "\n\n"]
_LINE = re.compile(r"(?m)^.*$")


def _strip(case: Case) -> list[list[str]]:
    return strings(case.points, text.strip(case.points, spans_of(case, _LINE)))


def _split_at_newlines(case: Case, at_least: int, stripped: bool) -> list[list[str]]:
    span = r"(?s)\S(?:.*\S)?|\A(?=\s*\Z)" if stripped else r"(?s)\A.*"
    return strings(
        case.points, text.split_at_newlines(case.points, spans_of(case, re.compile(span)), at_least)
    )


def _plain_split_at_newlines(row: Row, at_least: int, stripped: bool) -> list[str]:
    return re.split("\n" * at_least + "+", row.text.strip() if stripped else row.text)


def _without_kinds(case: Case, letters: str) -> list[tuple[str, list[int]]]:
    left, removed = without_kinds(case.texts, case.kinds, letters)
    return list(zip(left.fill_null("").to_pylist(), removed.tolist(), strict=True))


def _plain_without_kinds(row: Row, letters: str) -> tuple[str, list[int]]:
    removed = [sum(len(line.encode()) for line, kind in row.lines if kind == letter) for letter in letters]
    return "\n".join(line for line, kind in row.lines if kind not in letters), removed


def _duplicates(case: Case) -> list:
    lines = spans_of(case, _LINE)
    return cut(duplicates(case.points, lines), lines.rows)


def _plain_duplicates(row: Row) -> list[bool]:
    lines = row.text.split("\n")
    return [lines.index(line) < number for number, line in enumerate(lines)]


CHECKS = [
    Check(
        "text.code_points", lambda case: rows_of(text.code_points(case.texts)), each_row(lambda row: row.text)
    ),
    Check("text.strip", _strip, each_row(lambda row: [line.strip() for line, _ in row.lines]), _PARTS),
    Check(
        "text.split_lines",
        lambda case: strings(case.points, text.split_lines(case.points)),
        each_row(lambda row: row.text.splitlines()),
        _PARTS,
    ),
    Check(
        "text.split_at_newlines",
        _split_at_newlines,
        each_row(_plain_split_at_newlines),
        _PARTS,
        {"at_least": (1, 2, 3), "stripped": (False, True)},
    ),
    Check(
        "text.without_kinds",
        _without_kinds,
        each_row(_plain_without_kinds),
        _PARTS,
        {"letters": ("c", "tc", "cft")},
    ),
    Check(
        "text.duplicates", _duplicates, each_row(_plain_duplicates), [*"ab\0\n", "a\n", "b\n", "ab\n", "ba\n"]
    ),
    Check(
        "opt_out.mentions_a_signal",
        each_row(lambda row: signals._mentions_a_signal(row.data.copy())),  # writable, as in a run
        each_row(lambda row: bool(re.search(rb"(?is)[^a-z](noai[^a-z]|tdm-.)", row.text.encode()))),
        [*" @[`{AZz\r", "noai", " NoAI", "noa", "tdm-", " TDM", "x" * 31],
    ),
]
