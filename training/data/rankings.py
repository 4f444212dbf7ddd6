"""Find the order of a row's answers: from their places in a list, their scores or their ranks."""

from typing import Any

from core.user_files.bad_rows import BadRow
from core.user_yaml import spelling

MOST_ANSWERS = 64
_BEST_FIRST = ("ranked", "ranking")
LISTS = (*_BEST_FIRST, "answers", "completions", "responses")
_TEXTS = ("answer", "completion", "response", "content", "text")
_BETTER = {"score": 1, "overall_score": 1, "reward": 1, "rating": 1, "rank": -1}  # higher, or lower


def ranked_answers(fields: dict[str, Any], key: str) -> list[tuple[int, Any]]:
    """Best first, each with the number of answers that beat it."""
    answers = fields[key]
    if not isinstance(answers, list) or not 2 <= len(answers) <= MOST_ANSWERS:
        raise BadRow(f"`{key}` is not a list of 2 to {MOST_ANSWERS} answers")
    if all(isinstance(answer, dict) for answer in answers):
        objects = [{spelling(name): value for name, value in answer.items()} for answer in answers]
        answers = [next((each[name] for name in _TEXTS if name in each), None) for each in objects]
        fields = fields | {
            f"{name}s": [each.get(name) for each in objects] for name in _BETTER if name in objects[0]
        }
    merits = _merits(fields, key, len(answers))
    if min(merits) == max(merits):
        raise BadRow("all its answers are tied", "all_tied")
    ranks = [sum(other > merit for other in merits) for merit in merits]
    return sorted(zip(ranks, answers, strict=True), key=lambda pair: pair[0])


def _merits(fields: dict[str, Any], key: str, count: int) -> list[float]:
    for name, sign in _BETTER.items():
        if (values := fields.get(f"{name}s")) is not None:
            if not isinstance(values, list) or len(values) != count or not all(map(_is_number, values)):
                raise BadRow(f"it needs a number as the {name} of each of its {count} answers")
            return [sign * value for value in values]
    if key not in _BEST_FIRST:
        raise BadRow(f"`{key}` has no order. Add `scores` or `ranks`, or list the best first in `ranked`")
    return [-place for place in range(count)]


def _is_number(value: Any) -> bool:
    """A table may have NaN for a missing score. Nothing beats that, so it would rank first."""
    return type(value) in (int, float) and value == value
