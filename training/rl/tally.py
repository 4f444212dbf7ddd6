"""Figures on a step's or a validation's episodes, which add up over the ranks."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from core.errors import RunError
from training.launch.progress import listed_counts
from training.rl.episode import Episode

SAMPLED, EQUAL_REWARDS = "sampled", "equal_rewards"


@dataclass
class Tally:
    answers: Counter[str] = field(default_factory=Counter)  # by fate
    values: dict[str, list[float]] = field(default_factory=dict)  # by the metric that is their mean

    @classmethod
    def of(cls, groups: Iterable[list[Episode]]) -> Self:
        tally = cls()
        for group in groups:
            if len(group) > 1 and len({episode.reward for episode in group} - {None}) == 1:
                tally.answers[EQUAL_REWARDS] += sum(episode.reward is not None for episode in group)
            for episode in group:
                tally.answers.update([SAMPLED, *episode.fates])
                parts = {f"{kind}_score": value for kind, value in episode.scores.items()}
                measured = {"reward": episode.reward, **parts, "answer_tokens": len(episode.written)}
                for name, value in measured.items():
                    if value is not None:
                        tally.values.setdefault(name, []).append(value)
        return tally

    @classmethod
    def sum(cls, tallies: Iterable[Self]) -> Self:
        total = cls()
        for tally in tallies:
            total.answers += tally.answers
            for name, values in tally.values.items():
                total.values.setdefault(name, []).extend(values)
        return total

    def none_scored(self) -> RunError:
        way_out = "See to the --judge, the --reward model or the sandbox."
        return RunError(f"no answer could be scored ({listed_counts(self.answers)}). {way_out}")

    def means(self) -> dict[str, float]:
        return {name: math.fsum(values) / len(values) for name, values in self.values.items()}
