"""The HTML tags that matter here, and kernels that read names and attributes from bytes."""

from collections.abc import Mapping

import numpy as np

from pipeline.extraction.compiled import kernel_part
from pipeline.extraction.memory import find as find  # the other parsers take it from here

# Traits of a tag.
BLOCK = 1  # starts a new line
VOID = 2  # has no end tag
CONTROL = 4
FORMATTING = 8  # the parser reopens it if it is cut off
SELF_ENDING = 16  # the next of its name ends it
SCOPE = 32  # most end tags cannot reach past it
UNSEEN = 64  # its content is never main text
HEADING = 128
CELL = 256
LIST = 512
FOREIGN = 1024  # `/>` ends an element inside it
TABULAR = 2048


_TAGS_BY_TRAIT = {
    BLOCK: "address article aside blockquote body caption center dd details dialog dir div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav "
    "noscript ol p pre search section summary table tbody td tfoot th thead tr ul x-formula",
    VOID: "area base basefont bgsound br col embed frame hr img input keygen link meta param source "
    "track wbr",
    FORMATTING: "a b big code em font i nobr s small strike strong tt u",
    SELF_ENDING: "a body button dd dt form head html li nobr option p tbody td th tr",
    SCOPE: "applet caption marquee object table td template th",
    UNSEEN: "audio canvas datalist dialog map object rp rt select svg template textarea title video x-script",
    HEADING: "h1 h2 h3 h4 h5 h6",
    CELL: "td th",
    LIST: "dl ol ul",
    FOREIGN: "math svg",
    TABULAR: "caption table tbody td tfoot th thead tr",
    CONTROL: "button input label select textarea",
    0: "span sup time x-tex",
}
TAG_NAMES = [
    "#text",
    "#other",
    *sorted({name for names in _TAGS_BY_TRAIT.values() for name in names.split()}),
]
TAG = {name: number for number, name in enumerate(TAG_NAMES)}
TEXT, OTHER = TAG["#text"], TAG["#other"]
TRAITS = np.array(
    [sum(trait for trait, names in _TAGS_BY_TRAIT.items() if name in names.split()) for name in TAG_NAMES]
)

HASH_SEED, HASH_PRIME, HASH_MASK = 2166136261, 16777619, 0xFFFFFFFF  # FNV-1a
LESS, GREATER, SLASH, EQUALS, QUOTE, APOSTROPHE, BANG, DASH, SPACE, NEWLINE = b"<>/=\"'!- \n"


def name_hash(name: str) -> int:
    """What `mix` gives over the bytes of a lower-case name."""
    value = HASH_SEED
    for byte in name.encode():
        value = ((value ^ byte) * HASH_PRIME) & HASH_MASK
    return value


def name_table(values: Mapping[str, int]) -> np.ndarray:
    """An open-addressed table of (hash, value) rows for `look_up`."""
    table = np.zeros((1 << (4 * len(values)).bit_length(), 2), np.int64)
    for name, value in values.items():
        slot = name_hash(name) % len(table)
        while table[slot, 0]:
            slot = (slot + 1) % len(table)
        table[slot] = name_hash(name), value
    return table


TAG_TABLE = name_table(TAG)


@kernel_part
def mix(value: int, byte: int) -> int:
    """Add a byte to a hash, ignoring ASCII case."""
    return ((value ^ (byte + 32 if 65 <= byte <= 90 else byte + 0)) * HASH_PRIME) & HASH_MASK


@kernel_part
def is_letter(byte: int) -> bool:
    return 97 <= byte | 32 <= 122


@kernel_part
def look_up(table: np.ndarray, name: int) -> int:
    """The value stored for a name's hash, or 0."""
    slot = name & (len(table) - 1)
    while table[slot, 0] and table[slot, 0] != name:
        slot = (slot + 1) & (len(table) - 1)
    return table[slot, 1]


@kernel_part
def read_tag_name(data: np.ndarray, at: int) -> tuple[int, int]:
    """The name's hash and its end."""
    name = HASH_SEED
    while at < len(data) and data[at] > SPACE and data[at] != SLASH and data[at] != GREATER:
        name = mix(name, data[at])
        at += 1
    return name, at


@kernel_part
def read_attribute(data: np.ndarray, at: int) -> tuple[int, int, int, int]:
    """The name's hash, the value's bounds and where to go on. At the tag's end the hash is -1."""
    size = len(data)
    while at < size and (data[at] <= SPACE or data[at] == SLASH):
        at += 1
    if at >= size or data[at] == GREATER:
        return -1, at, at, min(at + 1, size)
    name = mix(HASH_SEED, data[at])
    at += 1
    while at < size and data[at] > SPACE and data[at] != SLASH and data[at] != GREATER and data[at] != EQUALS:
        name = mix(name, data[at])
        at += 1
    while at < size and data[at] <= SPACE:
        at += 1
    if at >= size or data[at] != EQUALS:
        return name, at, at, at
    at += 1
    while at < size and data[at] <= SPACE:
        at += 1
    if at < size and (data[at] == QUOTE or data[at] == APOSTROPHE):
        stop = find(data, at + 1, data[at] + 0)
        return name, at + 1, stop, stop + 1
    start = at
    while at < size and data[at] > SPACE and data[at] != GREATER:
        at += 1
    return name, start, at, at
