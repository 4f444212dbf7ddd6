"""A page with its blocks' labels."""

from dataclasses import dataclass

import numpy as np

from pipeline.extraction.learning.variants import vary
from pipeline.extraction.scoring.labels import label_blocks, words_of
from pipeline.extraction.scoring.layout import Layout

_VARIANT_WEIGHT = 0.3


@dataclass(frozen=True)
class Example:
    site: str
    page: Layout
    labels: np.ndarray  # the share of each block that is main text
    weights: np.ndarray  # what each block can do to its page's F1
    words: np.ndarray

    @classmethod
    def of(cls, site: str, page: Layout, reference: str) -> "Example":
        labels, words = label_blocks(page.document.block_texts(), reference)
        weights = (words + 2) / (len(words_of(reference)) + 100)
        return cls(site, page, labels, np.minimum(weights, 0.2), words)

    def varied(self, random: np.random.Generator) -> "Example":
        document, kept = vary(self.page.document, self.labels, random)
        page, labels, words = Layout(document), self.labels[kept], self.words[kept]
        weights = _VARIANT_WEIGHT * np.minimum((words + 2) / (labels @ words + 100), 0.2)
        return Example(self.site, page, labels, weights, words)
