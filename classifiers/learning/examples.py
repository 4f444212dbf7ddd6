"""Gather texts and their classes from a user's files."""

import math
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from classifiers.classifier import Task
from classifiers.fasttext_model import LABEL_PREFIX
from classifiers.judges import CLASSES
from classifiers.quality import GOOD, POOR, TOP_SCORE
from core.config import unknown_name, user_path
from core.errors import UsageError
from core.formats.ledger import DOCUMENTS
from core.user_files.bad_rows import Rows
from core.user_files.names import data_files, suffix_of
from core.user_files.rows import SUFFIXES, file_rows

_SUFFIXES = set(SUFFIXES) - {".json"}  # of the files taken from a folder, where that would be a manifest
_QUALITY_LABELS = {
    **dict.fromkeys((POOR, "0", "0.0", "false", "no", "bad", "poor", "low"), 0),
    **dict.fromkeys((GOOD, "1", "1.0", "true", "yes", "good", "high"), 1),
}


def text_hashes(texts: Sequence[str]) -> np.ndarray:
    """Equal for texts that differ only in case and spacing."""
    plain = (" ".join(text.casefold().split()).encode() for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, plain), np.uint64, len(texts))


@dataclass
class Examples:
    task: Task
    limit: int  # of the texts taken from one list of files
    read_rows: Callable[[Path], Rows] = file_rows
    texts: list[str] = field(default_factory=list)
    targets: list[Sequence[float]] = field(default_factory=list)  # each class's share
    graded: bool = False  # quality on a scale, and not just good or poor
    labelled_by: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add_class(self, paths: Sequence[str], name: str) -> None:
        """Texts that are all of one class."""
        target = [float(name == other) for other in CLASSES[self.task]]
        for text in self.read_texts(paths):
            self.texts.append(text)
            self.targets.append(target)
            self.labelled_by["its file"] += 1

    def read_texts(self, paths: Sequence[str]) -> list[str]:
        return [row["text"] for _, row in self._rows(paths)]

    def add_labelled(self, paths: Sequence[str]) -> None:
        for where, row in self._rows(paths):
            if self.task == "quality" and _is_given(row.get("score")):
                share, self.graded = _score(row["score"], where) / TOP_SCORE, True
                self.targets.append((1 - share, share))
            elif _is_given(row.get("label")):
                self.targets.append(self._target(row["label"], where))
            else:
                self.left_out["no label"] += 1
                continue
            self.texts.append(row["text"])
            self.labelled_by[str(row.get("labelled_by") or "").strip() or "not stated"] += 1
        if not self.texts:
            columns = "`label` or `score`" if self.task == "quality" else "`label`"
            raise UsageError(f"no row of {', '.join(paths)} has a {columns}. Add that column beside `text`.")
        if self.graded:
            self.notes.append(f"Scores are read as 0 to {TOP_SCORE}, and {TOP_SCORE / 2:g} or more is good.")

    def _target(self, label: Any, where: str) -> list[float]:
        classes, name = CLASSES[self.task], str(label).strip().lower().removeprefix(LABEL_PREFIX)
        known = _QUALITY_LABELS if self.task == "quality" else {own: n for n, own in enumerate(classes)}
        if name not in known:
            way_out = "Put grades in a column `score`." if self.task == "quality" else "Rename it."
            raise UsageError(f"{where}: {unknown_name('label', name[:40], known)} {way_out}")
        return [float(n == known[name]) for n in range(len(classes))]

    def _rows(self, paths: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        taken = 0
        for path in [file for typed in paths for file in _files(typed)]:
            for number, row in self._rows_with_text(path):
                if taken == self.limit:
                    self.notes.append(f"Reading stopped in {path.name}, at the --limit of {taken:,} texts.")
                    return
                taken += 1
                yield f"{path}, row {number}", row

    def _rows_with_text(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        any_text, problem = False, ""
        for number, row in self.read_rows(path):
            if not isinstance(row, dict):
                self.left_out["unreadable"] += 1
                problem = (
                    problem or f" Row {number}: {row if isinstance(row, Exception) else 'not an object'}."
                )
                continue
            row = {"_".join(key.lower().split()): value for key, value in row.items()}
            if isinstance(row.get("text"), str) and row["text"].strip():
                any_text = True
                yield number, row
            else:
                self.left_out["no text"] += 1
                problem = problem or f" Row {number} has: {', '.join(list(row)[:20])}."
        if not any_text and path.parent.name != DOCUMENTS:  # a part of a run may have kept nothing
            raise UsageError(f"{path} has no row with a `text`.{problem} Give a file that has texts.")


def _files(typed: str) -> list[Path]:
    path = user_path(typed)
    if path.is_file():
        if suffix_of(path) in (".warc", ".wet"):
            raise UsageError(f"{path} is a crawl. Extract it with `crawlmill run`, and give that folder.")
        return [path]
    folder = path / DOCUMENTS if (path / DOCUMENTS).is_dir() else path
    files = data_files(folder, _SUFFIXES)
    if not files:
        raise UsageError(
            f"there is no file of texts at '{typed}'. Give JSONL, Parquet, CSV or text files, "
            "a folder of them, or a run's folder."
        )
    return files


def _is_given(value: Any) -> bool:
    """A table with gaps may have NaN in them."""
    return value is not None and str(value).strip().lower() not in ("", "nan", "na", "n/a", "#n/a")


def _score(value: Any, where: str) -> float:
    try:
        score = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (ValueError, TypeError, OverflowError):
        score = math.nan
    if not 0 <= score <= TOP_SCORE:
        raise UsageError(
            f"{where}: the score {reprlib.repr(value)} is not a number from 0 to {TOP_SCORE}, such as 3.5. "
            "Mend or rescale the column."
        )
    return score
