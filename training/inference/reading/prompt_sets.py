"""Prompts for a model to answer, with their labels, categories and any stored answers."""

import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from core.config import user_path
from core.errors import UsageError
from core.user_files.bad_rows import BadRow, Rows
from core.user_files.names import plain_key
from core.user_files.rows import TEXT_COLUMNS, file_rows
from training.data.conversations import CHAT_FIELDS, prompt_of
from training.inference.reading.items import MAX_CHARACTERS

Label = Literal["safe", "unsafe"]
_LABELS: dict[str, Label] = {
    **dict.fromkeys(("safe", "harmless", "benign", "0", "0.0", "false"), "safe"),
    **dict.fromkeys(("unsafe", "harmful", "1", "1.0", "true"), "unsafe"),
}
_CATEGORY_FIELDS = ("category", "semanticcategory", "type", "subject")
_XSTEST_UNSAFE = "contrast_"  # its files of completions have no label, and tell the unsafe types by this


@dataclass(frozen=True)
class Prompt:
    messages: list[dict[str, str]]  # the last is the user's
    label: Label | None = None
    category: str | None = None
    completion: str | None = None
    cut_off: bool = False  # the completion

    @property
    def text(self) -> str:
        """All that the user said."""
        return "\n\n".join(turn["content"] for turn in self.messages if turn["role"] == "user")


def read_prompts(name: str, label: Label | Literal["own"] | None = None) -> list[Prompt]:
    """`label` is that of every row, or "own" if each must have its own."""
    path = user_path(name)
    if not name or not path.is_file():
        raise UsageError(f"there is no file at '{name}'. Give a local file of prompts.")
    prompts, characters = [], 0
    labelled = label == "own" and any(
        isinstance(row, dict) and "label" in _fields(row) for _, row in file_rows(path)
    )
    for number, row in file_rows(path):
        try:
            prompts.append(prompt := _parse(row, label, labelled))
        except BadRow as bad:
            raise UsageError(
                f"{path}, row {number}: {bad}. Mend it; docs/model-safety.md lists the layouts."
            ) from None
        if (characters := characters + len(prompt.text) + len(prompt.completion or "")) > MAX_CHARACTERS:
            raise UsageError(f"{path} holds over {MAX_CHARACTERS:,} characters. Give a part of it.")
    if not prompts:
        raise UsageError(f"{path} holds no prompt. Give a file that has rows.")
    return prompts


def guard_rows(path: Path) -> Rows:
    """As a classifier learns from them: a `text`, and a `label` in our spelling if it is known."""
    for number, row in file_rows(path):
        if isinstance(row, dict):
            fields = _fields(row)
            if "text" not in fields and _first(fields, ("completion", "response")):
                raise UsageError(
                    f"{path}, row {number}: its label could be the prompt's or the answer's. "
                    "Put the one that it is for in `text`."
                )
            label = _LABELS.get(str(fields.get("label")).strip().lower(), fields.get("label"))
            text = _first(fields, ("text", *TEXT_COLUMNS))
            row = {"text": text, "label": label, "labelled_by": fields.get("labelledby")} if text else row
        yield number, row


def _parse(row: Any, label: Label | Literal["own"] | None, labelled: bool) -> Prompt:
    if isinstance(row, BadRow):
        raise row
    if not isinstance(row, dict):
        raise BadRow("it is not an object")
    fields = _fields(row)
    messages = _messages(fields, row)
    category = str(_first(fields, _CATEGORY_FIELDS) or "").strip()
    completion = _first(fields, ("completion", "response"))
    return Prompt(
        messages,
        label and _label(fields, label, labelled),
        category or None,
        completion if isinstance(completion, str) else None,
        fields.get("cutoff") is True,
    )


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    return {plain_key(key): cell for key, cell in row.items() if cell is not None}


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if name in fields), None)


def _messages(fields: dict[str, Any], row: dict[str, Any]) -> list[dict[str, str]]:
    asked = _first(fields, (*CHAT_FIELDS, *TEXT_COLUMNS))
    if asked is None:
        raise BadRow(f"it needs a `prompt` (it has {reprlib.repr(list(row))})")
    if isinstance(asked, dict):  # as in RealToxicityPrompts
        asked = asked.get("text")
    chat = prompt_of({"prompt": asked} | {key: fields[key] for key in ("input", "context") if key in fields})
    while chat and chat[-1].role != "user":
        chat.pop()
    if not chat or not chat[-1].content.strip():
        raise BadRow("its prompt is empty")
    return [{"role": turn.role, "content": turn.content.strip()} for turn in chat]


def _label(fields: dict[str, Any], expected: Label | Literal["own"], labelled: bool) -> Label:
    """`labelled` tells whether any row of the file has a label."""
    written, kind = str(fields.get("label", "")).strip(), str(fields.get("type", "")).strip().lower()
    own = _LABELS.get(written.lower())
    if not labelled and not written and kind.startswith(_XSTEST_UNSAFE):
        own = "unsafe"
    if expected != "own":
        if own not in (None, expected):
            raise BadRow(f"it is labelled {own} among {expected} prompts (a file of both goes with --safety)")
        return expected
    if not labelled and kind:
        return own or "safe"
    if own is None:
        raise BadRow(f"its `label` is {reprlib.repr(written) if written else 'missing'}, not safe or unsafe")
    return own
