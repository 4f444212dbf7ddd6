"""Sentence embeddings of whole documents, from a transformers encoder."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from classifiers.neural.files import TransformerFiles
from core.errors import UsageError

PASSAGES, PASSAGE_BYTES, PASSAGE_TOKENS = 4, 512, 128
BATCH_PASSAGES = 64
_HEADS = ("cls.", "lm_head.", "vocab_projector.")  # BERT's, RoBERTa's and DistilBERT's


@dataclass(frozen=True)
class Embedder:
    """Safe to pickle: each process loads the weights at first use."""

    model: TransformerFiles

    @classmethod
    def find(cls, name: str, offline: bool, setting: str) -> Self:
        model = TransformerFiles.find(name, offline, setting)
        if not _is_bare_encoder(model):
            kind = ", ".join(model.config.get("architectures") or ["model of no stated kind"])
            raise UsageError(
                f"{setting}: {name} is a {kind}, which was not trained to give sentence embeddings. "
                "Name a sentence-transformers model."
            )
        if not any(file.name.endswith("/tokenizer.json") for file in model.files):
            raise UsageError(f"{setting}: {name} has no tokenizer.json. Save its tokenizer beside it.")
        return cls(model)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector for each of one text or more: the last layer's mean over its passages' tokens."""
        import torch

        tokenizer, network = _load(self.model)
        rows, cut = zip(
            *((row, own) for row, text in enumerate(texts) for own in passages(text)), strict=True
        )
        ids = tokenizer(list(cut), truncation=True, max_length=PASSAGE_TOKENS)["input_ids"]
        order = np.argsort([len(own) for own in ids], kind="stable")
        sums = np.empty((len(ids), network.config.hidden_size), np.float32)
        for first in range(0, len(ids), BATCH_PASSAGES):
            chosen = order[first : first + BATCH_PASSAGES]
            inputs = tokenizer.pad({"input_ids": [ids[n] for n in chosen]}, return_tensors="pt")
            with torch.inference_mode():
                states = network(**inputs.to(network.device)).last_hidden_state  # (passages, tokens, width)
                sums[chosen] = (states * inputs["attention_mask"][..., None]).sum(1).cpu().numpy()
        vectors = np.add.reduceat(sums, np.searchsorted(rows, range(len(texts))))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


def _is_bare_encoder(model: TransformerFiles) -> bool:
    """Some sentence encoders are still called ForMaskedLM, but only a real one has that head's weights."""
    from safetensors import SafetensorError, safe_open

    config, path = model.config, model.files[0].path
    try:
        with safe_open(path, "numpy") as weights:
            has_head = any(name.startswith(_HEADS) for name in weights.keys())  # noqa: SIM118  (not a dict)
    except SafetensorError as error:
        raise UsageError(f"{path} is damaged: {error}. Copy or download it again.") from None
    kinds = config.get("architectures") or []
    is_bare = all(kind.endswith(("Model", "ForMaskedLM")) and "LMHead" not in kind for kind in kinds)
    return is_bare and not (has_head or config.get("is_encoder_decoder") or config.get("is_decoder"))


def passages(text: str) -> list[str]:
    """A short text in equal parts, and the start of each quarter of a long one."""
    data = text.encode()
    count = min(PASSAGES, math.ceil(len(data) / PASSAGE_BYTES)) or 1
    size = min(PASSAGE_BYTES, math.ceil(len(data) / count))
    return [data[n * len(data) // count :][:size].decode(errors="ignore") for n in range(count)]


@functools.lru_cache(maxsize=1)
def _load(model: TransformerFiles) -> tuple[Any, Any]:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    with model.folder() as folder:
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            network = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, trust_remote_code=False
            )
        except Exception as error:  # each library below has its own kinds
            raise UsageError(f"{model.name} does not load: {error}. Copy or download it again.") from None
    return tokenizer, network.to("cuda" if torch.cuda.is_available() else "cpu").eval()
