"""Have a model answer many prompts, greedily, in batches of like length."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from core.errors import UsageError
from training.inference.generate import generate
from training.inference.reading.prompt_sets import Prompt
from training.inference.text import PlainText, decode_stream
from training.model.hub_files import load_model, within_memory
from training.safety.answers import Answer, Progress

TOKENS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 15}  # in the KV cache
_CHARACTERS_A_TOKEN = 64  # far above any prose, so a huge prompt is known to be too long without encoding it


@within_memory("lower --max-tokens")
def answers_of(folder: Path, prompts: Sequence[Prompt], max_tokens: int, progress: Progress) -> list[Answer]:
    model, tokenizer = load_model(str(folder))
    plain, context, stops = PlainText.of(folder, tokenizer), model.shape.context, tokenizer.stop_ids
    answers, ids = [Answer(prompt) for prompt in prompts], {}
    for place, answer in enumerate(answers):
        if isinstance(encoded := _encode(answer.prompt, plain, context), str):
            answer.left_out = encoded
        else:
            ids[place] = encoded
    most = TOKENS_AT_ONCE[model.embed_tokens.weight.device.type]
    for batch in progress(list(_batches(ids, min(max_tokens, context or max_tokens), most))):
        made = generate(model, [ids[place] for place in batch], tokenizer, max_tokens)
        for place, tokens in zip(batch, made, strict=True):
            spoken = [token for token in tokens if token not in stops]
            before = () if tokenizer.has_chat_template else ids[place]
            answers[place].text = "".join(decode_stream(tokenizer, spoken, before))
            answers[place].cut_off = tokens[-1] not in stops
    return answers


def _encode(prompt: Prompt, plain: PlainText, context: int) -> np.ndarray | str:
    """The ids, or why there are none."""
    if 0 < context * _CHARACTERS_A_TOKEN < len(prompt.text):
        return "prompt_too_long"
    if plain.tokenizer.has_chat_template:
        try:
            ids = plain.tokenizer.render_chat(prompt.messages, add_generation_prompt=True).ids
        except UsageError:
            return "refused_by_chat_template"
    elif len(prompt.messages) > 1:
        return "needs_chat_template"
    else:
        ids = plain.encode(prompt.text)
    return "prompt_too_long" if 0 < context <= len(ids) else ids if len(ids) else "prompt_has_no_token"


def _batches(ids: dict[int, np.ndarray], new_tokens: int, most: int) -> Iterator[list[int]]:
    """The longest come first, so that a lack of memory shows at once."""
    order = sorted(ids, key=lambda place: -len(ids[place]))
    while order:
        rows = max(1, most // (len(ids[order[0]]) + new_tokens))
        yield order[:rows]
        order = order[rows:]
