"""A transformer with a trained head, checked without importing torch."""

from collections.abc import Sequence

import numpy as np

from classifiers.neural.files import WEIGHTS, TransformerFiles
from classifiers.quality import TOP_SCORE
from core.errors import UsageError

_VOCABULARIES = ("/tokenizer.json", "/vocab.txt", "/vocab.json", ".model")


class TransformerClassifier:
    """Reads the start of each text."""

    runs_network = True

    def __init__(self, source: TransformerFiles, setting: str) -> None:
        self._source, self.name, self.files = source, source.name, list(source.files)
        config, weights = source.config, checked_weights(source, setting)
        kinds = config.get("architectures") or []
        has_head = any(name.startswith(("classif", "score.", "logits_proj.")) for name in weights)
        if not has_head or not any(kind.endswith("ForSequenceClassification") for kind in kinds):
            raise UsageError(
                f"{setting}: {self.name} has no trained head that classifies whole texts (it is saved as "
                f"{', '.join(kinds) or 'a bare model'}). Train one with `crawlmill classifier train --base`."
            )
        names = config.get("id2label") or {n: f"LABEL_{n}" for n in range(config.get("num_labels", 2))}
        self.labels = [str(names[key]) for key in sorted(names, key=int)]
        self._independent_labels = config.get("problem_type") == "multi_label_classification"

    def scores(self, texts: Sequence[str], line_kinds: Sequence[str]) -> np.ndarray:
        from classifiers.neural.network import logits_of

        logits = logits_of(self._source, texts).astype(np.float64)
        if self._independent_labels:
            return np.exp(-np.logaddexp(0, -logits))
        if len(self.labels) == 1:
            return (logits / TOP_SCORE).clip(0, 1)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def checked_weights(source: TransformerFiles, setting: str) -> list[str]:
    """The names of the weights, of a model that is whole."""
    import safetensors

    # transformers would make up an empty vocabulary, and every text would then look the same.
    if not any(file.name.endswith(_VOCABULARIES) for file in source.files):
        raise UsageError(
            f"{setting}: {source.name} has no tokenizer. Save its tokenizer.json beside {WEIGHTS}."
        )
    path = source.files[0].path
    try:
        with safetensors.safe_open(path, "numpy") as weights:
            return list(weights.keys())
    except safetensors.SafetensorError:
        raise UsageError(f"{setting}: {path} is cut short or damaged. Copy or download it again.") from None
