"""Score whole chats with a reward model, through its own tokenizer and template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from core.errors import RunError, UsageError
from tokenizer.chat import Messages
from tokenizer.vocabulary import Tokenizer
from training.data.packing import packed
from training.model.hub_files import load_model
from training.model.llama import Llama
from training.objectives.reward import sequence_scores
from training.ops.attention import Documents

TOKENS_AT_ONCE = {"cpu": 1 << 11, "cuda": 1 << 15}


@dataclass(frozen=True)
class RewardModel:
    model: Llama
    tokenizer: Tokenizer

    @classmethod
    def load(cls, name: str, offline: bool = False, device: torch.device | None = None) -> Self:
        return cls(*load_model(name, offline, device, reward=True))

    @torch.no_grad()
    def score(self, chats: Sequence[Messages], beat: Callable[[], None] = lambda: None) -> list[float | None]:
        """None for a chat that its context cannot hold, or that its template refuses."""
        device, encoded = self.model.embed_tokens.weight.device, [self._encode(chat) for chat in chats]
        readable = {place: ids for place, ids in enumerate(encoded) if ids is not None}
        scores: dict[int, float] = {}
        for places in packed(readable, lambda place: len(readable[place]), TOKENS_AT_ONCE[device.type]):
            tokens = torch.from_numpy(np.concatenate([readable[place] for place in places]))[None]
            documents = Documents.of([len(readable[place]) for place in places], device)
            found = sequence_scores(self.model, tokens.to(device), documents)
            if not found.isfinite().all():
                raise RunError("the reward model's scores are not finite. Choose another.")
            scores |= zip(places, found.tolist(), strict=True)
            beat()
        return [scores.get(place) for place in range(len(chats))]

    def _encode(self, chat: Messages) -> np.ndarray | None:
        try:
            ids = self.tokenizer.render_chat(chat).ids.astype(np.int64)
        except UsageError:
            return None
        return None if 0 < self.model.shape.context < len(ids) else ids
