"""The commit records of a phase. An object store is slow to answer, so several travel at once."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import Self

from upath import UPath

from core import storage
from pipeline.tasks.attempt import Commit

AT_ONCE, BACKLOG = 10, 200  # botocore keeps ten connections


def commit_path(folder: str, key: str) -> str:
    return f"{folder}/{key}.json"


def load_commits(root: UPath, folder: str, keys: Sequence[str], sizes: dict[str, int]) -> dict[str, Commit]:
    """Those whose files all have the sizes that they record."""
    present = [key for key in keys if commit_path(folder, key) in sizes]
    commits = {}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for start in range(0, len(present), BACKLOG):
            some = present[start : start + BACKLOG]
            records = pool.map(storage.read_json, [root / commit_path(folder, key) for key in some])
            for key, record in zip(some, records, strict=True):
                if record and all(sizes.get(name) == size for name, size in record["files"].items()):
                    commits[key] = Commit(**record)
    return commits


class CommitWriter:
    """All records are stored once it exits."""

    def __init__(self, root: UPath, folder: str) -> None:
        self.root, self.folder = root, folder
        self._pool = ThreadPoolExecutor(AT_ONCE)
        self._writes: deque[Future] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._pool.shutdown()
        for write in () if error else self._writes:
            write.result()

    def write(self, key: str, commit: Commit) -> None:
        path = self.root / commit_path(self.folder, key)
        self._writes.append(self._pool.submit(storage.write_json, path, asdict(commit)))
        while self._writes and (self._writes[0].done() or len(self._writes) > BACKLOG):
            self._writes.popleft().result()
