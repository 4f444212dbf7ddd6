"""A CSV file of training runs: each one's size, tokens and final loss."""

import math
import re
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from core.errors import UsageError
from core.user_files.bad_rows import BadRow
from core.user_files.names import plain_key
from core.user_files.tables import table_rows
from core.user_files.text import faults_named, read_text

FLOPS_PER_PARAMETER_TOKEN = 6
MAX_CHARACTERS, MAX_RUNS = 8 << 20, 10_000
LARGEST = 1e40
COLUMNS = {
    "parameters": ("parameters", "params", "modelsize"),
    "tokens": ("tokens", "trainingtokens"),
    "flops": ("flops", "flop", "trainingflop", "trainingflops"),
    "loss": ("loss",),
}
NO_LOSS = ("", "nan", "inf", "+inf", "infinity", "na", "n/a", "#n/a", "null", "none", "diverged")
SUMMARIES = {"total", "totals", "grandtotal", "sum", "average"}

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
    # Only numbers are used, so a name in Windows' encoding does no harm.
    text = read_text(path, MAX_CHARACTERS, "Give one row for each run.", errors="replace")
    rows: list[list[float]] = []
    with faults_named(path):
        used = [name for names in COLUMNS.values() for name in names]
        for line, row in table_rows(text, _header, "the columns parameters, tokens and loss", used=used):
            if len(rows) == MAX_RUNS:
                raise UsageError(f"{path} has over {MAX_RUNS:,} rows. Give one for each run, not each step.")
            try:
                rows.append(_run(row))
            except (ValueError, BadRow) as error:
                raise UsageError(f"{path}, line {line}: {error}. Mend or delete the row.") from None
    if not rows:
        raise UsageError(f"{path} has no run. Give a header, and below it one row for each.")
    return Runs(*np.array(rows).T)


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


def _run(row: dict[str, str] | BadRow) -> list[float]:
    if isinstance(row, BadRow):
        raise row
    if plain_key(next(iter(row.values()))) in SUMMARIES:
        raise ValueError("it sums up the others, and is no run")
    cells = {}
    for key, (name, *others) in _columns(list(row)).items():
        if others:
            raise ValueError(f"it has two columns for {key}, {name!r} and {others[0]!r}")
        cells[key] = row[name]
    parameters = parse_number(cells["parameters"])
    if "tokens" in cells:
        tokens = parse_number(cells["tokens"])
    else:
        tokens = parse_number(cells["flops"]) / (FLOPS_PER_PARAMETER_TOKEN * parameters)
    if min(parameters, tokens) < 1:
        raise ValueError("it has less than one parameter or token")
    diverged = cells["loss"].strip().lower() in NO_LOSS
    return [parameters, tokens, math.nan if diverged else parse_number(cells["loss"], is_count=False)]


def _columns(header: list[str]) -> dict[str, list[str]]:
    """The names under which it has each column that is needed."""
    found = {key: [name for name in header if plain_key(name) in own] for key, own in COLUMNS.items()}
    del found["flops" if found["tokens"] else "tokens"]
    return found


def _header(cells: list[str]) -> list[str] | None:
    return cells if all(_columns(cells).values()) else None
