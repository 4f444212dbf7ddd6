"""How much better each answer, or each of its tokens, did than was to be expected."""

from collections.abc import Sequence

import numpy as np

STEADYING = 1e-4  # added to a deviation, so that rounding in equal rewards is not blown up


def group_advantages(rewards: Sequence[float | None]) -> list[float]:
    """GRPO's. A missing reward is left out of the mean, and gets 0."""
    known = [reward for reward in rewards if reward is not None]
    if len(set(known)) < 2:
        return [0.0] * len(rewards)
    mean, deviation = float(np.mean(known)), float(np.std(known, ddof=1))
    return [0.0 if reward is None else (reward - mean) / (deviation + STEADYING) for reward in rewards]


def gae(rewards: np.ndarray, values: np.ndarray, discount: float, trace: float) -> np.ndarray:
    """Generalised advantage estimation (Schulman et al. 2015), for an answer after which nothing comes."""
    surprises = rewards + discount * np.append(values[1:], 0) - values
    for place in reversed(range(len(surprises) - 1)):
        surprises[place] += discount * trace * surprises[place + 1]
    return surprises
