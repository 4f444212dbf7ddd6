"""Find each embedding's most similar earlier one, among those that random hyperplanes put near it."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from core.hashing import scramble

BANDS, BUCKET_BITS, ORDER_BITS = 16, 10, 22
BLOCK = 1024  # a vector meets the others of its block, and of the block on each side
KEYS = pa.schema({"key": pa.uint64(), "doc": pa.int64(), "rank": pa.uint32(), "vector": pa.binary()})


def hyperplane_keys(vectors: np.ndarray, salts: np.ndarray, docs: np.ndarray) -> pa.RecordBatch:
    """A row for each vector and band. Vectors with different `salts` never share a `key`.

    `rank` holds further hyperplanes' bits, so that sorting a large bucket by it brings the like together.
    """
    count, width = vectors.shape
    # In bytes, all sums below are whole numbers and so the same on every machine.
    small = np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-9)).astype(np.int8)
    bits = BUCKET_BITS + ORDER_BITS
    draws = scramble(np.arange(width * BANDS * bits, dtype=np.uint64), 0).reshape(width, -1)
    planes = np.where(draws >> np.uint64(63), np.float32(1), np.float32(-1))
    sides = (small @ planes > 0).reshape(count, BANDS, bits)
    signatures = sides @ (np.uint64(1) << np.arange(bits, dtype=np.uint64))
    keys = scramble(scramble(salts[:, None], np.arange(BANDS)), signatures >> np.uint64(ORDER_BITS))
    stored = pa.py_buffer(np.repeat(small, BANDS, axis=0))
    return pa.record_batch(
        {
            "key": keys.ravel(),
            "doc": np.repeat(docs, BANDS),
            "rank": signatures.astype(np.uint32).ravel(),
            "vector": pa.Array.from_buffers(pa.binary(width), keys.size, [None, stored]).cast(pa.binary()),
        },
        KEYS,
    )


def nearest_earlier(ordered: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """`doc`, `twin` and their cosine `similarity`, perhaps more than once for a document.

    `ordered` is sorted by key, rank and doc. Time is linear in its rows, however large a bucket is.
    """
    found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    held, last_key, last = 0, None, (np.empty(0), np.empty(0))
    for key, docs, vectors in _blocks(ordered):
        block = docs, vectors
        if key == last_key:
            docs, vectors = np.concatenate([last[0], docs]), np.concatenate([last[1], vectors])
        last_key, last = key, block
        if len(docs) > 1:
            found.append(_compare(docs, vectors))
            held += len(docs)
        if held > 64 * BLOCK:
            yield _as_batch(found)
            found, held = [], 0
    if found:
        yield _as_batch(found)


def _blocks(ordered: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each bucket in runs of BLOCK rows, wherever the batches happen to end."""
    rest: list[np.ndarray] = []
    for batch in filter(len, ordered):
        vectors = np.frombuffer(b"".join(batch["vector"].to_pylist()), np.int8).reshape(len(batch), -1)
        columns = [batch["key"].to_numpy(), batch["doc"].to_numpy(), vectors]
        keys, docs, vectors = map(np.concatenate, zip(rest, columns, strict=True)) if rest else columns
        starts = np.flatnonzero((np.arange(len(keys)) - np.searchsorted(keys, keys)) % BLOCK == 0)
        for start, end in pairwise(starts):
            yield keys[start], docs[start:end], vectors[start:end]
        rest = [column[starts[-1] :] for column in (keys, docs, vectors)]
    if rest:
        yield rest[0][0], rest[1], rest[2]


def _compare(docs: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = np.argsort(docs)
    docs, vectors = docs[order], vectors[order].astype(np.float32)
    products = vectors @ vectors.T
    lengths = np.sqrt(products.diagonal()).clip(1)  # a text without tokens has the zero vector
    cosines = np.where(np.tri(len(docs), k=-1, dtype=bool), products / np.outer(lengths, lengths), -1)[1:]
    return docs[1:], docs[cosines.argmax(axis=1)], np.minimum(cosines.max(axis=1), 1)


def _as_batch(found: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> pa.RecordBatch:
    columns = [np.concatenate(column) for column in zip(*found, strict=True)]
    return pa.record_batch(columns, names=["doc", "twin", "similarity"])
