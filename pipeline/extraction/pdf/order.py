"""Put blocks in reading order, without the headers, footers and numbers of the pages."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from pipeline.extraction.pdf.lines import COLUMN_CHARACTERS, COLUMN_LINES, Block

MAX_SPLITS = 4  # of columns within columns
GUTTERS_TRIED = 16
RUNNING_LINES = 3  # the most in a header
RUNNING_PAGES = 3  # on so many it must stand, or on both of two
_NUMBER = re.compile(r"\d+|^[ivxl]+$")


def without_running_lines(pages: list[list[Block]]) -> list[list[Block]]:
    """They are a page's first or last, and recur within two pages at that height, but for their numbers."""
    marks = [{id(block): _mark(block) for block in _outermost(page)} for page in pages]
    found = [set(own.values()) for own in marks]
    counts = Counter(mark for own in found for mark in own)

    def is_running(block: Block, page: int) -> bool:
        mark = marks[page].get(id(block))
        if mark is None or counts[mark] < min(RUNNING_PAGES, len(pages)):
            return False
        return any(mark in other for other in found[max(page - 2, 0) : page] + found[page + 1 : page + 3])

    return [[block for block in page if not is_running(block, n)] for n, page in enumerate(pages)]


def _outermost(page: list[Block]) -> list[Block]:
    """Of a page that has nothing else, none."""
    bands = _bands(page)
    outer = [*bands[0], *bands[-1]] if len(bands) > 1 else []
    return [block for block in outer if len(block.lines) <= RUNNING_LINES]


def _mark(block: Block) -> tuple[str, int]:
    return _NUMBER.sub("0", " ".join(line.text for line in block.lines)), round(block.top / 4)


def columns_of(blocks: list[Block], splits: int = MAX_SPLITS) -> Iterator[list[Block]]:
    """In reading order. A block that spans the columns, such as a title, ends those above it."""
    gutter = _gutter(blocks) if splits else None
    if gutter is None:
        if blocks:
            yield [block for band in _bands(blocks) for block in band]
        return
    left: list[Block] = []
    right: list[Block] = []
    for band in _bands(blocks):
        for block in band:
            if block.left >= gutter or block.right <= gutter:
                (right if block.left >= gutter else left).append(block)
                continue
            yield from columns_of(left, splits - 1)
            yield from columns_of(right, splits - 1)
            yield [block]
            left, right = [], []
    yield from columns_of(left, splits - 1)
    yield from columns_of(right, splits - 1)


def _gutter(blocks: list[Block]) -> float | None:
    """The place with the most prose on both sides, if any has enough."""
    prose = [(block, sum(len(line.text) >= COLUMN_CHARACTERS for line in block.lines)) for block in blocks]
    starts: Counter[int] = Counter()
    for block, lines in prose:
        starts[math.floor(block.left) - 1] += lines

    def on_both_sides(place: int) -> int:
        left = sum(lines for block, lines in prose if block.right <= place)
        return min(left, sum(lines for block, lines in prose if block.left >= place))

    best = max(sorted(start for start, _ in starts.most_common(GUTTERS_TRIED)), key=on_both_sides, default=0)
    return best if on_both_sides(best) >= COLUMN_LINES else None


def _bands(blocks: list[Block]) -> list[list[Block]]:
    """From the top down. Blocks side by side, as in a table or a formula, stay in the order of the file."""
    bands: list[list[int]] = []
    bottom = math.inf
    for n in sorted(range(len(blocks)), key=lambda n: -blocks[n].top):
        if blocks[n].top <= bottom:
            bands.append([])
        bands[-1].append(n)
        bottom = min(bottom, blocks[n].bottom)
    return [[blocks[n] for n in sorted(band)] for band in bands]
