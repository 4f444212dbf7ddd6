"""Give each episode its reward: the weighted sum of a reward model's score and the checks'."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from training.config.rl_settings import RewardWeights
from training.inference.reward_model import RewardModel
from training.model.hub_config import locate_checked, model_fingerprint, read_shape
from training.rewards.checks import Checks
from training.rewards.score import Score
from training.rewards.task import Task
from training.rl.episode import UNSCORED, Episode

Judge = Callable[[str], str]  # its repr() tells one judge from another


@dataclass(frozen=True)
class Rewards:
    """What scores a run's answers, as it travels to the ranks."""

    weights: RewardWeights
    checks: Checks
    model: Path | None
    identity: dict[str, str | None]

    @classmethod
    def of(cls, weights: RewardWeights, model: str | None, judge: Judge | None, offline: bool) -> "Rewards":
        folder = (
            locate_checked(model, offline, reward=True)
            if model is not None and weights.model_weight
            else None
        )
        identity = {
            "reward model": model_fingerprint(folder) if folder else None,
            "judge": judge and repr(judge),
        }
        return cls(weights, Checks(weights, judge), folder, identity)

    def warnings(self, longest: int) -> list[str]:
        """`longest` counts the sampling model's tokens, which the reward model's may differ from."""
        context = read_shape(self.model).context if self.model else 0
        if not 0 < context < longest:
            return []
        return [
            f"The reward model reads {context:,} tokens, and a prompt with its answer may have {longest:,}. "
            "Longer ones go unscored, so nothing discourages them: lower answer_tokens."
        ]


class Grader:
    def __init__(
        self, rewards: Rewards, device: torch.device, beat: Callable[[], None] = lambda: None
    ) -> None:
        self._rewards, self._beat = rewards, beat
        self._model = RewardModel.load(str(rewards.model), True, device) if rewards.model else None

    def grade(self, tasks: Sequence[Task], groups: Sequence[list[Episode]], penalty: float = 0) -> None:
        """One missing part leaves an episode with no reward, as a zero would be a verdict."""
        episodes = [episode for group in groups for episode in group]
        tasks = [task for task, group in zip(tasks, groups, strict=True) for _ in group]
        with ThreadPoolExecutor(self._rewards.weights.threads) as pool:
            found = list(pool.map(self._check, tasks, episodes))
        if self._model:
            values = self._model.score([episode.messages for episode in episodes], self._beat)
            for scores, value in zip(found, values, strict=True):
                scores["model"] = Score(value, "unfit_for_reward_model" if value is None else None)
        for episode, scores in zip(episodes, found, strict=True):
            episode.scores = {kind: score.value for kind, score in scores.items() if score.value is not None}
            episode.fates += sorted({score.note for score in scores.values() if score.note})
            if len(episode.scores) < len(scores):
                episode.fates.append(UNSCORED)
            else:
                parts = (self._rewards.weights.weight(kind) * value for kind, value in episode.scores.items())
                episode.reward = sum(parts) - penalty * (not episode.is_whole)

    def _check(self, task: Task, episode: Episode) -> dict[str, Score]:
        scores = self._rewards.checks.score(task, episode.messages)
        self._beat()
        return scores
