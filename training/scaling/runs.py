"""A CSV file of training runs: each one's size, tokens and final loss."""

import csv
import io
import math
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from core.errors import UsageError

FLOPS_PER_PARAMETER_TOKEN = 6
MAX_BYTES, MAX_RUNS, TITLE_LINES = 8 << 20, 10_000, 10
LARGEST = 1e40
COLUMNS = {
    "parameters": ("parameters", "params", "modelsize"),
    "tokens": ("tokens", "trainingtokens"),
    "flops": ("flops", "flop", "trainingflop", "trainingflops"),
    "loss": ("loss",),
}
NO_LOSS = ("", "nan", "inf", "+inf", "infinity", "na", "n/a", "#n/a", "null", "none", "diverged")

_NUMBER = re.compile(r"\+?(\d*\.?\d+|\d+\.)(e[+-]?\d+)?([kmbt]?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:\.\d{3}){2,}(?:,\d+)?|(?:\.\d{3})+,\d+)")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3}|,\d{3}[kmbt])")


@dataclass(frozen=True)
class Runs:
    parameters: np.ndarray
    tokens: np.ndarray
    loss: np.ndarray

    def __len__(self) -> int:
        return len(self.loss)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.parameters[chosen], self.tokens[chosen], self.loss[chosen])

    @property
    def flops(self) -> np.ndarray:
        return FLOPS_PER_PARAMETER_TOKEN * self.parameters * self.tokens


def read_runs(path: Path) -> Runs:
    """A run that diverged has the loss NaN."""
    places, records = _below_header(path, _text(path))
    rows: list[list[float]] = []
    for line, cells in records:
        if len(rows) == MAX_RUNS:
            raise UsageError(f"{path} has over {MAX_RUNS:,} rows. Give one row for each run, not each step.")
        try:
            rows.append(_run({name: cells[place] for name, place in places.items()}))
        except ValueError as error:
            raise UsageError(f"{path}, line {line}: {error}. Mend or delete the row.") from None
    return Runs(*np.array(rows).reshape(-1, 3).T)


def parse_number(text: str, is_count: bool = True) -> float:
    """As people write it. In a count such as 124,000 the comma groups digits; in a loss it is the point."""
    plain = re.sub(r"[\s_'’]", "", text.lower()) if len(text) < 100 else ""
    if is_count and _AMBIGUOUS.fullmatch(plain):
        raise ValueError(f"{text!r} could have a decimal point or a thousands separator")
    if is_count and _GROUPED.fullmatch(plain):
        plain = plain.replace(re.findall("[.,]", plain)[0], "")
    if not (match := _NUMBER.fullmatch(plain.replace(",", "."))):
        raise ValueError(f"{reprlib.repr(text)} is not a number above 0")
    value = float(match[1] + (match[2] or "")) * 1000 ** "_kmbt".index(match[3] or "_")
    if not 1 / LARGEST < value < LARGEST:
        raise ValueError(f"{text!r} is not a number above 0 and below {LARGEST:g}")
    return value


def _run(cells: dict[str, str]) -> list[float]:
    parameters = parse_number(cells["parameters"])
    if "tokens" in cells:
        tokens = parse_number(cells["tokens"])
    else:
        tokens = parse_number(cells["flops"]) / (FLOPS_PER_PARAMETER_TOKEN * parameters)
    if min(parameters, tokens) < 1:
        raise ValueError("it has less than one parameter or token")
    diverged = cells["loss"].strip().lower() in NO_LOSS
    return [parameters, tokens, math.nan if diverged else parse_number(cells["loss"], is_count=False)]


def _text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB. Give one row for each run.")
        if b"\0" in content:
            raise UnicodeError
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Give a CSV file of runs.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV, in UTF-8.") from None


def _below_header(path: Path, text: str) -> tuple[dict[str, int], Iterator[tuple[int, list[str]]]]:
    """The place of each column that is needed, and the rows."""
    for delimiter in ",;\t|":
        records = _records(path, text, delimiter)
        for _, cells in islice(records, TITLE_LINES):
            names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
            found = {key: [n for n, name in enumerate(names) if name in own] for key, own in COLUMNS.items()}
            del found["flops" if found["tokens"] else "tokens"]
            if all(found.values()):
                for key in (key for key, places in found.items() if len(places) > 1):
                    raise UsageError(f"{path} has two columns for {key}. Delete or rename one.")
                return {key: places[0] for key, places in found.items()}, _as_wide(path, cells, records)
    raise UsageError(f"{path} has no header with the columns parameters, tokens and loss. Add one.")


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: not valid CSV ({error}). Mend it.") from None


def _as_wide(
    path: Path, header: list[str], records: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[int, list[str]]]:
    width = max(n for n, name in enumerate(header, 1) if name.strip())
    for line, cells in records:
        if len(cells) < width or any(map(str.strip, cells[width:])) or "\n" in cells[-1].strip():
            raise UsageError(
                f"{path}, line {line}: it does not have the header's {width} cells. "
                "Quote a number that has a comma, and close every quote."
            )
        yield line, cells
