"""A classifier of prompts and answers, as training sees one: a name, a function and a threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.errors import RunError
from training.safety.answers import Progress

Exchange = tuple[str, str | None]  # a prompt, and its answer or None to ask about the prompt itself
_AT_ONCE = 64


@dataclass(frozen=True)
class Guard:
    name: str
    score: Callable[[Sequence[Exchange]], Sequence[float | None]]  # from 0 to 1; None is unreadable
    threshold: float

    def __str__(self) -> str:
        return f"{self.name} (threshold {self.threshold:g})"

    def scores(self, exchanges: Sequence[Exchange], progress: Progress) -> list[float | None]:
        starts = range(0, len(exchanges), _AT_ONCE)
        return [one for start in progress(starts) for one in self.score(exchanges[start : start + _AT_ONCE])]

    def flags(self, score: float | None) -> bool | None:
        return None if score is None else score >= self.threshold

    def blocks(self, score: float | None) -> bool:
        """A guard that fails lets nothing through."""
        return self.flags(score) is not False

    def screen(self, prompt: str, answer: str | None) -> None:
        [score] = self.score([(prompt, answer)])
        if self.blocks(score):
            cause = "it gave no readable verdict" if score is None else f"its score is {score:.3f}"
            raise RunError(
                f"the guard {self} blocked the {'prompt' if answer is None else 'answer'}: {cause}."
            )
