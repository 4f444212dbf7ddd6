"""Make any tokenizer fit for documents: an end-of-text token, and no cutting, padding or chance."""

from typing import Any

import tokenizers

from core.config import unknown_name
from core.errors import UsageError


def prepare(
    name: str, backend: tokenizers.Tokenizer, config: dict[str, Any], end: str | None
) -> dict[str, Any]:
    """Changes `backend`, and gives its config. `end` is the user's choice of end-of-text token."""
    end = config.get("eos_token") if end is None else end
    special = [token.content for token in backend.get_added_tokens_decoder().values() if token.special]
    if not end:
        choice = f"one of {', '.join(special[:8])}" if special else "a new token such as '<|endoftext|>'"
        raise UsageError(
            f"the tokenizer {name} has no end-of-text token. "
            f"Name {choice} with --set tokenize.end_of_text=TOKEN."
        )
    if end not in special:
        if special and backend.token_to_id(end) is None:
            mistake = unknown_name("end-of-text token", end, special[:20])
            raise UsageError(f"{name}: {mistake} Name one with --set tokenize.end_of_text=TOKEN.")
        if len(end) == 1:
            raise UsageError(
                f"{end!r} cannot end documents, as they may hold it too. "
                "Name a special token with --set tokenize.end_of_text=TOKEN."
            )
        backend.add_special_tokens([end])
    backend.no_truncation()
    backend.no_padding()
    if isinstance(backend.model, tokenizers.models.BPE):
        backend.model.dropout = None  # it would make ids random
    # Under a model's own class, transformers builds its own pipeline and ignores the file's.
    config = config | {"eos_token": end, "tokenizer_class": "PreTrainedTokenizerFast"}
    config.pop("auto_map", None)
    return config
