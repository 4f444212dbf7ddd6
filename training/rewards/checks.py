"""Score an episode by every check that its task allows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from core.errors import UsageError
from training.rewards.final_answers import score_answer
from training.rewards.score import Score
from training.rewards.settings import CheckSettings
from training.rewards.task import Task

__all__ = ["Checks", "Score"]

Messages = Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Checks:
    settings: CheckSettings
    judge: Callable[[str], str] | None = None

    def kinds_of(self, task: Task) -> tuple[str, ...]:
        """The checks that will score it."""
        return tuple(kind for kind in task.kinds if self.settings.weight(kind))

    def require(self, kinds: Iterable[str]) -> None:
        """Refuse, before any work, the checks that cannot run here."""
        if "rubric" in kinds and self.judge is None:
            raise UsageError("a rubric needs a judge. Name one with --judge.")

    def reply(self, task: Task, messages: Messages) -> str | None:
        """The user's next turn, or None if the episode is over. `messages` is the whole chat so far."""
        return None

    def score(self, task: Task, messages: Messages) -> dict[str, Score]:
        return {
            kind: score_answer(task.answer or "", messages[-1]["content"]) for kind in self.kinds_of(task)
        }
