"""The content filters: duplicated n-grams, and the divergence of a text's pieces."""

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from pipeline.dedup.folding import SEPARATOR
from pipeline.filters.content import ngram_coverage, pieces, token_kl
from pipeline.filters.content.pieces import BITS, BUCKETS, SCRIPTS
from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.plain.dedup import MULTIPLIER, plain_hash
from pipeline.kernel_checks.reading import cut

_PARTS = [*"abB7 \n.中か한жα😀"]
_GROUPS = 4


def plain_coverage(lines: Sequence[Sequence[str]], n: int, min_occurrences: int) -> list[float]:
    """For each line of at least `n` words, the share of them in n-grams that the lines have this often."""
    grams = [_ngrams(line, n) for line in lines]
    counts = Counter(gram for own in grams for gram in own)
    common = [[i for i, gram in enumerate(own) if counts[gram] >= min_occurrences] for own in grams]
    return [
        len({i + step for i in starts for step in range(n)}) / len(line)
        for starts, line in zip(common, lines, strict=True)
    ]


def _ngrams(words: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(words[i : i + n]) for i in range(len(words) - n + 1)]


def _coverage(case: Case, n: int, min_occurrences: int) -> list[np.ndarray]:
    """Each character stands for a word."""
    rows = [[(line, kind) for line, kind in row.lines if len(line) >= n] for row in case.rows]
    grams = [_ngrams(line, n) for row in rows for line, _ in row]
    hashes = np.array([plain_hash(map(ord, gram)) for own in grams for gram in own], np.uint64)
    starts, bounds = (np.cumsum([0, *map(len, each)]) for each in (grams, rows))
    judged = np.array([kind == "p" for row in rows for _, kind in row], bool)
    widths = np.full(len(hashes), n, np.uint8)
    return cut(ngram_coverage._coverage(hashes, widths, starts, bounds, judged, min_occurrences), bounds)


def _plain_coverage(row: Row, n: int, min_occurrences: int) -> list[float]:
    lines = [(line, kind) for line, kind in row.lines if len(line) >= n]
    shares = iter(plain_coverage([line for line, kind in lines if kind == "p"], n, min_occurrences))
    return [next(shares) if kind == "p" else 0.0 for _, kind in lines]


def _pieces(case: Case) -> list[tuple]:
    found = pieces.pieces_of(case.texts)
    return list(zip(cut(found.buckets, found.bounds), found.scripts, strict=True))


def _plain_pieces(row: Row) -> tuple[list[int], int]:
    entries = [divmod(pieces._characters().item(ord(character)), 1 << 24) for character in row.text]
    sizes: Counter[int] = Counter()
    for (script, _), letter in zip(entries, row.text, strict=True):
        sizes[script] += len(letter.encode())
    main = max(range(len(SCRIPTS)), key=sizes.__getitem__)
    roles = "".join(
        "m" if script == main else "c" if script == len(SCRIPTS) else "q" for script, _ in entries
    )
    found = []
    for stretch in re.finditer("^[mc]+|m[mc]*", roles):  # a quotation takes the common characters after it
        before = SEPARATOR
        for script, character in entries[stretch.start() : stretch.end()]:
            if script in (SCRIPTS.index("Han"), SCRIPTS.index("Hangul")):
                found.append(character)
                character = ord("a")
            elif (before, character) != (SEPARATOR, SEPARATOR):
                found.append(before << 24 | character)
            before = character
    mixed = (piece * MULTIPLIER % 2**64 for piece in found)
    return [(value ^ value >> 32) * MULTIPLIER % 2**64 >> 64 - BITS for value in mixed], main


def _buckets(row: Row, copies: int = 1) -> list[int]:
    return [ord(character) % BUCKETS for character in row.text] * copies


def _bucket_arrays(case: Case, copies: int = 1) -> tuple[np.ndarray, np.ndarray]:
    rows = [_buckets(row, copies) for row in case.rows]
    bounds = np.array([0, *accumulate(map(len, rows))])
    return np.array([bucket for row in rows for bucket in row], np.uint16), bounds


def _count(case: Case, copies: int) -> list[tuple]:
    groups = np.array([row.mode for row in case.rows], np.int64)
    counts = token_kl._count(*_bucket_arrays(case, copies), groups, _GROUPS).ravel()
    return [(divmod(key, BUCKETS), counts[key]) for key in np.flatnonzero(counts != 0)]


def _plain_count(case: Case, copies: int) -> list[tuple]:
    counts: Counter[tuple[int, int]] = Counter()
    for row in case.rows:
        buckets, most = _buckets(row, copies), token_kl.MOST_COUNTED
        sample = buckets if len(buckets) <= most else [buckets[n * len(buckets) // most] for n in range(most)]
        counts.update((row.mode, bucket) for bucket in sample)
    return sorted(counts.items())


@functools.cache
def _surprisals() -> np.ndarray:
    bits = np.random.default_rng(0).uniform(1, 20, BUCKETS).astype(np.float32)
    bits.flags.writeable = False  # as the stage's are, or the kernel would compile again
    return bits


def _plain_divergences(case: Case) -> list[float]:
    def divergence(buckets: list[int]) -> float:
        shares = {bucket: count / len(buckets) for bucket, count in Counter(buckets).items()}
        return math.fsum(p * math.log2(p / 2 ** -_surprisals().item(bucket)) for bucket, p in shares.items())

    return [divergence(_buckets(row)) for row in case.rows if row.chosen]


CHECKS = [
    Check(
        "ngram_coverage.coverage",
        _coverage,
        each_row(_plain_coverage),
        [*"abc\n", "abc", "abca\n"],
        {"n": (1, 2, 4), "min_occurrences": (2, 3, 5)},
    ),
    Check("token_kl.pieces_of", _pieces, each_row(_plain_pieces), _PARTS),
    Check("token_kl.count", _count, _plain_count, _PARTS, {"copies": (1, 1, 1, 100)}),
    Check(
        "token_kl.divergences",
        lambda case: token_kl._divergences(*_bucket_arrays(case), np.flatnonzero(case.chosen), _surprisals()),
        _plain_divergences,
        _PARTS,
    ),
]
