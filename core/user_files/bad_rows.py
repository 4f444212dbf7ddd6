"""A row that cannot be used stands in its file's rows as a `BadRow`, and costs no other."""

from collections.abc import Iterator
from typing import Any

Rows = Iterator[tuple[int, Any]]  # each row's number from 1, and its value or a `BadRow`


class BadRow(Exception):
    """`cause` is shown to the user, and the row is counted under `reason`."""

    def __init__(self, cause: str, reason: str = "malformed") -> None:
        super().__init__(cause)
        self.reason = reason


class NotUtf8(BadRow):
    def __init__(self) -> None:
        super().__init__('it is not UTF-8 (save the file as UTF-8, which Excel calls "CSV UTF-8")')


class TooLarge(BadRow):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"it is larger than {max_bytes / 2**20:g} MiB", "too_large")
