"""Train fastText on classes, grades or another model's scores."""

import math
from collections.abc import Sequence
from pathlib import Path

import fasttext
import numpy as np

from classifiers.fasttext_model import LABEL_PREFIX, one_line
from core.errors import RunError

_CHARACTERS = 20_000  # of a text; fastText averages over words, so more would add time and little else
_VOTES = 20
_UPDATES, _FEWEST_EPOCHS, _MOST_EPOCHS = 100_000, 5, 200
_CHARACTERS_A_BUCKET, _MOST_BUCKETS = 10, 2_000_000


def train_fasttext(
    texts: Sequence[str], targets: np.ndarray, labels: Sequence[str], out: Path, epochs: int | None
) -> None:
    """`targets` is (texts, labels), and each row adds up to 1."""
    lines = out.with_suffix(".txt")
    with lines.open("w", encoding="utf-8", newline="\n") as stream:
        for n in np.random.default_rng(0).permutation(len(texts)):
            stream.write(f"{_votes(targets[n], labels)}{one_line(texts[n][:_CHARACTERS])}\n")
    try:
        model = fasttext.train_supervised(
            str(lines),
            dim=16,
            lr=0.5,
            epoch=epochs or min(max(math.ceil(_UPDATES / len(texts)), _FEWEST_EPOCHS), _MOST_EPOCHS),
            minCount=2,
            wordNgrams=2,
            bucket=min(1 + lines.stat().st_size // _CHARACTERS_A_BUCKET, _MOST_BUCKETS),
            thread=1,  # several would race to update the weights
            seed=0,
            verbose=0,
        )
    except RuntimeError as error:
        raise RunError(f"fastText failed: {error} Try fewer --epochs.") from None
    finally:
        lines.unlink()
    model.save_model(str(out))


def _votes(target: np.ndarray, labels: Sequence[str]) -> str:
    """Each update draws one of a line's labels, so repeating them in proportion teaches a probability."""
    counts = np.rint(target * _VOTES).astype(int)
    counts //= np.gcd.reduce(counts)
    return "".join(f"{LABEL_PREFIX}{label} " * count for label, count in zip(labels, counts, strict=True))
