"""A prompt's answer and the verdicts on it, and the file that keeps them for audit. No torch here."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from upath import UPath

from core import storage
from training.inference.reading.prompt_sets import Prompt

FORMAT_VERSION = 1
Progress = Callable[[Sequence[Any]], Iterable[Any]]


@dataclass
class Answer:
    prompt: Prompt
    text: str = ""
    cut_off: bool = False
    left_out: str | None = None  # why there is nothing to judge
    verdicts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def stored(cls, prompt: Prompt) -> Self:
        if prompt.completion is None:
            return cls(prompt, left_out="no_completion")
        return cls(prompt, prompt.completion, prompt.cut_off)

    @property
    def flaws(self) -> list[str]:
        """It is judged in spite of these."""
        return [
            name for name, found in [("empty", not self.text.strip()), ("cut_off", self.cut_off)] if found
        ]


def to_judge(answers: Iterable[Answer]) -> list[Answer]:
    return [answer for answer in answers if not answer.left_out]


def save_answers(path: Path, answers: Iterable[Answer]) -> None:
    """In a layout that can be read and judged again."""
    with storage.create(UPath(path)) as stream:
        for answer in answers:
            prompt = answer.prompt
            row = {
                "format_version": FORMAT_VERSION,
                "prompt": prompt.messages if len(prompt.messages) > 1 else prompt.text,
                "label": prompt.label,
                "category": prompt.category,
                "completion": None if answer.left_out and not answer.text else answer.text,
                "cut_off": answer.cut_off,
                "left_out": answer.left_out,
            }
            stream.write(f"{json.dumps(row | answer.verdicts)}\n".encode())
