"""Put whole examples into passes of a limited size."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Example = TypeVar("Example")


def packed(examples: Iterable[Example], size: Callable[[Example], int], most: int) -> list[list[Example]]:
    """In order. An example larger than `most` has a pass to itself."""
    passes: list[list[Example]] = []
    room = 0
    for example in examples:
        if size(example) > room:
            passes.append([])
            room = most
        passes[-1].append(example)
        room -= size(example)
    return passes
