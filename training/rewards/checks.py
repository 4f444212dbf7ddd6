"""Score an episode by every check that its task allows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from core.errors import UsageError
from training.rewards.final_answers import score_answer
from training.rewards.programs.sandbox import Sandbox
from training.rewards.rubric import score_by_rubric
from training.rewards.score import Score
from training.rewards.settings import CheckSettings
from training.rewards.task import KINDS, Task
from training.rewards.tools import without_calls

Messages = Sequence[Mapping[str, str]]  # a task's opening chat and all since, to the assistant's newest turn


@dataclass(frozen=True)
class Checks:
    settings: CheckSettings
    judge: Callable[[str], str] | None = None

    def kinds_of(self, task: Task) -> tuple[str, ...]:
        """The checks that will score it."""
        possible = {*task.kinds, *["rubric"] * bool(self.settings.rubric.strip())}
        return tuple(kind for kind in KINDS if kind in possible and self.settings.weight(kind))

    def require(self, kinds: Iterable[str]) -> None:
        """Refuse, before any work, the checks that cannot run here."""
        kinds = set(kinds)
        if "rubric" in kinds:
            self._judge()
        if "code" in kinds:
            self._sandbox().require()

    def reply(self, task: Task, messages: Messages) -> str | None:
        """The results of the tools as the user's next turn, or None if the episode is over."""
        if not task.toolbox or len(_turns(task, messages)) >= self.settings.max_turns:
            return None
        return task.toolbox.reply(messages[-1]["content"])

    def is_cut_short(self, task: Task, messages: Messages) -> bool:
        """Whether an episode that is over still waits for a tool. With one turn, the call is the answer."""
        return bool(
            self.settings.max_turns > 1 and task.toolbox and task.toolbox.reply(messages[-1]["content"])
        )

    def score(self, task: Task, messages: Messages) -> dict[str, Score]:
        kinds, scores = self.kinds_of(task), {}
        answer = without_calls(messages[-1]["content"]) if task.toolbox else messages[-1]["content"]
        if task.answer and "math" in kinds:
            scores["math"] = score_answer(task.answer, answer)
        if task.exercise and "code" in kinds:
            scores["code"] = task.exercise.score(answer, self._sandbox())
        if task.toolbox and "tools" in kinds:
            scores["tools"] = task.toolbox.score(_turns(task, messages))
        if "rubric" in kinds:
            scores["rubric"] = score_by_rubric(task.rubric or self.settings.rubric, messages, self._judge())
        return scores

    def _sandbox(self) -> Sandbox:
        return Sandbox(self.settings.program_seconds, self.settings.program_memory_mb)

    def _judge(self) -> Callable[[str], str]:
        if self.judge is None:
            raise UsageError(
                "a rubric needs a judge. Name one with --judge, "
                "or leave the rubrics out with --set rewards.rubric_weight=0."
            )
        return self.judge


def _turns(task: Task, messages: Messages) -> list[str]:
    """What the model wrote, as against the answers in the opening chat."""
    return [turn["content"] for turn in messages[len(task.messages) :] if turn["role"] == "assistant"]
