"""What the name of a file or of a column says, however it is spelled."""

import re
from collections.abc import Collection
from pathlib import Path

from core.user_files.compression import COMPRESSIONS

CSV_SUFFIXES = (".csv", ".tsv")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")


def suffix_of(path: Path) -> str:
    """In lower case, and before that of any compression."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix[1:] in COMPRESSIONS else suffix


def data_files(folder: Path, suffixes: Collection[str], pattern: str = "*") -> list[Path]:
    """Without hidden files, such as macOS's `._` twins, or a download's README and licence."""

    def holds_data(path: Path) -> bool:
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        about = path.name.lower().partition(".")[0] in ("readme", "license", "licence")
        return suffix_of(path) in suffixes and not hidden and not about and path.is_file()

    return sorted(filter(holds_data, folder.glob(pattern)))


def plain_key(key: str) -> str:
    """`answerKey`, `Answer Key` and `answer_key` are one."""
    return re.sub(r"[\W_]", "", key).lower()
