"""Measure tokenizers: characters a token by language, and whether each text decodes to itself."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tokenizer.vocabulary import Tokenizer


@dataclass
class Compression:
    texts: int = 0
    characters: int = 0  # code points
    tokens: int = 0  # without end-of-text
    inexact_texts: int = 0  # those that decode to something else

    @property
    def characters_per_token(self) -> float:
        return self.characters / self.tokens if self.tokens else 0.0

    def add(self, characters: int, tokens: int, is_exact: bool) -> None:
        self.texts += 1
        self.characters += characters
        self.tokens += tokens
        self.inexact_texts += not is_exact

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"characters_per_token": self.characters_per_token}


@dataclass(frozen=True)
class Measured:
    total: Compression
    languages: dict[str, Compression]


def measure(tokenizers: Mapping[str, Tokenizer], texts: Iterable[tuple[str, str]]) -> dict[str, Measured]:
    """`texts` are pairs of a language and a text, read once."""
    found = {name: Measured(Compression(), defaultdict(Compression)) for name in tokenizers}
    for language, text in texts:
        column = pa.array([text], pa.string())
        for name, tokenizer in tokenizers.items():
            ids = tokenizer.encode_documents(column).values[:-1].to_pylist()
            is_exact = tokenizer.decode(ids) == text
            for counts in (found[name].total, found[name].languages[language]):
                counts.add(len(text), len(ids), is_exact)
    return {name: Measured(one.total, dict(sorted(one.languages.items()))) for name, one in found.items()}
