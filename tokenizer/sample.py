"""Choose what a vocabulary learns from, so that the trainer's memory is bounded."""

import heapq
from collections.abc import Iterable

import xxhash

from tokenizer.byte_level import in_parts

# The trainer takes about 100 bytes for each byte of a new word, and text without spaces is all new.
NEW_WORD_WEIGHT = 16
_BYTES_TO_HOLD_A_TEXT = 128  # Python's own, which short lines would multiply


class TrainingCost:
    """The texts' length, with each word's first occurrence weighted."""

    def __init__(self) -> None:
        self.used = 0
        self._seen: set[bytes] = set()

    def add(self, text: str) -> None:
        new = set(text.encode().split()) - self._seen
        self._seen |= new
        self.used += len(text) + NEW_WORD_WEIGHT * sum(map(len, new))


def draw(files: Iterable[Iterable[str]], budget: int) -> list[str]:
    """An even sample of the files' texts, whatever the files' order. Long texts are drawn in parts."""
    drawn: list[tuple[int, bytes]] = []  # a heap of the highest lots
    held, highest_lost = 0, -1
    for texts in files:
        for position, text in enumerate(in_parts(texts)):
            encoded = text.encode()
            if (lot := xxhash.xxh3_64_intdigest(encoded, position)) <= highest_lost:
                continue
            heapq.heappush(drawn, (lot, encoded))
            held += len(encoded) + _BYTES_TO_HOLD_A_TEXT
            while held > budget:
                highest_lost, lost = heapq.heappop(drawn)
                held -= len(lost) + _BYTES_TO_HOLD_A_TEXT
    drawn = sorted(entry for entry in drawn if entry[0] > highest_lost)
    cost, sample = TrainingCost(), []
    while drawn and cost.used < budget:
        sample.append(drawn.pop()[1].decode())
        cost.add(sample[-1])
    return sample
