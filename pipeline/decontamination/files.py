"""Find benchmark files, and read their rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from core.config import printable, user_path
from core.errors import UsageError
from core.models import ModelFile
from core.user_files.bad_rows import BadRow
from core.user_files.names import data_files
from core.user_files.rows import SUFFIXES, file_rows

MAX_BYTES = 64 << 20  # of a file's rows, decompressed


def find_benchmarks(names: Sequence[str]) -> list[ModelFile]:
    """Each is named by its file, and by as many of its folders as tell it from the others."""
    paths: dict[Path, Path] = {}
    for name in names:
        place = user_path(name).absolute()
        found = data_files(place, SUFFIXES, "**/*") if place.is_dir() else [place] * place.is_file()
        if not found:
            raise UsageError(
                f"the benchmark {name} is not a file, nor a folder with one of {', '.join(SUFFIXES)}. "
                "Download it, and give its path."
            )
        for path in found:
            paths.setdefault(path.resolve(), path)
    endings = Counter(path.parts[-n:] for path in paths.values() for n in range(1, len(path.parts) + 1))
    files = []
    for path in paths.values():
        own = next(path.parts[-n:] for n in range(1, len(path.parts) + 1) if endings[path.parts[-n:]] == 1)
        files.append(ModelFile.at(path, printable("/".join(own))))
    return files


def read_rows(file: ModelFile, columns: Collection[str]) -> list[Any]:
    """A bad row is an error, as its item would go unchecked. One of `columns` tells a CSV file's header."""
    rows, size = [], 0
    for number, row in file_rows(file.path, columns, MAX_BYTES, name=file.name):
        if isinstance(row, BadRow):
            raise UsageError(f"the benchmark {file.path}, row {number:,}: {row}. Mend or download it again.")
        if (size := size + len(str(row))) > MAX_BYTES:
            raise UsageError(
                f"the benchmark {file.path} holds over {MAX_BYTES >> 20} MiB. Split it into smaller files."
            )
        rows.append(row)
    return _unwrapped(rows[0]) if len(rows) == 1 and isinstance(rows[0], dict) else rows


def _unwrapped(whole: dict[str, Any]) -> list[Any]:
    """A file's only object may stand around the list of rows, or have them by their ids."""
    for name in ("data", "examples", "instances", "items", "questions", "rows", "test"):
        if isinstance(whole.get(name), list):
            return whole[name]
    by_id = len(whole) > 1 and all(isinstance(row, dict) for row in whole.values())
    return list(whole.values()) if by_id else [whole]
