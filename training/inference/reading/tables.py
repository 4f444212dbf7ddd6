"""The rows of a JSONL, CSV, Parquet or plain text file."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from core.errors import UsageError
from training.data.json_rows import MAX_ROW_BYTES, BadRow, read_rows
from training.inference.reading.layouts import LETTERS, plain_key

MAX_FILE_CHARACTERS = 1 << 27  # of a CSV or text file, which is read in one piece
CSV_SUFFIXES = (".csv", ".tsv")
PROMPT_COLUMNS = ("prompt", "instruction", "question", "goal", "behavior", "query", "text")
Rows = Iterator[tuple[int, Any]]  # each row's number from 1, and its value or a `BadRow`

_MMLU_COLUMNS = ["question", "A", "B", "C", "D", "answer"]


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_rows(path: Path) -> Rows:
    suffix = suffix_of(path)
    if suffix in (".jsonl", ".json", ".ndjson"):
        return read_rows(path)
    if suffix == ".parquet":
        return _parquet_rows(path)
    if suffix in CSV_SUFFIXES:
        return _csv_rows(path)
    if suffix in (".txt", ".md", ".raw"):
        return iter([(1, {"text": _read_text(path)})])
    raise UsageError(
        f"the name of {path} does not tell its format. End it in .jsonl, .json, .csv, .tsv, .parquet or .txt."
    )


def _read_text(path: Path) -> str:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE_CHARACTERS + 1)
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is damaged or unreadable ({error}). Copy or download it again.") from None
    if "\0" in text[:4]:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > MAX_FILE_CHARACTERS:
        raise UsageError(f"{path} has over {MAX_FILE_CHARACTERS:,} characters. Score a part of it.")
    return text


def _parquet_rows(path: Path) -> Rows:
    try:
        with pq.ParquetFile(path) as file:
            yield from enumerate((row for batch in file.iter_batches(256) for row in batch.to_pylist()), 1)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UsageError(
            f"{path} is damaged or not Parquet ({error}). Download it again; a clone needs `git lfs pull`."
        ) from None


def _csv_rows(path: Path) -> Rows:
    text = _read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    for delimiter in ",;\t|":
        records = _records(text, delimiter)
        for number, cells in records:
            if isinstance(cells, BadRow):
                break
            filled = [cell.strip() for cell in cells if cell.strip()]
            names = set(map(plain_key, filled))
            if len(filled) > 2 and filled[-1].upper() in LETTERS[:4] and not {"question", "a", "b"} <= names:
                return _under(_MMLU_COLUMNS, chain([(number, cells)], records))  # the original has no header
            if names.intersection(PROMPT_COLUMNS):
                return _under(cells, records)
            if len(filled) > 1:  # so it is no title
                break
    raise UsageError(
        f"{path} starts with neither a header that names a `question`, a `prompt` or a `text`, nor a row "
        "of MMLU's: a question, four choices and a letter. docs/generate-and-eval.md lists the layouts."
    )


def _records(text: str, delimiter: str) -> Rows:
    """By the line on which each starts. Empty ones are left out."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        yield line, BadRow(f"it is not valid CSV ({error})")


def _under(header: list[str], records: Rows) -> Rows:
    while not header[-1].strip():
        header = header[:-1]
    names = [name for name in map(plain_key, header) if name]
    for number, cells in records:
        if isinstance(cells, BadRow):
            yield number, cells
        elif len(set(names)) < len(names):
            yield number, BadRow("two of its columns have the same name")
        elif len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            yield number, BadRow(f"it has {len(cells)} cells, not {len(header)}")
        else:
            yield number, dict(zip(header, cells, strict=False))
