"""Read a finished run's files, each checked against its manifest."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from core import storage
from core.errors import RunError, UsageError
from core.formats.manifest import Manifest, StoredFile

BATCH_ROWS = 256
_WAY_OUT = "Copy it again, or delete it and repeat the run's command."


class SourceRun:
    def __init__(self, folder: str) -> None:
        self.root = storage.locate(folder)
        storage.check_reachable(self.root, "the run")
        self.manifest = Manifest.load(self.root)

    def check_whole(self, names: Iterable[str]) -> None:
        """By size, which fails at once. Checksums follow as each file is read."""
        if changed := sorted(self.manifest.changed(self.root).intersection(names)):
            raise UsageError(f"{self.root / changed[0]} is not whole. {_WAY_OUT}")

    def files(self, name: str) -> list[StoredFile]:
        """Those under one top-level name. Shard 100000 comes after shard 99999."""
        found = [file for file in self.manifest.files if file.path.split("/")[0] == name]
        return sorted(found, key=lambda file: (len(file.path), file.path))

    def documents(self, files: Iterable[StoredFile]) -> Iterator[pa.RecordBatch]:
        for file in files:
            with self.open(file) as stream:
                yield from pq.ParquetFile(stream).iter_batches(BATCH_ROWS, use_threads=False)

    def shards(self, folder: str) -> Iterator[pa.RecordBatch]:
        for file in self.files(folder):
            with self.open(file) as stream:
                reader = pa.ipc.open_file(stream)
                yield from map(reader.get_batch, range(reader.num_record_batches))

    @contextmanager
    def open(self, file: StoredFile) -> Iterator[IO[bytes]]:
        path = local = storage.inside(self.root, file.path)
        with ExitStack() as stack:
            if not storage.is_local(path):  # it is read twice, and fetched once
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="crawlmill-"))
                storage.copy(path, local := storage.locate(scratch) / "copy")
            stream = stack.enter_context(Path(local.path).open("rb"))
            if hashlib.file_digest(stream, "sha256").hexdigest() != file.sha256:
                raise RunError(f"{path} is damaged: its checksum is not its manifest's. {_WAY_OUT}")
            stream.seek(0)
            yield stream
