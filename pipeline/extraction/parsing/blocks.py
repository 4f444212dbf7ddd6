"""Lay out the nodes as text blocks: paragraphs, list items, table rows, code listings and formulas."""

import numpy as np

from pipeline.extraction.compiled import kernel, kernel_part, widen
from pipeline.extraction.parsing import markup as m
from pipeline.extraction.parsing import nodes as n
from pipeline.extraction.parsing.characters import copy_words, is_exponent, read_character, starts_new_word
from pipeline.extraction.parsing.markup import TAG, TRAITS

BLOCK = np.dtype(
    [
        ("start", "i4"),  # bounds in the text, where each block ends in a newline
        ("stop", "i4"),
        ("box", "i4"),  # the nearest block element around it
        ("holder", "i4"),  # the nearest element of any kind around all of it
        ("context", "i4"),  # the IN_ bits at its start, and QUOTES_CODE
        ("letters", "i4"),  # bytes, less white space
        ("linked", "i4"),  # of those, the ones in links
        ("page_linked", "i4"),
        ("in_control", "i4"),
        ("pieces", "i4"),  # text nodes
        ("images", "i4"),  # since the block before
        ("controls", "i4"),
    ]
)
IN_CODE, IN_ROW, IN_FORMULA, IN_LINK, IN_PAGE_LINK, IN_CONTROL, IN_PRE = (1 << b for b in range(7))
QUOTES_CODE = 1 << 7  # some of it is in a <code>

# What stands between two pieces of text. The widest gap wins.
_NONE, _SPACE, _LINE, _PARAGRAPH = range(4)
_BR, _BUTTON, _CODE, _FORMULA, _IMG = (TAG[name] for name in ("br", "button", "code", "x-formula", "img"))
_LI, _LISTING, _NOSCRIPT, _OL, _P = (TAG[name] for name in ("li", "listing", "noscript", "ol", "p"))
_PRE, _SUP, _TR = (TAG[name] for name in ("pre", "sup", "tr"))
_BAR, _CARET, _DOT, _ZERO, _HASH = b"|^.0#"
# Highlighters wrap each line in a span, and some leave the line breaks to a style sheet.
_LINE_STYLES = tuple(m.name_hash(f"span{name}") for name in ("line", "codeline", "tokenline"))
_MAX_CELL_BREAKS, _MAX_CELL_LETTERS = 4, 1200  # beyond these a cell is a column of the page's layout


def lay_out(markup: np.ndarray, nodes: np.ndarray, skipped_flags: int) -> tuple[np.ndarray, np.ndarray]:
    """The blocks and their UTF-8 text, leaving out elements that have one of the flags."""
    blocks = np.zeros(np.count_nonzero(nodes["tag"] == m.TEXT) + 1, BLOCK)
    text = np.empty(len(markup) + 8 * len(nodes), np.uint8)
    contexts, boxes = np.zeros((2, len(nodes)), np.int32)
    count, size = _lay_out(markup, nodes, skipped_flags, contexts, boxes, blocks, text)
    return blocks[:count], text[:size]


@kernel_part
def _is_data_row(nodes: np.ndarray, row: int) -> bool:
    cells, child = 0, row + 1
    while child < nodes[row].end:
        cell = nodes[child]
        if cell.breaks > _MAX_CELL_BREAKS or cell.letters > _MAX_CELL_LETTERS:
            return False
        cells += cell.tag != m.TEXT
        child = cell.end
    return cells > 1 and not nodes[row].holds & n.HOLDS_LAYOUT


@kernel_part
def _own_context(nodes: np.ndarray, index: int, outside: int) -> int:
    node = nodes[index]
    if node.tag in (_PRE, _LISTING):
        return IN_CODE | IN_PRE
    if node.flags & n.CODE_BOX and not outside & IN_ROW:
        return IN_CODE | QUOTES_CODE
    if node.tag == _CODE:
        has_lines = node.breaks > 0 or node.holds & n.HOLDS_NEWLINE != 0
        is_listing = node.breaks > 1 or (has_lines and node.letters == nodes[node.parent].letters)
        return QUOTES_CODE | (IN_CODE if is_listing and not outside & IN_ROW else 0)
    if node.tag == _TR and _is_data_row(nodes, index):
        return IN_ROW
    if node.tag == _FORMULA:
        return IN_FORMULA
    if node.flags & n.LINK:
        return IN_LINK | (IN_PAGE_LINK if node.flags & n.PAGE_LINK else 0)
    return IN_CONTROL if TRAITS[node.tag] & m.CONTROL else 0


@kernel_part
def _gap_at_edge(tag: int, outside: int, inside: int) -> int:
    """The gap at an element's start and end."""
    if outside & IN_CODE:
        return _LINE if TRAITS[tag] & m.BLOCK and not TRAITS[tag] & m.CELL else _NONE
    if TRAITS[tag] & m.BLOCK or inside & IN_CODE:
        return _SPACE if outside & IN_ROW else _PARAGRAPH
    return _SPACE if TRAITS[tag] & m.CONTROL else _NONE


@kernel_part
def _is_ornament(data: np.ndarray, nodes: np.ndarray, index: int, context: int) -> bool:
    """A footnote's mark, a heading's link to itself, a listing's copy button or a stand-in image."""
    node = nodes[index]
    if context & IN_CODE:
        return node.tag == _BUTTON
    if node.tag == _NOSCRIPT:
        return node.letters == 0
    if node.tag == _SUP:
        return node.letters < 8 and (node.holds & n.HOLDS_LINK != 0 or context & IN_PAGE_LINK != 0)
    if node.flags & n.PAGE_LINK and 0 < node.letters <= 2 and nodes[node.end - 1].tag == m.TEXT:
        last = data[nodes[node.end - 1].stop - 1]
        return last == _HASH or (last == 0xB6 and data[nodes[node.end - 1].stop - 2] == 0xC2)  # or ¶
    return False


@kernel_part
def _write_bullet(nodes: np.ndarray, item: int, text: np.ndarray, size: int) -> int:
    items = nodes[nodes[item].parent]
    if (items.flags | nodes[item].flags) & n.UNBULLETED:
        return size
    if items.tag == _OL:
        unit = 1
        while unit * 10 <= nodes[item].number:
            unit *= 10
        while unit:
            text[size] = _ZERO + nodes[item].number // unit % 10
            size, unit = size + 1, unit // 10
    text[size], text[size + 1] = _DOT if items.tag == _OL else m.DASH, m.SPACE
    return size + 2


@kernel
def _lay_out(
    data: np.ndarray,
    nodes: np.ndarray,
    skipped_flags: int,
    contexts: np.ndarray,
    boxes: np.ndarray,
    blocks: np.ndarray,
    text: np.ndarray,
) -> tuple[int, int]:
    size = count = current = item = closed = bars = 0
    gap, index, block, apart, raised = _PARAGRAPH, 1, blocks[0], False, False
    while index < len(nodes):
        node = nodes[index]
        while current != node.parent:
            closed, current = current, nodes[current].parent
            gap = max(gap, _gap_at_edge(nodes[closed].tag, contexts[current], contexts[closed]))
            item, raised = 0 if closed == item else item, False
        context = contexts[current]
        if node.tag != m.TEXT:
            blocks[count].images += node.tag == _IMG
            blocks[count].controls += TRAITS[node.tag] & m.CONTROL != 0
            if node.tag == _LI:
                node.number = nodes[current].number
            if node.flags & skipped_flags or _is_ornament(data, nodes, index, context):
                index = node.end
                continue
            contexts[index] = context | _own_context(nodes, index, context)
            edge = _gap_at_edge(node.tag, context, contexts[index])
            boxes[index] = index if edge == _PARAGRAPH else boxes[current]
            gap = max(gap, edge)
            if node.tag == _BR and context & IN_CODE and gap < _PARAGRAPH:
                text[size] = m.NEWLINE
                size += 1
            elif node.tag == _BR:
                gap = max(gap, _SPACE if context & IN_ROW else _PARAGRAPH if gap == _LINE else _LINE)
            elif node.tag == _LI and not context & (IN_CODE | IN_ROW):
                item = index
                nodes[current].number += 1
            elif node.tag == _TR:
                bars = -1
            elif TRAITS[node.tag] & m.CELL:
                bars += 1
            elif node.tag == _SUP:
                raised = 0 < node.letters <= 4 and gap == _NONE
            if closed and not context & IN_CODE:
                # Neighbours that a style sheet sets apart have no white space between them.
                both = node.flags & nodes[closed].flags
                apart |= both & (n.CLASSED | n.LINK) != 0
            elif closed and node.style == nodes[closed].style and node.style in _LINE_STYLES:
                gap = max(gap, _LINE if size and text[size - 1] != m.NEWLINE else _NONE)
            current, index = index, index + 1
            continue

        index += 1
        in_code, at, letters = context & IN_CODE != 0, widen(node.start), 0
        if in_code and gap >= _LINE and not node.letters and data[at] == m.NEWLINE:
            continue  # the source's own line break between two elements that are lines
        if not node.letters and not in_code:
            gap, at = max(gap, _SPACE), node.stop
        while at < node.stop:
            byte, width = read_character(data, at)
            at += width
            if byte < 0:
                continue
            if byte <= m.SPACE and not in_code:
                gap = max(gap, _SPACE)
                continue
            if gap == _PARAGRAPH:
                if count:
                    block.stop, text[size] = size, m.NEWLINE
                    size += 1
                block, count = blocks[count], count + 1
                block.start, block.box, block.holder, block.context = size, boxes[current], current, context
                if item and (block.box == item or nodes[block.box].tag == _P) and nodes[item].breaks < 40:
                    size = _write_bullet(nodes, item, text, size)
                item = 0
            elif gap == _LINE:
                if size and text[size - 1] != m.NEWLINE and byte != m.NEWLINE:
                    text[size] = m.NEWLINE
                    size += 1
            elif gap == _SPACE or (apart and starts_new_word(text[size - 1], byte)):
                text[size] = m.SPACE
                size += 1
            elif byte == m.NEWLINE and not context & IN_PRE and nodes[index - 2].tag == _BR and not letters:
                continue
            elif raised and is_exponent(text[size - 1], byte, nodes[current].letters):
                text[size] = _CARET
                size += 1
            while bars > 0 and context & IN_ROW and not in_code:
                text[size], text[size + 1] = _BAR, m.SPACE
                size, bars = size + 2, bars - 1
            text[size] = byte if byte else m.SPACE
            size += 1
            letters += byte > m.SPACE
            gap, apart, raised = _NONE, False, False
            # Most bytes need none of the above.
            copied, spaces = copy_words(data[at : node.stop], text[size:]) if byte > m.SPACE else (0, 0)
            size, at, letters = size + copied, at + copied, letters + copied - spaces
        closed = 0
        if letters:
            while nodes[block.holder].end < index:
                block.holder = nodes[block.holder].parent
            block.letters += letters
            block.pieces += 1
            block.context |= context & QUOTES_CODE
            block.linked += letters if context & IN_LINK else 0
            block.page_linked += letters if context & IN_PAGE_LINK else 0
            block.in_control += letters if context & IN_CONTROL else 0
    block.stop, text[size] = size, m.NEWLINE
    return count, size + 1
