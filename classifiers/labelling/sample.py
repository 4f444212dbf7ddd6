"""Draw documents at random, whatever their order."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import xxhash


class Document(NamedTuple):
    id: str
    text: str


def text_key(text: str, seed: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(), seed)


def draw(documents: Iterable[Document], size: int, seed: int) -> list[Document]:
    """Copies of a text count once. A larger sample starts with the smaller one, so its labels are reused."""
    chosen: dict[int, Document] = {}
    largest_first: list[int] = []
    for document in documents:
        key = text_key(document.text, seed)
        if key not in chosen:
            heapq.heappush(largest_first, -key)
        chosen[key] = min(chosen.get(key, document), document)
        if len(chosen) > size:
            del chosen[-heapq.heappop(largest_first)]
    return [chosen[key] for key in sorted(chosen)]
