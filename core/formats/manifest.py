"""The manifest: written last, so a folder that has one is whole."""

import hashlib
import json
from typing import Any, ClassVar, Self

import pydantic
from upath import UPath

from core import storage
from core.errors import RunError, UsageError
from core.formats import versions

FORMAT_VERSION = 1  # of the run folder: manifest, report, status, tables and shards
RESULT_FOLDERS = (
    "documents",
    "ledger",
    "tokens",
    "validation",
    "annealing",
    "tokenizer",
    "insights",
    "index",
)
UNFINISHED_TAKEDOWN = "work/takedown.json"  # holds the manifest and the report while the folder has neither


def fingerprint(*parts: Any) -> str:
    """A short digest of JSON values. The order of keys counts, as it does for a mix's groups."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


class StoredRecord(pydantic.BaseModel):
    """A versioned JSON file of a run folder."""

    file_name: ClassVar[str]
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, by_alias=True) + "\n"

    @classmethod
    def load(cls, folder: UPath) -> Self:
        path = folder / cls.file_name
        if not path.is_file():
            if (folder / UNFINISHED_TAKEDOWN).is_file():
                raise RunError(f"a takedown in {folder} has not finished. Repeat its command to resume it.")
            if (folder / "work").is_dir():
                raise RunError(f"the run in {folder} has not finished. Repeat its command to resume it.")
            raise UsageError(f"{folder} is not a run folder: it has no {cls.file_name}. Give a run's --out.")
        values = versions.read_record(path, FORMAT_VERSION)
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError:
            raise RunError(f"{path} is damaged. Repeat the run's command to write it again.") from None


class StoredFile(pydantic.BaseModel):
    path: str  # from the run folder
    size: int
    sha256: str
    rows: int | None = None
    tokens: int | None = None


class FailedFile(pydantic.BaseModel):
    path: str
    error: str
    records_kept: int  # the whole records before a cut are used


class TokenizerInfo(pydantic.BaseModel):
    name: str
    fingerprint: str
    vocab_size: int
    end_of_text_id: int
    dtype: str  # of `input_ids` in the shards


class IndexPins(pydantic.BaseModel):
    """A run's use of dedup indexes."""

    run_key: str  # names the run in them, so that it never meets its own documents
    consulted: dict[str, dict[str, str]]  # the segments, by index and run key
    added: str | None = None  # the run's own segment


class Manifest(StoredRecord):
    file_name = "manifest.json"

    crawlmill_version: str
    fingerprint: str  # of the inputs, settings, model files and stage versions together
    stage_fingerprints: dict[str, str]
    latest: str | None  # the snapshot that the input `latest` stands for in this folder
    tokenizer: TokenizerInfo | None
    failed_files: list[FailedFile]
    files: list[StoredFile]
    index: IndexPins | None = None

    def shards_fingerprint(self, split: str) -> str:
        """By content, so that a model's record finds its data wherever they are moved."""
        shards = [file.sha256 for file in self.files if file.path.startswith(f"{split}/")]
        return fingerprint(shards, self.tokenizer and self.tokenizer.fingerprint)

    def changed(self, folder: UPath) -> set[str]:
        """The top-level names under which a file is missing, or has another size."""
        sizes: dict[str, int] = {}
        for name in {file.path.split("/")[0] for file in self.files}:
            sizes |= storage.sizes_under(folder, name)
        return {file.path.split("/")[0] for file in self.files if sizes.get(file.path) != file.size}
