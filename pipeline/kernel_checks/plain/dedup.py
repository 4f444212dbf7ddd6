"""Dedup's hashes, signatures and clusters."""

import functools
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from pipeline.dedup import kernels
from pipeline.dedup.clusters import cluster
from pipeline.dedup.folding import ATTACHED, IGNORED, OWN_WORD, SEPARATOR, line_folding, word_folding
from pipeline.dedup.ngrams import line_ngrams
from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.reading import cut
from pipeline.kernels.buffers import string_buffers

MULTIPLIER = 0x9E3779B97F4A7C15
_PARTS = [*"abAB éÉñЖж019٣.,-!'\t\nकिीा中文😀", "a b ", "1.0", "中文中文"]
_FOLD_NUMBERS = {"fold_numbers": (False, True)}


def plain_hash(values: Iterable[int]) -> int:
    state = 0xCBF29CE484222325
    for value in values:
        mixed = (state ^ value) * MULTIPLIER % 2**64
        state = mixed ^ mixed >> 32
    return state


def word_slices(folded: list[int]) -> list[slice]:
    """Where the words are among entries of the folding table, of which none is IGNORED."""
    roles = (" " if f == SEPARATOR else "o" if f & OWN_WORD else "m" if f & ATTACHED else "a" for f in folded)
    return [slice(*word.span()) for word in re.finditer("om*|[am]+", "".join(roles))]


@functools.cache
def _number() -> re.Pattern[str]:
    ignored = "".join(map(chr, np.flatnonzero(word_folding(True) == IGNORED)))
    return re.compile(rf"\d(?:[{ignored}]*[.,]?\d)*")


def _words(text: str, fold_numbers: bool) -> list[list[int]]:
    table, text = word_folding(fold_numbers), _number().sub("0", text) if fold_numbers else text
    folded = [entry for character in text if (entry := table.item(ord(character))) != IGNORED]
    return [folded[word] for word in word_slices(folded)]


def _word_hash(word: list[int]) -> int:
    return plain_hash(entry & ~(OWN_WORD | ATTACHED) for entry in word)


def _word_hashes(row: Row, fold_numbers: bool) -> list[int]:
    return list(map(_word_hash, _words(row.text, fold_numbers)))


def _permutations(count: int) -> np.ndarray:
    """Multipliers and addends."""
    return np.random.default_rng(count).integers(1 << 32, size=(2, count), dtype=np.uint32)


def _signatures(case: Case, fold_numbers: bool, ngram: int, size: int) -> np.ndarray:
    folding = word_folding(fold_numbers)
    return kernels.minhash_signatures(
        *string_buffers(case.texts), folding, fold_numbers, ngram, *_permutations(size)
    )


def _plain_signature(row: Row, fold_numbers: bool, ngram: int, size: int) -> list[int]:
    words = _word_hashes(row, fold_numbers)
    shingles = {tuple(words[n : n + ngram]) for n in range(max(1, len(words) - ngram + 1))}
    hashes = [plain_hash(shingle or row.text.encode()) >> 32 for shingle in shingles]
    return [min((a * h + b) % 2**32 for h in hashes) for a, b in _permutations(size).T.tolist()]


def _line_hashes(case: Case) -> list[tuple]:
    found = kernels.hash_prose_lines(*string_buffers(case.texts), *string_buffers(case.kinds), line_folding())
    return list(zip(*found, strict=True))


def _plain_line_hashes(case: Case) -> list[tuple[int, int, int]]:
    return [
        (plain_hash(SEPARATOR if c == " " else ord(c.lower()[0]) for c in " ".join(line.split())), n, number)
        for n, row in enumerate(case.rows)
        for number, (line, kind) in enumerate(zip(row.text.split("\n"), row.kinds, strict=False))
        if line.strip() and kind == "p"
    ]


def _line_ngrams(case: Case, fold_numbers: bool, n: int) -> list[tuple]:
    found = line_ngrams(case.texts, case.kinds, n, fold_numbers)
    grams = cut(list(zip(found.hashes.tolist(), found.widths.tolist(), strict=True)), found.starts)
    return list(zip(found.rows, found.numbers, map(chr, found.kinds), grams, strict=True))


def _plain_line_ngrams(case: Case, fold_numbers: bool, n: int) -> list[tuple]:
    def ngrams(words: list[list[int]]) -> list[tuple[int, int]]:
        hashes = [0 if fold_numbers and ord("0") in word else _word_hash(word) for word in words]
        halves = np.cumsum([0, *(1 if word[0] & OWN_WORD else 2 for word in words)])
        ends = halves.searchsorted(halves + 2 * n).tolist()
        return [(plain_hash(hashes[i:end]), end - i) for i, end in enumerate(ends) if end <= len(words)]

    return [
        (index, number, kind, grams)
        for index, row in enumerate(case.rows)
        for number, (line, kind) in enumerate(row.lines)
        if line and (grams := ngrams(_words(line, fold_numbers)))
    ]


def _edges(row: Row, documents: int) -> list[tuple[int, int]]:
    ends = [ord(character) % documents for character in row.text]
    return list(zip(ends[::2], ends[1::2], strict=False))


def _clusters(case: Case, documents: int) -> list[tuple]:
    """Each row is a batch of edges."""
    edges = (np.array(_edges(row, documents), np.int64).reshape(-1, 2) for row in case.rows)
    found = cluster((pa.record_batch(list(batch.T), ["doc", "twin"]) for batch in edges), documents)
    return [tuple(row.values()) for batch in found for row in batch.to_pylist()]


def _plain_clusters(case: Case, documents: int) -> list[tuple]:
    members = {doc: {doc} for doc in range(documents)}
    for one, other in (edge for row in case.rows for edge in _edges(row, documents)):
        joined = members[one] | members[other]
        members |= dict.fromkeys(joined, joined)
    linked = {doc: group for doc, group in members.items() if len(group) > 1}
    return [(doc, min(group) if doc > min(group) else None, len(group)) for doc, group in linked.items()]


CHECKS = [
    Check(
        "dedup.hash_words",
        each_row(
            lambda row, fold_numbers: kernels.hash_words(row.data, word_folding(fold_numbers), fold_numbers)
        ),
        each_row(_word_hashes),
        _PARTS,
        _FOLD_NUMBERS,
    ),
    Check(
        "dedup.minhash_signatures",
        _signatures,
        each_row(_plain_signature),
        _PARTS,
        {
            **_FOLD_NUMBERS,
            "ngram": (1, 2, 5),
            "size": (1, 9, 33, 67),
        },  # around the widths of vector registers
    ),
    Check("dedup.hash_prose_lines", _line_hashes, _plain_line_hashes, _PARTS),
    Check(
        "dedup.line_ngrams",
        _line_ngrams,
        _plain_line_ngrams,
        _PARTS,
        {**_FOLD_NUMBERS, "n": (1, 2, 4, 13, 64)},
    ),
    Check(
        "dedup.cluster", _clusters, _plain_clusters, list(map(chr, range(48, 112))), {"documents": (2, 9, 64)}
    ),
]
