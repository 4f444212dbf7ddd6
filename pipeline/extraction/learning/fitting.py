"""Fit a scorer to labelled pages."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import lightgbm
import numpy as np

from pipeline.extraction.learning.example import Example
from pipeline.extraction.learning.word_weights import fit_lexicon
from pipeline.extraction.scoring.columns import FIRST_PASS_COLUMNS, as_matrix, column_names
from pipeline.extraction.scoring.context import add_context
from pipeline.extraction.scoring.features import describe
from pipeline.extraction.scoring.forest import DEPTH, Forest
from pipeline.extraction.scoring.lexicon import SLOTS, weigh
from pipeline.extraction.scoring.scorer import SETTLED, Scorer

PARAMETERS = {
    "objective": "cross_entropy",
    "max_depth": DEPTH,
    "num_leaves": 40,
    "feature_fraction": 0.3,
    "min_data_in_leaf": 60,
    "lambda_l2": 30,
    "max_bin": 63,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "seed": 0,
    "verbose": -1,
}
FIRST_TREES, SECOND_TREES = 50, 70
_TOTAL_RATE = 8  # the learning rate times the trees
_INNER_FOLDS = 3
_ROWS_PER_PAGE = 120
_BLIND_EVERY = 4  # one page in so many is shown without a lexicon, as a page in another language would be


def fold_of(site: str, folds: int, salt: str = "") -> int:
    return zlib.crc32(f"{salt}{site}".encode()) % folds


def fit_scorer(examples: Sequence[Example]) -> Scorer:
    """What one step learns from a site is never shown to the next step for that site."""
    random, originals = np.random.default_rng(0), examples
    examples = [*originals, *(example.varied(random) for example in originals)]
    pages = Counter(example.site for example in originals)
    # Or a page with a tiny reference, or a site with many pages, would count for dozens of others.
    examples = [
        replace(e, weights=e.weights / np.sqrt(max(e.weights.sum(), 1) * pages[e.site])) for e in examples
    ]
    folds = [fold_of(example.site, _INNER_FOLDS, "inner") for example in examples]
    lexicons = [
        fit_lexicon([e for e, f in zip(originals, folds, strict=False) if f != fold])
        for fold in range(_INNER_FOLDS)
    ]
    blank, rows = np.zeros(SLOTS, np.int8), []
    for number, (example, fold) in enumerate(zip(examples, folds, strict=True)):
        lexicon = lexicons[fold]
        if number % _BLIND_EVERY == 0:
            lexicon = replace(lexicon, text_words=blank, opening_words=blank)
        rows.append(weigh(example.page, lexicon, describe(example.page)))
    matrices = [as_matrix(page_rows)[:, :FIRST_PASS_COLUMNS] for page_rows in rows]
    first = _fit_forest(examples, matrices, FIRST_TREES)
    forests = []
    for fold in range(_INNER_FOLDS):
        others = [n for n, f in enumerate(folds) if f != fold]
        forests.append(_fit_forest([examples[n] for n in others], [matrices[n] for n in others], FIRST_TREES))
    for number, (example, fold) in enumerate(zip(examples, folds, strict=True)):
        scores = forests[fold].probabilities(matrices[number])
        matrices[number] = as_matrix(add_context(example.page, scores, rows[number]))
        examples[number] = replace(example, weights=example.weights * (scores > SETTLED))
    second = _fit_forest(examples, matrices, SECOND_TREES)
    return Scorer(fit_lexicon(originals), first, second, column_names())


def _fit_forest(examples: Sequence[Example], rows: Sequence[np.ndarray], trees: int) -> Forest:
    """Light blocks are sampled, in proportion to their weight."""
    random, parts = np.random.default_rng(0), []
    for example, page_rows in zip(examples, rows, strict=True):
        chance = np.minimum(example.weights * _ROWS_PER_PAGE / max(example.weights.sum(), 1), 1)
        taken = random.random(len(chance)) < chance
        parts.append((page_rows[taken], example.labels[taken], example.weights[taken] / chance[taken]))
    features, labels, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    data = lightgbm.Dataset(features, labels, weight=weights / weights.mean(), params=PARAMETERS)
    return Forest.from_lightgbm(
        lightgbm.train(PARAMETERS | {"learning_rate": _TOTAL_RATE / trees}, data, trees)
    )
