"""The features that the page alone decides: what a block is like, its company, and where it stands."""

import numpy as np

from pipeline.extraction.compiled import Record, kernel, kernel_part
from pipeline.extraction.parsing import blocks as b
from pipeline.extraction.parsing.hints import HINT
from pipeline.extraction.parsing.markup import TAG
from pipeline.extraction.parsing.nodes import HOLDS_CONTROL
from pipeline.extraction.scoring import wording as w
from pipeline.extraction.scoring.columns import MARKS, REGIONS, ROW
from pipeline.extraction.scoring.layout import Layout
from pipeline.extraction.scoring.outline import LANDMARK

# Block elements on one scale, from wrappers to text.
_BOXES = "figcaption form section div body td tr dt dd li h6 h5 h4 h3 h2 h1 summary blockquote p pre"
_BOX_RANK = np.zeros(len(TAG))
_BOX_RANK[[TAG[name] for name in _BOXES.split()]] = range(1, len(_BOXES.split()) + 1)
_BOX_RANK[TAG["x-formula"]] = _BOX_RANK[TAG["pre"]]
_OG_TYPES = {"": 0, "website": 1, "article": 2}
_BITS = {f"landmark_{name}": bit for name, bit in LANDMARK.items()}
_BITS |= {f"hint_{name}": bit << 32 for name, bit in HINT.items()}
_MARK_BITS, _REGION_BITS = (np.array([_BITS[name] for name in names]) for names in (MARKS, REGIONS))
_H1_BONUS = 20  # an <h1> counts as that many bytes in common with the <title>


def describe(page: Layout) -> np.ndarray:
    """A ROW for each block, with the columns of the lexicon and of the second pass left at 0."""
    document, measures, places = page.document, page.measures, page.places
    rows, page_type = np.zeros(len(measures), ROW), _OG_TYPES.get(document.og_type, 3)
    _describe_blocks(document.nodes, document.blocks, page.counts, measures, places, rows)
    _describe_companies(page.companies, page.totals, rows)
    _describe_page(measures, page.totals, page_type, np.zeros(len(REGIONS)), rows)
    _describe_positions(document.blocks, page.counts, measures, places, page.totals, rows)
    return rows


@kernel
def _describe_blocks(
    nodes: np.ndarray,
    blocks: np.ndarray,
    counts: np.ndarray,
    measures: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
) -> None:
    for index in range(len(rows)):
        row, block, own, count = rows[index], blocks[index], measures[index], counts[index]
        place, letters = places[block.holder], max(block.letters, 1)
        compared = min(block.stop - block.start, w.COMPARED_BYTES) + 4
        row.size, row.linked, row.box = own.size, own.linked, _BOX_RANK[own.tag]
        row.kind = block.context & (b.IN_CODE | b.IN_ROW | b.IN_FORMULA)
        row.page_linked = block.page_linked / letters
        row.in_control = block.in_control / letters
        row.pieces, row.controls = block.pieces, block.controls
        row.lines, row.stops, row.ending = count[w.LINES], count[w.STOPS], count[w.ENDING]
        row.digits = count[w.DIGITS] / own.size
        row.capitals = count[w.CAPITALS] / own.size
        row.symbols = count[w.SYMBOLS] / own.size
        row.in_title = count[w.IN_TITLE] / compared
        row.in_description = count[w.IN_DESCRIPTION] / compared
        row.copies, row.is_repeat = own.copies, own.original != index
        row.depth, row.twins = place.depth, place.most_twins
        row.has_control = nodes[place.container].holds & HOLDS_CONTROL
        for mark in range(len(_MARK_BITS)):
            row.marks[mark] = (own.landmarks | own.hints << 32) & _MARK_BITS[mark] != 0
        if index:
            previous = rows[index - 1]
            row.previous_box = previous.box
            previous.next_size, previous.next_box, previous.next_linked = row.size, row.box, row.linked


@kernel
def _describe_companies(companies: np.ndarray, totals: np.ndarray, rows: np.ndarray) -> None:
    all_prose = totals[len(rows)].prose + 1
    for index in range(len(rows)):
        for kind in range(companies.shape[1]):
            members, company = companies[index, kind], rows[index].company[kind]
            start, end = totals[members.first], totals[members.last]
            size, count = end.size - start.size, max(members.last - members.first, 1)
            company.blocks, company.block_size = count, size / count
            company.linked = (size - (end.plain - start.plain)) / (size + 1)
            company.prose_share = (end.prose - start.prose) / all_prose
            company.images = (end.images - start.images) / count


@kernel
def _describe_page(
    measures: np.ndarray, totals: np.ndarray, page_type: int, regions: np.ndarray, rows: np.ndarray
) -> None:
    whole = totals[len(rows)]
    for index in range(len(rows)):
        own = measures[index]
        for region in range(len(regions)):
            if (own.landmarks | own.hints << 32) & _REGION_BITS[region]:
                regions[region] += own.plain / (whole.plain + 1)
    for index in range(len(rows)):
        row = rows[index]
        row.page_prose, row.page_blocks, row.page_type = whole.prose, len(rows), page_type
        row.page_links, row.page_prices = 1 - whole.plain / whole.size, whole.prices / len(rows)
        for region in range(len(regions)):
            row.page_share[region] = regions[region]


@kernel_part
def distance(index: int, place: Record) -> int:
    """In blocks, from an element: negative before it, and 0 inside it."""
    return min(index - place.first, 0) + max(index + 1 - place.last, 0)


@kernel
def _describe_positions(
    blocks: np.ndarray,
    counts: np.ndarray,
    measures: np.ndarray,
    places: np.ndarray,
    totals: np.ndarray,
    rows: np.ndarray,
) -> None:
    """A core is the innermost element with most of the running text."""
    whole, core, wide_core = totals[len(rows)], places[0], places[0]
    for node in range(len(places)):
        held = totals[places[node].last].prose - totals[places[node].first].prose
        core = places[node] if held > 0.5 * whole.prose else core
        wide_core = places[node] if held > 0.8 * whole.prose else wide_core
    title = best = 0
    for index in range(len(rows)):
        likeness = counts[index, w.IN_TITLE] + _H1_BONUS * (measures[index].level == 1)
        if measures[index].level and likeness > best:
            title, best = index, likeness
    for index in range(len(rows)):
        row, before = rows[index], totals[index]
        row.position, row.prose_before = before.size / whole.size, before.prose / (whole.prose + 1)
        row.blocks_from_title, row.prose_from_title = index - title, before.prose - totals[title].prose
        row.core_distance, row.core_depth = distance(index, core), row.depth - core.depth
        row.wide_core_distance, row.wide_core_depth = distance(index, wide_core), row.depth - wide_core.depth

    # Going outwards from the title: how many containers, with how much prose, close without the block.
    inner, steps = places[blocks[title].holder], 0
    while inner.last - inner.first < len(rows):
        outer, steps = places[inner.container], steps + 1
        for first, last in ((outer.first, inner.first), (inner.last, outer.last)):
            for index in range(first, last):
                rows[index].title_steps = steps
                rows[index].title_prose = totals[inner.last].prose - totals[inner.first].prose
        inner = outer
