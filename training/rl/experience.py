"""Turn rewarded episodes into the trainer's batches."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from training.config.rl_settings import PpoSettings, RlSettings
from training.data.batch import Batch, Counts, Experience
from training.data.packing import packed
from training.ops.attention import Documents
from training.ops.head.cross_entropy import IGNORED
from training.rl.advantages import STEADYING, gae, group_advantages
from training.rl.episode import Episode

SumOverRanks = Callable[[Tensor], Tensor]


def plain_batch(episodes: Sequence[Episode], taught: Callable[[Episode], bool] = lambda _: True) -> Batch:
    """Its targets are the tokens that the model wrote, in the episodes that are `taught`."""
    targets = []
    for episode in episodes:
        written = np.isin(np.arange(1, len(episode.ids)), episode.written) & taught(episode)
        targets.append(np.where(written, episode.ids[1:], IGNORED))
    flat, lengths = torch.from_numpy(np.concatenate(targets)), [len(each) for each in targets]
    return Batch(
        torch.tensor([[id_ for episode in episodes for id_ in episode.ids[:-1]]]),
        flat[None],
        Documents.of(lengths),
        Counts(sum(lengths), int((flat != IGNORED).sum()), attended=sum(n * n for n in lengths)),
        tuple(f"row {episode.row}" for episode in episodes),
    )


def training_batches(
    groups: Sequence[list[Episode]], settings: RlSettings, most_tokens: int, over_ranks: SumOverRanks
) -> list[Batch]:
    """An episode with no reward has no targets."""
    episodes = [episode for group in groups for episode in group]
    if isinstance(settings, PpoSettings):
        advantages, returns = _token_advantages(episodes, settings, over_ranks)
    else:
        whole = [value for group in groups for value in group_advantages([each.reward for each in group])]
        advantages = [np.full(len(each.written), value) for each, value in zip(episodes, whole, strict=True)]
        returns = [0 * each for each in advantages]
    batches = []
    for places in packed(range(len(episodes)), lambda place: len(episodes[place].ids), most_tokens):
        batch = plain_batch([episodes[place] for place in places], _is_rewarded)
        known = [
            np.array([each.log_probs, each.reference or each.log_probs, advantages[place], returns[place]])
            for place in places
            if _is_rewarded(each := episodes[place])
        ]
        spread = torch.zeros(len(Experience._fields), batch.counts.tokens)
        if known:
            spread[:, batch.targets[0] != IGNORED] = torch.from_numpy(np.concatenate(known, 1)).float()
        batches.append(dataclasses.replace(batch, experience=Experience(*spread)))
    return batches


def _is_rewarded(episode: Episode) -> bool:
    return episode.reward is not None


def _token_advantages(
    episodes: Sequence[Episode], settings: PpoSettings, over_ranks: SumOverRanks
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """PPO's advantages, whitened over the whole step, and the returns."""
    advantages, returns, sums = [], [], np.zeros(3)
    for episode in episodes:
        rewards = -settings.kl_weight * np.subtract(episode.log_probs, episode.reference or episode.log_probs)
        rewards[-1] += episode.reward or 0
        found = gae(rewards, np.array(episode.values), settings.discount, settings.gae_lambda)
        advantages.append(found)
        returns.append(found + episode.values)
        sums += np.array([len(found), found.sum(), found @ found]) * _is_rewarded(episode)
    count, total, squares = over_ranks(torch.from_numpy(sums)).tolist()
    mean = total / max(1, count)
    deviation = (max(0, squares - total * mean) / max(1, count - 1)) ** 0.5
    return [(found - mean) / (deviation + STEADYING) for found in advantages], returns
