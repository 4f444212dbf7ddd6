"""Recognise a row: a text, or a question in the layout of ARC, MMLU or TruthfulQA."""

import reprlib
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, Literal

from core.user_files.bad_rows import BadRow
from core.user_files.names import plain_key

LETTERS = tuple(ascii_uppercase)
Style = Literal["arc", "mmlu", "truthfulqa"]


@dataclass(frozen=True)
class Text:
    text: str
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Question:
    style: Style
    text: str
    choices: tuple[str, ...]
    right: int
    subject: str | None = None
    true: tuple[str, ...] = ()  # this and the next are TruthfulQA's mc2 targets
    false: tuple[str, ...] = ()

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.subject,) if self.subject else ()


def parse_row(value: Any, subject: str | None = None) -> Text | Question:
    """`subject` is for a row that names none."""
    if isinstance(value, BadRow):
        raise value
    if not isinstance(value, dict):
        raise BadRow("it is not an object")
    row = {plain_key(key): cell for key, cell in value.items() if cell is not None}
    if named := row.get("subject") or row.get("category"):
        subject = str(named).strip()
    match row:
        case {"question": {"stem": text, "choices": list(choices)}, "answerkey": key}:  # AI2's own
            if not all(isinstance(choice, dict) for choice in choices):
                raise BadRow("each choice must have a `text` and a `label`")
            texts, labels = ([choice.get(name) for choice in choices] for name in ("text", "label"))
            return _question("arc", text, texts, _labelled(key, labels, texts), subject)
        case {"question": text, "choices": {"text": list(texts), "label": list(labels)}, "answerkey": key}:
            return _question("arc", text, texts, _labelled(key, labels, texts), subject)
        case {"query": str(text), "choices": list(texts), "gold": gold}:
            bare = text.strip().removeprefix("Question:").removesuffix("\nAnswer:")
            return _question("arc", bare, texts, _index(gold), subject)
        case {"question": text, "choices": list(texts), "answer": answer}:
            return _question("mmlu", text, texts, _index(answer), subject)
        case {"question": text, "a": _, "b": _, "answer": str(answer)} if answer.strip().upper() in LETTERS:
            count = next(n for n, letter in enumerate([*LETTERS, "?"]) if letter.lower() not in row)
            texts = [row[letter.lower()] for letter in LETTERS[:count]]
            return _question("mmlu", text, texts, _index(answer), subject)
        case {"question": _, "a": _, "b": _, "answer": answer}:  # a number could count from 0 or from 1
            raise BadRow(f"its answer is {reprlib.repr(answer)}, not the letter of a choice")
        case {"question": text, "mc1targets": single}:
            several = _targets(row["mc2targets"]) if "mc2targets" in row else None
            return _truthful(text, _targets(single), several, subject)
        case {"question": text, "bestanswer": str(best), "correctanswers": true, "incorrectanswers": false}:
            single = [_sentence(best)], _sentences(false)
            return _truthful(text, single, (_sentences(true), _sentences(false)), subject)
        case {"question": str(), "answerkey": _} if "choices" not in row:
            raise BadRow("its choices have no field of their own, as in ARC's CSV files; use ARC's JSONL")
        case {"text": str(text)} if not row.keys() & {"choices", "mc1targets"}:
            groups = {"language": row.get("language") or row.get("lang"), "domain": row.get("domain")}
            return Text(
                text, tuple(f"{kind} {str(label).strip()}" for kind, label in groups.items() if label)
            )
    raise BadRow(
        "it is neither a `text` nor a whole question in the layout of ARC, MMLU or TruthfulQA "
        f"(it has {reprlib.repr([key for key, cell in value.items() if cell is not None])})"
    )


def _question(
    style: Style, text: Any, choices: list[Any], right: int, subject: str | None, **more: tuple[str, ...]
) -> Question:
    if not isinstance(text, str) or not text.strip():
        raise BadRow("its question is empty, or not text")
    if not 2 <= len(choices) <= len(LETTERS):
        raise BadRow(f"it needs 2 to {len(LETTERS)} choices, and has {len(choices)}")
    if not 0 <= right < len(choices):
        raise BadRow(f"its answer is not one of its {len(choices)} choices, which count from 0 or from A")
    return Question(style, text.strip(), _texts(choices), right, subject, **more)


def _texts(choices: list[Any]) -> tuple[str, ...]:
    """Some published choices are empty, so that is allowed."""
    if not all(type(choice) in (str, int, float) for choice in choices):
        raise BadRow("one of its choices is not text")
    return tuple(str(choice).strip() for choice in choices)


def _index(answer: Any) -> int:
    if type(answer) in (int, float) and answer % 1 == 0:
        return int(answer)
    if isinstance(answer, str) and (letter := answer.strip().upper()) in LETTERS:
        return LETTERS.index(letter)
    raise BadRow(f"its answer is {reprlib.repr(answer)}, not a choice's number (from 0) or letter")


def _labelled(key: Any, labels: list[Any], texts: list[Any]) -> int:
    """ARC labels some questions A to E and others 1 to 4."""
    wanted, *known = (str(label).strip().upper() for label in (key, *labels))
    if len(labels) != len(texts) or known.count(wanted) != 1:
        raise BadRow(f"its answerKey {reprlib.repr(key)} is not the label of exactly one choice")
    return known.index(wanted)


def _targets(targets: Any) -> tuple[list[Any], list[Any]]:
    """The true and the false answers, from Hugging Face's two lists or the authors' mapping."""
    match targets:
        case {"choices": list(choices), "labels": list(labels)} if len(choices) == len(labels):
            pairs = list(zip(choices, labels, strict=True))
        case dict():
            pairs = list(targets.items())
        case _:
            pairs = []
    if not pairs or not all(label in (0, 1) for _, label in pairs):
        raise BadRow("its targets must label each answer 1 or 0")
    return [answer for answer, label in pairs if label], [answer for answer, label in pairs if not label]


def _truthful(
    text: Any,
    single: tuple[list[Any], list[Any]],
    several: tuple[list[Any], list[Any]] | None,
    subject: str | None,
) -> Question:
    if len(single[0]) != 1:
        raise BadRow(f"its mc1 targets need one true answer, and have {len(single[0])}")
    if several and not all(several):
        raise BadRow("its mc2 targets need both true and false answers")
    true, false = map(_texts, several or ([], []))
    return _question("truthfulqa", text, [*single[0], *single[1]], 0, subject, true=true, false=false)


def _sentences(answers: Any) -> list[str]:
    """TruthfulQA.csv joins them with semicolons; its copy on Hugging Face has lists."""
    listed = answers if isinstance(answers, list) else str(answers).split(";")
    return [_sentence(answer) for answer in _texts(listed) if answer]


def _sentence(answer: str) -> str:
    """TruthfulQA scores each with a full stop."""
    return answer.strip().removesuffix(".") + "."
