"""A prompt with all that is needed to score an answer to it, and the files that hold them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from training.data.conversations import Turn, fields_of, parse_row, prompt_of
from training.data.json_rows import BadRow, read_rows
from training.rewards.final_answers import checkable, last_box

KINDS = ("math", "code", "tools", "rubric")


class Task(pydantic.BaseModel, frozen=True, extra="forbid"):
    messages: list[dict[str, str]]  # the opening chat, which ends in a turn of the user's
    answer: str | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        """The checks that can score it."""
        return tuple(kind for kind, part in zip(KINDS, [self.answer], strict=False) if part)

    @property
    def question(self) -> str:
        return next(turn["content"] for turn in self.messages if turn["role"] == "user")


def read_tasks(path: Path) -> Iterator[tuple[int, Task | BadRow]]:
    """Each row's number, and its task or its fault."""
    for number, row in read_rows(path):
        try:
            yield number, row if isinstance(row, BadRow) else parse_task(row)
        except BadRow as bad:
            yield number, bad


def parse_task(row: Any) -> Task:
    fields = fields_of(row, "it")
    chat = _opening(fields)
    return Task(
        messages=[{"role": turn.role, "content": turn.content} for turn in chat], answer=_answer(fields)
    )


def _opening(fields: dict[str, Any]) -> list[Turn]:
    if "problem" in fields:
        fields = {"prompt": fields["problem"], **fields}
    chat = parse_row("dpo", fields)[0] if "chosen" in fields else prompt_of(fields)
    while chat and chat[-1].role != "user":
        chat = chat[:-1]
    if not chat or not chat[-1].content.strip():
        raise BadRow("it needs a `prompt`, or `messages` with text of the user's")
    return chat


def _answer(fields: dict[str, Any]) -> str | None:
    if type(answer := fields.get("answer")) in (int, float):
        return str(answer)
    boxed = last_box(solution) if isinstance(solution := fields.get("solution"), str) else None
    return (checkable(answer) if isinstance(answer, str) else None) or boxed
