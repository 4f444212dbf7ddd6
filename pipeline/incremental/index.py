"""The dedup index in storage: a folder of segments that never change, and a pointer to each run's."""

import json
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from core import storage
from core.errors import RunError, UsageError
from core.formats.versions import refuse_newer

INDEX_FORMAT_VERSION = 1  # it covers the functions that make the keys, too
HEADER, RECORD, FILES, TOKENIZER = "index.json", "segment.json", "files.parquet", "tokenizer.json"


def keys_name(first_key: int) -> str:
    return f"keys-{first_key:016x}.parquet"


@dataclass(frozen=True)
class Segment:
    """The keys of one run's kept documents, sorted, each with the document's number in that run."""

    folder: UPath
    run: str  # its folder, when it was made
    first_keys: tuple[int, ...]  # a file begins at each

    def groups(self, low: int, high: int) -> Iterator[pa.Table]:
        """The row groups that may hold a key from `low` to `high`."""
        firsts = self.first_keys
        for first in firsts[bisect_right(firsts, low) - 1 : bisect_right(firsts, high)]:
            with self._open(keys_name(first)) as file:
                for number in range(file.num_row_groups):
                    known = file.metadata.row_group(number).column(0).statistics
                    if known.min <= high and low <= known.max:
                        yield file.read_row_group(number, use_threads=False)

    def files(self) -> pa.Table:
        """Each input file's `key`, and the number of its `first_doc`."""
        with self._open(FILES) as file:
            return file.read(use_threads=False)

    @contextmanager
    def _open(self, name: str) -> Iterator[pq.ParquetFile]:
        with (self.folder / name).open("rb") as stream:
            try:
                yield pq.ParquetFile(stream, page_checksum_verification=True)
            except (OSError, pa.ArrowException) as error:
                raise _damaged(self.folder, f"{name}: {error}") from None


@dataclass(frozen=True)
class Pointer:
    """The segment that stands for a run."""

    segment: str
    run: str  # its folder
    inputs: str  # its snapshot, or a fingerprint of its files
    added: float  # Unix seconds


@dataclass(frozen=True)
class Index:
    root: UPath

    @classmethod
    def open(cls, place: str, flag: str, may_be_new: bool) -> Self:
        if not place.strip():
            raise UsageError(f"{flag} is empty. Name a folder.")
        root = storage.locate(place)
        storage.check_reachable(root, flag)
        if root.is_file():
            raise UsageError(f"{flag} {root} is a file. Name a folder.")
        header = storage.read_json(root / HEADER)
        if isinstance(header, dict) and isinstance(version := header.get("format_version"), int):
            refuse_newer(f"the index {root}", version, INDEX_FORMAT_VERSION)
        elif not may_be_new or (root.exists() and any(not p.name.startswith(".") for p in root.iterdir())):
            advice = "Name a new folder" if may_be_new else "Name one that a run's --index has filled"
            raise UsageError(f"{flag} {root} is not a dedup index: it has no readable {HEADER}. {advice}.")
        return cls(root)

    def create(self) -> None:
        if not (self.root / HEADER).exists():
            storage.write_json(self.root / HEADER, {"format_version": INDEX_FORMAT_VERSION})

    def pointer_path(self, run_key: str) -> UPath:
        return self.root / "runs" / f"{run_key}.json"

    def pointers(self) -> dict[str, Pointer]:
        """By run key, oldest first."""
        paths = [path for path in storage.sizes_under(self.root, "runs") if path.endswith(".json")]
        found = {path.removeprefix("runs/").removesuffix(".json"): self._pointer(path) for path in paths}
        return dict(sorted(found.items(), key=lambda pair: (pair[1].added, pair[0])))

    def folder_of(self, segment: str) -> UPath:
        return self.root / "segments" / segment

    def segment(self, name: str) -> Segment:
        record, folder = self._read(f"segments/{name}/{RECORD}"), self.folder_of(name)
        found = self._sizes(name)
        for file, size in record["files"].items():
            if found.get(file) != size:
                raise _damaged(folder, f"{file} is missing or cut")
        return Segment(folder, record["run"], tuple(record["first_keys"]))

    def _sizes(self, segment: str) -> dict[str, int]:
        found = storage.sizes_under(self.root, f"segments/{segment}")
        return {path.rpartition("/")[2]: size for path, size in found.items()}

    def sound_files(self, segment: str) -> set[str]:
        """Those that are there, less any that the segment's record knows with another size."""
        recorded = (storage.read_json(self.folder_of(segment) / RECORD) or {}).get("files", {})
        return {name for name, size in self._sizes(segment).items() if recorded.get(name, size) == size}

    def seal(self, segment: str, run: str, first_keys: list[int]) -> None:
        storage.remove_partials(self.folder_of(segment))
        sizes = self._sizes(segment)
        files = {name: sizes[name] for name in (FILES, *map(keys_name, first_keys))}
        record = {
            "format_version": INDEX_FORMAT_VERSION,
            "run": run,
            "first_keys": first_keys,
            "files": files,
        }
        storage.write_bytes(self.folder_of(segment) / RECORD, json.dumps(record, indent=1).encode())

    def point(self, run_key: str, segment: str, run: str, inputs: str) -> None:
        """A run that is made again keeps its place in the order."""
        before = storage.read_json(self.pointer_path(run_key)) or {}
        now = asdict(Pointer(segment, run, inputs, before.get("added", time.time())))
        if now != before:
            storage.write_json(self.pointer_path(run_key), now)

    def holds(self, run_key: str, segment: str | None) -> bool:
        """Whether the run's pointer names this segment, and the segment is whole."""
        try:
            named = self._pointer(f"runs/{run_key}.json").segment
            self.segment(named)
        except RunError:
            return False
        return named == segment

    def _pointer(self, path: str) -> Pointer:
        try:
            return Pointer(**self._read(path))
        except TypeError:
            raise _damaged(self.root, f"{path} is not a run's pointer") from None

    def _read(self, path: str) -> dict[str, Any]:
        if not isinstance(record := storage.read_json(self.root / path), dict):
            raise _damaged(self.root, f"{path} is missing or not JSON")
        return record


def _damaged(folder: UPath, cause: str) -> RunError:
    return RunError(
        f"the dedup index is damaged in {folder} ({cause}). Copy the file again, or delete it and repeat "
        "the command of the run that added it."
    )
