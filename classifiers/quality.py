"""The bundled quality model: the rubric's score, by linear regression on `domain_features`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from classifiers.domain import load_weights
from classifiers.sampling import sample_across
from core.models import ModelFile

BUNDLED = Path(__file__).parent / "data" / "quality.npy"
GOOD, POOR = "hq", "cc"  # the labels that DCLM's classifier has too
TOP_SCORE = 5  # of the rubric, and of a head with one output such as FineWeb-Edu's
_SAMPLE = 3000  # characters


class QualityModel:
    """The file holds a weight for each bucket, then the bias."""

    name, runs_network = "bundled quality model", False

    def __init__(self, path: Path = BUNDLED) -> None:
        self.files, self.labels = [ModelFile.at(path, self.name)], [GOOD]

    def scores(self, texts: Sequence[str], line_kinds: Sequence[str]) -> np.ndarray:
        weights = load_weights(self.files[0])
        sums = [(weights[buckets] * values).sum() + weights[-1] for buckets, values in map(features, texts)]
        return np.array(sums).clip(0, 1)[:, None]


def features(text: str) -> tuple[np.ndarray, np.ndarray]:
    from classifiers import domain_features  # the driver need not import numba

    return domain_features.features(sample_across(text, _SAMPLE), "")
