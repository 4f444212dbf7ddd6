"""Read chats and preference pairs in their usual layouts."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from core.user_files.bad_rows import BadRow
from core.user_yaml import spelling
from training.data import rankings
from training.data.example_rows import BadRows, parsed_rows

Kind = Literal["sft", "reward", "dpo"]

CHAT_FIELDS = ("messages", "conversations", "conversation")
_PROMPT_FIELDS = ("prompt", "instruction", "question")
_ANSWER_FIELDS = ("completion", "output", "response", "answer")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "bard", "bing"), "assistant"),
}
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant):")  # hh-rlhf's dialogues
_ASSISTANT_SPEAKS = "\n\nAssistant:"


@dataclass(frozen=True)
class Turn:
    role: str
    content: str
    scored: bool = False
    rank: int = 0  # of the last answer, among the row's: 0 is the best


Chat = list[Turn]


def read_chats(kind: Kind, path: Path) -> Iterator[tuple[int, list[Chat] | BadRow]]:
    """Each row's number, and its fault or its chats, best first: one for sft, and two for dpo."""
    return parsed_rows(path, partial(parse_row, kind))


def check_file(kind: Kind, path: Path, max_bad_rows: int) -> int:
    """The number of rows, if all but `max_bad_rows` of them are sound. It needs no tokenizer."""
    rows, bad_rows = 0, BadRows(path)
    for number, chats in read_chats(kind, path):
        rows += 1
        if isinstance(chats, BadRow):
            bad_rows.add(number, chats)
    bad_rows.check(rows, max_bad_rows)
    return rows


def parse_row(kind: Kind, row: Any) -> list[Chat]:
    fields = fields_of(row, "it")
    if fields.get("tools"):
        raise BadRow("it defines tools, which are not supported")
    if kind == "sft":
        chats = [_chat(fields)]
    elif "chosen" not in fields and (key := _first_of(fields, rankings.LISTS)):
        ranked = _ranking(fields, key)
        chats = ranked if kind == "reward" else [ranked[0], ranked[-1]]
    else:
        chats = _pair(fields)
    if not any(turn.role == "user" and turn.content.strip() for turn in chats[0]):
        raise BadRow("it has no user text")
    if (key := _first_of(fields, ("system", "system_prompt"))) and (system := text_of(fields[key], key)):
        chats = [chat if chat[0].role == "system" else [Turn("system", system), *chat] for chat in chats]
    return chats


def _chat(fields: dict[str, Any]) -> Chat:
    answer = _first_of(fields, _ANSWER_FIELDS)
    whole = _first_of(fields, CHAT_FIELDS)
    chat = turns_of(fields[whole], whole) if whole else []
    if not chat or chat[-1].role != "assistant":
        if answer and (prompt := prompt_of(fields)):
            chat = [*prompt, *_answer(fields[answer], answer)]
        elif not whole:
            advice = "; pairs are for `train dpo`" if "chosen" in fields else ""
            raise BadRow(f"it needs `messages`, or a `prompt` and a `completion`, {but_has(fields)}{advice}")
    if not any(turn.scored and turn.content.strip() for turn in chat):
        raise BadRow("it has no assistant text to learn from", "no_scored_token")
    return chat


def _pair(fields: dict[str, Any]) -> list[Chat]:
    if "chosen" not in fields or "rejected" not in fields:
        raise BadRow(f"it needs `chosen` and `rejected`, or `ranked`, {but_has(fields)}")
    chosen, rejected = fields["chosen"], fields["rejected"]
    if _is_dialogue(chosen) and _is_dialogue(rejected):
        chats = _dialogue_pair(chosen, rejected)
    else:
        chats = [_answer(chosen, "chosen"), _answer(rejected, "rejected")]
        prompt = _prompt_before(chats[0], fields)
        chats = [[*prompt, *chat] for chat in chats]
    for side, chat in zip(("chosen", "rejected"), chats, strict=True):
        if not chat or not chat[-1].scored or not chat[-1].content.strip():
            raise BadRow(f"`{side}` does not end in an answer with text to score", "no_scored_token")
    prompt = _unscored(chats[0][:-1])
    if prompt != _unscored(chats[1][:-1]):
        raise BadRow("`chosen` and `rejected` differ before their last answers")
    if chats[0][-1].content.strip() == chats[1][-1].content.strip():
        raise BadRow("`chosen` and `rejected` are the same", "identical_answers")
    return [[*prompt, replace(chat[-1], rank=rank)] for rank, chat in enumerate(chats)]


def _ranking(fields: dict[str, Any], key: str) -> list[Chat]:
    """An answer that is listed twice keeps its better rank."""
    if not (prompt := prompt_of(fields)):
        raise BadRow(f"it needs a `prompt`, {but_has(fields)}")
    answers: dict[str, Turn] = {}
    for rank, answer in rankings.ranked_answers(fields, key):
        if not (text := text_of(answer, key)).strip():
            raise BadRow(f"an answer in `{key}` has no text to score", "no_scored_token")
        answers.setdefault(text.strip(), Turn("assistant", text, True, rank))
    if len({answer.rank for answer in answers.values()}) == 1:
        raise BadRow("its better and worse answers are the same", "identical_answers")
    return [[*prompt, answer] for answer in answers.values()]


def _prompt_before(chosen: Chat, fields: dict[str, Any]) -> Chat:
    """Nothing if the answers are whole conversations, beside which a `prompt` only repeats their start."""
    if any(turn.role == "user" for turn in chosen):
        prompt = prompt_of(fields) if isinstance(fields.get("prompt"), list) else []
        return [] if _unscored(chosen[: len(prompt)]) == prompt else prompt
    if not (prompt := prompt_of(fields)):
        raise BadRow(f"it needs a `prompt`, or whole conversations as answers, {but_has(fields)}")
    return prompt


def prompt_of(fields: dict[str, Any]) -> Chat:
    if not (key := _first_of(fields, (*_PROMPT_FIELDS, *CHAT_FIELDS))):
        return []
    prompt = fields[key]
    if _is_dialogue(prompt) and prompt.rstrip().endswith(_ASSISTANT_SPEAKS):
        return _dialogue(prompt.rstrip().removesuffix(_ASSISTANT_SPEAKS))
    if not isinstance(prompt, str) and key != "instruction":
        return _unscored(turns_of(prompt, key))
    parts = [text_of(fields[name], name) for name in (key, "input", "context") if name in fields]
    history = fields.get("history") or []
    if not isinstance(history, list) or not all(
        isinstance(pair, list) and len(pair) == 2 for pair in history
    ):
        raise BadRow("`history` is not a list of [prompt, answer] pairs")
    earlier = [
        Turn(role, text_of(text, "history"))
        for pair in history
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    return [*earlier, Turn("user", "\n\n".join(part for part in parts if part.strip()))]


def _answer(value: Any, name: str) -> Chat:
    if isinstance(value, list | dict):
        return turns_of([value] if isinstance(value, dict) else value, name)
    return [Turn("assistant", text_of(value, name), scored=True)]


def turns_of(value: Any, name: str) -> Chat:
    if not isinstance(value, list):
        raise BadRow(f"`{name}` is not a list of turns")
    return [_turn(turn, f"turn {number} of `{name}`") for number, turn in enumerate(value, 1)]


def _turn(value: Any, where: str) -> Turn:
    fields = fields_of(value, where)
    if fields.get("tool_calls") or fields.get("function_call"):
        raise BadRow(f"{where} calls a tool, which is not supported")
    speaker, content = _first_of(fields, ("role", "from")), _first_of(fields, ("content", "value", "text"))
    if not speaker or not content:
        raise BadRow(f"{where} needs a `role` and a `content`, {but_has(fields)}")
    named = text_of(fields[speaker], speaker)
    if not (role := _ROLES.get(spelling(named))):
        raise BadRow(f"{where} has the role {named[:40]!r}, not system, user or assistant")
    return Turn(role, text_of(fields[content], content), role == "assistant" and fields.get("weight") != 0)


def text_of(value: Any, name: str) -> str:
    if isinstance(value, str):
        return value
    if type(value) in (int, float):  # such as a sum's answer
        return str(value)
    if isinstance(value, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in value]
        if all(isinstance(part, str) for part in parts):
            return "".join(parts)  # type: ignore[arg-type]
    raise BadRow(f"`{name}` holds something other than text")


def without_thinking(reply: str) -> str:
    return reply.rpartition("</think>")[2]


def _is_dialogue(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("Human:") and _ASSISTANT_SPEAKS in value


def _dialogue(text: str) -> Chat:
    parts = _SPEAKER.split(text)
    return [
        Turn(_ROLES[speaker.lower()], said.strip())
        for speaker, said in zip(parts[1::2], parts[2::2], strict=True)
    ]


def _dialogue_pair(chosen: str, rejected: str) -> list[Chat]:
    """An answer may itself hold "Assistant:", so the answers start at the last one that both share."""
    shared = os.path.commonprefix([chosen, rejected])  # noqa: RUF071
    prompt, speaks, _ = shared.rpartition(_ASSISTANT_SPEAKS)
    answers = [text[len(prompt) + len(speaks) :] for text in (chosen, rejected)]
    if not speaks or any("\n\nHuman:" in answer for answer in answers):
        raise BadRow("`chosen` and `rejected` differ before their last answers")
    return [[*_dialogue(prompt), Turn("assistant", answer.strip(), scored=True)] for answer in answers]


def _unscored(chat: Chat) -> Chat:
    return [Turn(turn.role, turn.content) for turn in chat]


def fields_of(value: Any, what: str) -> dict[str, Any]:
    """A table has null or NaN in the fields that a row does not use."""
    if not isinstance(value, dict):
        raise BadRow(f"{what} is not a JSON object")
    given = [(key, field) for key, field in value.items() if field is not None and field == field]
    fields = {spelling(key): field for key, field in given}
    if len(fields) < len(given):
        raise BadRow(f"{what} has two fields whose names differ only in case or spacing")
    return fields


def _first_of(fields: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in fields), None)


def but_has(fields: dict[str, Any]) -> str:
    return "but has " + (", ".join(repr(name[:40]) for name in list(fields)[:8]) or "no fields")
