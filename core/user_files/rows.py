"""The rows of a JSON, CSV, Parquet or text file, by its name."""

from collections.abc import Collection
from pathlib import Path

from core.errors import UsageError
from core.user_files.bad_rows import Rows, TooLarge
from core.user_files.json_rows import json_rows
from core.user_files.names import CSV_SUFFIXES, JSON_SUFFIXES, PARQUET_SUFFIXES, plain_key, suffix_of
from core.user_files.tables import table_rows
from core.user_files.text import blocks, filled_lines, open_text

MAX_ROW_BYTES = 4 << 20  # encoding a row can take a thousand times its size in memory
MAX_FILE_CHARACTERS = 1 << 27  # of a file that is read in one piece
SUFFIXES = (*JSON_SUFFIXES, *CSV_SUFFIXES, *PARQUET_SUFFIXES, ".txt")
TEXT_COLUMNS = ("prompt", "instruction", "question", "goal", "behavior", "query", "text")
_MMLU_COLUMNS = ["question", "A", "B", "C", "D", "answer"]  # its original files have no header


def file_rows(
    path: Path, columns: Collection[str] = TEXT_COLUMNS, max_bytes: int | None = None, name: str = ""
) -> Rows:
    """A CSV file's header has one of `columns`. Each line of a .txt file is a row with a `text`.

    `name` is what the user called it, if `path` is a link's target.
    """
    suffix = suffix_of(Path(name or path))
    if suffix not in SUFFIXES:
        raise UsageError(
            f"the name of {path} does not tell its format. Save it as one of {', '.join(SUFFIXES)}."
        )
    if suffix in PARQUET_SUFFIXES:
        return _parquet_rows(path, max_bytes or MAX_ROW_BYTES)
    if suffix in CSV_SUFFIXES:
        return _csv_rows(path, columns, suffix == ".tsv")
    return _text_rows(path) if suffix == ".txt" else read_json_rows(path, max_bytes)


def read_json_rows(path: Path, max_bytes: int | None = None) -> Rows:
    with open_text(path) as stream:
        yield from ((number, row) for number, _, row in json_rows(stream, max_bytes or MAX_ROW_BYTES))


def _text_rows(path: Path) -> Rows:
    with open_text(path) as stream:
        yield from ((number, {"text": line}) for number, line in filled_lines(stream))


def _csv_rows(path: Path, columns: Collection[str], tabs_first: bool) -> Rows:
    def columns_of(cells: list[str]) -> list[str] | None:
        names, last = set(map(plain_key, cells)), [cell.strip().upper() for cell in cells[5:] if cell.strip()]
        if last in (["A"], ["B"], ["C"], ["D"]) and not {"question", "a", "b"} <= names:
            return _MMLU_COLUMNS
        return cells if names.intersection(map(plain_key, columns)) else None

    with open_text(path) as stream:
        text = "".join(blocks(stream, MAX_FILE_CHARACTERS, "Split it, or save it as JSONL."))
        wanted = f"a column such as `{next(iter(columns))}`"
        yield from table_rows(text, columns_of, wanted, tabs_first)


def _parquet_rows(path: Path, max_bytes: int) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            rows = (
                TooLarge(max_bytes)
                if batch.nbytes > max_bytes and batch.slice(n, 1).nbytes > max_bytes
                else row
                for batch in file.iter_batches(64)
                for n, row in enumerate(batch.to_pylist())
            )
            yield from enumerate(rows, 1)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UsageError(
            f"{path} is damaged or not Parquet ({error}). Download it again; a clone needs `git lfs pull`."
        ) from None
