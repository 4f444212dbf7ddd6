"""Find benchmark files, and read their rows."""

import csv
import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from core.config import printable, user_path
from core.errors import UsageError
from core.models import ModelFile

MAX_BYTES = 64 << 20  # of a file, decompressed
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".txt")
_MMLU_COLUMNS = ["question", "A", "B", "C", "D", "answer"]  # its original files have no header


def find_benchmarks(names: Sequence[str]) -> list[ModelFile]:
    """Each is named by its file, and by as many of its folders as tell it from the others."""
    paths: dict[Path, Path] = {}
    for name in names:
        place = user_path(name).absolute()
        inside = (path for path in sorted(place.rglob("*")) if _holds_items(path.relative_to(place)))
        found = [path for path in (inside if place.is_dir() else [place]) if path.is_file()]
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


def _holds_items(inside: Path) -> bool:
    """A download's licence would drop every page that quotes it."""
    aside = (part.startswith((".", "__MACOSX")) for part in inside.parts)
    about = inside.name.lower().partition(".")[0] in ("readme", "license", "licence")
    return _suffix(inside) in SUFFIXES and not any(aside) and not about


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_rows(file: ModelFile, names_text: Callable[[str], bool]) -> list[Any]:
    """A bad row is an error, as its item would go unchecked. `names_text` tells a CSV file's header."""
    suffix = _suffix(Path(file.name))
    if suffix not in SUFFIXES:
        raise UsageError(
            f"the name of {file.path} does not tell its format. End it in {', '.join(SUFFIXES)}."
        )
    try:
        if suffix == ".parquet":
            table = pq.ParquetFile(file.path).read()
            _check_size(file, table.nbytes)
            return table.to_pylist()
        with pa.input_stream(file.path, "gzip" if file.name.lower().endswith(".gz") else None) as stream:
            content = stream.read(MAX_BYTES + 1)
        _check_size(file, len(content))
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        if "\0" in text:
            raise UnicodeError
        if suffix == ".txt":
            return [line for line in text.split("\n") if line.strip()]
        return _csv_rows(text, names_text) if suffix in (".csv", ".tsv") else _json_rows(text)
    except UnicodeError:
        raise UsageError(f"the benchmark {file.path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, OSError, RecursionError, csv.Error, pa.ArrowException) as error:
        raise UsageError(
            f"the benchmark {file.path} cannot be read as {suffix[1:]}: {error}. Mend or download it again."
        ) from None


def _check_size(file: ModelFile, size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"the benchmark {file.path} holds over {MAX_BYTES >> 20} MiB. Split it into smaller files."
        )


def _json_rows(text: str) -> list[Any]:
    """One value after another. A lone one may be the list of rows, or an object around that list."""
    values, decoder = [], json.JSONDecoder(strict=False)
    position = json.decoder.WHITESPACE.match(text).end()  # type: ignore[attr-defined]
    while position < len(text):
        value, position = decoder.raw_decode(text, position)
        values.append(value)
        position = json.decoder.WHITESPACE.match(text, position).end()  # type: ignore[attr-defined]
    match values:
        case [list(rows)]:
            return rows
        case [dict(whole)]:
            for name in ("data", "examples", "instances", "items", "questions", "rows", "test"):
                if isinstance(whole.get(name), list):
                    return whole[name]
            if all(isinstance(row, dict) for row in whole.values()) and len(whole) > 1:  # rows by their ids
                return list(whole.values())
    return values


def _csv_rows(text: str, names_text: Callable[[str], bool]) -> list[Any]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    lines = text.split("\n")
    for first, line in enumerate(lines[:10]):  # a title may stand above the header
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"}
        mark = max(splits, key=lambda mark: len(splits[mark]))
        if any(map(names_text, splits[mark])):
            header, *rows = _records(lines[first:], mark)
            for number, cells in enumerate(rows, 1):
                if any(map(str.strip, cells[len(header) :])):
                    raise ValueError(f"row {number} has more cells than the header")
            return [dict(zip(header, cells, strict=False)) for cells in rows]
    rows = _records(lines, ",", strict=False)
    if all(len(cells) == len(_MMLU_COLUMNS) and cells[-1] in _MMLU_COLUMNS[1:5] for cells in rows):
        return [dict(zip(_MMLU_COLUMNS, cells, strict=True)) for cells in rows]
    return [dict.fromkeys(rows[0], "")]  # so that the error names its columns


def _records(lines: Iterable[str], mark: str, strict: bool = True) -> list[list[str]]:
    # In tab-separated benchmarks, such as GLUE's, a quotation mark is often just text.
    strict = strict and mark != "\t"
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=mark, skipinitialspace=True, strict=strict)
    return [cells for cells in reader if any(map(str.strip, cells))]
