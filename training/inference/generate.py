"""Continue a batch of prompts, one token a pass, with a KV cache."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from core.errors import RunError, UsageError
from tokenizer.vocabulary import Tokenizer
from training.model.cache import KVCache
from training.model.llama import Llama
from training.ops.linear import product

Ids = Sequence[int] | np.ndarray
PROMPT_TOKENS_AT_ONCE = 1 << 13  # over all rows, so that a pass's memory does not grow with the batch
LIVE_SHARE = 0.8  # ended rows are carried along until so few are left, as removing any copies the cache


class SpoiledWeights(RunError):
    """In training, a reason to roll back."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise UsageError(f"the temperature must be 0 or more, not {self.temperature}.")
        if not 0 < self.top_p <= 1:
            raise UsageError(f"top-p must be above 0 and at most 1, not {self.top_p}.")
        if self.top_p < 1 and not self.temperature:
            raise UsageError("top-p has no effect on greedy decoding. Give a temperature above 0 too.")

    def pick(self, logits: Tensor, draws: np.ndarray) -> Tensor:
        """A token for each row of `logits`, given a uniform number from [0, 1) for each."""
        if not self.temperature:
            return logits.argmax(1)
        if self.top_p == 1:  # sorting the vocabulary would cost more than a small model's pass
            return _drawn(self._scaled(logits).softmax(1), draws)[:, 0]
        ranked, tokens = self._scaled(logits).sort(dim=1, descending=True, stable=True)
        chances = ranked.softmax(1)
        chances[chances.cumsum(1) - chances >= self.top_p] = 0  # the token that reaches top_p stays
        return tokens.gather(1, _drawn(chances, draws))[:, 0]

    def _scaled(self, logits: Tensor) -> Tensor:
        return (logits.double() - logits.amax(1, keepdim=True)).div_(self.temperature)


def _drawn(chances: Tensor, draws: np.ndarray) -> Tensor:
    totals = chances.cumsum(1)
    points = torch.from_numpy(draws).to(totals.device)[:, None] * totals[:, -1:]
    return torch.searchsorted(totals, points, right=True)


GREEDY = Sampling()


def generate(
    model: Llama, prompts: Sequence[Ids], tokenizer: Tokenizer, max_tokens: int, sampling: Sampling = GREEDY
) -> list[list[int]]:
    """Each prompt's new ids. They end in one of `tokenizer.stop_ids`, unless they were cut for length.

    A row's random numbers depend only on the seed and its place in the batch.
    """
    answers: list[list[int]] = [[] for _ in prompts]
    for row, token in stream(model, prompts, tokenizer, max_tokens, sampling):
        answers[row].append(token)
    return answers


def stream(
    model: Llama, prompts: Sequence[Ids], tokenizer: Tokenizer, max_tokens: int, sampling: Sampling = GREEDY
) -> Iterator[tuple[int, int]]:
    """What `generate` returns, as each (row, id) is made."""
    dice = [np.random.default_rng([sampling.seed % 2**64, row]) for row in range(len(prompts))]
    for made in passes(model, prompts, tokenizer, [max_tokens] * len(prompts), sampling, dice):
        yield from zip(made.rows, made.tokens, strict=True)


@dataclass(frozen=True)
class Pass:
    rows: list[int]  # those that have not ended before
    tokens: list[int]
    logits: Tensor

    def log_probs(self, sampling: Sampling) -> list[float]:
        """Of the tokens, at the temperature."""
        picked = torch.tensor(self.tokens, device=self.logits.device)[:, None]
        return (self.logits.float() / sampling.temperature).log_softmax(1).gather(1, picked)[:, 0].tolist()


@torch.no_grad()
def passes(
    model: Llama,
    prompts: Sequence[Ids],
    tokenizer: Tokenizer,
    max_tokens: Sequence[int],
    sampling: Sampling,
    dice: Sequence[np.random.Generator],
) -> Iterator[Pass]:
    """Each prompt has its own limit and dice. Equal prompts are read once, and ended rows leave the batch."""
    context = model.shape.context
    room = [_room(len(prompt), most, context) for prompt, most in zip(prompts, max_tokens, strict=True)]
    if not room:
        return
    device, stops = model.embed_tokens.weight.device, set(tokenizer.stop_ids)
    distinct: dict[tuple[int, ...], int] = {}
    copies = [distinct.setdefault(tuple(map(int, ids)), len(distinct)) for ids in prompts]
    longest = max(map(len, distinct))
    padding = [longest - len(ids) for ids in distinct]  # on the left, so that all rows end together
    cache = KVCache(longest + max(room))
    positions = torch.arange(cache.capacity, device=device) - torch.tensor(padding, device=device)[:, None]

    def last_logits(hidden: Tensor, head: Tensor) -> Tensor:
        return product(hidden[:, -1], head[: tokenizer.vocab_size].T)  # rows past that are padding

    def read(tokens: list[list[int]]) -> Tensor:
        seen = cache.length + len(tokens[0])
        return model(
            torch.tensor(tokens, device=device),
            mask=positions[:, :seen] >= 0 if any(padding) else None,
            positions=positions[:, cache.length : seen],
            cache=cache,
            read=last_logits,
        )

    def go_on_with(places: list[int]) -> None:
        nonlocal positions
        positions = positions[places]
        cache.select(torch.tensor(places, device=device))

    padded = [[*[0] * pad, *ids] for pad, ids in zip(padding, distinct, strict=True)]
    width = max(1, PROMPT_TOKENS_AT_ONCE // len(padded))
    for first in range(0, longest, width):
        logits = read([ids[first : first + width] for ids in padded])
    if len(distinct) < len(prompts):
        logits = logits[copies]
        go_on_with(copies)
    rows, live = list(range(len(prompts))), list(range(len(prompts)))  # `live` are places in `rows`
    while True:
        logits, running = logits[live], [rows[place] for place in live]
        if not logits.amax(1).isfinite().all():
            raise SpoiledWeights(
                "the model's logits are not finite, so its weights are damaged. Choose another."
            )
        tokens = sampling.pick(logits, np.array([dice[row].random() for row in running])).tolist()
        yield Pass(running, tokens, logits)
        made, picked = cache.length - longest + 1, dict(zip(running, tokens, strict=True))
        live = [place for place in live if picked[rows[place]] not in stops and made < room[rows[place]]]
        if not live:
            return
        if len(live) <= LIVE_SHARE * len(rows):
            go_on_with(live)
            rows, live = [rows[place] for place in live], list(range(len(live)))
        logits = read([[picked.get(row, 0)] for row in rows])


def _room(prompt_length: int, max_tokens: int, context: int) -> int:
    if max_tokens < 1:
        raise UsageError(f"at least 1 token must be asked for, not {max_tokens}.")
    if not prompt_length:
        raise UsageError("the prompt is empty. Give the model at least one token to continue.")
    if context and prompt_length >= context:
        raise UsageError(
            f"the prompt has {prompt_length:,} tokens, and the model's context of {context:,} must hold the "
            "answer too. Shorten the prompt."
        )
    return min(max_tokens, context - prompt_length) if context else max_tokens
