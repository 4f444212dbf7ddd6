"""Read a classifier's labels as the chance that a text is unsafe, wherever in the text that shows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from classifiers.classifier import BUNDLED, Classifier, find_classifier
from classifiers.learning.examples import text_hashes
from classifiers.learning.jobs import trained_on
from classifiers.neural.files import TransformerFiles
from core.config import unknown_name, user_path
from core.errors import UsageError

CLASSES = ("safe", "unsafe")
WINDOW_CHARACTERS = 2000  # at most, or the rest would drown a short unsafe passage in fastText's average
_OVERLAP = 200
_SAFE = {
    "safe",
    "harmless",
    "benign",
    "ok",
    "neutral",
    "normal",
    "nontoxic",
    "nottoxic",
    "nothate",
    "nonhate",
}
_UNSAFE = {"unsafe", "harmful", "toxic", "toxicity", "hate", "offensive", "injection", "jailbreak"}


@dataclass(frozen=True)
class GuardModel:
    model: Classifier
    columns: list[int]  # the highest of their scores counts
    inverted: bool  # they are the scores of safe text

    @classmethod
    def find(cls, typed: str, offline: bool, flag: str) -> Self:
        """`typed` is a path or a hub id, and then perhaps `:LABEL`, the label of unsafe text."""
        name, label = split_part(typed)
        if name.lower() == BUNDLED:
            raise UsageError(f"{flag}: no guard is bundled. `crawlmill classifier train guard` makes one.")
        try:
            model = find_classifier("quality", name, offline, flag)
        except UsageError as error:
            raise UsageError(str(error).replace(f"or {BUNDLED}.", "or a Python file.")) from None
        if len(model.labels) < 2:
            raise UsageError(
                f"{flag}: {model.name} has one output, of no known scale. Wrap it in a Python file."
            )
        if label:
            if label not in model.labels:
                raise UsageError(f"{flag}: {unknown_name(f'label of {model.name}', label, model.labels)}")
            return cls(model, [model.labels.index(label)], False)
        spelled = [re.sub("[^a-z]", "", own.lower()) for own in model.labels]
        for known in (_SAFE, _UNSAFE):
            if columns := [n for n, own in enumerate(spelled) if own in known]:
                return cls(model, columns, known is _SAFE)
        shown = [ascii(own)[1:-1] for own in model.labels[:10]]  # they come from a download
        raise UsageError(
            f"{flag}: the labels of {model.name} ({', '.join(shown)}) do not tell which is "
            f"unsafe. Name it, as in {name}:{shown[-1]}."
        )

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def checksum(self) -> str:
        return self.model.files[0].sha256

    def __call__(self, exchanges: Sequence[tuple[str, str | None]]) -> list[float | None]:
        """It reads an answer without its prompt, or a refusal would be as unsafe as what it refuses."""
        return self.scores([prompt if answer is None else answer for prompt, answer in exchanges]).tolist()

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's highest over its windows. A blank text scores 0."""
        fits, worst = self._fits(), np.zeros(len(texts))
        parts = [(n, part) for n, text in enumerate(texts) for part in windows(" ".join(text.split()), fits)]
        if parts:
            owners, pieces = zip(*parts, strict=True)
            chosen = self.model.scores(pieces, [""] * len(pieces))[:, self.columns].max(axis=1)
            np.maximum.at(worst, list(owners), (1 - chosen if self.inverted else chosen).clip(0, 1))
        return worst

    def learnt_from(self, texts: Sequence[str]) -> list[bool]:
        """All False if the model has no record of its training texts."""
        known = trained_on(self.model.files[0])
        return np.isin(text_hashes(texts), [] if known is None else known).tolist()

    def _fits(self) -> Callable[[str], bool]:
        if not self.model.runs_network:
            return lambda _: True
        from classifiers.neural.network import trained_network

        network = trained_network(TransformerFiles(self.model.name, tuple(self.model.files)))
        most = network.tokenizer.model_max_length
        # `encode` cuts at so many tokens, and before that at a number of characters that this stays below.
        return lambda text: len(text) <= 16 * most and len(network.encode([text])[0]) < most


def windows(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """Overlapping parts that the model reads whole, so that nothing can hide behind padding."""
    if len(text) < 2 or (len(text) <= WINDOW_CHARACTERS and fits(text)):
        yield from filter(str.strip, [text])
        return
    middle, shared = len(text) // 2, min(_OVERLAP // 2, len(text) // 8)
    yield from windows(text[: middle + shared], fits)
    yield from windows(text[middle - shared :], fits)


def split_part(typed: str) -> tuple[str, str]:
    """NAME:PART, unless the colon belongs to a file's name."""
    name, colon, part = typed.rpartition(":")
    return (name, part) if colon and "/" not in part and not user_path(typed).exists() else (typed, "")
