"""Each kernel beside a plain Python version."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from core.hashing import scramble
from pipeline.dedup.clusters import cluster
from pipeline.dedup.folding import line_folding, word_folding
from pipeline.dedup.kernels import hash_prose_lines, hash_words
from pipeline.dedup.minhash import MinHash, MinHashSettings
from pipeline.kernels.buffers import string_buffers

TEXTS = st.text("abAB éÉñЖж 019٣.,-!' \t\nकिीा中文😀", max_size=60)


def plain_hash(values):
    state = 0xCBF29CE484222325
    for value in values:
        mixed = (state ^ value) * 0x9E3779B97F4A7C15 % 2**64
        state = mixed ^ mixed >> 32
    return state


def plain_words(text, fold_numbers):
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))
    text = re.sub(r"\d+(?:[.,]\d+)*", "0", text) if fold_numbers else text
    text = re.sub("([中文][\u093e-\u0940]*)", r" \1 ", text)
    spaced = "".join(" " if unicodedata.category(c)[0] in "PSZC" else c for c in text)
    return [plain_hash(map(ord, word)) for word in spaced.split()]


def kernel_words(text, fold_numbers=False):
    data = np.frombuffer(text.encode(), np.uint8)
    return hash_words(data, word_folding(fold_numbers), fold_numbers).tolist()


@given(TEXTS, st.booleans())
def test_words(text, fold_numbers):
    assert kernel_words(text, fold_numbers) == plain_words(text, fold_numbers)


def test_vowel_marks_stay_and_accents_go():
    assert len({tuple(kernel_words(word)) for word in ("कम", "काम", "किम", "कमी")}) == 4
    assert len({tuple(kernel_words(word)) for word in ("กิน", "กัน", "กน")}) == 3
    assert kernel_words("Café, déjà!") == kernel_words("cafe deja") == kernel_words("cafe\u0301 deja\u0300")
    assert len(kernel_words("กินข้าว")) == 5  # two marks stay with their consonants


@given(st.lists(TEXTS, max_size=4), st.integers(1, 5))
def test_signatures(texts, ngram):
    stage = MinHash(MinHashSettings(ngram=ngram, bands=3, rows=3))
    permutations = list(zip(*(part.tolist() for part in stage.permutations()), strict=True))
    for text, signature in zip(texts, stage.signatures(pa.array(texts, pa.string())), strict=True):
        found = plain_words(text, False)
        shingles = (
            [found[n : n + ngram] for n in range(max(1, len(found) - ngram + 1))]
            if found
            else [text.encode()]
        )
        hashes = [plain_hash(shingle) >> 32 for shingle in shingles]
        assert signature.tolist() == [min((a * h + b) % 2**32 for h in hashes) for a, b in permutations]


def test_a_huge_documents_signature_is_the_minimum_of_its_halves():
    """Two million words by 256 permutations would be 4 GB as one matrix."""
    stage = MinHash(MinHashSettings(bands=32))
    many = [f"w{n}" for n in range(2_000_000)]
    texts = [" ".join(many), " ".join(many[:1_000_004]), " ".join(many[1_000_000:])]
    whole, first, second = stage.signatures(pa.array(texts))
    assert whole.tolist() == np.minimum(first, second).tolist()


@given(st.lists(TEXTS, max_size=4), st.randoms(use_true_random=False))
def test_lines(texts, draw):
    kinds = ["".join(draw.choice("ppcft") for _ in text.split("\n")) for text in texts]
    expected = [
        (plain_hash(0x110001 if c == " " else ord(c) for c in " ".join(line.lower().split())), row, number)
        for row, text in enumerate(texts)
        for number, line in enumerate(text.split("\n"))
        if line.strip() and kinds[row][number] == "p"
    ]
    columns = [pa.array(["skipped", *values], pa.string())[1:] for values in (texts, kinds)]
    found = hash_prose_lines(*string_buffers(columns[0]), *string_buffers(columns[1]), line_folding())
    assert list(zip(*(part.tolist() for part in found), strict=True)) == expected


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=40))
def test_clusters(edges):
    members = {doc: {doc} for doc in range(30)}
    for one, other in edges:
        joined = members[one] | members[other]
        members |= dict.fromkeys(joined, joined)
    expected = [
        {"doc": doc, "twin": min(group) if doc != min(group) else None, "size": len(group)}
        for doc, group in members.items()
        if len(group) > 1
    ]
    batch = pa.record_batch(list(zip(*edges, strict=True)), names=["doc", "twin"])
    assert pa.Table.from_batches(cluster(iter([batch[:7], batch[7:]]), 30)).to_pylist() == expected


def test_scramble_is_splitmix64():
    """The generator's first outputs from the seed 0."""
    assert scramble(np.zeros(2, np.uint64), np.arange(2)).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
