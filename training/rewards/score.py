"""What a check says of one answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    value: float | None  # from 0 to 1; None could not be scored, which is not the answer's fault
    note: str | None = None  # a name to count it under
