"""Make a failing case as small as it can be while it still fails."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pipeline.kernel_checks.case import Case, Row

Failure = TypeVar("Failure")
_MOST_TRIES = 3000


def shrink(
    case: Case,
    failure: Failure,
    failure_of: Callable[[Case], Failure | None],
    settings: Mapping[str, Sequence[Any]],
) -> tuple[Case, Failure]:
    candidates = _simpler(case, settings)
    for _ in range(_MOST_TRIES):
        if (candidate := next(candidates, None)) is None:
            break
        if found := failure_of(candidate):
            case, failure, candidates = candidate, found, _simpler(candidate, settings)
    return case, failure


def _simpler(case: Case, settings: Mapping[str, Sequence[Any]]) -> Iterator[Case]:
    rows = case.rows
    for at in range(len(rows)):
        yield replace(case, rows=rows[:at] + rows[at + 1 :])
    if case.margin:
        yield replace(case, margin="")
    if case.nulls:
        yield replace(case, nulls=False)
    for name, values in settings.items():
        if case.settings[name] != values[0]:
            yield replace(case, settings={**case.settings, name: values[0]})
    for at, row in enumerate(rows):
        for simpler in _simpler_rows(row):
            yield replace(case, rows=(*rows[:at], simpler, *rows[at + 1 :]))


def _simpler_rows(row: Row) -> Iterator[Row]:
    text, kinds, size = row.text, row.kinds, len(row.text)
    if row.mode:
        yield row._replace(mode=0)
    if kinds:
        yield row._replace(kinds="")
    while size:
        for start in range(0, len(text), size):
            line, joined = text.count("\n", 0, start), text.count("\n", start, start + size)
            yield Row(text[:start] + text[start + size :], kinds[:line] + kinds[line + joined :], row.mode)
        size //= 2
