"""Means and differences over seeds, with Student's intervals."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

import numpy as np
import pydantic
from scipy.special import stdtrit

from training.inference.results import Observation, estimate

CONFIDENCE = 0.95


class Mean(pydantic.BaseModel):
    value: float
    low: float
    high: float
    by_seed: list[float]


class Difference(Mean):
    noise: bool  # whether chance could explain it


def mean_over_seeds(amounts: np.ndarray, weights: Sequence[int]) -> Mean:
    """`amounts` is (seeds, items), and a seed's score is its sum over the weights' sum."""
    by_seed = (amounts.sum(1) / sum(weights)).tolist()
    value = fmean(by_seed)
    margin = _margin([(variance(by_seed) / len(by_seed), len(by_seed) - 1)], 1 - CONFIDENCE)
    return Mean(value=value, low=value - margin, high=value + margin, by_seed=by_seed)


def paired_difference(
    amounts: np.ndarray, baseline: np.ndarray, weights: Sequence[int], comparisons: int
) -> Difference:
    """Paired by seed and by item. The intervals of all `comparisons` hold together (Bonferroni).

    The items' error is added to the seeds': small models miss the same questions with every seed, so
    seeds alone would call a lucky choice of questions a result.
    """
    gaps = amounts - baseline
    mean, (seeds, items) = mean_over_seeds(gaps, weights), gaps.shape
    by_item = [Observation(gap, weight, ()) for gap, weight in zip(gaps.mean(0), weights, strict=True)]
    item_error = estimate(by_item)["standard_error"] or 0.0
    parts = [(variance(mean.by_seed) / seeds, seeds - 1), (item_error**2, items - 1)]
    margin = _margin(parts, (1 - CONFIDENCE) / comparisons)
    return Difference(
        value=mean.value,
        low=mean.value - margin,
        high=mean.value + margin,
        by_seed=mean.by_seed,
        noise=not 0 < margin < abs(mean.value),  # without any spread, nothing tells how large chance is
    )


def _margin(parts: list[tuple[float, int]], risk: float) -> float:
    """Of a sum of variances, each with its own degrees of freedom (Banerjee 1961).

    Satterthwaite's pooled degrees would let a few seeds that happen to agree pass for many.
    """
    return math.sqrt(sum(part * float(stdtrit(own, 1 - risk / 2)) ** 2 for part, own in parts if part))
