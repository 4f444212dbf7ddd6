"""Tell a benchmark row's questions, answers and choices from its other fields."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core.errors import UsageError
from core.models import ModelFile
from core.user_files.names import suffix_of
from pipeline.decontamination.files import read_rows

QUESTIONS = (
    "question", "query", "prompt", "problem", "text", "input", "inputs", "instruction", "context", "ctx",
    "passage", "paragraph", "article", "story", "premise", "hypothesis", "sentence", "sentence1", "sentence2",
    "goal", "turns", "question_stem",
)  # fmt: skip
ANSWERS = ("answer", "answers", "solution")
CHOICES = ("choices", "options", "endings", "a", "b", "c", "d", "e")
FIELDS_NAMED = 30
_TEXT_KEYS = ("text", "stem", "content", "value")  # inside a chosen field, as in ARC's original files


@dataclass
class Item:
    questions: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def read_items(file: ModelFile, fields: Sequence[str]) -> tuple[list[Item], set[str]]:
    """One item for each row, and the names of the fields in use. Any `fields` replace the usual ones."""
    questions, answers = ([plain_name(name) for name in fields], ()) if fields else (QUESTIONS, ANSWERS)
    roles = dict.fromkeys(CHOICES, "choices") | dict.fromkeys(answers, "answers")
    roles |= dict.fromkeys(questions, "questions")
    rows = read_rows(file, questions)
    if suffix_of(Path(file.name)) == ".txt":
        rows = [row["text"] for row in rows]  # whichever fields are chosen
    if not rows:
        raise UsageError(f"the benchmark {file.path} is empty. Download it again, or leave it out.")
    items, used = [Item() for _ in rows], set()
    present: dict[str, None] = {}
    for item, row in zip(items, rows, strict=True):
        for path, text in _strings(row):
            present[".".join(path)] = None
            if name := _chosen(path, roles):
                used.add(name)
            if (name or not path) and text.strip():
                getattr(item, roles[name] if name else "questions").append(text)
    if not any(item.questions for item in items):
        raise UsageError(
            f"the benchmark {file.path} has no text in a field such as '{questions[0]}'. "
            f"Its fields: {', '.join(name[:60] for name in list(present)[:FIELDS_NAMED]) or 'none'}. "
            "Name the right ones with --set decontaminate.fields=[NAME,...], or with --field."
        )
    return items, used


def _chosen(path: tuple[str, ...], roles: dict[str, str]) -> str | None:
    """The field that a string belongs to: `choices` for question.choices.text, and none for its label."""
    for own in (path[:-1], path) if path[-1:] and path[-1] in _TEXT_KEYS else (path,):
        for name in (".".join(own), *own[-1:]):
            if name in roles:
                return name
    return None


def _strings(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member, path)
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _strings(member, (*path, plain_name(name)))
