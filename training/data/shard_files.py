"""A run folder's shards: checked against the manifest, and memory-mapped one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from upath import UPath

from core.errors import CrawlmillError, RunError, UsageError
from core.formats import versions
from core.formats.manifest import FORMAT_VERSION, Manifest, StoredFile, TokenizerInfo
from core.formats.shards import shard_schema
from tokenizer.sources import TOKENIZER_FILE
from tokenizer.vocabulary import Tokenizer

LABELS = ["id", "language", "domain"]
_WAY_OUT = "Copy it again, or delete it and repeat the run's command."


def load_manifest(folder: Path) -> tuple[Manifest, TokenizerInfo]:
    """Of a finished run that has shards, and the tokenizer that made them."""
    try:
        manifest = Manifest.load(UPath(folder))
    except RunError as error:  # to a trainer, an unfinished run is a mistake in the call
        raise UsageError(str(error)) from None
    if manifest.tokenizer is None:
        raise UsageError(f"the run in {folder} has no shards. Repeat its command without skipping tokenize.")
    file = folder / "tokenizer" / TOKENIZER_FILE
    if not file.is_file():
        raise UsageError(f"{file} is missing. Copy it again, or repeat the run's command.")
    if Tokenizer.load(file.parent, offline=True).fingerprint != manifest.tokenizer.fingerprint:
        raise UsageError(f"{file.parent} is not the tokenizer that made this run's shards. {_WAY_OUT}")
    return manifest, manifest.tokenizer


def check_size(folder: Path, shard: StoredFile) -> None:
    try:
        size = (folder / shard.path).stat().st_size
    except OSError as error:
        cause = "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
        raise UsageError(
            f"{folder / shard.path} {cause}. Copy it again, or repeat the run's command."
        ) from None
    if size != shard.size:
        raise UsageError(
            f"{folder / shard.path} has {size:,} bytes, but the manifest lists {shard.size:,}. {_WAY_OUT}"
        )


@contextmanager
def open_shard(
    path: Path, tokenizer: TokenizerInfo, failure: type[CrawlmillError]
) -> Iterator[pa.ipc.RecordBatchFileReader]:
    """Reads only the schema. Arrays from the reader keep the mapping, and need no open file."""
    try:
        with pa.memory_map(str(path)) as source:
            reader = pa.ipc.open_file(source)
            stamps = reader.schema.metadata or {}
            version = int(stamps.get(b"crawlmill.format_version", 0))
            versions.refuse_newer(path, version, FORMAT_VERSION, failure)
            if stamps.get(b"crawlmill.tokenizer") != tokenizer.fingerprint.encode():
                raise failure(f"{path} was made by another tokenizer than its manifest's. {_WAY_OUT}")
            if not reader.schema.equals(shard_schema(tokenizer)):
                raise ValueError("it has other columns than a shard")
            yield reader
    except (OSError, ValueError, pa.ArrowException) as error:
        raise failure(f"{path} is damaged: {error}. {_WAY_OUT}") from None


class MappedShard:
    """Opening one reads its documents' lengths and labels, but no tokens."""

    def __init__(self, folder: Path, shard: StoredFile, tokenizer: TokenizerInfo) -> None:
        self._path, self._vocab_size = folder / shard.path, tokenizer.vocab_size
        with open_shard(self._path, tokenizer, RunError) as reader:
            table = reader.read_all()
            table.validate(full=True)
            self.labels: pa.Table = table.select(LABELS).combine_chunks()
            chunks = table["input_ids"].chunks
            self._values = [chunk.values.to_numpy() for chunk in chunks]
            offsets = [chunk.offsets.to_numpy().astype(np.int64) for chunk in chunks]
            self.lengths = np.concatenate([np.diff(part) for part in offsets])
            self._firsts = np.concatenate([part[:-1] for part in offsets])
            self._chunks = np.repeat(np.arange(len(chunks)), [len(chunk) for chunk in chunks])
            if self.lengths.sum() != shard.tokens or not self.lengths.all():
                raise ValueError(
                    f"its documents do not hold the {shard.tokens:,} tokens that the manifest lists"
                )

    def ids(self, documents: np.ndarray, skipped: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Of each document, `lengths` tokens after the first `skipped`."""
        firsts = self._firsts[documents] + skipped
        pieces = zip(self._chunks[documents].tolist(), firsts.tolist(), lengths.tolist(), strict=True)
        ids = np.concatenate([self._values[chunk][first : first + length] for chunk, first, length in pieces])
        if (largest := int(ids.max())) >= self._vocab_size:
            raise RunError(
                f"{self._path} is damaged: it holds the id {largest:,}, "
                f"and its tokenizer has {self._vocab_size:,} tokens. {_WAY_OUT}"
            )
        return ids
