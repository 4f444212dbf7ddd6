"""The bundled domain model: multinomial logistic regression over `domain_features`."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from core.models import ModelFile

DOMAINS = ("general", "math", "code")
BUNDLED = Path(__file__).parent / "data" / "domain.npy"


class DomainModel:
    """The file holds a row of weights for each bucket, then the row of biases."""

    name, runs_network = "bundled domain model", False

    def __init__(self, path: Path = BUNDLED) -> None:
        self.file = ModelFile.at(path, self.name)
        self.files, self.labels = [self.file], list(DOMAINS)

    def scores(self, texts: Sequence[str], line_kinds: Sequence[str]) -> np.ndarray:
        return np.array(list(map(self.probabilities, texts, line_kinds)))

    def probabilities(self, text: str, line_kinds: str) -> np.ndarray:
        """One for each of `DOMAINS`."""
        from classifiers.domain_features import features  # the driver need not import numba

        weights = load_weights(self.file)
        buckets, values = features(text, line_kinds)
        # Not `@`: BLAS may start threads, and its rounding depends on how the arrays are aligned.
        logits = np.einsum("b,bd->d", values.astype(np.float64), weights.take(buckets, axis=0)) + weights[-1]
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()


@functools.cache
def load_weights(file: ModelFile) -> np.ndarray:
    return np.load(file.path).astype(np.float64)
