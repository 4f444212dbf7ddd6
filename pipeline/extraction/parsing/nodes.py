"""Flatten lexbor's tree into an array, by scanning its serialised form.

A Python object for each node would cost more than the parse. A slim page serialises to plain
markup: every element but the void ones has its end tag, and each `<` starts a tag.
"""

import numpy as np

from pipeline.extraction.compiled import Record, kernel, kernel_part, widen
from pipeline.extraction.parsing import hints
from pipeline.extraction.parsing import markup as m
from pipeline.extraction.parsing import spellings as s
from pipeline.extraction.parsing.hints import CLASS_TABLE, WORD_TABLE
from pipeline.extraction.parsing.markup import TAG, TAG_TABLE, TRAITS

# Elements and texts in document order; the first is the body.
NODE = np.dtype(
    [
        ("tag", "i4"),
        ("parent", "i4"),
        ("end", "i4"),  # the first node after its descendants
        ("start", "i4"),  # bounds of a text's bytes, or of an element's class words
        ("stop", "i4"),
        ("flags", "i4"),
        ("hints", "i4"),
        ("style", "u4"),  # a hash of its tag and first class
        ("number", "i4"),  # of an ordered list's next item
        ("letters", "i4"),  # bytes of text below it, less white space
        ("breaks", "i4"),  # <br> and blocks with text below it
        ("holds", "i4"),  # the HOLDS_ bits of all below it
    ]
)
NEVER_TEXT, HIDDEN, CODE_BOX, LINK, PAGE_LINK, CLASSED, UNBULLETED = (1 << bit for bit in range(7))
HOLDS_LAYOUT, HOLDS_LINK, HOLDS_NEWLINE, HOLDS_CONTROL = (1 << bit for bit in range(4))

_HOLDS = np.zeros(len(TAG), np.int32)
_HOLDS[[TAG["table"], TAG["pre"], TAG["form"], TAG["h1"]]] = HOLDS_LAYOUT
_HOLDS[TAG["a"]] = HOLDS_LINK
_HOLDS[TRAITS & m.CONTROL > 0] |= HOLDS_CONTROL

_CLASS, _ID, _ROLE, _ITEMPROP, _HREF = map(m.name_hash, ("class", "id", "role", "itemprop", "href"))
_STYLE, _HIDDEN, _ARIA_HIDDEN, _START = map(m.name_hash, ("style", "hidden", "aria-hidden", "start"))
_STYLE_TABLE = m.name_table(
    {"display:none": HIDDEN, "visibility:hidden": HIDDEN, "list-style:none": UNBULLETED}
    | {"list-style-type:none": UNBULLETED}
)
_A, _BR, _TD = TAG["a"], TAG["br"], TAG["td"]
_GUTTER, _REGION, _LABELLED_BY, _TAG, _CATEGORY = (
    m.name_hash(name) for name in ("gutter", "region", "aria-labelledby", "tag", "category")
)
_FOLDED = hints.HINT["folded"]
_HASH, _SEMICOLON, _COLON, _ZERO, _LOWER_T, _LOWER_U, _UPPER_S = b"#;:0tuS"
_MAX_WORDS = 24  # of one element; more are utility classes
_MAX_NUMBER = 99_999


def flatten(markup: np.ndarray, spellings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of a serialised body, and the hashes of their class words."""
    nodes = np.empty(2 * np.count_nonzero(markup == m.LESS) + 1, NODE)
    words = np.empty(_MAX_WORDS * (len(nodes) // 2 + 1), np.uint32)
    node_count, word_count = _scan(markup, spellings, np.zeros((s.SLOTS, 2), np.int32), nodes, words)
    return nodes[:node_count], words[:word_count]


@kernel_part
def _read_words(data: np.ndarray, start: int, stop: int, node: Record, words: np.ndarray) -> None:
    word, length, is_topic = m.HASH_SEED, 0, False
    for at in range(start, stop + 1):
        is_topic = is_topic and data[at] > m.SPACE
        is_letter = at < stop and not is_topic and m.is_letter(data[at])
        if length and (not is_letter or (data[at] < 97 <= data[at - 1])):
            node.hints |= m.look_up(WORD_TABLE, word)
            # Blogs name a post's topics in its classes: "tag-cookies" is no consent banner.
            is_topic = word in (_TAG, _CATEGORY) and data[at] == m.DASH
            if length > 1 and node.stop - node.start < _MAX_WORDS:
                words[node.stop] = word
                node.stop += 1
            word, length = m.HASH_SEED, 0
        if is_letter:
            word = m.mix(word, data[at])
            length += 1


@kernel_part
def _read_classes(data: np.ndarray, start: int, stop: int, node: Record) -> None:
    name, roles, style, first = m.HASH_SEED, 0, widen(node.style), True
    for at in range(start, stop + 1):
        if at < stop and data[at] > m.SPACE:
            name = m.mix(name, data[at])
            if first and m.is_letter(data[at]):
                style = m.mix(style, data[at])
        elif name != m.HASH_SEED:
            roles |= m.look_up(CLASS_TABLE, name)
            if name == _GUTTER and node.tag == _TD:
                roles |= hints.NEVER_TEXT
            name, first = m.HASH_SEED, False
    node.style = style
    node.flags |= CLASSED
    if roles & hints.NEVER_TEXT:
        node.flags |= NEVER_TEXT
    if roles & hints.HIDING and not roles & hints.SHOWING:
        node.flags |= HIDDEN
    if roles & hints.CODE_BOX:
        node.flags |= CODE_BOX


@kernel_part
def _style_flags(data: np.ndarray, start: int, stop: int) -> int:
    rule, flags = m.HASH_SEED, 0
    for at in range(start, stop + 1):
        if at == stop or data[at] == _SEMICOLON or data[at] == m.BANG:
            flags |= m.look_up(_STYLE_TABLE, rule)
            rule = m.HASH_SEED
        elif data[at] > m.SPACE:
            rule = m.mix(rule, data[at])
    return flags


@kernel_part
def _read_attributes(data: np.ndarray, at: int, node: Record, words: np.ndarray) -> int:
    is_streamed = is_labelled = is_region = False
    while True:
        name, start, stop, at = m.read_attribute(data, at)
        if name < 0:
            break
        if name in (_CLASS, _ID, _ROLE, _ITEMPROP):
            _read_words(data, start, stop, node, words)
        if name == _CLASS:
            _read_classes(data, start, stop, node)
        elif name == _ROLE:
            is_region = m.read_tag_name(data[:stop], start)[0] == _REGION
        elif name == _ID:
            is_streamed = stop - start > 2 and data[start] == _UPPER_S and data[start + 1] == _COLON
        elif name == _HREF and node.tag == _A:
            node.flags |= LINK | (PAGE_LINK if stop > start and data[start] == _HASH else 0)
        elif name == _LABELLED_BY and TRAITS[node.tag] & m.BLOCK:
            is_labelled = True
        elif name == _STYLE:
            node.flags |= _style_flags(data, start, stop)
        elif name == _HIDDEN:
            node.flags |= 0 if stop > start and data[start] == _LOWER_U else HIDDEN  # "until-found" is shown
        elif name == _ARIA_HIDDEN and stop > start and data[start] == _LOWER_T:
            node.flags |= HIDDEN
        elif name == _START:
            node.number = 0
            for digit in range(start, stop):
                if 0 <= data[digit] - _ZERO <= 9:
                    node.number = min(10 * node.number + data[digit] - _ZERO, _MAX_NUMBER)
    if is_region and is_labelled:  # how WAI-ARIA marks an accordion's panel
        node.hints |= _FOLDED
    if is_streamed:  # React sends late parts of a page hidden, with the ids S:0, S:1, ...
        node.flags &= ~HIDDEN
    return at


@kernel_part
def _copy_attributes(twin: Record, node: Record, words: np.ndarray) -> None:
    node.flags, node.hints, node.style, node.number = twin.flags, twin.hints, twin.style, twin.number
    node.stop = node.start + twin.stop - twin.start
    for offset in range(twin.stop - twin.start):
        words[node.start + offset] = words[twin.start + offset]


@kernel
def _scan(
    data: np.ndarray, spellings: np.ndarray, recent: np.ndarray, nodes: np.ndarray, words: np.ndarray
) -> tuple[int, int]:
    at = count = word_count = 0
    current = -1
    while at < len(data):
        is_tag = data[at] == m.LESS and at + 1 < len(data)
        if is_tag and data[at + 1] == m.SLASH:
            name, at = m.read_tag_name(data, at + 2)
            at += 1
            # In MathML a name like <link> is not void, and has an end tag.
            if current > 0 and not TRAITS[m.look_up(TAG_TABLE, name)] & m.VOID:
                current = nodes[current].parent
            continue
        node = nodes[count]
        node.parent, node.end, node.number = current, count + 1, 1
        node.flags = node.hints = node.style = node.letters = node.breaks = node.holds = 0
        if is_tag:
            name, stop = m.read_tag_name(data, at + 1)
            node.tag, node.style = max(m.look_up(TAG_TABLE, name), m.OTHER), name
            node.start = node.stop = word_count
            if node.tag == m.OTHER:
                _read_words(data, at + 1, stop, node, words)
            attribute, first, last, at = m.read_attribute(data, stop)
            if attribute == s.REFERENCE:
                place, at = s.read_reference(data[first:last]), at + 1
                slot = recent[place & (s.SLOTS - 1)]
                if slot[0] == place:
                    _copy_attributes(nodes[slot[1]], node, words)
                else:
                    _read_attributes(spellings, place, node, words)
                    slot[0], slot[1] = place, count
            elif attribute >= 0:
                at = _read_attributes(data, stop, node, words)
            word_count = node.stop
            if TRAITS[node.tag] & m.UNSEEN:
                node.flags |= NEVER_TEXT
            if not TRAITS[node.tag] & m.VOID:
                current = count
        else:
            node.tag, node.start = m.TEXT, at
            at = node.stop = m.find(data, at + 1, m.LESS)
            for byte in data[node.start : at]:
                if byte == m.NEWLINE and node.letters:
                    node.holds = HOLDS_NEWLINE
                node.letters += byte > m.SPACE
        count += 1
    for index in range(count - 1, 0, -1):
        node = nodes[index]
        parent = nodes[node.parent]
        parent.end = max(parent.end, node.end)
        parent.holds |= node.holds | _HOLDS[node.tag]
        if not node.flags & NEVER_TEXT:
            parent.letters += node.letters
            is_break = node.tag == _BR or (TRAITS[node.tag] & m.BLOCK != 0 and node.letters > 0)
            parent.breaks += max(node.breaks, 1) if is_break else node.breaks
    return count, word_count
