"""Parse each row of a file of examples, and refuse a file with too many bad ones."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from core.errors import UsageError
from core.user_files.bad_rows import BadRow, Rows
from core.user_files.names import CSV_SUFFIXES, PARQUET_SUFFIXES, suffix_of
from core.user_files.rows import TEXT_COLUMNS, file_rows, read_json_rows

_ROWS_NAMED = 5
Parsed = TypeVar("Parsed")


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


def read_rows(path: Path) -> Rows:
    """A file of any other name is JSON."""
    is_table = suffix_of(path) in (*CSV_SUFFIXES, *PARQUET_SUFFIXES)
    return file_rows(path, (*TEXT_COLUMNS, "chosen", "problem")) if is_table else read_json_rows(path)


def parsed_rows(path: Path, parse: Callable[[Any], Parsed]) -> Iterator[tuple[int, Parsed | BadRow]]:
    """A `BadRow` that `parse` raises stands for its row, and costs no other."""
    for number, row in read_rows(path):
        try:
            yield number, row if isinstance(row, BadRow) else parse(row)
        except BadRow as bad:
            yield number, bad
