"""Find a reply's final answer, and compare it with the right one."""

import re
from fractions import Fraction

from training.data.conversations import without_thinking
from training.rewards.arithmetic import MAX_CHARACTERS, value_of
from training.rewards.score import Score

_TAIL_CHARACTERS = 10_000  # a final answer is looked for in no more than this
_TOLERANCE = Fraction(1, 10**5)  # so that 0.333333 is a third
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_HASHES = re.compile(r"(?<!#)####(?!#)[ \t]*([^\n]+)")
_STATED = re.compile(r"\banswer[ *]{0,3}(?:is\b|[:=])[\s:*]{0,9}([^\n]+)", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?:(?<![\w)])[-−]\\?[$€£]?)?"
    r"(?:\\[dt]?frac\{\d+\}\{\d+\}|(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:(?:[/^]|\*\*)\d+|\^\{[\d^{}]{1,99}\})*)(?: ?\\?%)?"
)
_WRAPPED = re.compile(r"\\(?:text(?:bf|rm)?|math(?:bf|rm)|mbox) ?\{([^{}]*)\}")
_DECORATION = re.compile(r"\\(?:left|right|[!,;: ()\[\]])|\^\{?\\circ\}?|°|\\?\$")
_WORD = re.compile(r"(?<![\\a-zA-Z])(?!sqrt)[^\W\d_]{2}(?:[^\W\d_]| \d)")
_HEADING = re.compile(r"(?:\d+[.)] )?[^\W\d_]{3}")  # Markdown's have four hashes too
_UNIT = re.compile(r"(?<=[\d}]) ?\\(?:text|mbox)\{[^{}]*\}(?:\^\d)?$")
_ALTERS = re.compile(r"\b(?:not|than|minus|negative|hundred|thousand|[mb]illion|squared)\b", re.IGNORECASE)


def score_answer(expected: str, reply: str) -> Score:
    if (given := final_answer(reply, _NUMBER.fullmatch(expected) is not None)) is None:
        return Score(0.0, "no_final_answer")
    return Score(float(same_answer(given, expected)))


def final_answer(reply: str, numeric: bool = False) -> str | None:
    """The last box, else the last `####` line, else the last "answer is", else the last number."""
    text = without_thinking(reply)[-_TAIL_CHARACTERS:]
    if boxed := last_box(text):
        return boxed
    marked = [line for line in _HASHES.findall(text) if not _HEADING.match(line)]
    stated = [line for line in _STATED.findall(text) if not line.rstrip().endswith(":")]  # "as follows:"
    stated = [line for line in stated if not numeric or re.search(r"\d", line)]  # "this answer is helpful"
    if marked := marked or stated:
        return re.split(r"\.\s", marked[-1])[0].strip()
    numbers = _NUMBER.findall(text)
    return numbers[-1] if numbers else None


def last_box(text: str) -> str | None:
    if not (boxes := list(_BOX.finditer(text))):
        return None
    start, depth = boxes[-1].end(), 1
    for length, character in enumerate(text[start : start + MAX_CHARACTERS]):
        depth += (character == "{") - (character == "}")
        if not depth:
            return text[start : start + length].strip()
    return None


def checkable(answer: str) -> str | None:
    """The final answer in a row's `answer`, or None if that is a written reply."""
    answer = answer.strip()
    last_line = answer.rpartition("\n")[2]
    if (marked := _HASHES.findall(last_line)) and _is_formula(marked[-1]):
        return marked[-1]
    return last_box(answer) or (answer if _is_formula(answer) else None)


def _is_formula(text: str) -> bool:
    short = len(text) <= MAX_CHARACTERS and "\n" not in text
    return short and bool(re.search(r"[0-9\\]", text)) and not _WORD.search(_WRAPPED.sub("", text))


def same_answer(given: str, expected: str) -> bool:
    if len(given) > MAX_CHARACTERS:
        return False
    given, expected = (_bare(_UNIT.sub("", answer)) for answer in (given, expected))
    if (right := _number(expected)) is None:
        return "".join(given.split()).casefold() == "".join(expected.split()).casefold()
    if _number(given) is None:
        given = _only_number(given)
    if (value := _number(given)) is None:
        return False
    scale = Fraction(100) ** (expected.endswith("%") - given.endswith("%"))  # 25% is 25, and also 0.25
    allowed = _TOLERANCE * min(Fraction(1), abs(right))
    return abs(value - right) <= allowed or abs(value * scale - right) <= allowed


def _number(answer: str) -> Fraction | None:
    value = value_of(answer.rstrip("% "))
    return None if value is None else Fraction(value)


def _bare(answer: str) -> str:
    """Without what changes only its looks, and without the "x =" before it."""
    answer = _DECORATION.sub("", _WRAPPED.sub(r" \1", answer)).replace("\\%", "%").replace("{,}", ",")
    answer = re.sub(r"\\[dt]frac", r"\\frac", answer).lstrip("*` \t").rstrip("*`.!\r \t")
    return re.sub(r"^[a-zA-Z] ?=", "", answer).strip()


def _only_number(text: str) -> str:
    """From "18 eggs" or "9 * 2 = 18", but not from a hedge such as "17 or 18", nor from "18x"."""
    text = text.rpartition("=")[2]
    if len(numbers := _NUMBER.findall(text)) != 1 or _ALTERS.search(text):
        return ""
    before, _, after = text.partition(numbers[0])
    in_words = re.fullmatch(r"[^\\^{(]*", before) and re.fullmatch(
        r"(?:[\s*,;:][^\\^{]*|[a-z]{2,}.*)?", after
    )
    return numbers[0] if in_words else ""
