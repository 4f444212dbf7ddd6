"""Keep the best of a prompt's answers, as a chat for SFT and, against the worst, as a pair for DPO."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from training.rl.episode import Episode

MUST_PASS = ("math", "code")  # the best of several wrong answers is nothing to learn from


@dataclass(frozen=True)
class Choice:
    chat: dict[str, Any] | None = None
    pair: dict[str, Any] | None = None
    dropped: str | None = None


def choose(prompt_turns: int, group: Sequence[Episode], min_reward: float | None) -> Choice:
    """Of equal rewards, the first wins."""
    if not (whole := [episode for episode in group if episode.is_whole]):
        return Choice(dropped="no_whole_answer")
    if not (scored := [episode for episode in whole if episode.reward is not None]):
        return Choice(dropped="no_scored_answer")
    if not (right := [each for each in scored if all(each.scores.get(kind, 1) == 1 for kind in MUST_PASS)]):
        return Choice(dropped="no_right_answer")
    best, worst = max(right, key=_reward), min(scored, key=_reward)
    if min_reward is not None and _reward(best) < min_reward:
        return Choice(dropped="below_min_reward")
    prompt, answer = best.messages[:prompt_turns], best.messages[prompt_turns:]
    context = [turn | {"weight": 0} if turn["role"] == "assistant" else turn for turn in prompt]
    chat = {"row": best.row, "messages": [*context, *answer], "reward": best.reward}
    other = worst.messages[prompt_turns:]
    one_turn = len(answer) == len(other) == 1
    if (
        _reward(worst) < _reward(best)
        and one_turn
        and answer[0]["content"].strip() != other[0]["content"].strip()
    ):
        return Choice(chat, {"row": best.row, "prompt": prompt, "chosen": answer, "rejected": other})
    return Choice(chat)


def _reward(episode: Episode) -> float:
    assert episode.reward is not None
    return episode.reward
