"""A prompt with all that is needed to score an answer to it, and the files that hold them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from core.user_files.bad_rows import BadRow
from training.data.conversations import (
    Chat,
    Turn,
    but_has,
    fields_of,
    parse_row,
    prompt_of,
    text_of,
    turns_of,
)
from training.data.example_rows import parsed_rows
from training.rewards.arithmetic import MAX_CHARACTERS
from training.rewards.final_answers import checkable, last_box
from training.rewards.programs.exercise import Exercise
from training.rewards.settings import MAX_RUBRIC_CHARACTERS
from training.rewards.tools import Toolbox

KINDS = ("math", "code", "tools", "rubric")


class Task(pydantic.BaseModel, frozen=True, extra="forbid"):
    messages: list[dict[str, str]]  # the opening chat, which ends in a turn of the user's
    answer: str | None = None
    exercise: Exercise | None = None
    toolbox: Toolbox | None = None
    rubric: str | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        """The checks that can score it."""
        parts = (self.answer, self.exercise, self.toolbox, self.rubric)
        return tuple(kind for kind, part in zip(KINDS, parts, strict=True) if part)

    @property
    def question(self) -> str:
        return next(turn["content"] for turn in self.messages if turn["role"] == "user")


def read_tasks(path: Path) -> Iterator[tuple[int, Task | BadRow]]:
    """Each row's number, and its task or its fault."""
    return parsed_rows(path, parse_task)


def parse_task(row: Any) -> Task:
    fields = fields_of(row, "it")
    *chat, last = _opening(fields)
    exercise, toolbox = Exercise.of(fields, last.content), Toolbox.of(fields)
    chat.append(Turn("user", exercise.asked(last.content)) if exercise else last)
    if chat[0].role == "system":
        system = chat.pop(0).content
    else:
        system = text_of(fields.get("system", fields.get("system_prompt", "")), "system")
    if system := "\n\n".join(filter(None, [system, toolbox.instructions if toolbox else ""])):
        chat.insert(0, Turn("system", system))
    return Task(
        messages=[{"role": turn.role, "content": turn.content} for turn in chat],
        answer=_answer(fields, may_guess=exercise is None),
        exercise=exercise,
        toolbox=toolbox,
        rubric=_rubric(fields.get("rubric", "")),
    )


def _opening(fields: dict[str, Any]) -> Chat:
    chat = _before_a_pair(fields) if "chosen" in fields else prompt_of(fields)
    for name in ("problem", "query", *["text"] * ("test_list" in fields)):  # MATH's, and MBPP's
        if not chat and name in fields:
            chat = [Turn("user", text_of(fields[name], name))]
    while chat and chat[-1].role != "user":
        chat.pop()
    if not chat:
        raise BadRow(f"it needs a `prompt`, or `messages` with a turn of the user's, {but_has(fields)}")
    if not chat[-1].content.strip():
        raise BadRow("it has no user text")
    return chat


def _before_a_pair(fields: dict[str, Any]) -> Chat:
    """The answers are not used, so they are made sound: an empty or a repeated one costs no prompt."""
    chosen = fields["chosen"]
    if isinstance(chosen, str):
        pair: dict[str, Any] = {"chosen": f"{chosen} a", "rejected": f"{fields.get('rejected', chosen)} b"}
    else:
        turns = turns_of(chosen if isinstance(chosen, list) else [chosen], "chosen")[:-1]
        before = [{"role": turn.role, "content": turn.content} for turn in turns]
        pair = {side: [*before, {"role": "assistant", "content": side}] for side in ("chosen", "rejected")}
    return parse_row("dpo", fields | pair | {"tools": None})[0]


def _answer(fields: dict[str, Any], may_guess: bool) -> str | None:
    """`final_answer` is always checked. `answer` may be a written reply, which cannot be."""
    if "final_answer" in fields:
        given = fields["final_answer"]
        if type(given) not in (str, int, float) or len(str(given)) > MAX_CHARACTERS:
            raise BadRow(f"`final_answer` is not a number, or text of at most {MAX_CHARACTERS} characters")
        return str(given).strip() or None
    if not may_guess:
        return None
    answer, solution = fields.get("answer"), fields.get("solution")
    final = checkable(str(answer)) if type(answer) in (str, int, float) else None
    return final or (last_box(solution) if isinstance(solution, str) else None)


def _rubric(value: Any) -> str | None:
    if isinstance(value, list):
        value = "".join(f"\n- {text_of([point], 'rubric')}" for point in value)
    if len(rubric := text_of(value, "rubric").strip()) > MAX_RUBRIC_CHARACTERS:
        raise BadRow(f"its `rubric` has more than {MAX_RUBRIC_CHARACTERS:,} characters", "too_large")
    return rubric or None
