"""Stream JSON rows: one on each line, or in an array, or pretty-printed one after another."""

import json
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import IO, Any

import orjson

from core.user_files.bad_rows import BadRow, NotUtf8, TooLarge
from core.user_files.text import BLOCK_CHARACTERS, BadFile, is_utf8

MAX_DEPTH = 100
HEAD_LINES = 4  # which tell a pretty-printed row from a first line that is bad
HELD_ROWS = 4  # outside JSONL a row's end is found by parsing it, so up to this many times the limit is held
Sized = Iterator[tuple[int, int, Any]]  # a row's number, its bytes, and its value or a `BadRow`

# Python writes NaN for a table's gaps, and people paste tabs into strings. orjson refuses both.
_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_GAP = re.compile(r"[\s,\ufeff]*")
_ARRAY = re.compile(r'[\s\ufeff]*\[\s*(?:[{"\[\]]|$)')
_HALF_PAIR, _SURROGATE = re.compile(r"\\u[dD][89a-fA-F]"), re.compile("[\ud800-\udfff]")


class CutShort(BadFile):
    def __init__(self, line: int) -> None:
        super().__init__(f" is cut short: it ends inside line {line:,}. Copy or download it again.")
        self.line = line


class Unfinished(BadRow):
    """The last line, which begins an object and stops."""


def json_rows(stream: IO[str], max_bytes: int) -> Sized:
    """Numbers rise. In JSONL they are those of the lines, and otherwise the rows' places from 1."""
    lines = _filled(stream, max_bytes)
    if not (first := next(lines, None)):
        return
    head = [first]
    if _may_span_lines(first[1]):
        while len(head) < HEAD_LINES and head[-1][1].endswith("\n") and (more := next(lines, None)):
            head.append(more)
        if _spans_lines([line for _, line in head]):
            text = first[1] + "".join("\n" * (n - m - 1) + line for (m, _), (n, line) in pairwise(head))
            yield from _spanning_rows(text, first[0], stream, max_bytes)
            return
    last = 0
    for number, line in chain(head, lines):
        for size, row in _rows_of_line(line, stream, max_bytes):
            yield (last := max(number, last + 1)), size, row


def _may_span_lines(first: str) -> bool:
    if _ARRAY.match(first):
        return True
    first = first.rstrip()
    return first.endswith(("{", "[", ",", ":")) and isinstance(_lenient_rows(first)[-1], Unfinished)


def _spans_lines(head: list[str]) -> bool:
    """Inside a value, no line is a whole object that has neither a comma nor a bracket after it."""
    if _ARRAY.match(head[0]) and not head[0].rstrip().endswith("]"):
        return True
    later = [line.strip("\ufeff \t\n") for line in head[1:]]
    ending = ["{"] * (len(head) < HEAD_LINES)
    return not any(
        line.endswith("}") and following.startswith("{") and isinstance(_lenient_rows(line)[0], dict)
        for line, following in pairwise(later + ending)
    )


def _filled(stream: IO[str], max_bytes: int) -> Iterator[tuple[int, str]]:
    """Of a line that is too long, only the start. The caller passes over the rest."""
    for number, line in enumerate(iter(lambda: stream.readline(max_bytes + 1), ""), 1):
        if not line.lstrip("\ufeff").isspace() and line != "\ufeff":
            yield number, line


def _rows_of_line(line: str, stream: IO[str], max_bytes: int) -> Iterator[tuple[int, Any]]:
    data = _bytes(line)
    if (size := len(data)) - line.endswith("\n") > max_bytes:
        is_whole = line.endswith("\n")
        while not is_whole and (more := stream.readline(BLOCK_CHARACTERS)):
            size, line, is_whole = size + len(_bytes(more)), more, more.endswith("\n")
        is_whole = is_whole or line.rstrip().endswith("}")
        yield size, TooLarge(max_bytes) if is_whole else Unfinished("it has no end", "too_large")
        return
    try:
        yield size, _shallow(orjson.loads(data), line)
    except orjson.JSONDecodeError:
        rows = _lenient_rows(line)
        yield from ((size // len(rows), row) for row in rows)


def _lenient_rows(line: str) -> list[Any]:
    """Files that are joined by `cat` may have two objects on a line."""
    rows: list[Any] = []
    at = _after_gap(line, 0)
    try:
        while not rows or line.startswith("{", at):
            value, end = _LENIENT.raw_decode(line, at)
            rows.append(_sound(value, line[at:end]))
            at = _after_gap(line, end)
        if at == len(line):
            return rows
        cause = "more follows its end"
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno:,}"
        if not line.endswith("\n") and line.startswith("{", at) and _stops_early(error):
            return [*rows, Unfinished(f"it is not one JSON object ({cause})")]
    except (ValueError, RecursionError):
        cause = "it is nested too deeply, or has an endless number"
    return [
        BadRow(f"it is not one JSON object ({cause})") if is_utf8(line) and "\0" not in line else NotUtf8()
    ]


def _spanning_rows(text: str, line: int, stream: IO[str], max_bytes: int) -> Sized:
    """`text` is what has been read, from line `line` on. A fault hides where the next row starts."""
    at, number, in_array = 0, 0, False
    while True:
        at = _after_gap(text, at)
        if text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = _LENIENT.raw_decode(text, at)
        except json.JSONDecodeError as error:
            where, held = line + error.lineno - 1, len(text) - at
            if not _stops_early(error):
                raise BadFile(f", line {where:,}: it is not valid JSON ({error.msg}). Mend it.") from None
            if held > HELD_ROWS * max_bytes:
                raise BadFile(f", row {number + 1:,}: {TooLarge(max_bytes)}. Take it out.") from None
            if not (more := stream.read(max(BLOCK_CHARACTERS, held))):
                if held or in_array:
                    raise CutShort(where) from None
                return
            text, line, at = text[at:] + more, line + text.count("\n", 0, at), 0
        except (ValueError, RecursionError):
            raise BadFile(
                f", row {number + 1:,}: it is nested too deeply, or has an endless number. Take it out."
            ) from None
        else:
            source, number, at = text[at:end], number + 1, end
            size = len(_bytes(source))
            yield number, size, TooLarge(max_bytes) if size > max_bytes else _sound(value, source)


def _stops_early(error: json.JSONDecodeError) -> bool:
    """Whether the text is the beginning of a value, rather than a wrong one."""
    in_last_word = not any(mark in error.doc[error.pos :].rstrip() for mark in " \n,:{}[]")
    return error.msg.startswith("Unterminated string") or in_last_word


def _sound(value: Any, source: str) -> Any:
    """Half of a surrogate pair, which no tokenizer or Arrow string takes, becomes U+FFFD."""
    value = _shallow(value, source) if is_utf8(source) else NotUtf8()
    if isinstance(value, BadRow) or not _HALF_PAIR.search(source):
        return value
    return _LENIENT.decode(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def _shallow(value: Any, source: str) -> Any:
    if source.count("[") + source.count("{") <= MAX_DEPTH:
        return value
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        members = chain.from_iterable(one.values() if isinstance(one, dict) else one for one in level)
        if not (level := [member for member in members if isinstance(member, dict | list)]):
            return value
    return BadRow(f"it is nested over {MAX_DEPTH} levels deep")


def _after_gap(text: str, at: int) -> int:
    return _GAP.match(text, at).end()  # type: ignore[union-attr]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
