"""Add tokens to a byte-level BPE, by carrying its training on from where it stopped.

The new merges come after all old ones, so they only join what the base leaves apart in a word. To learn
them, each of the base's tokens is handed to the trainer as one letter.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import tokenizers
from tokenizers import pre_tokenizers

from core.errors import UsageError
from tokenizer import byte_level
from tokenizer.fast_path import steps_of

_FIRST_LETTER = 0x10000  # the letter of id 0; from here on there is no space and no surrogate
_ENGLISH_PUNCTUATION = re.compile("[\xa0\u2010-\u2027]")  # dashes, curly quotes, bullets and the ellipsis
_WORD_WITH_MARKS = "किताबें"
_REMEMBERED_WORDS = 1 << 18


def extend(
    name: str, serialized: bytes, texts: Iterable[str], tokens: int, ascii_too: bool
) -> tokenizers.Tokenizer:
    spec = orjson.loads(serialized)
    spec["pre_tokenizer"] = _keeping_marks(name, spec)
    base = tokenizers.Tokenizer.from_buffer(orjson.dumps(spec))
    if len(base.pre_tokenizer.pre_tokenize_str(_WORD_WITH_MARKS)) > 1:
        raise UsageError(
            f"{name} cuts words at combining marks, by a pattern that crawlmill cannot change. "
            "Extend another base, or use `crawlmill tokenizer train`."
        )
    vocab: dict[str, int] = spec["model"]["vocab"]
    # `tokenizers` numbers an added token after the model's last one, unless the model holds it too.
    vocab |= {token["content"]: token["id"] for token in spec["added_tokens"]}
    spelled = {chr(_FIRST_LETTER + id_): token for token, id_ in vocab.items()}
    first_id = next_id = max(vocab.values()) + 1
    words = _as_letters(base, texts, ascii_too)
    _, merges = byte_level.learn(words, pre_tokenizers.WhitespaceSplit(), list(spelled), tokens)
    for left, right in merges:
        # The base may hold a token that its merges never reach. Its id stays, so it is not learned again.
        if left in spelled and right in spelled and (token := spelled[left] + spelled[right]) not in vocab:
            spelled[left + right], vocab[token], next_id = token, next_id, next_id + 1
            spec["model"]["merges"].append([spelled[left], spelled[right]])
    if next_id == first_id:
        hint = "" if ascii_too else ", or add --ascii for a language that is written in ASCII"
        raise UsageError(f"the texts hold nothing twice that {name} lacks. Give more text{hint}.")
    return tokenizers.Tokenizer.from_buffer(orjson.dumps(spec))


def _keeping_marks(name: str, spec: dict[str, Any]) -> dict[str, Any]:
    """The base's pre-tokenizer, changed only for a letter that a mark or a joiner follows."""
    model, steps = spec["model"], steps_of(spec["pre_tokenizer"], "pretokenizers")
    last = steps[-1] if steps else {}
    if (
        (model["type"], last.get("type")) != ("BPE", "ByteLevel")
        or last["add_prefix_space"]
        or model["continuing_subword_prefix"]
        or model["end_of_word_suffix"]
    ):
        raise UsageError(
            f"{name} is not a plain byte-level BPE, so it cannot be extended. "
            "Take a base such as gpt2, cl100k_base or Llama 3's, or use `crawlmill tokenizer train`."
        )
    if last["use_regex"]:
        pattern = {"Regex": byte_level.GPT2_PATTERN}
        split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
        steps = [*steps[:-1], split, last | {"use_regex": False}]
    for step in steps:
        if "Regex" in step.get("pattern", ()):
            step["pattern"] = {"Regex": byte_level.with_marks(step["pattern"]["Regex"])}
    return {"type": "Sequence", "pretokenizers": steps}


def _as_letters(base: tokenizers.Tokenizer, texts: Iterable[str], ascii_too: bool) -> Iterator[str]:
    """A letter for each of the base's tokens, with a space wherever no new token may join two."""
    model, normalizer = base.model, base.normalizer
    splitter = pre_tokenizers.Sequence(
        [base.pre_tokenizer, pre_tokenizers.FixedLength(byte_level.LONGEST_TRAINED_WORD)]
    )

    @functools.lru_cache(_REMEMBERED_WORDS)
    def letters(word: str) -> str:
        written, after_ascii = "", False
        for token in model.tokenize(word):
            is_ascii = not ascii_too and byte_level.token_bytes(token.value).isascii()
            written += " " * (is_ascii and after_ascii) + chr(_FIRST_LETTER + token.id)
            after_ascii = is_ascii
        return " ".join(run for run in written.split() if len(run) > 1)

    for text in byte_level.in_parts(texts):
        normal = normalizer.normalize_str(text) if normalizer else text
        parts = [normal] if ascii_too else [p for p in _ENGLISH_PUNCTUATION.split(normal) if not p.isascii()]
        yield " ".join(letters(word) for part in parts for word, _ in splitter.pre_tokenize_str(part))
