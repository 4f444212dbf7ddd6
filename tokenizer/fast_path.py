"""Encode with tiktoken, several times faster, wherever it gives the ids that `tokenizers` would.

`tokenizers` joins the neighbours that come first in its list of merges; tiktoken joins those that
spell the lowest id. A span that no merge has crossed is cut just as it would be on its own. So if
ids rise with the merges, and each token on its own merges into itself, both always have the same
pairs to choose from and choose the same. A token that does not merge into itself never arises.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tiktoken
import tokenizers
from tokenizers import Regex, models, normalizers, pre_tokenizers

from tokenizer.byte_level import CL100K_PATTERN, GPT2_PATTERN, token_bytes, token_text, with_marks

_SPACES = r"|\s+(?!\S)|\s+"
_LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    + _SPACES
)
_PUBLISHED = (GPT2_PATTERN, CL100K_PATTERN, _LLAMA3_PATTERN, _LLAMA3_PATTERN.replace("{1,3}", ""))
# Patterns that the tests show both regex engines to read alike.
SHARED_PATTERNS = (*_PUBLISHED, *map(with_marks, _PUBLISHED))
_CLASSES = (r"\p{L}", r"\p{M}", r"\p{N}", r"\s")
_MOST_AVOIDED = 500  # each costs a search through every text


@dataclass(frozen=True)
class Plan:
    """How to set tiktoken up for one tokenizer. It takes a second to work out, so it is saved."""

    pattern: str
    unreachable: list[int]  # ids that no text encodes to
    avoided: list[str]  # a text holding one of these is left to `tokenizers`


def make_plan(spec: dict[str, Any]) -> Plan | None:
    """`spec` is a tokenizer.json as `tokenizers` writes it. None means that it has no fast path."""
    model, steps = spec["model"], steps_of(spec["pre_tokenizer"], "pretokenizers")
    pattern = _pattern(steps)
    if (
        pattern is None
        or model["type"] != "BPE"
        or any(model[key] for key in ("continuing_subword_prefix", "end_of_word_suffix"))
        or steps_of(spec["normalizer"], "normalizers") not in ([], [{"type": "NFC"}])
    ):
        return None
    unreachable = _unreachable_ids(model)
    added = spec["added_tokens"]
    avoided = [token["content"] for token in added if not token["special"]]
    if unreachable is None or len(avoided) > _MOST_AVOIDED:
        return None
    avoided += _disputed_characters(splits_digits=steps[0]["type"] == "Digits")
    return Plan(pattern, unreachable, avoided)


class FastEncoder:
    def __init__(self, spec: dict[str, Any], plan: Plan) -> None:
        vocab, unreachable = spec["model"]["vocab"], set(plan.unreachable)
        ranks = {token_bytes(token): id_ for token, id_ in vocab.items() if id_ not in unreachable}
        # tiktoken needs every byte. Those that the vocabulary lacks get ids that give the text away.
        self._first_stand_in = max(vocab.values()) + 1
        for byte in range(256):
            ranks.setdefault(bytes([byte]), self._first_stand_in + byte)
        # No text encodes to it. Without one, tiktoken searches for an empty pattern, which doubles its time.
        unused = {"<|unused|>": self._first_stand_in + 256}
        self._encoding = tiktoken.Encoding(
            "crawlmill", pat_str=plan.pattern, mergeable_ranks=ranks, special_tokens=unused
        )
        self._avoided = plan.avoided
        self._composes = bool(steps_of(spec["normalizer"], "normalizers"))

    def encode(self, text: str) -> np.ndarray | None:
        """The ids, or None for a text that must go to `tokenizers`."""
        if any(avoided in text for avoided in self._avoided):
            return None
        if self._composes and not text.isascii() and normalizers.NFC().normalize_str(text) != text:
            return None
        try:
            ids = self._encoding.encode_to_numpy(text, disallowed_special=())
        except BaseException as error:
            if not is_engine_failure(error):
                raise
            return None  # a million spaces overflow its regex engine's stack
        return None if ids.max(initial=0) >= self._first_stand_in else ids


def is_engine_failure(error: BaseException) -> bool:
    """A Rust panic is no `Exception`, and its class cannot be imported."""
    return isinstance(error, ValueError) or type(error).__name__ == "PanicException"


def steps_of(component: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    if component is None:
        return []
    return component[key] if component["type"] == "Sequence" else [component]


def _pattern(steps: list[dict[str, Any]]) -> str | None:
    """One regular expression that cuts a text as these pre-tokenizers do."""
    splits_digits = steps[:1] == [{"type": "Digits", "individual_digits": True}]
    match steps[splits_digits:]:
        case [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            pattern = GPT2_PATTERN
        case [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ] if pattern in SHARED_PATTERNS:
            pass
        case _:
            return None
    words, spaces = pattern.removesuffix(_SPACES), _SPACES
    if splits_digits:
        if pattern not in (GPT2_PATTERN, with_marks(GPT2_PATTERN)):
            return None
        # Digits are cut out first, so spaces before one stand at the end of their text.
        words, spaces = words.replace(r" ?\p{N}+", r"\p{N}"), r"|\s+(?![^\s\p{N}])|\s+"
    # In a group, the branches without look-ahead run as one automaton and not by backtracking.
    return f"(?:{words}){spaces}"


def _unreachable_ids(model: dict[str, Any]) -> list[int] | None:
    """The ids to hide from tiktoken, or None if it would merge in another way all the same."""
    vocab: dict[str, int] = model["vocab"]
    merged = [vocab[left + right] for left, right in model["merges"]]
    if len(set(vocab.values())) < len(vocab) or any(a > b for a, b in itertools.pairwise(merged)):
        return None
    merging = models.BPE(vocab, [tuple(pair) for pair in model["merges"]])
    alphabet = set(token_text(bytes(range(256))))
    unreachable = []
    for token, id_ in vocab.items():
        parts = [part.id for part in merging.tokenize(token)]
        if parts == [id_] and alphabet.issuperset(token):
            continue
        if not model["ignore_merges"] or not token or not alphabet.issuperset(token):
            unreachable.append(id_)
        elif len(parts) < 3:  # both find a whole word by look-up, but only tiktoken joins two parts
            return None
    return sorted(unreachable)


@functools.cache
def _disputed_characters(splits_digits: bool) -> list[str]:
    """Characters that the two libraries class differently, each knowing its own version of Unicode."""
    # Later planes hold only tags, variation selectors and private characters, all long settled.
    characters = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x40000)]))
    single_bytes = {bytes([byte]): byte for byte in range(256)}
    disputed: set[str] = set()
    for class_ in _CLASSES:
        finder = tiktoken.Encoding("", pat_str=class_, mergeable_ranks=single_bytes, special_tokens={})
        members = set(bytes(finder.encode_ordinary(characters)).decode())
        disputed |= members ^ set(normalizers.Replace(Regex(f"[^{class_}]+"), "").normalize_str(characters))
        if class_ == r"\p{N}" and splits_digits:
            pieces = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str("aa".join(characters))
            disputed |= members ^ {piece for piece, _ in pieces if len(piece) == 1}
    return sorted(disputed)


def engine_versions() -> list[str]:
    """A plan holds only for the library versions that it was made with."""
    return [tiktoken.__version__, tokenizers.__version__]
