"""Stream the rows of a user's JSONL file, and refuse a file with too many bad ones."""

import codecs
import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import orjson

from core.errors import UsageError

MAX_ROW_BYTES = 4 << 20  # encoding a row can take a thousand times its size in memory
MAX_ARRAY_BYTES = 256 << 20  # an array is parsed in one piece
_ROWS_NAMED = 5
Parsed = TypeVar("Parsed")


class BadRow(Exception):
    """`cause` is shown to the user, and the row is counted under `reason`."""

    def __init__(self, cause: str, reason: str = "malformed") -> None:
        super().__init__(cause)
        self.reason = reason


class BadRows:
    """Counts a file's bad rows, and remembers the first few."""

    def __init__(self, path: Path) -> None:
        self.reasons: Counter[str] = Counter()
        self._path = path
        self._first: list[str] = []

    def add(self, row: int, bad: BadRow) -> None:
        self.reasons[bad.reason] += 1
        if len(self._first) < _ROWS_NAMED:
            self._first.append(f"\n  row {row}: {bad}")

    def check(self, rows: int, max_bad_rows: int) -> None:
        count = self.reasons.total()
        named = "".join(self._first) + (
            f"\n  and {count - _ROWS_NAMED:,} more" if count > _ROWS_NAMED else ""
        )
        if not rows:
            raise UsageError(f"{self._path} has no rows. Give a JSONL file with one example on each line.")
        if count == rows:
            raise UsageError(
                f"{self._path} has no usable row:{named}\nMend them; docs/chat-data.md lists the layouts."
            )
        if count > max_bad_rows:
            raise UsageError(
                f"{self._path} has {count:,} bad {'row' if count == 1 else 'rows'} among {rows:,}:{named}\n"
                f"Mend the file, or drop and count the bad rows with --set max_bad_rows={count}."
            )


def read_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """Each row's line number (in an array, its place) from 1, and its value or a `BadRow`."""
    try:
        with path.open("rb") as file:
            stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            head = stream.peek(64).removeprefix(codecs.BOM_UTF8)
            if head.startswith((b"PAR1", b"ARROW1", b"PK\x03", b"\x28\xb5\x2f\xfd")) or b"\0" in head[:4]:
                raise UsageError(
                    f"{path} is not UTF-8 text. Save it as JSONL in UTF-8, plain or gzipped; "
                    "in Hugging Face `datasets`, to_json() does that."
                )
            is_array = head.lstrip().startswith(b"[")
            yield from _array_rows(stream, path) if is_array else _line_rows(stream)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Name a JSONL file.") from None


def parsed_rows(path: Path, parse: Callable[[Any], Parsed]) -> Iterator[tuple[int, Parsed | BadRow]]:
    """A `BadRow` that `parse` raises stands for its row, and costs no other."""
    for number, row in read_rows(path):
        try:
            yield number, row if isinstance(row, BadRow) else parse(row)
        except BadRow as bad:
            yield number, bad


def _line_rows(stream: IO[bytes]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_BYTES + 1), b""), 1):
        if len(line) > MAX_ROW_BYTES:
            while line and not line.endswith(b"\n"):
                line = stream.readline(MAX_ROW_BYTES)
            yield number, _too_large()
        elif line := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield number, orjson.loads(line)
            except orjson.JSONDecodeError as error:
                yield number, BadRow(f"it is not one JSON object in UTF-8 ({error.msg})")


def _array_rows(stream: IO[bytes], path: Path) -> Iterator[tuple[int, Any]]:
    content = stream.read(MAX_ARRAY_BYTES + 1)
    if len(content) > MAX_ARRAY_BYTES:
        raise UsageError(
            f"{path} is a JSON array of over {MAX_ARRAY_BYTES >> 20} MiB. `jq -c '.[]'` turns it into JSONL."
        )
    try:
        rows = orjson.loads(content.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise UsageError(
            f"{path} starts as a JSON array but is not one ({error}). "
            "Mend it, or write one JSON object on each line."
        ) from None
    for number, row in enumerate(rows, 1):
        try:
            yield number, _too_large() if len(orjson.dumps(row)) > MAX_ROW_BYTES else row
        except orjson.JSONEncodeError:
            yield number, BadRow("it is nested too deeply")


def _too_large() -> BadRow:
    return BadRow(f"it is larger than {MAX_ROW_BYTES >> 20} MiB", "too_large")
