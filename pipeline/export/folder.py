"""An export's folder: whose it is, what is in it, and whether it is whole."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pydantic
from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.ledger import DOCUMENTS
from core.formats.manifest import RESULT_FOLDERS, FailedFile, StoredFile, StoredRecord, TokenizerInfo
from core.formats.shards import SPLITS

MARK, LEASE, CARD = ".crawlmill-export", ".crawlmill-lease", "README.md"
TOKENS, TOKENIZER = "tokens", "tokenizer"
LEFT_OUT = "left_out"  # the split of the documents that the mix did not take

_SPLIT = f"({'|'.join([*SPLITS, LEFT_OUT])})"
_OWN_FILE = re.compile(
    rf"(documents|tokens)/{_SPLIT}-\d+\.parquet|{_SPLIT}(-\d+\.jsonl|\.bin|\.idx)"
    rf"|tokenizer/(tokenizer|tokenizer_config|crawlmill)\.json"
    rf"|(\w+/)?\.[\w.-]+\.[0-9a-f]{{8}}{re.escape(storage.PARTIAL_SUFFIX)}"
)


class Split(pydantic.BaseModel):
    content: str  # documents or tokens
    name: str
    files: str  # a glob, from the export's folder
    rows: int
    tokens: int | None = None


class ExportManifest(StoredRecord):
    """Written last, so a folder that has one is whole."""

    file_name = "export.json"

    format: str
    run_fingerprint: str
    tokenizer: TokenizerInfo | None
    failed_files: list[FailedFile]
    splits: list[Split]
    files: list[StoredFile]


class ExportFolder:
    def __init__(self, name: str, run: UPath, say: Callable[[str], None]) -> None:
        """Refuses a place that is not empty, unless an export made it."""
        if not name.strip():
            raise UsageError("--out is empty. Name a folder.")
        self.root, self._say = storage.locate(name), say
        self.files: list[StoredFile] = []
        storage.check_reachable(self.root, "--out")
        storage.check_no_file_in_the_way(self.root, f"--out {name}")
        if any(f"{self.root}/".startswith(f"{run / own}/") for own in (*RESULT_FOLDERS, "work")):
            raise UsageError(f"{self.root} is among the run's own files. Choose another --out.")
        held = [path.name for path in self.root.iterdir()] if self.root.is_dir() else []
        if MARK not in held and any(not entry.startswith(".") for entry in held):
            raise UsageError(f"{self.root} holds files, and is no earlier export. Choose another --out.")

    def begin(self, card: str) -> None:
        """Delete an earlier export, its manifest first. Files of other names stay."""
        storage.write_bytes(self.root / MARK, b"")
        storage.remove(self.root / ExportManifest.file_name)
        storage.write_bytes(self.root / CARD, card.encode())
        storage.remove_files(self.root, filter(_OWN_FILE.fullmatch, storage.sizes_under(self.root, "")))
        for folder in (self.root / name for name in (DOCUMENTS, TOKENS, TOKENIZER)):
            if storage.is_local(folder) and folder.is_dir():
                with suppress(OSError):  # it holds files of other names
                    Path(folder.path).rmdir()

    @contextmanager
    def create(self, path: str) -> Iterator[storage.ChecksumWriter]:
        with storage.create(self.root / path) as stream:
            yield (writer := storage.ChecksumWriter(stream))
        self.files.append(StoredFile(path=path, size=writer.size, sha256=writer.sha256.hexdigest()))
        self._say(f"Wrote {path}")
