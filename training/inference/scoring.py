"""The log-probabilities that a model gives to spans of tokens, many packed into each pass."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from core.errors import RunError
from training.model.llama import Llama
from training.ops.attention import Documents
from training.ops.head.cross_entropy import target_log_probs

TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 32_768}


class Span(NamedTuple):
    ids: np.ndarray  # int64
    first: int  # the ids from here on are scored; at least 1


def span_log_probs(model: Llama, spans: Iterable[Span], window: int) -> list[float]:
    """Each span's sum, in nats. The model reads at most `window` tokens at a time."""
    totals: list[float] = []
    pack = _Pack()

    def flush() -> None:
        for owner, total in pack.run(model):
            totals[owner] += total

    limit = TOKENS_AT_ONCE[model.embed_tokens.weight.device.type]
    for owner, span in enumerate(spans):
        totals.append(0.0)
        for part in windows(span, window):
            if pack.tokens and pack.tokens + pack.cost(part) > max(limit, window):
                flush()
                pack = _Pack()
            pack.add(owner, part)
    if pack.tokens:
        flush()
    return totals


def windows(span: Span, window: int) -> Iterator[Span]:
    """Parts that score every token once, each after half a window of text or more if there is that much."""
    ids, first = span
    while first < len(ids):
        stop = min(len(ids), max(first + -(-window // 2), window + 1))  # the last id is only a target
        start = max(0, stop - 1 - window)
        yield Span(ids[start:stop], first - start)
        first = stop


class _Pack:
    """Spans that differ only in their last token, as lettered choices do, share their input."""

    def __init__(self) -> None:
        self.tokens = 0
        self._inputs: list[np.ndarray] = []
        self._offsets: dict[bytes, int] = {}
        self._owners: list[int] = []
        self._places: list[np.ndarray] = []
        self._targets: list[np.ndarray] = []

    def cost(self, span: Span) -> int:
        return 0 if span.ids[:-1].tobytes() in self._offsets else len(span.ids) - 1

    def add(self, owner: int, span: Span) -> None:
        read = span.ids[:-1]
        offset = self._offsets.setdefault(read.tobytes(), self.tokens)
        if offset == self.tokens:
            self._inputs.append(read)
            self.tokens += len(read)
        self._owners.append(owner)
        self._places.append(offset + np.arange(span.first - 1, len(read)))
        self._targets.append(span.ids[span.first :])

    @torch.no_grad()
    def run(self, model: Llama) -> Iterable[tuple[int, float]]:
        device = model.embed_tokens.weight.device
        tokens, places, targets = (
            torch.from_numpy(np.concatenate(parts)).to(device)
            for parts in (self._inputs, self._places, self._targets)
        )
        log_probs = model(
            tokens[None],
            documents=Documents.of([len(read) for read in self._inputs], device),
            read=lambda hidden, head: target_log_probs(hidden[0, places], head, targets),
        ).cpu()
        if not log_probs.isfinite().all():
            raise RunError("the model's logits are not finite, so its weights are damaged. Choose another.")
        parts = log_probs.double().split([len(part) for part in self._targets])
        return zip(self._owners, (part.sum().item() for part in parts), strict=True)
