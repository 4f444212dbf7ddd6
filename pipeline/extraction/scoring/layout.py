"""A page's blocks, measured and set in relation to each other."""

import numpy as np

from pipeline.extraction.compiled import Record, kernel, kernel_part
from pipeline.extraction.parsing.document import Document
from pipeline.extraction.parsing.markup import TAG
from pipeline.extraction.scoring import wording as w
from pipeline.extraction.scoring.outline import place_nodes

MEASURE = np.dtype(
    [
        ("size", "f8"),  # in characters
        ("linked", "f8"),  # the share of them in links
        ("plain", "f8"),  # those outside links
        ("prose", "f8"),  # the same, if they are enough for running text
        ("tag", "i4"),
        ("level", "i4"),  # 1 to 6 for a heading, else 0
        ("heading", "i4"),  # the block that starts its section
        ("outer_heading", "i4"),  # the last heading before that one of a higher level
        ("landmarks", "i4"),
        ("hints", "i4"),
        ("original", "i4"),  # the first block with the same text
        ("copies", "i4"),
    ]
)
# A block is judged by the company it keeps. Blocks reached by the same tags, or classes, share a template.
COMPANIES = (*(f"container{level}" for level in range(4)), "before", "after", "section", "tags", "classes")
_BEFORE, _AFTER, _SECTION, _TAGS, _CLASSES = range(4, len(COMPANIES))
RANGE = np.dtype([("first", "i4"), ("last", "i4")])
TOTAL = np.dtype([(name, "f8") for name in ("size", "plain", "prose", "images", "prices", "words")])

_PROSE_SIZE = 80
_WINDOW = 6  # blocks in the companies before and after
_INDEX_BITS = 31
_LEVELS = np.zeros(len(TAG), np.int32)
_LEVELS[[TAG[f"h{level}"] for level in range(1, 7)]] = range(1, 7)


class Layout:
    def __init__(self, document: Document) -> None:
        self.document = document
        blocks, nodes = document.blocks, document.nodes
        self.counts, self.words = w.count_text(document.text, blocks, document.title, document.description)
        self.measures, self.places = measure(nodes, blocks, self.counts)
        self.companies, self.order, self.totals = relate(blocks, self.counts, self.measures, self.places)


def measure(nodes: np.ndarray, blocks: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A MEASURE for each block, which `relate` completes, and a PLACE for each node."""
    measures, plain_before = np.zeros(len(blocks), MEASURE), np.zeros(len(blocks) + 1)
    _measure(nodes, blocks, counts, measures, plain_before)
    return measures, place_nodes(nodes, blocks, plain_before)


def relate(
    blocks: np.ndarray, counts: np.ndarray, measures: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's COMPANIES, the order of which they are ranges, and the TOTAL before each place in it.

    The order has the blocks three times: as on the page, sorted by tags, and sorted by classes.
    """
    count = len(blocks)
    companies, keys = np.empty((count, len(COMPANIES)), RANGE), np.empty((3, count), np.int64)
    _find_neighbours(blocks, counts, places, measures, companies, keys)
    keys.sort()
    order, totals = np.empty(3 * count, np.int32), np.zeros(3 * count + 1, TOTAL)
    _find_equals(keys, measures, companies, order)
    _add_up(blocks, counts, measures, order, totals)
    return companies, order, totals


@kernel
def _measure(
    nodes: np.ndarray, blocks: np.ndarray, counts: np.ndarray, measures: np.ndarray, plain_before: np.ndarray
) -> None:
    heading = outer = 0
    for index in range(len(blocks)):
        block, own = blocks[index], measures[index]
        own.size = max(counts[index, w.SIZE], 1)
        own.linked = block.linked / max(block.letters, 1)
        own.plain = own.size * (1 - own.linked)
        own.prose = own.plain if own.plain >= _PROSE_SIZE else 0.0
        plain_before[index + 1] = plain_before[index] + own.plain
        own.tag = nodes[block.box].tag
        own.level = _LEVELS[own.tag]
        if own.level:
            heading, outer = index, heading
            while outer and measures[outer].level >= own.level:
                outer = measures[outer].outer_heading
        own.heading, own.outer_heading = heading, outer


@kernel_part
def _set_range(company: Record, first: int, last: int) -> None:
    company.first, company.last = first, last


@kernel
def _find_neighbours(
    blocks: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    measures: np.ndarray,
    companies: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Also writes the keys by which sorting brings equal paths, and equal texts, together."""
    section_end = len(blocks)
    for index in range(len(blocks) - 1, -1, -1):
        own, place = measures[index], places[blocks[index].holder]
        own.landmarks, own.hints = place.landmarks, place.hints
        keys[0, index] = place.tag_path << _INDEX_BITS | index
        keys[1, index] = place.style_path << _INDEX_BITS | index
        keys[2, index] = counts[index, w.HASH] << _INDEX_BITS | index
        for level in range(_BEFORE):
            place = places[place.container]
            _set_range(companies[index, level], place.first + 0, place.last + 0)
        _set_range(companies[index, _BEFORE], max(index - _WINDOW, 0), index)
        _set_range(companies[index, _AFTER], index + 1, min(index + 1 + _WINDOW, len(blocks)))
        _set_range(companies[index, _SECTION], own.heading + 0, section_end)
        section_end = index if own.level else section_end


@kernel
def _find_equals(keys: np.ndarray, measures: np.ndarray, companies: np.ndarray, order: np.ndarray) -> None:
    count, mask = len(measures), (1 << _INDEX_BITS) - 1
    for index in range(count):
        order[index] = index
    for kind in range(3):
        first = last = 0
        for at in range(count):
            if at == last:
                first = at
                while last < count and keys[kind, last] >> _INDEX_BITS == keys[kind, at] >> _INDEX_BITS:
                    last += 1
            index, start = keys[kind, at] & mask, (kind + 1) * count
            if kind < 2:
                order[start + at] = index
                _set_range(companies[index, _TAGS + kind], start + first, start + last)
            else:
                measures[index].original, measures[index].copies = keys[kind, first] & mask, last - first


@kernel
def _add_up(
    blocks: np.ndarray, counts: np.ndarray, measures: np.ndarray, order: np.ndarray, totals: np.ndarray
) -> None:
    for at in range(len(order)):
        index, before, after = order[at], totals[at], totals[at + 1]
        after.size = before.size + measures[index].size
        after.plain = before.plain + measures[index].plain
        after.prose = before.prose + measures[index].prose
        after.images = before.images + blocks[index].images
        after.prices = before.prices + (counts[index, w.CURRENCY] > 0)
        after.words = before.words + counts[index, w.WORDS]
