"""Load a sequence classifier and run it, in batches of like length."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import transformers

from classifiers.neural.files import TransformerFiles
from core.errors import RunError, UsageError

MAX_TOKENS = 512
_BATCH_TOKENS = {"cpu": 2048, "cuda": 32_768}
_CHARACTERS_A_TOKEN = 32  # far above any prose; bounds the work on a huge text
_TEXTS_AT_ONCE = 1024


@dataclass
class Network:
    model: Any
    tokenizer: Any
    untrained: list[str]  # the weights that the files lack

    @classmethod
    def load(cls, source: TransformerFiles, **head: Any) -> Self:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        with source.folder() as folder:
            try:
                model, found = transformers.AutoModelForSequenceClassification.from_pretrained(
                    folder, dtype=torch.float32, output_loading_info=True, **local, **head
                )
                tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **local)
            except (ValueError, OSError, RuntimeError) as error:
                cause = str(error).strip().splitlines()[0].replace(str(folder), source.name)
                raise UsageError(f"{source.name} cannot be loaded as a text classifier: {cause}") from None
        if tokenizer.pad_token_id is None:
            raise UsageError(f"{source.name} has no padding token. Name an encoder, such as a RoBERTa.")
        positions = getattr(model.config, "max_position_embeddings", None) or MAX_TOKENS
        if hasattr(getattr(model.base_model, "embeddings", None), "padding_idx"):
            positions -= model.base_model.embeddings.padding_idx + 1  # RoBERTa counts from after its pad id
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions, MAX_TOKENS)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        return cls(model.to(device), tokenizer, sorted(found["missing_keys"]))

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """The first tokens of each text. A `</s>` or `<pad>` in it stays text."""
        characters, rows = _CHARACTERS_A_TOKEN * self.tokenizer.model_max_length, []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            heads = [text[:characters] for text in texts[start : start + _TEXTS_AT_ONCE]]
            encoded = self.tokenizer(heads, truncation=True, split_special_tokens=True)
            rows += [np.array(ids, np.int32) for ids in encoded["input_ids"]]
        return rows

    def logits(self, rows: Sequence[np.ndarray]) -> torch.Tensor:
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]  # (rows, time)
        ids = np.full(mask.shape, self.tokenizer.pad_token_id)
        ids[mask] = np.concatenate(rows)
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        on_device = {name: torch.from_numpy(value).to(self.model.device) for name, value in inputs.items()}
        return self.model(**on_device).logits.float()


def logits_of(source: TransformerFiles, texts: Sequence[str]) -> np.ndarray:
    """(texts, labels)"""
    network = trained_network(source)
    rows, device = network.encode(texts), network.model.device.type
    logits = np.empty((len(rows), network.model.config.num_labels), np.float32)
    # Not bfloat16, whose three digits would tie most scores and let padding move them.
    with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=device == "cuda"):
        for batch in batches_by_length([len(row) for row in rows], _BATCH_TOKENS[device]):
            logits[batch] = network.logits([rows[n] for n in batch]).cpu().numpy()
    if not np.isfinite(logits).all():  # NaN would pass every threshold
        raise RunError(f"{source.name} gave a score that is not a number. Its weights may be damaged.")
    return logits


def batches_by_length(lengths: Sequence[int], tokens: int) -> Iterator[np.ndarray]:
    """Row numbers, the longest first. A batch holds at most `tokens` with its padding, or one row."""
    order = np.argsort(-np.array(lengths, np.int64), kind="stable")
    while len(order):
        batch, order = np.split(order, [max(1, tokens // max(1, lengths[order[0]]))])
        yield batch


@functools.cache
def trained_network(source: TransformerFiles) -> Network:
    network = Network.load(source)
    if network.untrained:
        raise UsageError(
            f"{source.name} lacks the weights {', '.join(network.untrained[:3])}, so its scores would be "
            "random. Train it with `crawlmill classifier train --base`."
        )
    return network
