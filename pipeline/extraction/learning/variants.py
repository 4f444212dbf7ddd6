"""Make training pages more like the web at large.

The reference pages are long and recent, with telling class names and HTML5 landmarks. A crawl also
has short pages, pages without boilerplate, and markup that names nothing.
"""

from dataclasses import replace

import numpy as np

from pipeline.extraction.parsing.document import Document
from pipeline.extraction.parsing.markup import TAG, TEXT

_LANDMARKS = [TAG[name] for name in ("nav", "header", "footer", "aside", "main", "article", "section")]


def vary(document: Document, labels: np.ndarray, random: np.random.Generator) -> tuple[Document, np.ndarray]:
    """A changed page, and which of the first page's blocks it has."""
    kept, is_main = np.ones(len(labels), bool), labels > 0.5
    shorten, unname, strip = random.random(3) < (0.6, 0.5, 0.15)
    if shorten and is_main.any():
        main = np.flatnonzero(is_main)
        sizes = document.blocks["letters"][main].cumsum()
        last = main[min(int(sizes.searchsorted(random.integers(100, 1500))), len(main) - 1)]
        kept[last + 1 : main[-1] + 1] = False
    if strip and is_main.any():
        kept &= is_main | (random.random(len(labels)) < random.random() * 0.1)
    if unname or not shorten:
        nodes = document.nodes.copy()
        is_element = nodes["tag"] != TEXT
        nodes["tag"][np.isin(nodes["tag"], _LANDMARKS)] = TAG["div"]
        nodes["hints"], nodes["stop"][is_element] = 0, nodes["start"][is_element]
        document = replace(document, nodes=nodes, description="", og_type="")
    return replace(document, blocks=document.blocks[kept]), kept
