"""Train and score the bundled domain model."""

import collections
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from classifiers.domain import DOMAINS, DomainModel
from classifiers.domain_features import BUCKETS, features
from classifiers.learning.examples import text_hashes
from classifiers.learning.jobs import TRAINED_ON
from classifiers.rebuilding import corpora
from classifiers.rebuilding.corpora import Example, Page
from classifiers.rebuilding.domain_examples import SYNTHETIC, held_out_examples, training_examples

FOLDS = 4
_INVERSE_PENALTY = 30.0
_PAGE_WEIGHT = 3.0  # real pages are what the model is for


def build(data: Path, pages: Sequence[Page], test_pages: Sequence[Page], out: Path) -> None:
    examples = list(training_examples(data, pages))
    matrix = corpora.matrix([features(e.text, e.line_kinds) for e in examples])
    folds = np.array(
        [-1 if e.source == SYNTHETIC else zlib.crc32(e.group.encode()) % FOLDS for e in examples]
    )
    predicted = np.zeros(len(examples), int)
    for fold in range(FOLDS):
        weights = _fit(matrix[folds != fold], [e for e, f in zip(examples, folds, strict=True) if f != fold])
        predicted[folds == fold] = _decide(matrix[folds == fold] @ weights[:-1] + weights[-1])
    scored = [(e, p) for e, p, fold in zip(examples, predicted, folds, strict=True) if fold >= 0]
    _print_table(f"Domain, {FOLDS}-fold cross-validation", scored)

    np.save(out, _fit(matrix, examples).astype(np.float16))
    np.save(out.with_suffix(TRAINED_ON), np.unique(text_hashes([e.text for e in examples])))
    model, tests = DomainModel(out), list(held_out_examples(data, test_pages))
    logits = np.log([model.probabilities(e.text, e.line_kinds) for e in tests])
    _print_table("Domain, test sets", list(zip(tests, _decide(logits), strict=True)))


def _fit(matrix: sparse.csr_array, examples: Sequence[Example]) -> np.ndarray:
    # Each word list is one more feature, whose weight is afterwards added to that of its words.
    lists = _word_lists()
    model = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cg", tol=1e-5).fit(
        sparse.hstack([matrix, sparse.csr_array(matrix @ lists)], format="csr"),
        [DOMAINS.index(e.label) for e in examples],
        sample_weight=[_PAGE_WEIGHT if e.source == "wcxb_dev" else 1.0 for e in examples],
    )
    own, shared = np.split(model.coef_.T, [BUCKETS])
    return np.vstack([own + lists @ shared, model.intercept_])


def _word_lists() -> np.ndarray:
    """(buckets, lists): 1 where a bucket is that of a listed word."""
    sections = corpora.synthetic_sections("domain_words.txt")
    lists = np.zeros((BUCKETS, len(sections)))
    for column, lines in enumerate(sections):
        for word in " ".join(lines).split():
            lists[features(word, "")[0][0], column] = 1.0  # a text's first feature is its first word
    return lists


def _decide(logits: np.ndarray) -> np.ndarray:
    """As the stage does by default: general, unless math and code together are as probable."""
    general = np.logaddexp(logits[:, 1], logits[:, 2]) < logits[:, 0]
    return np.where(general, 0, 1 + logits[:, 1:].argmax(axis=1))


def _print_table(title: str, scored: Sequence[tuple[Example, int]]) -> None:
    counts = collections.Counter((e.source, e.label, predicted) for e, predicted in scored)
    print(f"\n{title:<48}" + "".join(f"{domain:>9}" for domain in DOMAINS))
    for source, label in sorted({key[:2] for key in counts}):
        print(f"{source:<39}{label:<9}" + "".join(f"{counts[source, label, n]:>9}" for n in range(3)))
