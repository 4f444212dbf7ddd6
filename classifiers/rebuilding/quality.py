"""Train and score the bundled quality model, on pages that are model-labelled against the rubric."""

import csv
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse
from selectolax.lexbor import LexborHTMLParser
from sklearn.linear_model import Ridge

from classifiers.learning.examples import text_hashes
from classifiers.learning.jobs import TRAINED_ON
from classifiers.learning.report import auc, auc_within, length_bands
from classifiers.quality import TOP_SCORE, QualityModel, features
from classifiers.rebuilding import corpora, synthetic
from classifiers.rebuilding.corpora import Example, Page

FOLDS = 5
RAW_CRAWL = "dolma_cc_2019_unlabelled"
_LABELLED = "labelled pages"
_PENALTY = 0.5
_OTHERS_WEIGHT = 0.3  # of an example whose score comes from its kind


def labelled_pages(data: Path, pages: Mapping[str, Sequence[Page]]) -> list[Example]:
    """`pages` are by corpus. The label is the rubric's score."""
    texts = {(corpus, page.id): (page.site, page.text) for corpus, own in pages.items() for page in own}
    texts |= {(RAW_CRAWL, row["id"]): (row["id"], row["text"]) for row in corpora.read_rows(data, RAW_CRAWL)}
    with (corpora.DATA / "quality_labels.csv").open(encoding="utf-8", newline="") as stream:
        # A page is absent if the extractor has since come to find no text in it.
        found = [(texts.get((row["corpus"], row["id"])), row["score"]) for row in csv.DictReader(stream)]
    return [Example(_LABELLED, page[0], score, page[1]) for page, score in found if page]


def build(data: Path, pages: Mapping[str, Sequence[Page]], out: Path, min_score: float) -> None:
    examples = [*labelled_pages(data, pages), *_scored_by_kind(data, pages["wcxb_dev"])]
    matrix = corpora.matrix([features(e.text) for e in examples])
    folds = np.array([zlib.crc32(e.group.encode()) % FOLDS for e in examples])
    scores = np.zeros(len(examples))
    for fold in range(FOLDS):
        weights = _fit(matrix[folds != fold], [e for e, f in zip(examples, folds, strict=True) if f != fold])
        scores[folds == fold] = (matrix[folds == fold] @ weights[:-1] + weights[-1]).clip(0, 1)
    np.save(out, _fit(matrix, examples).astype(np.float16))
    np.save(out.with_suffix(TRAINED_ON), np.unique(text_hashes([e.text for e in examples])))

    by_kind = defaultdict(list)
    for example, score in zip(examples, scores, strict=True):
        by_kind[f"{example.source}, score {round(float(example.label))}"].append(score)
    _print_drops(f"Quality, {FOLDS} folds by site", by_kind, min_score)
    _print_agreement([(e, s) for e, s in zip(examples, scores, strict=True) if e.source == _LABELLED])
    model = QualityModel(out)
    tests = {name: model.scores(texts, [])[:, 0].tolist() for name, texts in good_documents(data).items()}
    _print_drops("Quality, good texts not trained on", tests, min_score)


def good_documents(data: Path) -> dict[str, list[str]]:
    """Short and good. They served to choose the default threshold, and are not trained on."""
    articles, topics = defaultdict(list), defaultdict(list)
    for row in corpora.read_rows(data, "xquad_wikipedia_paragraphs"):
        if row["lang"] == "en":
            articles[row["title"]].append(row["text"])
    for row in corpora.read_rows(data, "multilingual"):
        if row["lang"] == "eng_Latn":
            topics[row["topic"]].append(row["text"])
    return {
        "XQuAD articles": ["\n".join(paragraphs) for paragraphs in articles.values()],
        "XQuAD paragraphs": [text for paragraphs in articles.values() for text in paragraphs],
        "SIB-200, 8 sentences of a topic": [
            "\n".join(own[n : n + 8]) for own in topics.values() for n in range(0, len(own) - 7, 8)
        ],
    }


def _fit(matrix: sparse.csr_array, examples: Sequence[Example]) -> np.ndarray:
    model = Ridge(_PENALTY, solver="lsqr", tol=1e-6).fit(
        matrix,
        [float(e.label) / TOP_SCORE for e in examples],
        sample_weight=[1.0 if e.source == _LABELLED else _OTHERS_WEIGHT for e in examples],
    )
    return np.append(model.coef_, model.intercept_)


def _print_drops(title: str, scores: Mapping[str, Sequence[float]], min_score: float) -> None:
    print(f"\n{title:<39}{'texts':>9}{'median':>9}{f'< {min_score}':>9}")
    for name, own in sorted(scores.items()):
        print(f"{name:<39}{len(own):>9}{np.median(own):>9.2f}{np.mean(np.array(own) < min_score):>9.1%}")


def _print_agreement(scored: Sequence[tuple[Example, float]]) -> None:
    labels, lengths, scores = np.array([(float(e.label), len(e.text), score) for e, score in scored]).T
    good, bands = labels >= TOP_SCORE / 2, length_bands(lengths)
    print(
        f"{len(scored)} labelled pages: correlation {np.corrcoef(labels, scores)[0, 1]:.3f}, "
        f"AUC {auc(good, scores):.3f}, within length bands {auc_within(good, scores, bands):.3f}, "
        f"length alone {auc(good, lengths):.3f}"
    )


def _scored_by_kind(data: Path, pages: Sequence[Page]) -> Iterator[Example]:
    """The labelled pages hold little spam, and few texts that are short and good."""
    rng = random.Random(0)
    for title, section in corpora.wikipedia_sections(data):
        yield Example("Wikipedia sections", title, "4", section[: rng.choice([400, 800, 3000])])
    for page in pages:
        if rng.random() < 0.2 and len(rest := _boilerplate(page)) > 200:
            yield Example("menus and footers", page.site, "0", rest)
        if rng.random() < 0.2 and (words := re.findall(r"[A-Za-z]{5,}", page.text)):
            yield Example("synthetic keyword spam", page.site, "0", synthetic.keyword_spam(words, rng))


def _boilerplate(page: Page) -> str:
    """The text of a page's menus, sidebars and footers."""
    tree = LexborHTMLParser(page.html)
    tree.strip_tags(["script", "style", "noscript"])
    return "\n".join(" ".join(node.text(separator=" ").split()) for node in tree.css("nav, aside, footer"))
