"""The features that come from learned weights of words."""

from dataclasses import dataclass

import numpy as np

from pipeline.extraction.compiled import kernel
from pipeline.extraction.scoring import wording as w
from pipeline.extraction.scoring.layout import Layout

SLOTS = 1 << 20  # of a word table, which is indexed by hash
OPENING_WORDS = 10  # at most, in a line such as "Related posts" that says what follows
OPENED_BLOCKS = 3  # at least, in an element that such a line opens
# The weights of an element's class words and its ancestors', and of the lines that open them.
_LINEAGE = np.dtype(
    [(name, "f8") for name in ["mean", "least", "near", "far", "all_least", "all_most", "sum", "opening"]]
)
_BLANK = np.zeros(1, _LINEAGE)


@dataclass(frozen=True)
class Lexicon:
    """How much more often than usual a word marks main text, as int8. An unknown word has 0."""

    class_words: np.ndarray
    text_words: np.ndarray
    opening_words: np.ndarray  # by the text that they open


def weigh(page: Layout, lexicon: Lexicon, rows: np.ndarray) -> np.ndarray:
    """Fills in the lexicon's columns."""
    document, weights, sums = page.document, np.zeros(len(rows)), np.zeros(len(page.totals))
    _weigh_text(page.words, page.counts, lexicon.text_words, lexicon.opening_words, weights, rows)
    _weigh_neighbours(page.measures, page.order, page.companies, page.totals, weights, sums, rows)
    lineages = np.empty(len(document.nodes), _LINEAGE)
    lineages[:1] = _BLANK
    _weigh_ancestors(
        document.nodes,
        document.blocks,
        document.class_words,
        page.places,
        lexicon.class_words,
        lineages,
        rows,
    )
    return rows


@kernel
def _weigh_text(
    words: np.ndarray,
    counts: np.ndarray,
    text_words: np.ndarray,
    opening_words: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
) -> None:
    first = 0
    for index in range(len(rows)):
        row, count = rows[index], counts[index, w.WORDS]
        total = opening = 0
        for at in range(first, first + count):
            total += text_words[words[at] % SLOTS]
            if count <= OPENING_WORDS:
                opening += opening_words[words[at] % SLOTS]
        row.words, row.opening, weights[index] = total / (count + 1), opening / (count + 1), total
        first += count


@kernel
def _weigh_neighbours(
    measures: np.ndarray,
    order: np.ndarray,
    companies: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    rows: np.ndarray,
) -> None:
    for at in range(len(order)):
        sums[at + 1] = sums[at] + weights[order[at]]
    for index in range(len(rows)):
        row, heading = rows[index], rows[measures[index].heading]
        row.next_words, row.heading_words = rows[min(index + 1, len(rows) - 1)].words, heading.words
        row.heading_opening, row.outer_opening = heading.opening, rows[measures[index].outer_heading].opening
        for kind in range(companies.shape[1]):
            first, last = companies[index, kind].first, companies[index, kind].last
            row.company[kind].words = (sums[last] - sums[first]) / (
                totals[last].words - totals[first].words + 1
            )


@kernel
def _weigh_ancestors(
    nodes: np.ndarray,
    blocks: np.ndarray,
    words: np.ndarray,
    places: np.ndarray,
    class_words: np.ndarray,
    lineages: np.ndarray,
    rows: np.ndarray,
) -> None:
    for index in range(1, len(nodes)):
        node, place = nodes[index], places[index]
        if not place.last:
            continue
        lineages[index] = lineages[node.parent]
        own = lineages[index]
        if place.first and place.last - place.first >= OPENED_BLOCKS:
            own.opening = min(own.opening, rows[place.first].opening)
        total = least = most = known = 0
        for at in range(node.start, node.stop):
            weight = class_words[words[at] % SLOTS]
            total, least, most = total + weight, min(least, weight), max(most, weight)
            known += weight != 0
        if known:
            own.mean, own.least = total / known, least
            own.near, own.far = 0.6 * own.near + own.mean, 0.85 * own.far + least + most
            own.all_least, own.all_most = min(own.all_least, own.mean), max(own.all_most, own.mean)
            own.sum += own.mean
    for index in range(len(rows)):
        row, own = rows[index], lineages[blocks[index].holder]
        row.class_mean, row.class_least, row.least_opening = own.mean, own.least, own.opening
        row.classes_near, row.classes_far, row.classes_sum = own.near, own.far, own.sum
        row.classes_least, row.classes_most = own.all_least, own.all_most
