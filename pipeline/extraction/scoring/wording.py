"""Count what each block's text is made of, in ways that hold across scripts."""

import numpy as np

from pipeline.extraction.compiled import kernel, kernel_part, widen
from pipeline.extraction.parsing import markup as m

# The columns of the counts. Those from CURRENCY to COPYRIGHT are kinds of character too.
SIZE, CURRENCY, LINES, COMMAS, STOPS, DIGITS, CAPITALS, SYMBOLS, COPYRIGHT = range(9)
ENDING, IN_TITLE, IN_DESCRIPTION, HASH, WORDS = range(9, 14)
COLON, ELLIPSIS, CLOSER = 20, 21, 22

_SHINGLE_BITS = 14
_SHINGLE_FACTOR = np.uint64(0x9E3779B97F4A7C15)
COMPARED_BYTES = 300  # of a block's start, with the title and the description


def _character_classes() -> np.ndarray:
    classes = np.zeros(1 << 16, np.uint8)
    for kind, characters in {
        CURRENCY: "$€£¥₹₽₩",
        LINES: "\n",
        COMMAS: ",;،؛、，；",
        STOPS: ".!?。！？؟۔।॥።։။។",
        DIGITS: "0123456789",
        CAPITALS: "".join(map(chr, [*range(65, 91), *range(0x391, 0x3AA), *range(0x410, 0x430)])),
        SYMBOLS: "|/\\<>»«›→•·@#%&*+=_{}[]",
        COPYRIGHT: "©",
        COLON: ":：",
        ELLIPSIS: "…",
        CLOSER: "\"'”’“)）」』",
    }.items():
        classes[[ord(character) for character in characters]] = kind
    return classes


_CLASSES = _character_classes()


def count_text(
    text: np.ndarray, blocks: np.ndarray, title: str, description: str
) -> tuple[np.ndarray, np.ndarray]:
    """A row of counts for each block, and the hashes of its words (the WORDS column says how many)."""
    shingles = np.zeros(1 << _SHINGLE_BITS, np.uint8)
    for bit, summary in ((1, title), (2, description)):
        _mark(np.frombuffer(" ".join(summary.split()).encode()[:COMPARED_BYTES], np.uint8), shingles, bit)
    counts, words = np.zeros((len(blocks), WORDS + 1), np.int64), np.empty(len(text) // 2 + 1, np.uint32)
    return counts, words[: _count(text, blocks, _CLASSES, shingles, counts, words)]


@kernel_part
def _shift_in(window: np.uint64, byte: int) -> tuple[np.uint64, np.uint64]:
    """The last eight bytes, and their slot."""
    window = window << np.uint64(8) | np.uint64(byte | 32)
    return window, window * _SHINGLE_FACTOR >> np.uint64(64 - _SHINGLE_BITS)


@kernel
def _mark(text: np.ndarray, shingles: np.ndarray, bit: int) -> None:
    window = np.uint64(0)
    for byte in text:
        window, slot = _shift_in(window, byte)
        shingles[slot] |= bit


@kernel_part
def _compare(text: np.ndarray, shingles: np.ndarray) -> tuple[int, int]:
    """How many of the text's shingles are in the title, and in the description."""
    window, in_title, in_description = np.uint64(0), 0, 0
    for at in range(len(text)):
        window, slot = _shift_in(window, text[at])
        in_title, in_description = in_title + (shingles[slot] & 1), in_description + (shingles[slot] >> 1)
    return in_title, in_description


@kernel
def _count(
    text: np.ndarray,
    blocks: np.ndarray,
    classes: np.ndarray,
    shingles: np.ndarray,
    counts: np.ndarray,
    words: np.ndarray,
) -> int:
    word_count = 0
    for index in range(len(blocks)):
        line, row = text[blocks[index].start : blocks[index].stop + 1], counts[index]  # with its newline
        row[IN_TITLE], row[IN_DESCRIPTION] = _compare(line[: min(len(line) - 1, COMPARED_BYTES)], shingles)
        whole, word, ending, size, first_word = m.HASH_SEED, m.HASH_SEED, 0, 0, word_count
        for at in range(len(line)):
            code = byte = widen(line[at])
            if 97 <= byte <= 122:  # most bytes need none of the below
                whole, word = m.mix(whole, byte), m.mix(word, byte)
                size, ending = size + 1, 0
                continue
            whole = m.mix(whole, byte)
            if 65 <= byte <= 90 or byte >= 0x80:
                word = m.mix(word, byte)
            elif word != m.HASH_SEED:
                words[word_count] = word
                word, word_count = m.HASH_SEED, word_count + 1
            if byte == m.SPACE:
                size, ending = size + 1, 0
                continue
            if 0x80 <= byte < 0xC0 or at == len(line) - 1:
                continue
            if 0xC0 <= byte < 0xE0:
                code = (byte & 31) << 6 | line[at + 1] & 63
            elif 0xE0 <= byte < 0xF0:
                code = (byte & 15) << 12 | (line[at + 1] & 63) << 6 | line[at + 2] & 63
            # A Chinese, Japanese or Korean character says about as much as three letters.
            size += 3 if 0x3040 <= code < 0xD7B0 else 1
            kind = widen(classes[code])
            if 0 < kind < COLON:
                row[kind] += 1
            if kind != CLOSER:
                ending = ELLIPSIS if kind == STOPS and ending in (STOPS, ELLIPSIS) else kind
        row[SIZE], row[ENDING], row[HASH], row[WORDS] = size, ending, whole, word_count - first_word
    return word_count
